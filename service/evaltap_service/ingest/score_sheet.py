"""Grade logs with no store, and keep the running totals."""

import heapq
import json
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from contextlib import closing
from dataclasses import replace
from itertools import groupby
from operator import attrgetter
from typing import Any, TextIO

from evaltap.definition import Metric
from evaltap.formats.options import ReadOptions
from evaltap.stats import ConversationSums, Tally
from evaltap_service.ingest.pipeline import Pipeline
from evaltap_service.ingest.plans import turn_plan
from evaltap_service.ingest.scratch_shelf import Scratch
from evaltap_service.ingest.storage import Storage
from evaltap_service.ingest.transaction_report import RECORD_OUTCOMES, TransactionReport
from evaltap_service.judges.grading_run import Grading, run_judges
from evaltap_service.judges.run_budget import RunBudget
from evaltap_service.judges.sampled_runner import SampledRunner
from evaltap_service.project import Project
from evaltap_service.record.graded import Graded, GradedExchange
from evaltap_service.record.rows import about_exchange
from evaltap_service.sources.records import Batch

_REJECTIONS_KEPT = 5


class ScoreSheet:
    """The running totals, and for each judge the N exchanges with the lowest hashes so far."""

    def __init__(self, metrics: list[Metric], judges: int, out: TextIO | None) -> None:
        self.versions = {metric.name: metric.version for metric in metrics}
        self.tallies = {name: Tally() for name in self.versions}
        self.errors: dict[str, str] = {}
        self.outcomes: Counter[str] = Counter()
        self.rejections: list[str] = []
        self.exchanges = 0
        self.omissions: Counter[str] = Counter()
        """Why exchanges are incomplete."""
        self.ambiguities: Counter[str] = Counter()
        self.turns_read = self.with_examples = 0
        self._lowest: dict[str, list[tuple[float, bytes, GradedExchange]]] = defaultdict(list)
        self.judges, self._out = judges, out
        self.writes_verdicts = out is not None

    def count(self, accounted: TransactionReport) -> None:
        self.outcomes += accounted.outcomes
        self.turns_read += accounted.turns
        self.with_examples += accounted.with_examples
        self.ambiguities.update(filter(None, accounted.ambiguities))
        self.exchanges += sum([not x.is_conclusion for x in accounted.graded])
        self.omissions.update({x.key: x.omitted for x in accounted.graded if x.omitted}.values())
        self.rejections += (f"{result.place}: {result.reason}" for result in accounted.rejected)
        del self.rejections[_REJECTIONS_KEPT:]
        for _, exchanges in groupby(accounted.graded, attrgetter("conversation")):
            sums = self.new_conversation()
            for exchange in exchanges:
                self.record(exchange, exchange.verdicts, sums)
                if exchange.samples:
                    self._offer(exchange)

    def _offer(self, exchange: GradedExchange) -> None:
        for sample in exchange.samples:
            heap = self._lowest[sample.metric]
            heapq.heappush(heap, (-sample.rank * sample.probability, exchange.key, exchange))
            if len(heap) > self.judges:
                heapq.heappop(heap)

    def record(
        self,
        exchange: GradedExchange,
        verdicts: Iterable[Graded],
        sums: dict[str, ConversationSums],
    ) -> None:
        """`sums` are those of the exchange's conversation so far."""
        for name, outcome, score, reason in verdicts:
            self.tallies[name].add(outcome, score, 1.0, sums[name])
            if outcome == "error":
                self.errors.setdefault(name, f"{exchange.id}: {reason}")
            if self._out:
                line = about_exchange(exchange.details, exchange.time)
                line |= {"metric": name, "version": self.versions[name]}
                line |= {"outcome": outcome, "score": score, "reason": reason}
                self._out.write(json.dumps(line, ensure_ascii=False) + "\n")

    def new_conversation(self) -> dict[str, ConversationSums]:
        return {name: [0.0, 0.0] for name in self.versions}

    def rates_still_needed(self, rates: dict[str, float]) -> dict[str, float]:
        """Workers need not draw an exchange whose hash is already too high."""
        full = {
            name: -heap[0][0] for name, heap in self._lowest.items() if len(heap) == self.judges
        }
        return rates | full

    def summary(self) -> dict[str, Any]:
        return {
            "exchanges": self.exchanges,
            "rejected": self.outcomes["rejected"],
            "records": {outcome: self.outcomes[outcome] for outcome in RECORD_OUTCOMES},
            "metrics": {name: t.summary(self.versions[name]) for name, t in self.tallies.items()},
        }

    def picked(self) -> list[tuple[str, GradedExchange]]:
        return [
            (name, x)
            for name, heap in self._lowest.items()
            for _, _, x in sorted(heap, reverse=True)
        ]


def grade_logs(
    project: Project,
    batches: Iterable[Batch],
    options: ReadOptions,
    sheet: ScoreSheet,
    report: Callable[[str], None],
    budget: RunBudget | None = None,
) -> None:
    """With the sheet's metrics: the checks on every exchange, and then the judges on theirs."""
    metrics = [project.metrics[name] for name in sheet.versions]
    plan = turn_plan(
        "", options, metrics, {m.name: 1.0 for m in metrics if m.sampled and sheet.judges}
    )
    plan = replace(plan, with_details=sheet.writes_verdicts)
    with project.pool() as pool, closing(Scratch()) as scratch:
        project.reader(options)  # a format's function that cannot be found is a mistake
        pipeline = Pipeline(pool, plan, Storage(scratch))
        for accounted in pipeline.run(batches):
            sheet.count(accounted)
            pipeline.plan = replace(plan, sample=sheet.rates_still_needed(plan.sample))
            report(
                f"{sheet.exchanges:,} exchanges"
                if sheet.exchanges
                else f"read {sheet.turns_read:,} turns"
            )
        picked = sheet.picked()
        with scratch.shelf() as shelf:
            exchanges = shelf.exchanges({x.key: x.conversation for _, x in picked})

    gradings = [Grading(exchanges[x.key], [project.metrics[name]]) for name, x in picked]
    with closing(SampledRunner(project, budget=budget)) as runner:
        run_judges(runner, gradings, report)
    sums: dict[bytes, dict[str, ConversationSums]] = defaultdict(sheet.new_conversation)
    for (name, x), grading in zip(picked, gradings, strict=True):
        answer = grading.verdicts[name]
        sheet.record(x, [(name, answer.outcome, answer.score, answer.reason)], sums[x.conversation])
