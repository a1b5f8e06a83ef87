"""One sweep of one source into the store, and how long it lets turns and conversations wait."""

import math
import time
from collections import Counter
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass, field, replace

from evaltap_service.base import clock
from evaltap_service.base.config.sources import SourceConfig
from evaltap_service.conversations.cutoffs import Cutoffs
from evaltap_service.conversations.shelf import shelf_in
from evaltap_service.db.store import Store
from evaltap_service.ingest.bookmarks import StoredBookmarks
from evaltap_service.ingest.pipeline import Pipeline
from evaltap_service.ingest.row_verdicts import Lane
from evaltap_service.ingest.store_storage import StoreStorage
from evaltap_service.sources.base import Source
from evaltap_service.sources.records import Range, SourceProblem
from evaltap_service.workers.pool import Pool
from evaltap_service.workers.tasks import Plan


@dataclass
class SweepReport:
    exchanges: int = 0
    """The exchanges that were new, or got a new verdict."""
    outcomes: Counter[str] = field(default_factory=Counter)
    first_rejection: str | None = None
    unread: int | None = None
    to_grade: int = 0
    """About how many turns have been read, and wait for the reading to end."""
    with_examples: int = 0
    problems: list[SourceProblem] = field(default_factory=list)

    def describe(self, verb: str = "new") -> str:
        others = [f"{count:,} {name}" for name, count in self.outcomes.items() if name != "used"]
        parts = (
            f"{self.exchanges:,} {verb} exchanges",
            f"records: {', '.join(others)}" if others else "",
            f"{self.to_grade:,} turns to grade" if self.to_grade else "",
            f"{self.unread:,} records to go" if self.unread else "",
        )
        return "; ".join(filter(None, parts))


@dataclass
class Sweep:
    store: Store
    pool: Pool
    config: SourceConfig
    source: Source
    lane: Lane
    plan: Plan
    within: Range
    swept: SweepReport = field(default_factory=SweepReport)
    on_progress: Callable[[SweepReport], None] = lambda _: None

    def run(self) -> None:
        # All that arrived before this moment will have been read, however long the reading takes.
        started = clock.now()
        self.run_with(lambda shared: self._cutoffs(min(started, shared), shared))

    def run_once(self) -> None:
        """For a process that exits afterwards: turns that look whole are not left for later."""
        started, grace = clock.now(), self.config.grace
        self.run_with(lambda _: self._cutoffs(-math.inf, -math.inf))
        with self.store.reading() as connection:
            newest = shelf_in(connection).newest_untried_turn(self.lane.name)
        if more_may_come := newest + grace > started:
            time.sleep(max(0, min(newest, started) + grace - clock.now()))
        self.run_with(
            lambda shared: replace(
                self._cutoffs(min(started, shared), shared), whole=min(clock.now(), shared)
            ),
            read=more_may_come,
        )

    def run_with(self, cutoffs: Callable[[float], Cutoffs], *, read: bool = True) -> None:
        """`cutoffs` is given the time after which another replica may have unread records."""
        live = self.plan.namespace if self.lane.is_backfill else None
        bookmarks = StoredBookmarks(self.store, self.lane.name, live)
        state, swept, before = StoreStorage(self.store, self.lane), self.swept, self.swept.exchanges

        def due() -> Cutoffs:
            behind = self.source.saved(bookmarks)
            return cutoffs(math.inf if behind is None else behind)

        pipeline = Pipeline(self.pool, self.plan, state)
        with closing(self.source.read(bookmarks, self.within)) as batches:
            for report in pipeline.run(batches if read else (), due):
                swept.exchanges, swept.unread = before + state.changed, report.unread
                swept.to_grade = max(0, swept.to_grade + report.turns - len(report.graded))
                swept.with_examples += report.with_examples
                swept.outcomes += report.outcomes
                if not swept.first_rejection and (rejected := report.rejected):
                    swept.first_rejection = f"{rejected[0].place}: {rejected[0].reason}"
                self.on_progress(swept)
        swept.to_grade = 0
        swept.problems = self.source.problems()

    def _cutoffs(self, through: float, read: float) -> Cutoffs:
        config = self.config
        return Cutoffs(
            read=read,
            recent=through - config.turn_timeout,
            whole=through - config.grace,
            overdue=through - config.turn_timeout,
            quiet=through - config.quiet_after,
        )
