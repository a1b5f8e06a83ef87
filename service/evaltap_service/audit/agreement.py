"""What several people's labels on one exchange come to, and how far the people agree."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from evaltap.judging.calibration import Estimate, estimate_of
from evaltap.stats import Tally
from evaltap_service.audit.label_log import Label


@dataclass(frozen=True)
class BetweenPeople:
    exchanges: int
    """The exchanges that two or more people passed or failed."""
    disputed: int
    agreement: Estimate | None

    def as_json(self) -> dict[str, Any]:
        return vars(self) | {"agreement": self.agreement and self.agreement._asdict()}


def standing(log: Iterable[Label]) -> dict[bytes, list[Label]]:
    """For each exchange, each person's latest label that is not undone, in the order they came."""
    latest: dict[bytes, dict[str, Label]] = defaultdict(dict)
    for label in log:
        if label.undone_by is None:
            latest[label.key][label.who] = label
    return {key: list(by_person.values()) for key, by_person in latest.items()}


def _votes(labels: Iterable[Label]) -> list[bool]:
    return [label.passed for label in labels if label.passed is not None]


def settled(labels: Iterable[Label]) -> bool | None:
    """The majority, or in a tie the first person. Leaving hard cases out would flatter the judge."""
    votes = _votes(labels)
    return max(votes, key=votes.count, default=None)


def is_disputed(labels: Iterable[Label]) -> bool:
    return len(set(_votes(labels))) > 1


def between_people(log: Iterable[Label]) -> BetweenPeople:
    shared = [labels for labels in standing(log).values() if len(_votes(labels)) > 1]
    tally = Tally()
    for labels in shared:
        tally.add("fail" if is_disputed(labels) else "pass")
    return BetweenPeople(len(shared), sum(map(is_disputed, shared)), estimate_of(tally))
