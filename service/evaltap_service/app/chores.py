"""The work that follows reading. `serve` does each chore on a schedule, and `sweep` does each once."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from evaltap.errors import EvaltapError
from evaltap_service.base.config.sinks import SinkConfig
from evaltap_service.base.errors import Unavailable
from evaltap_service.base.wording import counted
from evaltap_service.db.store import Store
from evaltap_service.drift.stored_alarms import detector_states
from evaltap_service.health.notices import notify
from evaltap_service.ingest.monitor import Monitor
from evaltap_service.judges.screens.upkeep import keep_screens
from evaltap_service.outcomes.outcome_reader import OutcomeReader
from evaltap_service.outcomes.upkeep import OutcomeUpkeep
from evaltap_service.project import Project
from evaltap_service.record.metric_versions import ids_of_metrics
from evaltap_service.retention.pruning import prune_project
from evaltap_service.sinks.delivery import deliver, job_name

DRIFT_DETECTION = "drift detection"


class Chore(NamedTuple):
    name: str
    every: str
    run: Callable[[], str | None]
    """Returns a line for whoever ran `sweep`, if there is something to say."""
    is_shared: bool = True
    """One replica of the service does it for all of them."""
    sink: str | None = None
    """The sink that it delivers to. No two processes may do that at once, not even `sweep`."""


def chores_after_reading(
    monitor: Monitor,
    outcomes: OutcomeUpkeep,
    detect_drift: Callable[[], None],
    is_stopping: Callable[[], bool],
) -> list[list[Chore]]:
    """In the order in which each needs the last one's work. The chores of a list need no order."""
    project, store = monitor.project, monitor.store

    def delivery(sink: SinkConfig) -> Chore:
        def run() -> str:
            try:
                sent = deliver(project, store, sink, is_stopping)
            except (EvaltapError, Unavailable) as error:
                said = f"{sink.name}: {error}. Its verdicts wait for the next delivery"
                raise type(error)(said) from error
            return f"{sink.name}: delivered {counted(sent, 'verdict')}"

        return Chore(job_name(sink), sink.every, run, sink=sink.name)

    return [
        list(map(_reading, outcomes.readers)),
        [Chore("joining outcomes", "10s", outcomes.join)],
        [Chore("rereading", "10s", outcomes.reread)],
        [Chore(DRIFT_DETECTION, project.settings.drift.every, detect_drift)],
        [Chore("learning screens", "10m", partial(tend_screens, project, store))],
        list(map(delivery, project.settings.sinks)),
        [Chore("notices", "1m", partial(notify, project, store))],
        [Chore("pruning", "1h", partial(prune_project, project, store))],
    ]


def tend_screens(project: Project, store: Store) -> None:
    ids = ids_of_metrics(store, list(filter(project.is_screened, project.metrics.values())))
    with store.reading() as connection:
        states = detector_states(connection, ids.values())
    keep_screens(project, store, {series for series, state in states.items() if state.alarmed})


def _reading(reader: OutcomeReader) -> Chore:
    def run() -> None:
        reading = reader.read()
        if reading.problem_kind in ("source_failing", "file_unreadable"):
            raise Unavailable(f"{reading.name}: {reading.problem}")

    # A query costs money. A file may be on one replica alone, and a group shares out a topic.
    is_shared = reader.config.kind == "bigquery"
    return Chore(f"reading {reader.config.name}", reader.config.every, run, is_shared)
