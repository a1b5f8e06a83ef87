"""Work through the judge queue. It runs apart from the sweeps, so it never delays them."""

import logging
import queue
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Mapping
from contextlib import suppress
from statistics import fmean

from evaltap.definition import Metric
from evaltap.errors import describe_exception
from evaltap.judging.definition import Judge
from evaltap.judging.pricing import USUAL_ANSWER_TOKENS, usual_tokens
from evaltap.judging.retrying import back_off
from evaltap.verdict import ModelCall, Verdict
from evaltap_service.base import clock
from evaltap_service.base.errors import BackingOff, OverBudget, Stopped, Unavailable
from evaltap_service.base.wording import counted, dollars
from evaltap_service.conversations.shelf import shelf_in
from evaltap_service.db.queries import Connection
from evaltap_service.db.store import Store
from evaltap_service.judges import judge_queue
from evaltap_service.judges.calls import Calls
from evaltap_service.judges.judge_queue import LEASE_SECONDS, Job
from evaltap_service.judges.pacer import Pacer
from evaltap_service.judges.provider_health import Health
from evaltap_service.project import Project
from evaltap_service.record import faults
from evaltap_service.record.faults import Trouble
from evaltap_service.record.metric_versions import register_metrics
from evaltap_service.record.rows import RowVerdict, details_of
from evaltap_service.record.writer import ExchangeWriter

log = logging.getLogger(__name__)

STRIKES = 10
"""An exchange that fails this often, while the judge answers others, gets an `error`."""
_IDLE_SECONDS = 0.25
_SAMPLED_FOR_AN_ESTIMATE = 20
_PACING_SECONDS = 2
_BUDGET_SECONDS = 10

Attempt = tuple[Job, Verdict | Exception]


