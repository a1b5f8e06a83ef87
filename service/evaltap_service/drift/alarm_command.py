"""`evaltap drift`: list the alarms, and accept a new level as normal."""

from typing import Annotated, Any

from typer import Option

from evaltap_service.base.config.loading import load_config
from evaltap_service.base.problems import Problem
from evaltap_service.base.wording import (
    local_user,
    one_line,
    when,
)
from evaltap_service.drift.alarm_list import alarms_of
from evaltap_service.drift.alarms import Drift
from evaltap_service.drift.explanation import Explanation, explain
from evaltap_service.health.status import drift_states, report_with_problems
from evaltap_service.project import Project
from evaltap_service.shell.options import AsJson, ConfigPath, Limit, OneSource
from evaltap_service.shell.terminal import show, show_json, show_problems, styled


def drift(
    accept: Annotated[
        str | None,
        Option(metavar="METRIC", help="End this metric's alarm, and take its rate as normal."),
    ] = None,
    source: OneSource = None,
    limit: Limit = 20,
    as_json: AsJson = False,
    config: ConfigPath = None,
) -> None:
    """List the drift alarms that the stored history raises, the newest first, with their causes."""
    project = Project(load_config(config))
    store, names = project.open_store(), project.source_names(source)
    if accept:
        Drift(project, store).accept(accept, source, local_user())
    with store.reading() as connection:
        alarms = alarms_of(project, connection, source)[: limit or None]
        explained = [explain(connection, alarm) for alarm in alarms]
    report, problems = report_with_problems(project, store)
    problems = [problem for problem in problems if problem.touches(source)]
    states = {name: drift_states(project, project.source(name), report) for name in names}
    if as_json:
        found = {"alarms": [each.as_json() for each in explained], "sources": states}
        return show_json(found | {"problems": [problem.as_json() for problem in problems]})
    show_problems(problems)
    for each in explained:
        _show(each)
    if not explained:
        show(f"There has been no alarm{' in what evaltap can see' * bool(problems)}.")
    for name, by_metric in states.items():
        show_drift_states(name, by_metric, problems)
    return None


def _show(explained: Explanation) -> None:
    alarm = explained.alarm
    ending = f"accepted as normal by {alarm.accepted_by}" if alarm.accepted_by else alarm.state
    colour = "green" if alarm.state == "resolved" else "yellow"
    state = (
        styled(f"{ending} {when(alarm.resolved_at)}", colour)
        if alarm.resolved_at
        else styled("firing", "red")
    )
    show(styled(f"{alarm.metric} on {alarm.source}: ", "bold"), state)
    show(
        f"  It {alarm.change}. "
        f"It began about {when(alarm.began_at)}; the alarm fired {when(alarm.fired_at)}."
    )
    show(f"  {explained.describe()}")
    for example in explained.examples[:3]:
        reason = next(f.reason for f in example.failed if f.metric == alarm.metric)
        show(styled(f"  {example.id}  {one_line(reason)}", "dim"))
    show("")


def show_drift_states(source: str, states: dict[str, Any], problems: list[Problem]) -> None:
    # A metric that cannot grade only seems to apply rarely.
    broken = {p.metric for p in problems if p.touches(source)}
    states = {
        m: each for m, each in states.items() if m not in broken or each["state"] != "too rare"
    }

    def named(**wanted: object) -> str:
        return ", ".join(name for name, each in states.items() if wanted.items() <= each.items())

    if names := named(state="alarm"):
        show(styled(f"{source}: drift alarm on {names}", "red"))
    if names := named(below_floor=True):
        show(styled(f"{source}: below the floor: {names}", "red"))
    if names := named(state="warming up"):
        show(f"{source}: drift detection is warming up for {names}")
    if names := named(state="too rare", critical=False):
        show(
            f"{source}: {names} applies too rarely for drift detection ever to warm up; "
            "`critical=True` alerts on each failure instead"
        )
