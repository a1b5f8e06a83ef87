"""Keep outcomes up to date: read their sources, join them, and fetch rated conversations' text."""

from evaltap_service.base.errors import Unavailable
from evaltap_service.ingest.monitor import Monitor
from evaltap_service.outcomes.outcome_joiner import join_outcomes
from evaltap_service.outcomes.outcome_reader import OutcomeReader
from evaltap_service.outcomes.text_recovery import reread


class OutcomeUpkeep:
    def __init__(self, monitor: Monitor, *, patiently: bool = False) -> None:
        """`patiently` spaces out the rereading of sources, for a service that will come back."""
        self._monitor, self._patiently, project = monitor, patiently, monitor.project
        self.readers = [OutcomeReader(project, monitor.store, c) for c in project.settings.outcomes]

    def close(self) -> None:
        for reader in self.readers:
            reader.close()

    def join(self) -> None:
        join_outcomes(self._monitor.project, self._monitor.store)

    def reread(self) -> None:
        """One source that fails keeps no other waiting."""
        failures = []
        for config in self._monitor.configs:
            try:
                reread(self._monitor, config, patiently=self._patiently)
            except Unavailable as error:
                failures.append(f"{config.name}: {error}")
        if failures:
            raise Unavailable(
                f"rated conversations cannot be read again from {'; '.join(failures)}"
            )
