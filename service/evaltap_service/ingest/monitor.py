"""Sweep a project's sources, holding their connections, the store and the workers meanwhile."""

import logging
import math
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from datetime import datetime, timedelta
from importlib.metadata import version
from typing import Self

from evaltap.definition import Metric
from evaltap.errors import EvaltapError, describe_exception
from evaltap.hashing import digest
from evaltap_service.base import clock
from evaltap_service.base.config.sources import BigQuerySource, SourceConfig
from evaltap_service.base.config.times import moment
from evaltap_service.base.errors import SourceMissing, Stopped, Unavailable, WriteConflict
from evaltap_service.ingest.bookmarks import StoredBookmarks
from evaltap_service.ingest.plans import turn_plan
from evaltap_service.ingest.row_verdicts import Lane
from evaltap_service.ingest.source_faults import note_source_problems
from evaltap_service.ingest.sweep import Sweep, SweepReport
from evaltap_service.judges.judge_queue import Priority
from evaltap_service.judges.screens import stored_screens
from evaltap_service.project import Project
from evaltap_service.record import source_states
from evaltap_service.record.followers import followers
from evaltap_service.record.metric_versions import register_metrics
from evaltap_service.record.renames import follow_renames
from evaltap_service.sources.base import Source
from evaltap_service.sources.records import Range, SourceProblem, unreadable
from evaltap_service.workers.screen import Screen
from evaltap_service.workers.tasks import Period, Plan

log = logging.getLogger(__name__)

USUAL_SLICES = ("model", "agent_version", "service_version")
CAUGHT_UP_SECONDS = 7200
"""After a longer gap, what a sweep finds is history rather than live traffic."""

_CONTEXT_SECONDS = 3600


