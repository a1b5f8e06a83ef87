"""Read what is precomputed: totals, rates by window, and the health of the monitor itself."""

from collections import Counter, defaultdict
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import sqlalchemy as sa

from evaltap.definition import Metric
from evaltap.stats import TALLY_FIELDS, Tally
from evaltap_service.model.activity import Activity
from evaltap_service.model.clock import HOUR
from evaltap_service.store import activity, candidates, judge_queue, judge_spend, tables
from evaltap_service.store.activity import ALL_TIME
from evaltap_service.store.database import Connection, shelf_in
from evaltap_service.store.drift import DetectorState, detector_states
from evaltap_service.store.rollups import FINE
from evaltap_service.store.sinks import SinkState, sink_states

WINDOWS = {"1h": (HOUR, FINE), "1d": (24 * HOUR, FINE), "7d": (168 * HOUR, HOUR)}
"""Each window's length, and the span of the rollups that it is summed from."""

FAR_FUTURE = 2**40
_SUMS = [sa.func.sum(tables.rollups.c[name]).label(name) for name in TALLY_FIELDS]


@dataclass
class SourceReport:
    counts: Counter[str] = field(default_factory=Counter)
    """`exchanges`, those `withdrawn` since, `lost`, `bytes_billed`, and each outcome of a record."""
    current: dict[str, Tally] = field(default_factory=lambda: defaultdict(Tally))
    """All time, for the current version of each metric."""
    verdicts_given: Counter[tuple[str, str]] = field(default_factory=Counter)
    """By metric and outcome, over all versions, with those that have been replaced."""
    windows: dict[tuple[str, str], Tally] = field(default_factory=dict)
    """By metric and window."""
    last_errors: dict[str, str] = field(default_factory=dict)
    drift: dict[str, DetectorState] = field(default_factory=lambda: defaultdict(DetectorState))
    activity: Activity = field(default_factory=Activity)
    open_candidates: int = 0
    held_turns: int = 0
    held_records: int = 0
    last_success: float | None = None
    last_error: str | None = None
    newest_exchange: float | None = None
    lag: int | None = None

    @property
    def exchanges(self) -> int:
        return self.counts["exchanges"] - self.counts["withdrawn"]

    def is_below_floor(self, metric: Metric) -> bool:
        """Whether the whole interval of the last day is."""
        interval = self.windows.get((metric.name, "1d"), Tally()).interval
        return bool(interval and metric.alert_below and interval[1] < metric.alert_below)


@dataclass
class Report:
    metric_ids: dict[str, int]
    sources: dict[str, SourceReport]
    queued: dict[str, int]
    troubles: dict[str, judge_queue.Trouble]
    judge_totals: dict[str, judge_spend.Spend]
    judges_today: judge_spend.Spend
    sinks: dict[str, SinkState]


def report(connection: Connection, metric_ids: dict[str, int], now: float) -> Report:
    names = {metric_id: name for name, metric_id in metric_ids.items()}
    sources: dict[str, SourceReport] = defaultdict(SourceReport)
    for row in connection.execute(sa.select(tables.sources)):
        sources[row.name] = SourceReport(
            last_success=row.last_success,
            last_error=row.last_error,
            newest_exchange=row.newest_exchange,
            lag=row.lag,
        )
    for source, name, count in connection.execute(sa.select(tables.counters)):
        sources[source].counts[name] = count
    for source, metric, outcome, count in connection.execute(sa.select(tables.verdict_counts)):
        sources[source].verdicts_given[metric, outcome] = count
    rollups = tables.rollups
    all_time = sa.select(rollups).where(rollups.c.span == ALL_TIME, rollups.c.metric_id.in_(names))
    for row in connection.execute(all_time):
        sources[row.source].current[names[row.metric_id]] = _tally(row)
    for window, (_, span) in WINDOWS.items():
        within = rollups.c.start.between(window_start(window, now), int(now) + FINE)
        sums = sa.select(rollups.c.source, rollups.c.metric_id, *_SUMS)
        sums = sums.where(rollups.c.span == span, within, rollups.c.metric_id.in_(names))
        for row in connection.execute(sums.group_by(rollups.c.source, rollups.c.metric_id)):
            sources[row.source].windows[names[row.metric_id], window] = _tally(row)
    for row in connection.execute(
        sa.select(tables.last_errors).where(tables.last_errors.c.metric_id.in_(names))
    ):
        known = sources[row.source]
        name = names[row.metric_id]
        if known.current[name].errors:  # a backfill may have replaced them all
            known.last_errors[name] = f"{row.exchange_id}: {row.reason}"
    for (source, metric_id), state in detector_states(connection, names).items():
        sources[source].drift[names[metric_id]] = state
    for source, count in candidates.open_counts(connection).items():
        sources[source].open_candidates = count
    for source, done in activity.all_time(connection).items():
        sources[source].activity = done
    shelf = shelf_in(connection)
    for source, lane in connection.execute(sa.select(*tables.sources.c["name", "namespace"])).all():
        sources[source].held_turns, sources[source].held_records = shelf.held(lane)

    queued = {names[id]: count for id, count in judge_queue.waiting(connection, names).items()}
    troubles = {names[id]: t for id, t in judge_queue.troubles(connection).items() if id in names}
    spent = judge_spend.all_time(connection), judge_spend.today(connection, now)
    return Report(metric_ids, sources, queued, troubles, *spent, sink_states(connection))


def window_start(window: str, now: float) -> int:
    length, span = WINDOWS[window]
    return round((now - length) / span) * span


class Traffic(NamedTuple):
    exchanges: int
    estimate: float
    """Of all the traffic, which is more where a source delivers only a sample."""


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
    ours = tables.rollups.c.metric_id == metric_id, tables.rollups.c.source.in_(sources)
    query = sa.select(*_SUMS).where(*_within(since, until, span), *ours)
    return _tally(connection.execute(query).one())


def trends(
    connection: Connection, metric_ids: Collection[int], since: float, until: float, step: int
) -> dict[tuple[str, int], dict[int, Tally]]:
    """For each (source, metric id), a tally every `step` seconds, a whole number of hours."""
    columns = tables.rollups.c
    start = (columns.start - columns.start % sa.literal_column(str(int(step)))).label("point")
    query = sa.select(columns.source, columns.metric_id, start, *_SUMS)
    query = query.where(*_within(since, until, HOUR), columns.metric_id.in_(metric_ids))
    found: dict[tuple[str, int], dict[int, Tally]] = defaultdict(dict)
    for row in connection.execute(
        query.group_by(columns.source, columns.metric_id, start).order_by(start)
    ):
        found[row.source, row.metric_id][row.point] = _tally(row)
    return found


def _within(since: float, until: float, span: int) -> list[Any]:
    columns = tables.rollups.c
    return [columns.span == span, columns.start >= int(since), columns.start < int(until)]


def _tally(row: Any) -> Tally:
    values = [getattr(row, name) or 0 for name in TALLY_FIELDS]
    return Tally(*map(int, values[:4]), *values[4:])
