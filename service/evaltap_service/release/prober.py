"""Mutation testing for a golden set: would the gate reject each deliberately broken agent?"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from evaltap.case import Case
from evaltap.golden.agents import attempt
from evaltap.golden.gate import BLOCKING, UNDECIDED, Gate
from evaltap.golden.probes import REPEATS, Probe, Script, faithful, following, tools_in
from evaltap.golden.runs import CaseResult, Run
from evaltap_service.base import clock
from evaltap_service.project import Project
from evaltap_service.release.conditions import turn_rules
from evaltap_service.release.evaluation import Evaluator


@dataclass
class ProbeResult:
    probe: Probe
    caught: bool
    cases_run: int
    cases_failed: int
    let_through: list[CaseResult] = field(default_factory=list)
    """Cases that pass the very failure that they were made from."""
    is_undecided: bool = False
    """The gate would not pass it, though it could not say that it fails."""

    def as_json(self) -> dict[str, Any]:
        return {
            "name": self.probe.name,
            "caught": self.caught,
            "undecided": self.is_undecided,
            "cases_failed": self.cases_failed,
            "cases_run": self.cases_run,
            "advice": None if self.caught and not self.let_through else self.probe.advice,
            "let_through": [case.id for case in self.let_through if case.split == "dev"],
        }


class Prober:
    def __init__(
        self,
        project: Project,
        evaluator: Evaluator,
        cases: Sequence[Case],
        baseline: Run | None,
        *,
        with_judges: bool = False,
    ) -> None:
        self._project = project
        self._evaluator = evaluator
        self._baseline = baseline
        self._cases = cases
        self._tools = tools_in(cases)
        self._metrics = {n: m for n, m in project.metrics.items() if with_judges or not m.sampled}

    def run(self, probe: Probe) -> ProbeResult | None:
        """Return None if no case gives the probe anything to break."""
        scripts = [(c, script) for c in self._cases if (script := probe.script(c, self._tools))]
        if probe is REPEATS:
            return self._repeat(scripts)
        if not scripts:
            return None
        # Only active cases can make the gate fail.
        scripts = [(case, script) for case, script in scripts if case.status == "active"]
        results = self._graded(scripts)
        if probe.breaks_calls:
            controls = self._graded([(case, faithful(case)) for case, _ in scripts])
            for result, control in zip(results, controls, strict=True):
                for name in (n for n in self._metrics if control.trials[0].has(n, "fail")):
                    del result.trials[0].verdicts[name]
        gate = self._gate(results)
        failed = sum(c.outcome == "fail" or gate.standing(c) in BLOCKING for c in results)
        is_rejected = self._rejects(gate, results)
        is_held = not is_rejected and any(gate.standing(case) in UNDECIDED for case in results)
        return ProbeResult(
            probe, is_rejected or is_held, len(results), failed, is_undecided=is_held
        )

    def _repeat(self, scripts: list[tuple[Case, Script]]) -> ProbeResult | None:
        """Cases that are known to fail take part, since each must tell its fix from its failure."""
        results = self._graded(
            [
                (case, script)
                for case, script in scripts
                if case.origin and any(self._is_used(f.metric) for f in case.origin.failed)
            ]
        )
        passed = [case for case in results if case.outcome != "fail"]
        failed = len(results) - len(passed)
        return ProbeResult(REPEATS, failed > 0, len(results), failed, passed) if results else None

    def _is_used(self, metric: str) -> bool:
        """A removed metric counts as used, so that cases that now guard nothing are reported."""
        return metric in self._metrics or metric not in self._project.metrics

    def _graded(self, scripts: list[tuple[Case, Script]]) -> list[CaseResult]:
        rules = turn_rules(self._project)
        results = []
        for case, script in scripts:
            trial = attempt(following(script), case, 0, rules, timeout=60)
            results.append(CaseResult.of(case).model_copy(update={"trials": [trial]}))
        self._evaluator.grade([(result, result.trials[0]) for result in results], self._metrics)
        return results

    def _gate(self, results: list[CaseResult]) -> Gate:
        # With no versions, no mean score is compared: the judges' may be missing.
        run = Run(started_at=clock.utcnow(), metric_versions={}, cases=results)
        gate = Gate(run, self._baseline, self._project.settings.eval.reruns)
        while doubtful := gate.to_rerun():
            for case in doubtful:
                case.trials.append(case.trials[0])  # a probe does the same each time
        return gate

    def _rejects(self, gate: Gate, results: list[CaseResult]) -> bool:
        if any(gate.standing(case) in BLOCKING for case in results):
            return True
        # The cases that it leaves alone would count towards a threshold too, at best as passes.
        spared = sum(case.status == "active" for case in self._cases) - len(results)
        for name, metric in self._metrics.items():
            tally = gate.run.tally(name)
            graded = tally.passed + tally.failed + spared
            if tally.failed and 1 - tally.failed / graded < metric.threshold - 1e-9:
                return True
        return False
