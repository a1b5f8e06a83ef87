"""The kinds of problem: each is a reason that evaltap cannot see properly. `health` finds them."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import NamedTuple

KINDS = {
    "source_missing": "Nothing to read",
    "source_failing": "Sweeps fail",
    "source_stale": "Nothing new",
    "file_unreadable": "A file is unreadable",
    "mostly_rejected": "Records are rejected",
    "records_lost": "Records were lost",
    "content_unread": "Content is missing",
    "fields_ambiguous": "A field is ambiguous",
    "clock_ahead": "Times are in the future",
    "outcome_unclear": "An outcome is held back",
    "no_metrics": "Nothing is graded",
    "metric_erroring": "Cannot grade",
    "metric_changed": "Edited, and unwatched",
    "judge_failing": "The judge fails",
    "budget_spent": "The budget is spent",
    "judge_starved": "Nothing is judged",
    "sink_failing": "Deliveries fail",
    "webhook_failing": "The digest was not sent",
    "notify_failing": "Notices are not sent",
    "reload_failed": "Not reloaded",
    "case_unreadable": "A case is unreadable",
}

_OF_NO_RATE = ("webhook_failing", "notify_failing", "case_unreadable")
"""These cast no doubt on any source's or metric's figures."""
_MEMORY, _MOST = 10, 100
_FEWEST_FAULTS = 3


@dataclass(frozen=True)
class Problem:
    kind: str
    source: str | None
    """None if it touches every source; and likewise for the metric."""
    metric: str | None
    cause: str = ""
    next_step: str = ""
    quote: str = ""
    """An error's own words. These may hold logged text, so a digest leaves them out."""
    is_behind: bool = False
    """The source may hold newer traffic than has been graded."""

    @property
    def title(self) -> str:
        return KINDS.get(self.kind, self.kind)

    @property
    def subject(self) -> str:
        return " on ".join(filter(None, (self.metric, self.source))) or "evaltap"

    @property
    def message(self) -> str:
        cause = f"{self.cause}: {self.quote}" if self.quote else self.cause
        return f"{cause.rstrip('.')}. {self.next_step}".rstrip()

    def touches(self, source: str | None, metric: str | None = None) -> bool:
        """None stands for any."""
        if self.kind in _OF_NO_RATE:
            return (source, metric) == (None, None)
        pairs = (self.source, source), (self.metric, metric)
        return all(None in pair or pair[0] == pair[1] for pair in pairs)

    def as_json(self) -> dict[str, str | None]:
        return {name: getattr(self, name) for name in ("kind", "source", "metric", "message")}


def kinds_touching(
    problems: Sequence[Problem], sources: Collection[str | None], metric: str
) -> str:
    """To put beside the metric's rate over these sources."""
    kinds = (p.kind for p in problems if any(p.touches(source, metric) for source in sources))
    return ", ".join(dict.fromkeys(kinds))


class FaultRate(NamedTuple):
    """How many of the latest records, exchanges or verdicts had some fault.

    It goes by count and not by time, so it follows a busy source at once, and stays as it was while
    a source is quiet. It covers the last hundred of a batch, made up to ten with what came before.
    """

    faults: float = 0
    total: float = 0
    example: str = ""

    def after(self, faulty: Sequence[bool], example: str = "") -> "FaultRate":
        faulty = faulty[-(_MEMORY if all(faulty[-_MEMORY:]) else _MOST) :]
        kept = min(self.total, max(0, _MEMORY - len(faulty)))
        faults = kept * self.share + sum(faulty)
        return FaultRate(faults, kept + len(faulty), example or self.example)

    @property
    def share(self) -> float:
        return self.faults / self.total if self.total else 0

    def exceeds(self, share: float) -> bool:
        """One or two faults are taken for chance, unless there was little else."""
        return self.share > (share if self.faults >= _FEWEST_FAULTS else 0.5)
