"""One paid call: through the cache, inside the day's cap and under the rate limit."""

import threading
from collections import Counter
from weakref import WeakValueDictionary

from evaltap.definition import Metric
from evaltap.exchange import Exchange
from evaltap.hashing import digest
from evaltap.judging.control import with_control
from evaltap.judging.definition import Judge
from evaltap.verdict import Verdict
from evaltap_service.base import clock
from evaltap_service.base.errors import BackingOff, Stopped
from evaltap_service.db.queries import Connection, recall, remember, rows_with, upsert, values_among
from evaltap_service.db.store import Store
from evaltap_service.judges import judge_spend
from evaltap_service.judges.costs import Costs
from evaltap_service.judges.daily_budget import reserve
from evaltap_service.judges.judge_spend import Spend
from evaltap_service.judges.sampled_runner import SampledRunner
from evaltap_service.judges.tables import judge_cache
from evaltap_service.project import Project
from evaltap_service.record.graded import verdict_of
from evaltap_service.record.tables import kept_exchanges


class Calls:
    def __init__(self, project: Project, store: Store) -> None:
        self._project, self._store, self._settings = project, store, project.settings.judge
        self._sampled = SampledRunner(project)
        self._stopped = threading.Event()
        self._asking: WeakValueDictionary[bytes, threading.Semaphore] = WeakValueDictionary()
        self._asking_lock, self._one_waiter = threading.Lock(), threading.Lock()
        self._slots = threading.Semaphore(self._settings.concurrency)
        self._refusals: Counter[str] = Counter()
        self._costs = Costs(project)

    def close(self) -> None:
        self._stopped.set()
        self._sampled.close()

    def grade(self, metric: Metric, exchange: Exchange, key: bytes) -> Verdict:
        """`key` is the exchange's. Raises OverBudget."""
        if not isinstance(metric, Judge):
            return self.grade_afresh(metric, exchange)
        asked = metric.function.question(exchange)
        question = digest("question", metric.version, asked.instructions, asked.transcript)
        with self._asking_lock:
            asker = self._asking.setdefault(question, threading.Semaphore())
        with asker:  # equal questions wait for the first one's answer
            if (verdict := self._cached(metric, question)) is None:
                verdict = self.grade_afresh(metric, exchange)
                if verdict.outcome != "error":
                    with self._store.writing(judge_spend.LOCK) as connection:
                        add(connection, question, key, verdict)
        return verdict

    def grade_afresh(self, metric: Metric, exchange: Exchange) -> Verdict:
        first = self._paid_call(metric, exchange)
        verdict = with_control(first, lambda control: self._paid_call(metric, control))
        if verdict is not first and verdict.call and verdict.call.trouble == "refused":
            self._refusals[metric.name] += 1
        return verdict

    def _paid_call(self, metric: Metric, exchange: Exchange) -> Verdict:
        most = self._costs.at_most(metric, exchange)
        reserved = reserve(self._store, self._settings, metric.name, most)
        try:
            verdict = self._call(metric, exchange)
        except (BackingOff, Stopped):
            reserved.settle(Spend(calls=-1))
            raise
        call, cost = verdict.call, self._costs.in_fact(metric, verdict, most)
        reserved.settle(Spend(cost, verdicts=0 if call and call.trouble else 1))
        return verdict

    def _call(self, metric: Metric, exchange: Exchange) -> Verdict:
        refusals = self._refusals[metric.name]
        with self._slots:
            with self._one_waiter:
                wait: float | None = 0.0
                while wait is not None:
                    if self._stopped.wait(wait):
                        raise Stopped
                    if self._refusals[metric.name] != refusals:
                        raise BackingOff(f"the provider of `{metric.name}` has just refused a call")
                    wait = self._wait_for_rate_limit()
            verdict = self._sampled.grade(metric, exchange)
            if verdict.call and verdict.call.trouble in ("outage", "refused"):
                self._refusals[metric.name] += 1
        return verdict

    def _wait_for_rate_limit(self) -> float | None:
        """None if the next call is ours, and otherwise the seconds until one is free."""
        if per_minute := self._settings.requests_per_minute:
            with self._store.writing(judge_spend.LOCK) as connection:
                now = clock.now()
                if (wait := float(recall(connection, "next call") or 0) - now) > 0:
                    return wait
                remember(connection, "next call", now + 60 / per_minute)
        return None

    def _cached(self, metric: Metric, question: bytes) -> Verdict | None:
        with self._store.reading() as connection:
            verdict = find(connection, question)
        if verdict is not None:
            with self._store.writing(judge_spend.LOCK) as connection:
                judge_spend.record(
                    connection, metric.name, clock.now(), Spend(verdicts=1, cached=1)
                )
        return verdict


def find(connection: Connection, question: bytes) -> Verdict | None:
    row = next(rows_with(connection, judge_cache.c.key, [question]), None)
    return None if row is None else verdict_of(("", row.outcome, row.score, row.reason))


def add(connection: Connection, question: bytes, exchange: bytes, verdict: Verdict) -> None:
    """Not if the exchange was erased while the judge thought: the reason may quote it."""
    if not values_among(connection, kept_exchanges.c.key, [exchange]):
        return
    said = {"outcome": verdict.outcome, "score": verdict.score, "reason": verdict.reason}
    row = {"key": question, "exchange": exchange, "kept_from": clock.now(), **said}
    upsert(connection, judge_cache, [row])
