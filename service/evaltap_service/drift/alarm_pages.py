"""The pages that list drift alarms, explain one, and accept it."""

from typing import Annotated

from fastapi import APIRouter, Form, Response

from evaltap.errors import suggest
from evaltap_service.base.clock import DAY
from evaltap_service.base.errors import NotFound
from evaltap_service.base.wording import is_release_label
from evaltap_service.drift import stored_alarms
from evaltap_service.drift.alarms import Drift
from evaltap_service.drift.explanation import explain
from evaltap_service.record import rates, slices
from evaltap_service.record.metric_versions import watched_ids
from evaltap_service.shell.charts import Chart, step_for
from evaltap_service.shell.site import Context
from evaltap_service.triage import inbox

pages = APIRouter()


@pages.get("/drift")
def alarm_page(
    context: Context, source: str = "", metric: str = "", fired_at: float = 0
) -> Response:
    ids = watched_ids(context.store, context.project.metrics.values())
    for name, known in ((source, context.project.source_names()), (metric, ids)):
        if name and name not in known:
            raise NotFound(f"there is no source or metric `{name}`; {suggest(name, known)}")
    problems = context.site.problems()
    problems = [problem for problem in problems if problem.touches(source or None, metric or None)]
    with context.store.reading() as connection:
        names = [name for name in context.project.source_names() if source in ("", name)]
        alarms = stored_alarms.listed_alarms(
            connection, names, [ids[m] for m in ids if metric in ("", m)]
        )
        firing_first = sorted(alarms, key=lambda alarm: alarm.resolved_at is not None)
        shown = next((alarm for alarm in firing_first if fired_at in (0, alarm.fired_at)), None)
        if shown is None and fired_at:
            raise NotFound(
                "there is no such alarm any more: its metric was edited, or its time proved to be a pattern"
            )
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
            values = slices.first_seen(connection, [shown.source])[culprit.label]
            if culprit.value in values[1:]:
                before = values[values.index(culprit.value) - 1]
                release = {"label": culprit.label, "baseline": before, "candidate": culprit.value}
    others = [alarm for alarm in alarms if alarm is not shown][:20]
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
