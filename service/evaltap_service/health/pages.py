"""The overview of every metric, and the page of one metric's trend."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Annotated, Any

from fastapi import APIRouter, Query, Response

from evaltap.definition import Metric
from evaltap.errors import suggest
from evaltap.stats import Tally
from evaltap_service.base.clock import DAY, HOUR
from evaltap_service.base.errors import NotFound
from evaltap_service.base.problems import Problem
from evaltap_service.base.wording import when
from evaltap_service.db.queries import Connection
from evaltap_service.drift.alarm_list import alarms_of
from evaltap_service.drift.alarms import State, state_of
from evaltap_service.drift.explanation import explain
from evaltap_service.health.collector import Process
from evaltap_service.health.report import Report
from evaltap_service.health.status import report_with_problems, status
from evaltap_service.judges import judge_spend
from evaltap_service.judges.screens.report import ScreenReport
from evaltap_service.project import Project
from evaltap_service.record import activity_counts
from evaltap_service.record import rates as record_rates
from evaltap_service.record.activity import OTHER_TOOLS
from evaltap_service.record.rate_history import RateHistory, rate_histories
from evaltap_service.record.rejections import latest_rejections
from evaltap_service.release import recorded_runs
from evaltap_service.shell.charts import Chart, step_for
from evaltap_service.shell.site import Context, RequestContext
from evaltap_service.triage import inbox

pages, api = APIRouter(), APIRouter(prefix="/api")

Days = Annotated[int, Query(ge=1, le=90)]


@dataclass
class Rate:
    """One metric on one source, over the days that are shown."""

    metric: Metric
    source: str
    total: Tally
    chart: Chart
    state: State
    below_floor: bool
    problems: list[Problem]
    caveats: list[str]
    """Where the figure covers less than the period, or more than one version."""
    screen: ScreenReport

    @property
    def urgency(self) -> tuple[bool, ...]:
        critical = self.total.failed > 0 and self.metric.critical
        own_problem = any(problem.metric for problem in self.problems)
        return self.state == "alarm", own_problem, critical, self.below_floor


class _Period:
    """The days up to the newest exchange."""

    def __init__(
        self, project: Project, connection: Connection, report: Report, days: int, points: int
    ) -> None:
        self._project, self._report = project, report
        names = project.source_names()
        self.until = inbox.week(connection, names, 0).until
        self.since = self.until - days * DAY
        self.alarms = alarms_of(project, connection, since=self.since)
        self._step = step_for(self.since, self.until, points)
        self._histories = rate_histories(
            connection, report.metric_ids, self.since, self.until, self._step
        )
        self._hours = {
            name: record_rates.by_hour(connection, name, self.since, self.until) for name in names
        }

    def rates(self, metric: Metric, problems: list[Problem]) -> dict[str, Rate]:
        """By source."""
        found = {}
        for source in self._project.sources_running(metric.name):
            known, history = self._report.sources[source], self._histories[source, metric.name]
            alarms = [a for a in self.alarms if (a.source, a.metric) == (source, metric.name)]
            period = self.since, self.until, self._step
            found[source] = Rate(
                metric,
                source,
                history.total,
                Chart(history.tallies, *period, metric.alert_below, alarms, history.edits),
                state_of(known.drift[metric.name], self._project.settings.drift.warm_up),
                known.is_below_floor(metric),
                [problem for problem in problems if problem.touches(source, metric.name)],
                list(self._caveats(metric, source, history)),
                known.screen_of(self._project, metric),
            )
        return found

    def _caveats(self, metric: Metric, source: str, history: RateHistory) -> Iterator[str]:
        hours, total = self._hours[source], history.total
        if not (hours and history.tallies):
            return
        if edit := max(history.edits, default=None):
            yield "an earlier version" + (f" until {when(edit)}" if edit < self.until else "")
        if (first := min(history.tallies)) > min(hours) + DAY:
            yield f"only since {when(first)}"
        if (last := max(history.tallies) + self._step) <= max(hours) and total.weight:
            yield f"none judged since {when(last)}" if metric.sampled else f"until {when(last)}"
        if metric.sampled:
            yield f"{total.passed + total.failed:,} of {sum(hours.values()):,} judged"


@pages.get("/")
def overview(context: Context, days: Days = 7) -> Response:
    project, (report, problems) = context.project, _report_with_problems(context)
    names = project.source_names()
    with context.store.reading() as connection:
        period = _Period(project, connection, report, days, points=30)
        rows = [rates for m in project.metrics.values() if (rates := period.rates(m, problems))]
        rows.sort(key=lambda rates: max(rate.urgency for rate in rates.values()), reverse=True)
        values = {
            "firing": [explain(connection, a) for a in period.alarms if not a.resolved_at],
            "traffic": record_rates.traffic(connection, names, period.since, period.until),
            "activity": activity_counts.between(connection, names, period.since, period.until),
            "other_tools": OTHER_TOOLS,
            "spent": judge_spend.between(connection, period.since, record_rates.FAR_FUTURE).dollars,
            "rejections": latest_rejections(connection, names, 5),
            "golden": _golden_charts(project, connection),
        }
    return context.page(
        "overview",
        200,
        days=days,
        since=period.since,
        until=period.until,
        problems=problems,
        rows=rows,
        sources={name: report.sources[name] for name in names},
        report=report,
        judge=project.settings.judge,
        **values,
    )


@pages.get("/trend")
def trend(context: Context, metric: str, days: Days = 7) -> Response:
    project, (report, problems) = context.project, _report_with_problems(context)
    if metric not in project.metrics:
        raise NotFound(f"there is no metric `{metric}`; {suggest(metric, project.metrics)}")
    with context.store.reading() as connection:
        period = _Period(project, connection, report, days, points=64)
        golden = _golden_charts(project, connection).get(metric)
    rates = period.rates(project.metrics[metric], problems)
    return context.page(
        "trend",
        metric=project.metrics[metric],
        days=days,
        since=period.since,
        until=period.until,
        rates=rates.values(),
        problems=[p for p in problems if any(p in rate.problems for rate in rates.values())],
        golden=golden,
    )


def _golden_charts(project: Project, connection: Connection) -> dict[str, Chart]:
    return {
        name: Chart(each, min(each) - HOUR, max(each) + HOUR, 0, project.metrics[name].threshold)
        for name, each in recorded_runs.trends(connection, limit=60).items()
        if name in project.metrics
    }


@api.get("/status")
def get_status(context: Context, source: str | None = None) -> dict[str, Any]:
    """What `evaltap status --json` prints."""
    return status(context.project, *_report_with_problems(context), source)


def _report_with_problems(context: RequestContext) -> tuple[Report, list[Problem]]:
    process: Process = context.request.app.state.process
    return report_with_problems(context.project, context.store, process.failing_sources)
