"""Grade some exchanges outside the queue: the checks in workers first, and then the judges.

`eval`, `try` and `grade` all end here. What lies between the two steps is the caller's: an estimate
of the cost, say, or sparing the judges a trial that a check has failed.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import groupby

from evaltap.definition import Metric
from evaltap.exchange import Exchange
from evaltap.verdict import Verdict
from evaltap_service.judges.sampled_runner import SampledRunner
from evaltap_service.record.graded import verdict_of
from evaltap_service.workers.pool import Pool
from evaltap_service.workers.tasks import Item, Plan

_LARGEST_BATCH = 250
_BATCHES = 100
"""A short run has an exchange in each batch, so that one slow check holds up no other exchange."""


@dataclass
class Grading:
    """One exchange, the metrics that are to grade it, and their verdicts so far."""

    exchange: Exchange
    metrics: Sequence[Metric]
    verdicts: dict[str, Verdict] = field(default_factory=dict)

    @property
    def waiting(self) -> list[Metric]:
        return [metric for metric in self.metrics if metric.name not in self.verdicts]


def run_checks(pool: Pool, gradings: Sequence[Grading]) -> None:
    """A judge gets its verdict here too, where that is a skip. Otherwise it is left waiting."""
    for batch, results in pool.map(_batches(gradings)):
        for grading, result in zip(batch, results, strict=True):
            if not result.exchanges:
                unread = Verdict.error(f"the agent's answer: {result.reason}")
                grading.verdicts |= {metric.name: unread for metric in grading.metrics}
            for exchange in result.exchanges:
                grading.verdicts |= {graded[0]: verdict_of(graded) for graded in exchange.verdicts}


def run_judges(
    runner: SampledRunner, gradings: Sequence[Grading], progress: Callable[[str], None]
) -> None:
    """Give every metric that is still waiting its verdict."""
    work = [(grading, metric) for grading in gradings for metric in grading.waiting]
    answers = runner.grade_all([(metric, grading.exchange) for grading, metric in work])
    for done, ((grading, metric), verdict) in enumerate(zip(work, answers, strict=True), start=1):
        grading.verdicts[metric.name] = verdict
        progress(f"judged {done:,} of {len(work):,}")


def _batches(gradings: Sequence[Grading]) -> Iterator[tuple[list[Grading], Plan, list[Item]]]:
    size = min(_LARGEST_BATCH, 1 + len(gradings) // _BATCHES)
    for metrics, group in groupby(gradings, lambda grading: grading.metrics):
        plan = Plan(
            run=tuple(metric.name for metric in metrics if not metric.sampled),
            sample={metric.name: 1.0 for metric in metrics if metric.sampled},
        )
        alike = list(group)
        for start in range(0, len(alike), size):
            batch = alike[start : start + size]
            yield batch, plan, [grading.exchange for grading in batch]