class Monitor:
    def __init__(self, project: Project, names: list[str] | None = None) -> None:
        """`names` chooses among the sources. Mistakes in the config show here, not in a sweep."""
        project.require_judges()
        self.project = project
        self.configs = project.sources(names)
        project.config.require("sinks")
        self.store = project.open_store()
        for follower in followers():
            follower.before_writing(self.store, project.settings)
        self.pool = project.pool()
        self._sources = {c.name: project.connect(c, self.store.id) for c in self.configs}
        self._metrics = {config.name: project.metrics_of(config) for config in self.configs}
        for config in self.configs:
            project.reader(config)  # a format's function that cannot be found is a mistake
        self._sweeping = {config.name: threading.Lock() for config in self.configs}
        self._closed = False
        follow_renames(self.store, project.metrics.values())
        self._metric_ids = register_metrics(self.store, project.metrics.values())
        self.namespaces = {
            each.name: source_states.register(self.store, each.name).namespace
            for each in project.settings.sources
        }

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self, wait: float = 5) -> bool:
        """Stop the sweeps, and say whether they all did. What they had not saved is read again."""
        self._closed = True
        self.pool.close()
        deadline = time.monotonic() + wait
        stopped = [
            name
            for name, lock in self._sweeping.items()
            if lock.acquire(timeout=max(0, deadline - time.monotonic()))
        ]
        for name in stopped:
            self._sources[name].close()
            self._sweeping[name].release()
        return len(stopped) == len(self._sweeping)

    def sweep(
        self,
        config: SourceConfig,
        *,
        once: bool = False,
        on_progress: Callable[[SweepReport], None] = lambda _: None,
    ) -> tuple[SweepReport, Exception | None]:
        """A source's failure is recorded and returned, not raised: the others must go on."""
        swept, failure = SweepReport(), None
        with self._using(config.name):
            try:
                source, metrics = self._sources[config.name], self._metrics[config.name]
                sweep = self.sweep_of(config, source, metrics, Range(self.since(config)))
                sweep.swept, sweep.on_progress = swept, on_progress
                _retrying_conflicts(sweep.run_once if once else sweep.run)
            except (Unavailable, EvaltapError) as error:
                failure = error
            except Stopped:
                raise
            except Exception as error:
                log.exception("%s: an unexpected error", config.name)
                failure = Unavailable(describe_exception(error))
            self._record_ending(config.name, swept.problems, failure)
        return swept, failure

    def _record_ending(
        self, source: str, problems: list[SourceProblem], failure: Exception | None
    ) -> None:
        if isinstance(failure, SourceMissing):
            problems = [SourceProblem("source_missing", str(failure))]
        with self.store.writing(source) as connection:
            note_source_problems(connection, source, problems)
            if failure:
                source_states.update(connection, source, last_error=str(failure))
            else:
                error = unreadable(problems)
                source_states.update(connection, source, last_error=error, last_success=clock.now())

    def sweep_of(
        self,
        config: SourceConfig,
        source: Source,
        metrics: list[Metric],
        within: Range,
        backfill: str = "",
    ) -> Sweep:
        """`backfill` names a lane to use in place of the live one."""
        with self.store.reading() as connection:
            swept = source_states.find(connection, config.name).last_success or 0
        live = Priority.LIVE if clock.now() - swept < CAUGHT_UP_SECONDS else Priority.CATCHING_UP
        plan, namespace = self.plan(config, metrics, within), self.namespaces[config.name]
        plan = replace(plan, screens=self._screens(config, metrics))
        if backfill:
            plan = replace(plan, rules=replace(plan.rules, within=plan.graded))
        lane = Lane(
            config.name,
            backfill or namespace,
            {metric.name: self._metric_ids[metric.name] for metric in metrics},
            plan.of_conversations,
            config.sample_rate if isinstance(config, BigQuerySource) else 1,
            Priority.BACKFILL if backfill else live,
            self.project.settings.conversations.per_day,
            ""
            if config.own_function
            else digest("reading", version("evaltap"), repr(plan.options)).hex(),
        )
        return Sweep(self.store, self.pool, config, source, lane, plan, within)

    def plan(self, config: SourceConfig, metrics: list[Metric], within: Range) -> Plan:
        rates = {m.name: self.project.sample_rate(m) for m in metrics if m.sampled}
        plan = turn_plan(self.namespaces[config.name], config, metrics, rates)
        oversample = self.project.settings.judge.oversample
        wider = with_context(config, within)
        return replace(
            plan,
            for_the_store=True,
            graded=_period(within),
            context=_period(wider),
            slice_by=tuple(dict.fromkeys((*config.labels, *USUAL_SLICES))),
            oversample_flagged=oversample.flagged,
            oversample_labels=oversample.labels,
        )

    def _screens(self, config: SourceConfig, metrics: list[Metric]) -> dict[str, Screen]:
        ids = {m.name: self._metric_ids[m.name] for m in metrics if self.project.is_screened(m)}
        with self.store.reading() as connection:
            return stored_screens.models(connection, config.name, ids) if ids else {}

    @contextmanager
    def _using(self, source: str) -> Iterator[None]:
        with self._sweeping[source]:
            if self._closed:
                raise Stopped
            try:
                yield
            finally:
                # This sweep outlasted `close`. A consumer left open would keep its partitions.
                if self._closed:
                    self._sources[source].close()

    def since(self, config: SourceConfig) -> datetime | None:
        """A duration counts from the first sweep, so that a long outage leaves no gap."""
        if config.since is None:
            return None
        bookmarks = StoredBookmarks(self.store, self.namespaces[config.name])
        return moment(bookmarks.fixed(f"since {config.since}", moment(config.since).isoformat()))


def with_context(config: SourceConfig, within: Range) -> Range:
    """A turn needs the turns before it, and its pieces lie on both sides of its time."""
    before = timedelta(seconds=max(config.turn_timeout, _CONTEXT_SECONDS))
    after = timedelta(seconds=config.turn_timeout)
    since, until = within.since and within.since - before, within.until and within.until + after
    return replace(within, since=since, until=until)


def _period(within: Range) -> Period:
    since = within.since.timestamp() if within.since else -math.inf
    return Period(since, within.until.timestamp() if within.until else math.inf)


def _retrying_conflicts(run: Callable[[], None]) -> None:
    """When another process has moved our position, carry on from where it got to."""
    while True:
        try:
            return run()
        except WriteConflict:
            log.debug("another process saved this batch first")
