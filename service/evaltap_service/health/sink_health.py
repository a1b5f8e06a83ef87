"""How each sink is doing: for the status, the series and the problems."""

from collections.abc import Iterator
from typing import Any

from evaltap_service.base.problems import Problem
from evaltap_service.base.wording import counted, iso, one_line
from evaltap_service.health.report import Report
from evaltap_service.project import Project
from evaltap_service.sinks.backlog import SinkState


def _states(project: Project, report: Report) -> Iterator[tuple[str, SinkState]]:
    """By name if need be: a variable in its table or topic may be set only for the service."""
    for sink in project.settings.sinks:
        named = (each for id, each in report.sinks.items() if id.startswith(f"{sink.name} ("))
        yield sink.name, report.sinks.get(sink.id) or next(named, SinkState())


def as_json(project: Project, report: Report) -> dict[str, Any]:
    return {
        name: {
            "delivered": state.delivered,
            "backlog": state.backlog,
            "last_success": iso(state.last_success and int(state.last_success)),
            "error": state.last_error,
        }
        for name, state in _states(project, report)
    }


def samples(
    project: Project, report: Report
) -> Iterator[tuple[str, tuple[str, ...], float | None]]:
    for name, state in _states(project, report):
        if state.last_error or state.last_success:
            yield "sink_up", (name,), not state.last_error
        yield "sink_backlog_exchanges", (name,), state.backlog
        yield "sink_verdicts_total", (name,), state.delivered


def problems(project: Project, report: Report) -> Iterator[Problem]:
    """The sink's name stands where a source's would, so that no source's rates are put in doubt."""
    for name, state in _states(project, report):
        if state.last_error:
            yield Problem(
                "sink_failing",
                name,
                None,
                cause=f"The latest delivery failed, with {counted(state.backlog, 'exchange')} to go",
                quote=one_line(state.last_error, 500),
                next_step="Its verdicts are kept, and sent once it works; `evaltap validate` "
                "tries the connection.",
            )
