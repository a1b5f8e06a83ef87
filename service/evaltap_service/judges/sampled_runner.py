"""Run sampled metrics singly, or concurrently with retries, a budget and a rate limit."""

import threading
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from evaltap.definition import Metric
from evaltap.exchange import Exchange
from evaltap.grading import apply
from evaltap.judging.control import with_control
from evaltap.judging.definition import Judge
from evaltap.judging.retrying import with_retries
from evaltap.verdict import Verdict
from evaltap_service.judges.costs import Costs
from evaltap_service.judges.run_budget import RunBudget
from evaltap_service.project import Project
from evaltap_service.record.graded import verdict_of
from evaltap_service.workers.tasks import Plan


class SampledRunner:
    def __init__(
        self, project: Project, *, patient: bool = False, budget: RunBudget | None = None
    ) -> None:
        self.budget, self._costs = budget or RunBudget(project), Costs(project)
        self._pool = project.sampled_pool(patient=patient)
        self._settings = project.settings.judge
        self._one_waiter, self._next_call = threading.Lock(), 0.0

    def grade(self, metric: Metric, exchange: Exchange) -> Verdict:
        """For an exchange that the metric applies to. A judge makes one call, and no retry."""
        if isinstance(metric, Judge):
            return apply(metric, exchange)
        (result,) = self._pool.run(Plan(run=(metric.name,)), [exchange])
        return verdict_of(result.exchanges[0].verdicts[0])

    def grade_all(self, work: Sequence[tuple[Metric, Exchange]]) -> Iterator[Verdict]:
        """For commands that have no queue: concurrently, in order, with retries, within `budget`."""
        refused: dict[Metric, Verdict] = {}

        def one(metric: Metric, exchange: Exchange) -> Verdict:
            if metric in refused:
                return refused[metric]
            ask = partial(self._within_budget, metric)
            verdict = with_retries(lambda: with_control(ask(exchange), ask))
            if verdict.call and verdict.call.trouble == "refused":
                refused[metric] = verdict
            return verdict

        with ThreadPoolExecutor(self._settings.concurrency) as threads:
            yield from threads.map(lambda job: one(*job), work)

    def _within_budget(self, metric: Metric, exchange: Exchange) -> Verdict:
        """Each retry and each control question comes through here too."""
        cost = most = self._costs.at_most(metric, exchange)
        if not self.budget.reserve(most):
            return Verdict.error(self.budget.refusal)
        try:
            verdict = self._rate_limited(metric, exchange)
            cost = self._costs.in_fact(metric, verdict, most)
        finally:
            self.budget.record_cost(most, cost)
        return verdict

    def _rate_limited(self, metric: Metric, exchange: Exchange) -> Verdict:
        if per_minute := self._settings.requests_per_minute:
            with self._one_waiter:
                time.sleep(max(0, self._next_call - time.monotonic()))
                self._next_call = time.monotonic() + 60 / per_minute
        return self.grade(metric, exchange)

    def close(self) -> None:
        self._pool.close()
