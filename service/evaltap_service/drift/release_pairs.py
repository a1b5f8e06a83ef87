"""Find the releases that ran side by side on a source, and which of each two came in later."""

from itertools import combinations
from typing import NamedTuple

from evaltap_service.db.queries import Connection
from evaltap_service.record import slices

_WOULD_HAVE_SHOWN = 5
"""A release is new if so many of its exchanges were to be expected before its first."""
_MOST_RELEASES = 20


class Pair(NamedTuple):
    source: str
    baseline: str
    candidate: str
    is_ordered: bool
    """False where the log begins with both, so that only a person can say which is new."""
    latest_hour: int


def side_by_side(connection: Connection, source: str, label: str) -> list[Pair]:
    """The latest first. Names are not compared: 1.10 follows 1.9, and a hash follows nothing."""
    hours = slices.hours_of_each_value(connection, source, label)
    recent = sorted(hours, key=lambda value: max(hours[value]))[-_MOST_RELEASES:]
    pairs = []
    for old, new in combinations(sorted(recent, key=lambda value: min(hours[value])), 2):
        if shared := hours[old].keys() & hours[new].keys():
            alone = sum(count for hour, count in hours[old].items() if hour < min(hours[new]))
            ours, theirs = (sum(hours[value][hour] for hour in shared) for value in (new, old))
            is_ordered = alone * ours / (ours + theirs) >= _WOULD_HAVE_SHOWN
            pairs.append(Pair(source, old, new, is_ordered, max(shared)))
    return sorted(pairs, key=lambda pair: (-pair.latest_hour, -min(hours[pair.baseline])))
