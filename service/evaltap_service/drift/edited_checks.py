"""Give a new or edited check its baseline by backfilling it, since a check costs nothing to run."""

from collections.abc import Callable

from evaltap.definition import Metric
from evaltap.errors import EvaltapError
from evaltap_service.base.clock import DAY
from evaltap_service.base.config.sources import SourceConfig
from evaltap_service.base.errors import Unavailable, WriteConflict
from evaltap_service.base.wording import iso
from evaltap_service.db.queries import Connection, recall, remember
from evaltap_service.drift import stored_alarms
from evaltap_service.ingest.backfill import Backfill
from evaltap_service.ingest.monitor import Monitor
from evaltap_service.ingest.sweep import SweepReport
from evaltap_service.record import faults, source_states
from evaltap_service.sources.records import in_one_line

_BASELINE_REACH = 8 * DAY
"""A baseline is a week that ended a day ago."""
_LONGEST_REACH = 28 * DAY
_TAKEN_OFF = "(taken off)"


class EditedChecks:
    def __init__(self, monitor: Monitor) -> None:
        self._monitor = monitor
        with monitor.store.reading() as connection:
            self.pending = {
                config.name: edited
                for config in monitor.configs
                if config.backfill_edits and (edited := self._edited(connection, config))
            }
            """By source, those that have yet to be backfilled."""
        with monitor.store.writing() as connection:
            for config in monitor.configs:
                graded = {v.metric for v in stored_alarms.versions_graded(connection, config.name)}
                for name in graded - {m.name for m in monitor.project.metrics_of(config)}:
                    remember(connection, self._key(config, name), _TAKEN_OFF)
                waiting = self.pending.get(config.name, [])
                self._mark_as_regraded(
                    connection, config, [m for m in self._checks(config) if m not in waiting]
                )

    def still_pending(self, config: SourceConfig) -> bool:
        """Another replica may have done it."""
        with self._monitor.store.reading() as connection:
            if not self._edited(connection, config):
                self.pending.pop(config.name, None)
        return config.name in self.pending

    def backfill(
        self, config: SourceConfig, on_progress: Callable[[SweepReport], None] = lambda _: None
    ) -> str:
        """Says how it went. After a failure they stay pending, and a second try resumes."""
        store, checks, failure = self._monitor.store, self.pending[config.name], None
        try:
            since = iso(self._start(config, checks)) or ""
            job = Backfill(self._monitor, config, checks, since, None)
            swept = job.run(on_progress, unasked=True)
            failure = in_one_line(swept.problems, "source_missing")
        except WriteConflict:
            return "another process is backfilling the edited checks"
        except (EvaltapError, Unavailable) as error:
            failure = str(error)
        with store.writing(config.name) as connection:
            faults.set_notes(connection, config.name, {"metric_changed": failure})
            self._mark_as_regraded(connection, config, [] if failure else checks)
        names = ", ".join(check.name for check in checks)
        if failure:
            return f"{names} is new or was edited, and could not be backfilled: {failure}"
        del self.pending[config.name]
        return f"{names} is new or was edited, so it was backfilled: {swept.describe('regraded')}"

    def _checks(self, config: SourceConfig) -> list[Metric]:
        return [metric for metric in self._monitor.project.metrics_of(config) if not metric.sampled]

    def _edited(self, connection: Connection, config: SourceConfig) -> list[Metric]:
        """An edit that was undone counts too, since its first version has missed some traffic."""
        versions = stored_alarms.versions_graded(connection, config.name)
        has_a_past = source_states.find(connection, config.name).newest_exchange is not None

        def has_missed_traffic(check: Metric) -> bool:
            graded = {v.version for v in versions if v.metric == check.name}
            was_off = recall(connection, self._key(config, check.name)) == _TAKEN_OFF
            return has_a_past and (was_off or graded != {check.version})

        return [
            check
            for check in self._checks(config)
            if recall(connection, self._key(config, check.name)) != check.version
            and has_missed_traffic(check)
        ]

    def _mark_as_regraded(
        self, connection: Connection, config: SourceConfig, checks: list[Metric]
    ) -> None:
        for check in checks:
            remember(connection, self._key(config, check.name), check.version)

    def _key(self, config: SourceConfig, check: str) -> str:
        return f"version of {check} on {self._monitor.namespaces[config.name]}"

    def _start(self, config: SourceConfig, checks: list[Metric]) -> float:
        """Far enough back for a baseline, and to raise again an alarm that was firing."""
        names, warm_up = {c.name for c in checks}, self._monitor.project.settings.drift.warm_up
        with self._monitor.store.reading() as connection:
            newest = source_states.find(connection, config.name).newest_exchange or 0
            versions = stored_alarms.versions_graded(connection, config.name)
            ours = {version.id: version for version in versions if version.metric in names}
            alarms = stored_alarms.listed_alarms(connection, [config.name], ours, since=newest)
        rare = any(v.verdicts_a_day * _BASELINE_REACH < 2 * warm_up * DAY for v in ours.values())
        start = min(
            [
                newest - (_LONGEST_REACH if rare else _BASELINE_REACH),
                *(a.baseline_from for a in alarms),
            ]
        )
        first = self._monitor.since(config)
        # A whole day, so that a second try has the same range.
        return max(start // DAY * DAY, first.timestamp() if first else 0)
