"""Whole numbers that are added to: for all time, and for some measures by the hour too.

| Measure                      | By name                                                  |
|------------------------------|----------------------------------------------------------|
| `source`                     | `exchanges`, `withdrawn`, `lost`, each result of a record |
| `verdict pass`, and so on    | Metric. Replaced verdicts stay, so that no count falls   |
| `slice changes`              | None. It tells a reader that slices have been written    |
| The measures of `activity`   | Tool, or bin of latency                                  |
"""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import sqlalchemy as sa

from evaltap_service.base.clock import HOUR
from evaltap_service.db.queries import Connection, upsert
from evaltap_service.record.tables import counts

ALL_TIME = 0
"""The span of a bucket that never ends."""
OF_THE_SOURCE = "source"
VERDICT = "verdict "
SLICE_CHANGES = "slice changes"


Counted = tuple[int | None, str, str]
"""The start of an hour, or None for all time; a measure; and a name."""


class Count(NamedTuple):
    source: str
    measure: str
    name: str
    total: int


def add(connection: Connection, source: str, changes: Mapping[Counted, int]) -> None:
    rows = [
        {"span": ALL_TIME if hour is None else HOUR, "start": hour or 0, "source": source}
        | {"measure": measure, "name": name, "count": count}
        for (hour, measure, name), count in changes.items()
        if count
    ]
    upsert(connection, counts, rows, add=["count"])


def all_time(connection: Connection, *conditions: Any) -> Iterator[Count]:
    return _summed(connection, counts.c.span == ALL_TIME, counts.c.start == 0, *conditions)


def between(
    connection: Connection, since: float, until: float, *conditions: Any
) -> Iterator[Count]:
    """Over the hours that start in that period."""
    within = counts.c.start >= int(since), counts.c.start < int(until)
    return _summed(connection, counts.c.span == HOUR, *within, *conditions)


def _summed(connection: Connection, *conditions: Any) -> Iterator[Count]:
    which = counts.c["source", "measure", "name"]
    query = sa.select(*which, sa.func.sum(counts.c["count"])).where(*conditions).group_by(*which)
    for row in connection.execute(query):
        yield Count(row.source, row.measure, row.name, int(row[-1]))
