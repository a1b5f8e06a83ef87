"""Run each source's sweeps on its own schedule, with the judges and pruning beside them."""

import logging
import threading
from collections.abc import Callable, Iterator
from contextlib import suppress
from datetime import UTC, datetime
from functools import partial

from apscheduler.executors.pool import ThreadPoolExecutor
from apscheduler.jobstores.base import JobLookupError
from apscheduler.schedulers.background import BackgroundScheduler

from evaltap.errors import EvaltapError
from evaltap.hashing import digest
from evaltap_service.app.chores import DRIFT_DETECTION, Chore, chores_after_reading
from evaltap_service.audit.judge_audit import audits
from evaltap_service.base import clock
from evaltap_service.base.clock import HOUR
from evaltap_service.base.config.sources import SourceConfig
from evaltap_service.base.config.times import longest_gap, trigger
from evaltap_service.base.errors import OverBudget, Stopped, Unavailable
from evaltap_service.conversations.search_index import index_some_conversations
from evaltap_service.db.leases import JobLocks
from evaltap_service.discovery import stored_proposals
from evaltap_service.discovery.actions import discover
from evaltap_service.drift.alarms import Drift
from evaltap_service.drift.edited_checks import EditedChecks
from evaltap_service.drift.stored_alarms import Series
from evaltap_service.health.digest.delivery import make_if_due, send_waiting
from evaltap_service.health.status import report_with_problems
from evaltap_service.ingest.monitor import Monitor
from evaltap_service.judges import judge_queue
from evaltap_service.judges.queue_runner import JudgeRunner
from evaltap_service.outcomes.upkeep import OutcomeUpkeep
from evaltap_service.record.metric_versions import ids_of_metrics
from evaltap_service.sources.records import unreadable
from evaltap_service.triage.actions import Triage
from evaltap_service.triage.search import index_some_candidates
from evaltap_service.triage.themes.assignment import group_failures

log = logging.getLogger(__name__)

STOP_SECONDS = 4
_SETTLING_SECONDS = 300
_LONGEST_WAIT_SECONDS = 3600
"""How long a digest waits for the sweeps and judges to catch up."""
_FOR_OWN_VERSIONS = (DRIFT_DETECTION, "regrading")
"""Chores that a replica with other versions of the metrics cannot do for us."""


def _at_once() -> datetime:
    return datetime.now(UTC)  # noqa: TID251 (the scheduler keeps its own clock)


