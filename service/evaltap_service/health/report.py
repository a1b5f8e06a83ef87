"""The figures of every source, judge and sink, read at one moment for status, problems and series."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field

import sqlalchemy as sa

from evaltap.definition import Metric
from evaltap.stats import Tally
from evaltap_service.conversations.shelf import shelf_in
from evaltap_service.db.queries import Connection
from evaltap_service.drift.stored_alarms import DetectorState, detector_states
from evaltap_service.judges import judge_queue, judge_spend
from evaltap_service.judges.screens.report import OFF, ScreenReport, screen_reports
from evaltap_service.project import Project
from evaltap_service.record import activity_counts, counts, faults
from evaltap_service.record import tables as record_tables
from evaltap_service.record.activity import Activity
from evaltap_service.record.counts import ALL_TIME
from evaltap_service.record.rates import TALLY_SUMS, WINDOWS, tally_of, window_start
from evaltap_service.record.rollups import FINE
from evaltap_service.sinks.backlog import SinkState, sink_states
from evaltap_service.triage import candidates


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
    screens: dict[str, ScreenReport] = field(default_factory=dict)
    """By metric, for those that have been learnt."""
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

    def screen_of(self, project: Project, metric: Metric) -> ScreenReport:
        return self.screens.get(metric.name, ScreenReport()) if project.is_screened(metric) else OFF

    def is_below_floor(self, metric: Metric) -> bool:
        """As the alert has it: the day's or the week's whole interval is, and the day is not good."""
        floor = metric.alert_below or 0
        day, week = (self.windows.get((metric.name, each), Tally()) for each in ("1d", "7d"))
        is_low = any(each.interval and each.interval[1] < floor for each in (day, week))
        return is_low and (day.pass_rate or 0) < floor


@dataclass
class Report:
    metric_ids: dict[str, int]
    sources: dict[str, SourceReport]
    queued: dict[str, int]
    troubles: dict[str, faults.Trouble]
    judge_totals: dict[str, judge_spend.Spend]
    judges_today: judge_spend.Spend
    sinks: dict[str, SinkState]


def report(connection: Connection, metric_ids: dict[str, int], now: float) -> Report:
    names = {metric_id: name for name, metric_id in metric_ids.items()}
    sources: dict[str, SourceReport] = defaultdict(SourceReport)
    for row in connection.execute(sa.select(record_tables.sources)):
        sources[row.name] = SourceReport(
            last_success=row.last_success,
            last_error=row.last_error,
            newest_exchange=row.newest_exchange,
            lag=row.lag,
        )
    for source, measure, name, count in counts.all_time(connection):
        if measure == counts.OF_THE_SOURCE:
            sources[source].counts[name] = count
        elif measure.startswith(counts.VERDICT):
            sources[source].verdicts_given[name, measure.removeprefix(counts.VERDICT)] = count
    rollups = record_tables.rollups
    all_time = sa.select(rollups).where(rollups.c.span == ALL_TIME, rollups.c.metric_id.in_(names))
    for row in connection.execute(all_time):
        sources[row.source].current[names[row.metric_id]] = tally_of(row)
    for window, (_, span) in WINDOWS.items():
        within = rollups.c.start.between(window_start(window, now), int(now) + FINE)
        sums = sa.select(rollups.c.source, rollups.c.metric_id, *TALLY_SUMS)
        sums = sums.where(rollups.c.span == span, within, rollups.c.metric_id.in_(names))
        for row in connection.execute(sums.group_by(rollups.c.source, rollups.c.metric_id)):
            sources[row.source].windows[names[row.metric_id], window] = tally_of(row)
    for row in connection.execute(
        sa.select(record_tables.last_errors).where(record_tables.last_errors.c.metric_id.in_(names))
    ):
        known = sources[row.source]
        name = names[row.metric_id]
        if known.current[name].errors:  # a backfill may have replaced them all
            known.last_errors[name] = f"{row.exchange_id}: {row.reason}"
    for (source, metric_id), state in detector_states(connection, names).items():
        sources[source].drift[names[metric_id]] = state
    for (source, metric_id), screen in screen_reports(connection, names, now).items():
        sources[source].screens[names[metric_id]] = screen
    for source, count in candidates.open_counts(connection).items():
        sources[source].open_candidates = count
    for source, done in activity_counts.all_time(connection).items():
        sources[source].activity = done
    shelf = shelf_in(connection)
    for source, lane in connection.execute(
        sa.select(*record_tables.sources.c["name", "namespace"])
    ).all():
        sources[source].held_turns, sources[source].held_records = shelf.held(lane)

    queued = {names[id]: count for id, count in judge_queue.waiting(connection, names).items()}
    troubles = {names[id]: t for id, t in faults.troubles(connection).items() if id in names}
    spent = judge_spend.all_time(connection), judge_spend.today(connection, now)
    return Report(metric_ids, sources, queued, troubles, *spent, sink_states(connection))
