"""Do once what a running service does on its schedule. Failures are returned, so the rest goes on."""

import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, nullcontext

from evaltap.errors import EvaltapError
from evaltap_service.app.chores import Chore, chores_after_reading
from evaltap_service.base.config.sources import SourceConfig
from evaltap_service.base.errors import OverBudget, Unavailable
from evaltap_service.db.leases import trying_lease
from evaltap_service.drift.alarms import Drift
from evaltap_service.drift.edited_checks import EditedChecks
from evaltap_service.health.status import current_report
from evaltap_service.ingest.monitor import Monitor
from evaltap_service.ingest.transaction_report import describe_examples
from evaltap_service.judges.queue_runner import JudgeRunner
from evaltap_service.outcomes.upkeep import OutcomeUpkeep
from evaltap_service.sources.records import unreadable

Say = Callable[[str], None]


def sweep_all(monitor: Monitor, progress: Say, note: Say) -> list[Exception]:
    edits = EditedChecks(monitor)

    def one(config: SourceConfig) -> Exception | None:
        name = config.name
        swept, failure = monitor.sweep(
            config, once=True, on_progress=lambda so_far: progress(f"{name}: {so_far.describe()}")
        )
        if swept.outcomes or not failure:
            note(f"{name}: {swept.describe()}")
        if swept.with_examples:
            note(f"{name}: {describe_examples(swept.with_examples)}")
        if name in edits.pending and not failure:
            told = edits.backfill(config, lambda so_far: progress(so_far.describe("regraded")))
            note(f"{name}: {told}")
        for problem in (p for p in swept.problems if p.kind != "file_unreadable"):
            note(f"{name}: {problem.message}")
        if not failure and (cause := unreadable(swept.problems)):
            failure = Unavailable(cause)
        if swept.first_rejection:
            note(f"{name}: rejected {swept.first_rejection}")
            known = current_report(monitor.project, monitor.store).sources[name]
            if not (failure or known.exchanges or known.held_turns):
                failure = EvaltapError(
                    "no record has given an exchange. Try the source with `evaltap preview "
                    f"{name}`; once it is right, `evaltap backfill --since 7d` reads these records again"
                )
        kind = EvaltapError if isinstance(failure, EvaltapError) else Unavailable
        return failure and kind(f"{name}: {failure}")

    threads = ThreadPoolExecutor(len(monitor.configs))
    try:
        return list(filter(None, threads.map(one, monitor.configs)))
    finally:
        threads.shutdown(wait=False)  # after Ctrl-C, closing the monitor is what stops them


def finish(monitor: Monitor, patience: float, progress: Say, note: Say) -> list[Exception]:
    """Work through the judge queue, join outcomes, look for drift, deliver to sinks, and prune."""
    failures: list[Exception] = []
    with closing(JudgeRunner(monitor.project, monitor.store)) as judges:
        if estimate := judges.estimate():
            note(estimate)
        try:
            judges.drain(
                patience, lambda left: progress(f"judged {judges.graded:,}; {left:,} to go")
            )
        except OverBudget:
            note("Today's judge budget is spent; the rest of the queue waits for tomorrow.")
        except Unavailable as cause:
            failures.append(
                Unavailable(f"{cause}, so its work stays in the queue for the next sweep")
            )
    return failures + _do_chores(monitor, progress, note)


def _do_chores(monitor: Monitor, progress: Say, note: Say) -> list[Exception]:
    """Side by side where the order is free, so that a sink that is down keeps no other waiting."""
    is_over = threading.Event()

    def detect_drift() -> None:
        monitor.pool.stop_idle_workers()  # to make room for the detectors' libraries
        Drift(monitor.project, monitor.store).update()

    def attempt(chore: Chore) -> Exception | None:
        progress(chore.name)
        lease = trying_lease(monitor.store, chore.name) if chore.sink else nullcontext(True)
        try:
            with lease as is_ours:
                said = (
                    chore.run() if is_ours else f"{chore.sink}: another process is delivering to it"
                )
        except (EvaltapError, Unavailable) as error:
            return error
        if said:
            note(said)
        return None

    failures: list[Exception] = []
    threads = ThreadPoolExecutor()
    with closing(OutcomeUpkeep(monitor)) as outcomes:
        try:
            for chores in chores_after_reading(monitor, outcomes, detect_drift, is_over.is_set):
                each = threads.map if len(chores) > 1 else map
                failures += filter(None, each(attempt, chores))
        finally:
            is_over.set()  # after Ctrl-C, this is what stops the deliveries
            threads.shutdown(wait=False)
    return failures