class Schedule:
    def __init__(self, monitor: Monitor, triage: Triage, failing_sources: set[str]) -> None:
        """`failing_sources` is kept up to date for the caller."""
        self._monitor, self._triage, self._failing = monitor, triage, failing_sources
        self._job_locks = JobLocks(monitor.store)
        self._edits, self._outcomes = EditedChecks(monitor), OutcomeUpkeep(monitor, patiently=True)
        self._to_backfill = set(self._edits.pending)
        """The sources whose edited checks have not had a first try."""
        self._swept: set[str] = set()
        self._started = self._next_send = clock.now()
        self._send_pause = 0
        self._stop = threading.Event()
        self._judges = JudgeRunner(monitor.project, monitor.store)
        self._judging = threading.Thread(target=self._judges.serve, args=(self._stop,), daemon=True)
        self._busy: set[str] = set()
        self._complaints: dict[str, str | None] = {}
        """The error of each source's latest sweep, from when its first has ended."""
        sinks = monitor.project.settings.sinks
        self._scheduler = BackgroundScheduler(
            timezone=UTC,
            # A thread for each job, so that a slow source keeps no other waiting.
            executors={
                "default": ThreadPoolExecutor(
                    2 * len(monitor.configs) + len(self._outcomes.readers) + len(sinks) + 12
                )
            },
            job_defaults={"max_instances": 1, "coalesce": True, "misfire_grace_time": None},
        )

    def start(self) -> None:
        now = _at_once()
        for config in self._monitor.configs:
            self._scheduler.add_job(
                self._sweep_in_turn, trigger(config.every), [config], next_run_time=now
            )
            if config.name in self._edits.pending:
                arguments = ["backfilling", partial(self._backfill_edits, config)]
                self._scheduler.add_job(self._chore, trigger("1h"), arguments, next_run_time=now)
        metrics = self._monitor.project.metrics.values()
        versions = digest("versions", *(metric.version for metric in metrics)).hex()[:8]
        for name, every, run, is_shared, _ in self._chores():
            job = f"{name} {versions}" if name in _FOR_OWN_VERSIONS else name
            work = partial(self._job_locks.run_once_a_period, job, run) if is_shared else run
            self._scheduler.add_job(
                self._chore, trigger(every), [name, work], id=name, next_run_time=now
            )
        self._scheduler.start()
        self._judging.start()

    def stop(self) -> bool:
        """Whether every job stopped in time."""
        self._stop.set()
        self._scheduler.shutdown(wait=False)
        stopped = self._monitor.close(STOP_SECONDS)
        self._outcomes.close()
        self._judging.join(STOP_SECONDS)
        if not self._judging.is_alive():
            with suppress(Unavailable):  # its leases will run out
                self._judges.close(STOP_SECONDS)
        return stopped and not self._busy

    def _chores(self) -> Iterator[Chore]:
        for chores in chores_after_reading(
            self._monitor, self._outcomes, self._watch_for_drift, self._stop.is_set
        ):
            yield from chores
        # Without a service, each of these is done by the command that needs it.
        yield Chore("discovery", "10m", self._discover)
        yield Chore("regrading", "10m", self._regrade)
        yield Chore("grouping", "15s", self._group)
        yield Chore("indexing", "15s", self._index)
        yield Chore("pushing cases", "1m", self._push)
        yield Chore("the digest", "5s", self._digest)

    def _chore(self, name: str, chore: Callable[[], object]) -> None:
        self._busy.add(name)
        try:
            chore()
        except (EvaltapError, OverBudget, Unavailable) as error:
            log.warning("%s has to wait: %s", name, error)
        except Stopped:
            return
        finally:
            self._busy.discard(name)

    def _watch_for_drift(self) -> None:
        project, store = self._monitor.project, self._monitor.store
        ids, pending = ids_of_metrics(store, project.metrics.values()), self._edits.pending.copy()
        waiting = {
            Series(s, ids[m.name]) for s in pending.keys() & self._to_backfill for m in pending[s]
        }
        Drift(project, store).update(swept_only=True, skip=waiting)

    def _discover(self) -> None:
        """Not in the first minutes, which belong to the sweeps that it needs."""
        project, store, now = self._monitor.project, self._monitor.store, clock.now()
        with store.reading() as connection:
            look = stored_proposals.latest_look(connection)
        every, is_settled = (
            project.settings.discovery.every,
            now - self._started > _SETTLING_SECONDS,
        )
        if every and is_settled and now - (look.at if look else 0) >= every:
            discover(project, store, self._triage.drafts)

    def _group(self) -> None:
        group_failures(self._monitor.project, self._monitor.store)

    def _index(self) -> None:
        for index_some in (index_some_candidates, index_some_conversations):
            while not self._stop.is_set() and index_some(self._monitor.store):
                pass

    def _push(self) -> None:
        if error := self._triage.delivery.push():
            raise Unavailable(error)

    def _digest(self) -> None:
        project, store = self._monitor.project, self._monitor.store
        make_if_due(project, store, clock.now(), self._has_caught_up)
        if clock.now() >= self._next_send:
            went_well = send_waiting(project, store, clock.now())
            self._send_pause = 0 if went_well else min(max(20, 2 * self._send_pause), HOUR)
            self._next_send = clock.now() + self._send_pause

    def _has_caught_up(self, moment: float) -> bool:
        """Whether all that can be graded up to then has been. What is not will show as a problem."""
        if clock.now() - max(moment, self._started) > _LONGEST_WAIT_SECONDS:
            return True
        report, problems = report_with_problems(self._monitor.project, self._monitor.store)
        for config in self._monitor.configs:
            known = report.sources[config.name]
            on_schedule = (known.last_success or 0) >= moment - longest_gap(config.every)
            read = config.name in self._complaints and on_schedule and not known.lag
            if config.name not in self._failing and not (
                read and config.name not in self._to_backfill
            ):
                return False
        stuck = {p.metric for p in problems if p.kind in ("judge_failing", "budget_spent")}
        working = [id for name, id in report.metric_ids.items() if name not in stuck]
        with self._monitor.store.reading() as connection:
            return not judge_queue.has_work_before(connection, working, moment)

    def _regrade(self) -> None:
        project = self._monitor.project
        for audit in audits(project, self._monitor.store):
            audit.regrade(self._judges.calls, project.settings.audit.regrade_every)

    def _sweep_in_turn(self, config: SourceConfig) -> None:
        name, sweep, complaint = config.name, partial(self._sweep, config), None
        try:
            # A group shares out a topic, and files may be on one replica alone. A query costs
            # money, and what was received lies in the store that all share.
            if config.kind in ("bigquery", "otlp"):
                self._job_locks.run_once_a_period(f"sweep {name}", sweep)
            else:
                sweep()
        except Stopped:
            return
        except (EvaltapError, Unavailable) as error:
            complaint = str(error)
        (self._failing.add if complaint else self._failing.discard)(name)
        if complaint != self._complaints.get(name):
            level = logging.ERROR if complaint else logging.INFO
            log.log(level, "%s: %s", name, complaint or "works again")
        self._complaints[name] = complaint

    def _sweep(self, config: SourceConfig) -> None:
        swept, failure = self._monitor.sweep(config)
        if swept.outcomes:
            log.info("%s: %s", config.name, swept.describe())
        if swept.first_rejection:
            log.warning("%s: rejected %s", config.name, swept.first_rejection)
        if failure:
            raise failure
        if config.name not in self._swept:
            self._swept.add(config.name)
            # The first sweep brings the history that gives each metric its baseline.
            self._chore(DRIFT_DETECTION, self._watch_for_drift)
            with suppress(JobLookupError):  # the scheduler has been shut down
                self._scheduler.modify_job("grouping", next_run_time=_at_once())
        if cause := unreadable(swept.problems):
            raise Unavailable(cause)

    def _backfill_edits(self, config: SourceConfig) -> None:
        def backfill() -> None:
            log.info("%s: %s", config.name, self._edits.backfill(config))

        try:
            if self._edits.still_pending(config):
                self._job_locks.run_once_a_period(f"backfill {config.name}", backfill)
        finally:
            self._to_backfill.discard(config.name)
        self._watch_for_drift()
