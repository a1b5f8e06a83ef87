"""Pass rates by the value of a label."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping
from itertools import product

import sqlalchemy as sa
from msgspec import Struct
from msgspec.structs import astuple

from evaltap.stats import Tally
from evaltap_service.base import clock
from evaltap_service.base.clock import HOUR
from evaltap_service.db.queries import Connection, delete_with, rows_with, upsert
from evaltap_service.record import counts, tables
from evaltap_service.record.counts import SLICE_CHANGES, Count
from evaltap_service.record.rows import Slices
from evaltap_service.record.tables import slice_values, slices

MAX_VALUES = 50
"""For one label of one source."""
_MOST_TRACKED = 200
_HALF_LIFE = 2000
"""In exchanges, so that a release that has been replaced soon gives way, however busy it was."""
_HEAD_START = 10
"""The lead given to a value that has a slot, so that rare ones do not keep taking turns."""
OTHER = "(other)"
_SUMS = ("graded", "weight", "weight_passed")


class Part(Struct, gc=False):
    graded: int = 0
    weight: float = 0.0
    weight_passed: float = 0.0

    @property
    def pass_rate(self) -> float:
        return min(1.0, self.weight_passed / self.weight)


Parts = dict[tuple[str, int, str, str], Part]
"""By source, metric id, label and value."""


def add(
    connection: Connection,
    source: str,
    spans: Iterable[int],
    changes: Mapping[tuple[int, int, Slices], Tally],
) -> None:
    """The changes are by metric id, time and labels."""
    parts: dict[tuple[int, int, str, int, str, str], Part] = defaultdict(Part)
    for ((metric_id, time, labels), tally), span in product(changes.items(), spans):
        graded = tally.passed + tally.failed
        if graded or tally.weight or tally.weight_passed:
            for label, value in labels:
                part = parts[span, time // span * span, source, metric_id, label, value]
                part.graded += graded
                part.weight += tally.weight
                part.weight_passed += tally.weight_passed
    names = [*(column.name for column in slices.primary_key), *_SUMS]
    rows = [dict(zip(names, key + astuple(part), strict=True)) for key, part in parts.items()]
    upsert(connection, slices, rows, add=_SUMS)
    hours = {start // HOUR * HOUR for _, start, *_ in parts}
    counts.add(connection, source, {(hour, SLICE_CHANGES, ""): 1 for hour in hours})
    for span, start in {key[:2] for key, part in parts.items() if part.graded <= 0}:
        bucket = slices.c.span == span, slices.c.start == start, slices.c.source == source
        connection.execute(sa.delete(slices).where(*bucket, slices.c.graded <= 0))


def note_rewritten(connection: Connection, source: str) -> None:
    """For whatever changes a source's slices other than by `add`."""
    counts.add(connection, source, {(None, SLICE_CHANGES, ""): 1})


