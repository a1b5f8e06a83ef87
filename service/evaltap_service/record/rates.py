"""Read pass rates and traffic for a period, from the rollups."""

from collections import Counter, defaultdict
from collections.abc import Collection
from typing import Any, NamedTuple

import sqlalchemy as sa

from evaltap.stats import TALLY_FIELDS, Tally
from evaltap_service.base.clock import HOUR
from evaltap_service.db.queries import Connection
from evaltap_service.record import tables
from evaltap_service.record.rollups import FINE
from evaltap_service.record.tables import rollups

WINDOWS = {"1h": (HOUR, FINE), "1d": (24 * HOUR, FINE), "7d": (168 * HOUR, HOUR)}
"""Each window's length, and the span of the rollups that it is summed from."""

FAR_FUTURE = 2**40
TALLY_SUMS = [sa.func.sum(rollups.c[name]).label(name) for name in TALLY_FIELDS]


def window_start(window: str, now: float) -> int:
    length, span = WINDOWS[window]
    return round((now - length) / span) * span


class Traffic(NamedTuple):
    exchanges: int
    estimate: float
    """The size of all the traffic, which is more where a source delivers only a sample."""


def traffic(
    connection: Connection, sources: Collection[str], since: float, until: float
) -> Traffic:
    columns = tables.traffic.c
    within = columns.start >= int(since), columns.start < int(until), columns.source.in_(sources)
    query = sa.select(sa.func.sum(columns.exchanges), sa.func.sum(columns.weight)).where(*within)
    exchanges, weight = connection.execute(query).one()
    return Traffic(int(exchanges or 0), weight or 0.0)


def by_hour(connection: Connection, source: str, since: float, until: float) -> dict[int, int]:
    """How many exchanges the source had, in the hours that had any."""
    columns = tables.traffic.c
    within = columns.start.between(int(since), int(until)), columns.source == source
    hours: Counter[int] = Counter()
    for start, count in connection.execute(
        sa.select(columns.start, columns.exchanges).where(*within)
    ):
        hours[start // HOUR * HOUR] += count
    return hours


def tally_between(
    connection: Connection,
    sources: Collection[str],
    metric_id: int,
    since: float,
    until: float = FAR_FUTURE,
    span: int = HOUR,
) -> Tally:
    ours = (
        rollups.c.metric_id == metric_id,
        rollups.c.source.in_(sources),
    )
    query = sa.select(*TALLY_SUMS).where(*_within(since, until, span), *ours)
    return tally_of(connection.execute(query).one())


def trends(
    connection: Connection, metric_ids: Collection[int], since: float, until: float, step: int
) -> dict[tuple[str, int], dict[int, Tally]]:
    """For each (source, metric id), a tally every `step` seconds, a whole number of hours."""
    columns = rollups.c
    start = (columns.start - columns.start % sa.literal_column(str(int(step)))).label("point")
    query = sa.select(columns.source, columns.metric_id, start, *TALLY_SUMS)
    query = query.where(*_within(since, until, HOUR), columns.metric_id.in_(metric_ids))
    found: dict[tuple[str, int], dict[int, Tally]] = defaultdict(dict)
    for row in connection.execute(
        query.group_by(columns.source, columns.metric_id, start).order_by(start)
    ):
        found[row.source, row.metric_id][row.point] = tally_of(row)
    return found


def _within(since: float, until: float, span: int) -> list[Any]:
    columns = rollups.c
    return [columns.span == span, columns.start >= int(since), columns.start < int(until)]


def tally_of(row: Any) -> Tally:
    values = [getattr(row, name) or 0 for name in TALLY_FIELDS]
    return Tally(*map(int, values[:4]), *values[4:])
