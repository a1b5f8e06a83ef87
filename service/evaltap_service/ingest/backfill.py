"""Grade a past range in a lane of its own, which leaves the live position alone."""

import math
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass, field, replace

from evaltap.definition import Metric
from evaltap.errors import EvaltapError, suggest
from evaltap.hashing import digest
from evaltap.judging.definition import Judge
from evaltap.judging.pricing import USUAL_ANSWER_TOKENS, usual_tokens
from evaltap_service.base import clock
from evaltap_service.base.config.sources import SourceConfig
from evaltap_service.base.config.times import moment
from evaltap_service.conversations.cutoffs import Cutoffs
from evaltap_service.ingest import time_index
from evaltap_service.ingest.bookmarks import StoredBookmarks, forget_lane
from evaltap_service.ingest.monitor import Monitor, with_context
from evaltap_service.ingest.pipeline import Pipeline
from evaltap_service.ingest.scratch_shelf import Scratch
from evaltap_service.ingest.storage import Storage
from evaltap_service.ingest.sweep import SweepReport
from evaltap_service.sources.records import Batch, Range

_ROWS_TO_ESTIMATE_FROM = 2000


@dataclass
class Estimate:
    """By metric. It is an upper bound, since what has been judged is not paid for again."""

    calls: Counter[str] = field(default_factory=Counter)
    dollars: dict[str, float] = field(default_factory=dict)


def backfills(
    monitor: Monitor, metrics: list[str] | None, since: str, until: str | None
) -> dict[str, "Backfill"]:
    """By source, for those that run any of the metrics named."""
    project = monitor.project
    try:
        if moment(since) >= moment(until or "0s"):
            raise ValueError("--since must be before --until, and in the past")
    except ValueError as error:
        raise EvaltapError(str(error)) from None
    unknown = min(set(metrics or ()) - project.metrics.keys(), default=None)
    if unknown is not None:
        raise EvaltapError(f"there is no metric `{unknown}`; {suggest(unknown, project.metrics)}")
    jobs = {
        config.name: Backfill(monitor, config, chosen, since, until)
        for config in monitor.configs
        if (chosen := [m for m in project.metrics_of(config) if not metrics or m.name in metrics])
    }
    if not jobs:
        raise EvaltapError("there is nothing to backfill: no source runs these metrics")
    return jobs


class Backfill:
    def __init__(
        self,
        monitor: Monitor,
        config: SourceConfig,
        metrics: list[Metric],
        since: str,
        until: str | None,
    ) -> None:
        """Equal arguments give the same lane and range, so that a second try resumes."""
        self._monitor, self._config, self._metrics = monitor, config, metrics
        versions = (f"{metric.name} {metric.version}" for metric in metrics)
        arguments = digest("backfill", since, until or "", *versions).hex()[:12]
        self._lane = f"{monitor.namespaces[config.name]}/{arguments}"
        bookmarks = StoredBookmarks(monitor.store, self._lane)
        self.resumed = len(bookmarks.positions()) > 2
        end = min(moment(until or "0s"), clock.utcnow())
        self.since = moment(bookmarks.fixed("since", moment(since).isoformat()))
        self.until = moment(bookmarks.fixed("until", end.isoformat()))
        self._wider = with_context(config, Range(self.since, self.until))

    def estimate(self) -> Estimate:
        """From a pass that only draws the sample; for a table, from its first rows and its count."""
        project, estimate = self._monitor.project, Estimate()
        sampled = [metric for metric in self._metrics if metric.sampled]
        if not sampled:
            return estimate
        plan = self._monitor.plan(self._config, sampled, Range(self.since, self.until))
        plan = replace(plan, for_the_store=False)
        read = unread = 0

        def first_batches() -> Iterator[Batch]:
            nonlocal read, unread
            with closing(project.peek(self._config, self._wider, partly=True)) as batches:
                for batch in batches:
                    yield batch
                    read += len(batch.records)
                    if self._config.kind == "bigquery" and read >= _ROWS_TO_ESTIMATE_FROM:
                        unread = batch.lag or 0
                        return

        with closing(Scratch()) as scratch:
            for report in Pipeline(self._monitor.pool, plan, Storage(scratch)).run(first_batches()):
                drawn = [x for x in report.graded if x.samples]
                with scratch.shelf() as shelf:
                    exchanges = shelf.exchanges({x.key: x.conversation for x in drawn})
                for key, name in ((x.key, sample.metric) for x in drawn for sample in x.samples):
                    estimate.calls[name] += 1
                    if isinstance(judge := project.metrics[name], Judge):
                        tokens = usual_tokens(judge.function.question(exchanges[key]))
                        cost = project.price_of(judge.model).of(tokens, USUAL_ANSWER_TOKENS)
                        estimate.dollars[name] = estimate.dollars.get(name, 0) + cost
        scale = 1 + unread / max(read, 1)
        return Estimate(
            Counter({name: round(calls * scale) for name, calls in estimate.calls.items()}),
            {name: dollars * scale for name, dollars in estimate.dollars.items()},
        )

    def run(
        self, on_progress: Callable[[SweepReport], None], *, unasked: bool = False
    ) -> SweepReport:
        monitor, config = self._monitor, self._config
        # A turn or a conversation that is open at the end of the range may go on after it.
        end = self.until.timestamp()
        cutoffs = Cutoffs(
            overdue=-math.inf, begun=end - config.turn_timeout, quiet=end - config.quiet_after
        )
        with closing(monitor.project.connect(config)) as source:
            exact = Range(self.since, self.until)
            sweep = monitor.sweep_of(config, source, self._metrics, exact, self._lane)
            with monitor.store.reading() as connection:
                namespace, since = sweep.plan.namespace, sweep.plan.context.since
                resume = time_index.starts(connection, namespace, sweep.lane.reading, since)
            sweep.within = replace(self._wider, unasked=unasked, resume=resume)
            sweep.on_progress = on_progress
            sweep.run_with(lambda _: cutoffs)
        self.forget()
        return sweep.swept

    def forget(self) -> None:
        with self._monitor.store.writing(self._config.name) as connection:
            forget_lane(connection, self._lane)
