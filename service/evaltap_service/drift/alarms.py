"""Keep every series' alarms up to date, and accept them."""

from collections.abc import Container, Iterator
from typing import Literal

from evaltap.definition import Metric
from evaltap.drift.alarm import Alarm
from evaltap.drift.history import MEMORY_DAYS
from evaltap.drift.signals import Rules
from evaltap.errors import EvaltapError
from evaltap_service.base.clock import DAY
from evaltap_service.base.config.sources import SourceConfig
from evaltap_service.conversations import ratings
from evaltap_service.db.queries import Connection
from evaltap_service.db.store import Store
from evaltap_service.drift import stored_alarms
from evaltap_service.drift.replay import Replay
from evaltap_service.drift.stored_alarms import DetectorState, Series
from evaltap_service.project import Project
from evaltap_service.record import source_states
from evaltap_service.record.metric_versions import (
    OUTCOME_PREFIX,
    outcome_as_metric,
    outcome_ids,
    register_metrics,
)

State = Literal["fine", "alarm", "warming up", "too rare"]


_CHANGED_SINCE_SHOWN = 0.05
_LONGEST_LEARNED_DELAY = DAY


def state_of(detector: DetectorState, warm_up: int) -> State:
    if detector.alarmed or detector.baseline is not None:
        return "alarm" if detector.alarmed else "fine"
    hopeless = detector.verdicts_seen * MEMORY_DAYS < warm_up * detector.days_seen
    return "too rare" if detector.days_seen >= 1 and hopeless else "warming up"


class Drift:
    def __init__(self, project: Project, store: Store) -> None:
        self._project, self._store = project, store
        settings = project.settings.drift
        self._rules = Rules(settings.warm_up, settings.tolerance, settings.threshold)

    def update(self, *, swept_only: bool = False, skip: Container[Series] = ()) -> None:
        """On half of a history, a past alarm would fire as if it were new. So `swept_only` skips a
        source until its first sweep ends, and `skip` is for series that are being backfilled.
        """
        for config, metric, series in self._every_series():
            with self._store.writing(config.name) as connection:
                stored = source_states.by_name(connection).get(config.name)
                if stored and (stored.last_success or not swept_only) and series not in skip:
                    self._replay(connection, config, metric, series).catch_up()

    def accept(
        self,
        name: str,
        source: str | None,
        who: str,
        fired_at: float | None = None,
        rate: float | None = None,
    ) -> list[str]:
        """Take the metric's present rate as its new normal. Returns the sources that had an alarm.

        `fired_at` and `rate` are those of the alarm that the person saw. If it has changed, nothing
        is accepted.
        """
        accepted = []
        for config, metric, series in self._every_series(name):
            if source not in (None, config.name):
                continue
            with self._store.writing(config.name) as connection:
                detector = self._replay(connection, config, metric, series).run()
                if fired_at is not None:
                    _require_as_shown(detector.open, fired_at, rate)
                if detector.open:
                    stored_alarms.accept(connection, series, detector.at, who)
                    self._replay(connection, config, metric, series).run()
                    accepted.append(config.name)
        if not accepted:
            raise EvaltapError(f"`{name}` has no open alarm; `evaltap drift` lists them")
        return accepted

    def _every_series(
        self, only: str | None = None
    ) -> Iterator[tuple[SourceConfig, Metric, Series]]:
        with self._store.reading() as connection:
            outcomes = list(map(outcome_as_metric, outcome_ids(connection)))
        for config in self._project.settings.sources:
            watched = {m.name: m for m in (*self._project.metrics_of(config), *outcomes)}
            for name, id in register_metrics(self._store, watched.values()).items():
                if only in (None, name):
                    yield config, watched[name], Series(config.name, id)

    def _replay(
        self, connection: Connection, config: SourceConfig, metric: Metric, series: Series
    ) -> Replay:
        is_outcome = metric.name.startswith(OUTCOME_PREFIX)
        delay = (
            self._delay_of(connection, metric.name.removeprefix(OUTCOME_PREFIX))
            if is_outcome
            else 0
        )
        return Replay(connection, config, metric, series, self._rules, delay)

    def _delay_of(self, connection: Connection, outcome: str) -> float:
        """Complaints may come sooner than praise, so the latest hours would mislead."""
        configs = [each for each in self._project.settings.outcomes if each.delay is not None]
        origins = ratings.origins(connection, outcome) if configs else set()
        if given := [each.delay or 0 for each in configs if each.name in origins]:
            return max(given)
        delays = sorted(ratings.latest_delays(connection, outcome))
        return min(_LONGEST_LEARNED_DELAY, delays[len(delays) * 9 // 10]) if delays else 0


def _require_as_shown(firing: list[Alarm], fired_at: float, rate: float | None) -> None:
    if not firing or firing[-1].fired_at != fired_at:
        newer = ", and a newer one is firing" if firing else ""
        raise EvaltapError(
            f"nothing was accepted: that alarm is no longer the open one{newer}; reload its page"
        )
    if rate is not None and rate - firing[-1].rate_after > _CHANGED_SINCE_SHOWN:
        raise EvaltapError(
            "nothing was accepted: it has got worse since that page was loaded; reload it"
        )
