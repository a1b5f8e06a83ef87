"""The pages that list drift alarms, explain one, and accept it."""

from typing import Annotated

from fastapi import APIRouter, Form, Response

from evaltap.errors import suggest
from evaltap_service.base.clock import DAY
from evaltap_service.base.errors import NotFound
from evaltap_service.base.wording import is_release_label
from evaltap_service.drift.alarm_list import alarms_of
from evaltap_service.drift.alarms import Drift
from evaltap_service.drift.explanation import explain
from evaltap_service.drift.release_pairs import side_by_side
from evaltap_service.drift.stored_alarms import StoredAlarm
from evaltap_service.record import rates
from evaltap_service.record.metric_versions import metric_names
from evaltap_service.shell.charts import Chart, step_for
from evaltap_service.shell.site import Context
from evaltap_service.triage import inbox

pages = APIRouter()


@pages.get("/drift")
def alarm_page(
    context: Context, source: str = "", metric: str = "", fired_at: float = 0
) -> Response:
    project = context.project
    if source and source not in (known := project.source_names()):
        raise NotFound(f"there is no source `{source}`; {suggest(source, known)}")
    problems = context.site.problems()
    problems = [problem for problem in problems if problem.touches(source or None, metric or None)]
    with context.store.reading() as connection:
        names = project.source_names(source)
        # A link goes on working after its metric is renamed, since the time says which alarm it is.
        ever = {*project.metrics, *metric_names(connection).values()}
        if metric and metric not in ever and not fired_at:
            raise NotFound(f"there is no metric `{metric}`; {suggest(metric, project.metrics)}")

        def listed(*, with_repeats: bool) -> list[StoredAlarm]:
            found = alarms_of(project, connection, source, with_repeats=with_repeats)
            found = [alarm for alarm in found if alarm.metric == metric or metric not in ever]
            return sorted(found, key=lambda alarm: alarm.resolved_at is not None)

        alarms = listed(with_repeats=False)
        linked = [*alarms, *listed(with_repeats=True)] if fired_at else alarms
        shown = next((alarm for alarm in linked if fired_at in (0, alarm.fired_at)), None)
        if shown is None and fired_at:
            raise NotFound("there is no such alarm any more: its time proved to be a pattern")
        if shown is None:
            return context.page(
                "alarm", explained=None, source=source, metric=metric, problems=problems
            )
        until = min(
            inbox.week(connection, names, 0).until, (shown.resolved_at or rates.FAR_FUTURE) + DAY
        )
        since = max(shown.baseline_from, shown.began_at - 3 * DAY)
        defined = context.project.metrics.get(shown.metric)  # an outcome is not
        step, floor = step_for(since, until), defined.alert_below if defined else None
        trends = rates.trends(connection, [shown.metric_id], since, until, step)
        chart = Chart(trends[shown.source, shown.metric_id], since, until, step, floor, [shown])
        explained = explain(connection, shown)
        culprit, release = explained.culprit, None
        if culprit and is_release_label(culprit.label):
            pairs = side_by_side(connection, shown.source, culprit.label)
            if before := next((p.baseline for p in pairs if p.candidate == culprit.value), None):
                release = {"label": culprit.label, "baseline": before, "candidate": culprit.value}
    others = [alarm for alarm in alarms if alarm != shown][:20]
    return context.page(
        "alarm", explained=explained, chart=chart, others=others, release=release, problems=problems
    )


@pages.post("/drift/accept")
def accept(
    context: Context,
    source: Annotated[str, Form()],
    metric: Annotated[str, Form()],
    fired_at: Annotated[float | None, Form()] = None,
    rate: Annotated[float | None, Form()] = None,
) -> Response:
    Drift(context.project, context.store).accept(metric, source, context.who, fired_at, rate)
    return context.redirect("/drift", source=source, metric=metric)