class JudgeRunner:
    def __init__(self, project: Project, store: Store) -> None:
        self._project, self._store, self._settings = project, store, project.settings.judge
        sampled = [metric for metric in project.metrics.values() if metric.sampled]
        names = {id: name for name, id in register_metrics(store, sampled).items()}
        self._metrics: dict[int, Metric] = {id: project.metrics[names[id]] for id in names}
        self.calls, self._pacer = Calls(project, store), Pacer(store, self._settings, names)
        self._health: dict[int, Health] = defaultdict(Health)
        self._running: set[Job] = set()
        self._finished: queue.SimpleQueue[Attempt] = queue.SimpleQueue()
        self._unsaved: list[Attempt] = []
        self._renewed = self._last_verdict = 0.0
        self._no_room_until = 0.0
        self.graded = 0

    def serve(self, stop: threading.Event) -> None:
        paced = 0.0
        while self._metrics and not stop.is_set():
            try:
                if clock.now() - paced > _PACING_SECONDS:
                    self._pacer.step(paced := clock.now(), serving=True)
                self._step()
            except Unavailable as error:
                log.warning("judges: %s", error)
                stop.wait(5)
            except Exception:
                log.exception("judges: an unexpected error")
                stop.wait(5)

    def drain(self, patience: float, on_progress: Callable[[int], None] = lambda _: None) -> None:
        """Work until the queue is empty. Raises OverBudget or Unavailable if it must be left."""
        self._last_verdict = time.monotonic()
        while True:
            affordable = self._pacer.step(clock.now(), serving=False)
            with self._store.reading() as connection:
                waiting = judge_queue.waiting(connection, self._metrics)
            if not waiting:
                return
            on_progress(sum(waiting.values()))
            if not self._running and (not affordable or clock.now() < self._no_room_until):
                raise OverBudget("today's judge budget is spent")
            if not self._running and all(self._health[id].paused for id in waiting):
                raise Unavailable("a judge is paused")
            if time.monotonic() - self._last_verdict > patience:
                silent = f"no judge has answered for {patience:g} s"
                with self._store.writing() as connection:
                    for id in (id for id in waiting if not self._health[id].trouble):
                        faults.note_trouble(connection, id, Trouble("failing", silent))
                raise Unavailable(silent)
            until = time.monotonic() + _PACING_SECONDS
            while self._step() and time.monotonic() < until:
                pass

    def estimate(self) -> str | None:
        """What the queue would cost, from a few of its exchanges, if any judge waits."""
        calls, cost = 0, 0.0
        with self._store.reading() as connection:
            for id, count in judge_queue.waiting(connection, self._metrics).items():
                if isinstance(judge := self._metrics[id], Judge):
                    some = judge_queue.some_waiting(connection, id, _SAMPLED_FOR_AN_ESTIMATE)
                    found = shelf_in(connection).exchanges(
                        some, whole=judge.scope == "conversation"
                    )
                    tokens = [usual_tokens(judge.function.question(x)) for x in found.values()]
                    price = self._project.price_of(judge.model)
                    calls += count
                    cost += count * price.of(fmean(tokens or [0]), USUAL_ANSWER_TOKENS)
        if not calls:
            return None
        cap = self._settings.daily_budget_usd
        said = f"estimated judge cost: up to {counted(calls, 'call')}, about {dollars(cost)}"
        return said + f"; a sample of them keeps to the day's budget of {dollars(cap)}" * (
            cost > cap
        )

    def close(self, wait: float = 0) -> None:
        """Save the answers that come within `wait`, and hand the rest back to the queue."""
        deadline = time.monotonic() + wait
        try:
            while self._running and time.monotonic() < deadline:
                self._step(claim=False)
        finally:
            self.calls.close()
        if self._running:
            with self._store.writing() as connection:
                judge_queue.reschedule(connection, self._running, 0.0)

    def _step(self, *, claim: bool = True) -> bool:
        """Save what has finished, start what can be, and wait a moment. False if idle."""
        done = self._unsaved
        while not self._finished.empty():
            done.append(self._finished.get())
        with self._store.writing(*{job.source for job, _ in done}) as connection:
            final = [
                (job, result)
                for job, result in done
                if self._is_final(connection, job, result) and isinstance(result, Verdict)
            ]
            save_answers(connection, dict(final))
            self._running -= {job for job, _ in done}
            if clock.now() - self._renewed > LEASE_SECONDS / 3:
                self._renewed = clock.now()
                judge_queue.reschedule(connection, self._running, self._renewed + LEASE_SECONDS)
            jobs = self._claim(connection) if claim else []
        self._unsaved = []
        if final:
            self.graded += len(final)
            self._last_verdict = time.monotonic()
        for job in jobs:
            self._running.add(job)
            threading.Thread(target=self._work, args=(job,), daemon=True).start()
        if self._running or not done:
            with suppress(queue.Empty):
                self._unsaved.append(self._finished.get(timeout=_IDLE_SECONDS))
        return bool(self._running)

    def _claim(self, connection: Connection) -> list[Job]:
        now = clock.now()
        jobs: list[Job] = []
        # More than can be asked at once, so that the next call is ready when one ends.
        room = self._settings.concurrency * 3 // 2 if now >= self._no_room_until else 0
        free = room - len(self._running)
        ready = [id for id in self._metrics if self._health[id].closed_until <= now]
        busy = {job.metric_id for job in self._running}
        probes = [([id], 1) for id in ready if self._health[id].trouble and id not in busy]
        for ids, most in (*probes, ([id for id in ready if not self._health[id].trouble], free)):
            if ids and (limit := min(most, free - len(jobs))) > 0:
                jobs += judge_queue.claim(connection, ids, limit)
        return jobs

    def _work(self, job: Job) -> None:
        result: Verdict | Exception
        try:
            result = self._ask(job) if job.answer is None else job.answer
        except (OverBudget, Stopped, Unavailable) as error:
            result = error
        except Exception as error:
            result = Verdict.error(describe_exception(error))
        self._finished.put((job, result))

    def _ask(self, job: Job) -> Verdict:
        metric, asked = self._metrics[job.metric_id], job.exchange
        with self._store.reading() as connection:
            shelf = shelf_in(connection)
            found = shelf.exchanges(
                {asked.key: asked.conversation}, whole=metric.scope == "conversation"
            )
        if (x := found.get(asked.key)) is None:
            raise Unavailable("its conversation is being graded again")
        asked.details = details_of(x)  # in case it has no row
        return self.calls.grade(metric, x, asked.key)

    def _is_final(self, connection: Connection, job: Job, result: Verdict | Exception) -> bool:
        """Whether the result is the job's verdict. If not, the job goes back to be tried again."""
        now, health = clock.now(), self._health[job.metric_id]
        if isinstance(result, OverBudget):
            self._no_room_until = now + _BUDGET_SECONDS
        if isinstance(result, OverBudget | BackingOff):
            judge_queue.reschedule(connection, [job], 0.0)
        if isinstance(result, Exception):
            return False  # otherwise its lease runs out
        if (call := result.call) is None:
            return True
        self._no_room_until = 0.0  # what it had reserved and did not use is free again
        self._note_health(connection, job.metric_id, call, result.reason)
        # A failure counts against the exchange only if the judge has answered others since the last.
        alone = job.failed_at is not None and health.last_success > job.failed_at
        strikes = job.strikes + (alone and call.trouble == "outage")
        if call.trouble is None or strikes >= STRIKES:
            return True
        wait = back_off(call, job.attempts) if call.trouble == "outage" else 0
        judge_queue.reschedule(
            connection, [job], now + wait, attempts=job.attempts + 1, strikes=strikes, failed_at=now
        )
        return False

    def _note_health(self, connection: Connection, id: int, call: ModelCall, reason: str) -> None:
        health, name = self._health[id], self._metrics[id].name
        before, is_first_success = health.trouble, not (health.last_success or call.trouble)
        health.note(call, reason, clock.now())
        if health.trouble != before or is_first_success:  # an earlier process may have left one
            faults.note_trouble(connection, id, health.trouble)
        if health.trouble == before:
            return
        if health.paused:
            log.error("the judge `%s` is paused; check its model and API key. %s", name, reason)
        elif health.trouble:
            log.warning("the judge `%s` is failing, and its work is kept: %s", name, reason)
        else:
            log.info("the judge `%s` works again", name)


def save_answers(connection: Connection, answers: Mapping[Job, Verdict]) -> None:
    finished = judge_queue.finish(connection, answers)
    for source in {each.source for each in finished}:
        ours, writer = (
            [each for each in finished if each.source == source],
            ExchangeWriter(connection, source),
        )
        asked = [each.job.exchange for each in ours]
        writer.load((x.conversation for x in asked), (x.key for x in asked))
        errors = defaultdict(list)
        for job, _, probability, base in ours:
            x, answer = job.exchange, answers[job]
            if (row := writer.row_for(x)) is None:
                continue
            verdict = RowVerdict.of(answer.outcome, answer.score, probability, base)
            if old := row.grading.verdicts.get(job.metric_id):
                verdict = verdict.also_drawn_as(old)
            writer.set_verdict(row, x, job.metric_id, verdict, answer.reason)
            if answer.outcome != "skip":
                errors["error", job.metric_id].append(answer.outcome == "error")
        writer.write()
        faults.add_faults(connection, source, errors)
