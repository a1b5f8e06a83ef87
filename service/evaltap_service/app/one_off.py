"""Do once what a running service does on its schedule. Failures are returned, so the rest goes on."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

from evaltap.errors import EvaltapError
from evaltap_service.app.outcomes import Outcomes
from evaltap_service.config.sources import SourceConfig
from evaltap_service.drift.alarms import Drift
from evaltap_service.ingest.edited_checks import EditedChecks
from evaltap_service.ingest.monitor import Monitor
from evaltap_service.judging.queue_runner import JudgeRunner
from evaltap_service.model.accounts import describe_examples
from evaltap_service.model.errors import OverBudget, Unavailable
from evaltap_service.model.records import unreadable
from evaltap_service.reports.status import current_report
from evaltap_service.sinks.delivery import deliver_to_all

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
                    f"{name}`; once it is right, `evaltap backfill` reads these records again"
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
    with closing(Outcomes(monitor)) as outcomes:
        progress("joining outcomes")
        failures += outcomes.catch_up()
    monitor.pool.stop_idle_workers()
    Drift(monitor.project, monitor.store).update()
    failures += deliver_to_all(monitor.project, monitor.store, note)
    monitor.prune()
    return failures
