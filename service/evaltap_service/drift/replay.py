"""Run one series' detector up to the present, and store its alarms.

Each run replays about the last day from a checkpoint, so that verdicts that came late count at
their own time. The checkpoint moves past an alarm's start or end, so that no replay can undo it.
"""

import zlib
from collections import defaultdict
from dataclasses import asdict
from typing import Any

import msgspec

from evaltap.definition import Metric
from evaltap.drift.alarm import Alarm
from evaltap.drift.detector import Detector
from evaltap.drift.history import BUCKET, MEMORY_DAYS
from evaltap.drift.signals import PASS_RATE, SUSPECTS, Rules
from evaltap_service.base import clock
from evaltap_service.base.clock import DAY
from evaltap_service.base.config.sources import SourceConfig
from evaltap_service.db.queries import Connection
from evaltap_service.drift import stored_alarms, sums
from evaltap_service.drift.stored_alarms import Series
from evaltap_service.drift.tables import alarms
from evaltap_service.record import source_states

_STRAGGLERS = 20
"""Fewer conversations than this, over a day late, are not worth going over all the history for."""
_CORRECTIONS = 5
"""Nor are fewer verdicts than this that came late as failures, or were changed, as a sheet's are."""


class Replay:
    def __init__(
        self,
        connection: Connection,
        config: SourceConfig,
        metric: Metric,
        series: Series,
        rules: Rules,
        delay: float = 0,
    ) -> None:
        """`delay` is how long after a conversation its verdict may usually come."""
        self._connection, self._metric, self._series, self._rules = (
            connection,
            metric,
            series,
            rules,
        )
        self._until, self._newest = _horizon(connection, config, delay)
        self._saved = saved = stored_alarms.saved_detector(connection, series)
        self._upgraded_at: float = saved.through if saved and not saved.checkpoint else 0
        """With no checkpoint, as after a migration or an erasure, the alarms up to then stand."""

    def catch_up(self) -> None:
        """Unless no bucket has ended or gained since the last run."""
        saved, until = self._saved, self._until
        if not (saved and saved.through == until <= (saved.touched_from or until)):
            self.run()

    def run(self) -> Detector:
        connection, series, rules = self._connection, self._series, self._rules
        detector = self._checkpoint()
        checkpoint = msgspec.msgpack.encode(detector)
        pending = stored_alarms.accepted(connection, series, detector.at)
        seen, verdicts = sums.buckets(connection, series, detector.at, self._until)
        if not (self._metric.sampled and self._metric.scope == "conversation"):
            for start, more in sums.coverage(
                connection, series, detector.at, self._until, sampled=self._metric.sampled
            ).items():
                seen[start] |= more
        screens: dict[int, int] = defaultdict(int)
        suspects = sums.suspects(connection, series, detector.at, self._until)
        for start, (generation, trials, failures) in suspects.items():
            screens[start], seen[start][SUSPECTS] = generation, (trials, failures)
        if seen and not detector.at:
            first = max(min(seen), self._upgraded_at)
            stored_alarms.drop_alarms(connection, series, first + 1, self._until + BUCKET)

        def commit(changed: list[Alarm]) -> None:
            nonlocal checkpoint
            for alarm in changed:
                self._save(alarm)
            if changed:
                checkpoint = msgspec.msgpack.encode(detector)

        settled = max((start for start in seen if start < self._until - DAY), default=None)
        for start in sorted(seen):
            while pending and pending[0][0] <= start:
                commit(detector.accept(pending.pop(0)[1], rules))
            commit(detector.observe(start, seen[start], verdicts[start], rules, screens[start]))
            if start == settled:
                checkpoint = msgspec.msgpack.encode(detector)
        for _, who in pending:
            commit(detector.accept(who, rules))
        if self._upgraded_at:
            self._take_over(detector)
            checkpoint = msgspec.msgpack.encode(detector)
        for alarm in detector.open:
            self._save(alarm)
        first_seen = (
            detector.began or stored_alarms.first_bucket(connection, series) or self._newest
        )
        stored_alarms.save_detector(
            connection,
            series,
            checkpoint=zlib.compress(checkpoint, 1),
            through=self._until,
            baseline=detector.baseline and 1 - detector.baseline.rate,
            verdicts_seen=detector.verdicts_seen,
            days_seen=min(MEMORY_DAYS, max(0, self._newest - first_seen) / DAY),
        )
        return detector

    def _checkpoint(self) -> Detector:
        """A new detector if history has been added or changed that the stored one has already passed."""
        if not (saved := self._saved) or self._upgraded_at:
            return Detector()
        detector = msgspec.msgpack.decode(zlib.decompress(saved.checkpoint), type=Detector)
        since = saved.touched_from
        if since is None or since >= min(detector.at, saved.through - DAY):
            return detector
        if not detector.baseline:
            return Detector()
        stored = sums.totals(self._connection, self._series, since, detector.at)
        seen = detector.watches[PASS_RATE].history.between(since, detector.at)
        is_same = (
            stored.count - seen.count < _STRAGGLERS and abs(stored.loss - seen.loss) < _CORRECTIONS
        )
        return detector if is_same else Detector()

    def _take_over(self, detector: Detector) -> None:
        """An alarm that was firing when the checkpoint went goes on as the same alarm, or ends."""
        connection, series, upgraded_at = self._connection, self._series, self._upgraded_at
        listed = stored_alarms.listed_alarms(
            connection, [series.source], [series.metric_id], upgraded_at
        )
        for old in (a for a in listed if a.fired_at <= upgraded_at and not a.resolved_at):
            if detector.open:
                stored_alarms.drop_alarms(connection, series, *[detector.open[0].fired_at] * 2)
                detector.open[0].fired_at = old.fired_at
            else:
                stored = {k: v for k, v in asdict(old).items() if k in alarms.c}
                stored_alarms.save_alarm(
                    connection,
                    series,
                    **stored | {"ended_at": upgraded_at, "resolved_at": upgraded_at},
                )
        self._upgraded_at = 0

    def _save(self, alarm: Alarm) -> None:
        if alarm.fired_at <= self._upgraded_at:
            return
        if alarm.is_withdrawn:
            stored_alarms.drop_alarms(
                self._connection, self._series, alarm.fired_at, alarm.fired_at
            )
            return
        names = "fired_at baseline_from began_at rate_before rate_after ended_at resolved_at accepted_by"
        facts: dict[str, Any] = {name: getattr(alarm, name) for name in names.split()}
        lead = PASS_RATE if alarm.signals[0] == SUSPECTS else alarm.signals[0]
        facts |= {name: getattr(lead, name) for name in ("kind", "label", "value")}
        stored_alarms.save_alarm(self._connection, self._series, **facts)


def _horizon(connection: Connection, config: SourceConfig, delay: float) -> tuple[float, float]:
    """The end of the buckets whose conversations are over, and the time of the newest exchange."""
    source = source_states.by_name(connection).get(config.name)
    newest = (source and source.newest_exchange) or 0.0
    over = ((source and source.last_success) or clock.now()) - max(config.quiet_after, delay)
    # Once the whole source is quiet, the bucket that is still open holds nothing unfinished.
    return (over // BUCKET + (newest <= over)) * BUCKET, newest
