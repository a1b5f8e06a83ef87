"""`evaltap sweep`: grade what the sources hold now, once, and print the totals."""

from typing import Annotated

from typer import Exit, Option

from evaltap.errors import EvaltapError
from evaltap_service.app import one_off
from evaltap_service.base.config.loading import load_config
from evaltap_service.health.commands import show_status
from evaltap_service.ingest.monitor import Monitor
from evaltap_service.project import Project
from evaltap_service.shell import terminal
from evaltap_service.shell.options import INCONCLUSIVE, USAGE, AsJson, ConfigPath, Sources

PATIENCE_SECONDS = 90.0
Patience = Annotated[
    float,
    Option(
        min=0,
        metavar="SECONDS",
        help="Leave the judge queue for later after this many seconds with no answer.",
    ),
]


def sweep(
    source: Sources = None,
    patience: Patience = PATIENCE_SECONDS,
    as_json: AsJson = False,
    config: ConfigPath = None,
) -> None:
    """Grade what the sources hold now, finish the judge queue, and print the totals."""
    project = Project(load_config(config))
    if not project.settings.sources:
        raise project.config.mistake(("sources",), "there is nothing to sweep; add a source")
    project.start_workers()
    with Monitor(project, source) as monitor, terminal.progress() as report:
        failures = one_off.sweep_all(monitor, report, terminal.note)
        failures += one_off.finish(monitor, patience, report, terminal.note)
    conclude(monitor, failures, as_json)


def conclude(monitor: Monitor, failures: list[Exception], as_json: bool) -> None:
    for failure in failures:
        terminal.complain(str(failure))
    show_status(monitor.project, monitor.store, None, as_json)
    raise Exit(
        max((USAGE if isinstance(f, EvaltapError) else INCONCLUSIVE for f in failures), default=0)
    )
