"""Define an outcome, and weight its conversation's verdicts."""

import math
import re
from collections import defaultdict
from collections.abc import Collection, Iterable
from typing import NamedTuple

from evaltap.errors import EvaltapError
from evaltap.hashing import digest
from evaltap_service.conversations.ratings import Flag, Flags
from evaltap_service.record.rows import Grading, RowVerdict

REVIEW = "review"
"""The outcome that a person gives by marking a conversation good or bad."""
MOST_NAMES = 20
LONGEST_COMMENT = 2000


class Outcome(NamedTuple):
    id: str
    is_exchange: bool
    """Whether the id is that of one exchange, or else of a conversation."""
    name: str
    is_bad: bool
    time: float
    is_dated: bool
    """False if `time` is only when the outcome was saved, which says nothing of its delay."""
    comment: str
    origin: str
    """The source of outcomes that gave it, or the person."""
    source: str = ""
    """The source of logs that it is about, if that was said."""
    value: str = ""
    """As it was given, so that it can be judged again when the config says what is bad."""
    is_assumed: bool = False
    """Nothing said which of its values are bad."""

    @property
    def subject(self) -> bytes:
        return subject_of(self.id, self.is_exchange)


def subject_of(id: str, is_exchange: bool) -> bytes:
    return digest("outcome of an exchange" if is_exchange else "outcome of a conversation", id)


def checked_name(name: str) -> str:
    if not re.fullmatch(r"\w[\w .-]{0,62}", name):
        raise EvaltapError(
            f"the name {name[:70]!r} should be up to 63 letters, digits, dots, dashes and underscores"
        )
    return name


def flags_of(turns: Collection[Grading], whole: Collection[int], skipped: Collection[int]) -> Flags:
    """`whole` are the ids of conversation metrics, and `skipped` ids to leave out."""
    by_metric: dict[int, list[tuple[RowVerdict, float]]] = defaultdict(list)
    for turn in turns:
        for id, verdict in turn.verdicts.items():
            # A source samples whole conversations at one rate, so its share is divided out.
            by_metric[id].append((verdict, min(1, verdict.probability / turn.probability)))
    flags = {}
    for id, verdicts in sorted(by_metric.items()):
        if id in skipped:
            continue
        chances = [chance for v, chance in verdicts if v.outcome in ("pass", "fail")]
        skips = sum(v.outcome == "skip" for v, _ in verdicts)
        applies_to = (1 if id in whole else len(turns)) - skips
        if chances or applies_to <= 0:
            unjudged = [min(chances, default=1)] * max(0, applies_to - len(chances))
            failures = [chance for v, chance in verdicts if v.outcome == "fail"]
            flags[id] = Flag(_weight(chances + unjudged) or 1, _weight(failures))
    return flags


def _weight(chances: Iterable[float]) -> float:
    """One over the chance that at least one of these turns is judged."""
    any_of_them = 1 - math.prod(1 - chance for chance in chances)
    return round(1 / any_of_them, 6) if any_of_them else 0