def change_counts(connection: Connection, since: float, until: float) -> list[Count]:
    """The counts of writes, which stay the same only for as long as the period's slices do."""
    ours = tables.counts.c.measure == SLICE_CHANGES
    hours = counts.between(connection, since // HOUR * HOUR, until, ours)
    return sorted(hours) + sorted(counts.all_time(connection, ours))


class Slots:
    """Which values of a source's labels have a slice of their own: those that are commonest lately."""

    def __init__(self, connection: Connection, source: str) -> None:
        self._connection = connection
        self._source = source
        rows = list(rows_with(connection, slice_values.c.source, [source]))
        self._stored = {(row.label, row.value): row for row in rows}
        self._own = {key for key, row in self._stored.items() if row.has_slot}
        self._assigned: dict[Slices, Slices] = {}

    def admit(self, arrivals: Counter[Slices]) -> None:
        """Before new exchanges are assigned, so that a value's first ones count in its slice."""
        counts: dict[str, Counter[str]] = defaultdict(Counter)
        for labels, n in arrivals.items():
            for label, value in labels:
                counts[label][value] += n
        for label, new in counts.items():
            self._rank(label, new)

    def assign(self, labels: Slices) -> Slices:
        """The labels, with OTHER for each value that there is no room for."""
        if labels not in self._assigned:
            self._assigned[labels] = tuple(e if e in self._own else (e[0], OTHER) for e in labels)
        return self._assigned[labels]

    def _rank(self, label: str, new: Counter[str]) -> None:
        before = {value: row for (name, value), row in self._stored.items() if name == label}
        fading = 0.5 ** (new.total() / _HALF_LIFE)
        now = clock.now()
        recent = {value: row.recent * fading for value, row in before.items()}
        for value, count in new.items():
            recent[value] = recent.get(value, 0) + count
        ranked = sorted(recent, key=lambda v: -recent[v] - _HEAD_START * ((label, v) in self._own))
        self._own = {e for e in self._own if e[0] != label} | {
            (label, v) for v in ranked[:MAX_VALUES]
        }
        rows = [
            {"source": self._source, "label": label, "value": value, "recent": recent[value]}
            | {"has_slot": place < MAX_VALUES}
            | {"last_seen": now if value in new else before[value].last_seen}
            for place, value in enumerate(ranked[:_MOST_TRACKED])
        ]
        upsert(self._connection, slice_values, rows)
        ours = slice_values.c.source == self._source, slice_values.c.label == label
        delete_with(
            self._connection, slice_values.c.value, before.keys() & ranked[_MOST_TRACKED:], *ours
        )


def first_seen(connection: Connection, sources: Collection[str]) -> dict[str, list[str]]:
    """Each label's values, in the order in which they appeared."""
    which = (slices.c.label, slices.c.value)
    start = slices.c.start
    query = sa.select(*which).where(
        slices.c.span == HOUR, slices.c.source.in_(sources), which[1] != OTHER
    )
    found: dict[str, list[str]] = defaultdict(list)
    query = query.group_by(*which).order_by(sa.func.min(start), sa.func.max(start), which[1])
    for label, value in connection.execute(query):
        found[label].append(value)
    return found


def hours_of_each_value(
    connection: Connection, source: str, label: str
) -> dict[str, dict[int, int]]:
    """How many exchanges had each of the label's values in each hour, by the busiest metric."""
    each = slices.c
    query = sa.select(each.value, each.start, sa.func.max(each.graded)).where(each.span == HOUR)
    query = query.where(each.source == source, each.label == label, each.value != OTHER)
    found: dict[str, dict[int, int]] = defaultdict(dict)
    for value, hour, count in connection.execute(query.group_by(each.value, each.start)):
        found[value][hour] = max(1, count)
    return found


def between(
    connection: Connection, span: int, since: float, until: float, metric_ids: Collection[int]
) -> Parts:
    which = slices.c.source, slices.c.metric_id, slices.c.label, slices.c.value
    query = sa.select(*which, *(sa.func.sum(slices.c[name]) for name in _SUMS)).group_by(*which)
    within = slices.c.span == span, slices.c.start >= int(since), slices.c.start < int(until)
    rows = connection.execute(query.where(*within, slices.c.metric_id.in_(metric_ids))).all()
    return {
        (source, id, label, value): Part(int(graded), weight, passed)
        for source, id, label, value, graded, weight, passed in rows
    }


def combined(several: Iterable[Parts]) -> Parts:
    total: Parts = defaultdict(Part)
    for parts in several:
        for key, part in parts.items():
            sums = total[key]
            sums.graded += part.graded
            sums.weight += part.weight
            sums.weight_passed += part.weight_passed
    return total


def known_values(connection: Connection, sources: Collection[str]) -> list[tuple[str, str]]:
    which = slice_values.c.label, slice_values.c.value
    query = (
        sa.select(*which)
        .where(slice_values.c.source.in_(sources), slice_values.c.has_slot)
        .distinct()
    )
    return [(label, value) for label, value in connection.execute(query.order_by(*which))]
