"""Put the gate's evidence together: reruns, the policy at another git ref, and production."""

from contextlib import suppress
from dataclasses import dataclass, field
from typing import Literal

from evaltap.errors import EvaltapError
from evaltap.golden.cases import Case
from evaltap.golden.expectations import NO_USER
from evaltap.golden.gate import Finding, Gate, named
from evaltap.golden.gate_policy import GatePolicy, lowerings
from evaltap.golden.probes import REFUSES
from evaltap.golden.runs import CaseResult, Run, case_hash
from evaltap_service.base.errors import Unavailable
from evaltap_service.project import Project
from evaltap_service.release.evaluation import Evaluator
from evaltap_service.release.policies import policy_at, policy_of, read_baseline
from evaltap_service.release.prober import Prober
from evaltap_service.release.production import Production, read_production


@dataclass
class GateResult:
    gate: Gate
    thresholds: dict[str, float]
    findings: list[Finding]
    notes: list[str] = field(default_factory=list)
    allowed: list[str] = field(default_factory=list)
    """Weakenings of the gate that a flag let through."""
    production: Production | None = None

    @property
    def outcome(self) -> Literal["passed", "failed", "undecided"]:
        kinds = {finding.kind for finding in self.findings}
        if kinds - {"undecided"}:
            return "failed"
        return "undecided" if kinds else "passed"


def decide(
    project: Project,
    evaluator: Evaluator,
    cases: list[Case],
    given: Run | None,
    *,
    accepting: bool = False,
) -> GateResult:
    """When `accepting`, the run is measured against itself, so only thresholds and errors show."""
    baseline = None if accepting else read_baseline(project)
    notes = []
    if baseline is None and not accepting:
        notes.append(
            "There is no baseline, so only thresholds, expectations and promoted cases guard this. "
            "Whoever approves a release writes one with `gate --accept`."
        )
    elif baseline:
        baseline.cases = [old for old in baseline.cases if any(old.id == case.id for case in cases)]
        if changed := evaluator.regrade(baseline, only_changed=True):
            notes.append(
                f"The baseline was graded again for {', '.join(changed)}; `gate --accept` saves that work."
            )
    run, missing = _fitted(given, cases, evaluator) if given else (evaluator.run(cases), [])
    gate = Gate(run, run, 0) if accepting else Gate(run, baseline, evaluator.settings.reruns)
    by_id = {case.id: case for case in cases}
    # Another agent's reruns would say nothing of the one that made the run.
    while (not given or given.agent == evaluator.target) and (doubtful := gate.to_rerun()):
        evaluator.add_trials([(by_id[result.id], result) for result in doubtful], 1)
    thresholds = {name: metric.threshold for name, metric in project.metrics.items()}
    findings = gate.findings(thresholds)
    # Anything left unjudged, even in the baseline or a rerun, might have changed the answer.
    if evaluator.budget.reached:
        findings.append(Finding("undecided", evaluator.budget.refusal))
    if missing:
        findings.append(
            Finding("undecided", f"the run lacks these, or has them unedited: {named(missing)}")
        )
    notes += filter(None, [note_on_waiting(run)])
    if not accepting and (fixed := [case for case in run.cases if gate.standing(case) == "fixed"]):
        notes.append(
            f"Known to fail, and now passing: {named(fixed)}. `evaltap activate` makes them count."
        )
    return GateResult(gate, thresholds, findings, notes)


def note_on_waiting(run: Run) -> str | None:
    waiting = [case for case in run.cases if any(trial.is_waiting for trial in case.trials)]
    return f"{named(waiting)}: {NO_USER}." if waiting else None


def warn_if_hollow(
    decision: GateResult, project: Project, evaluator: Evaluator, cases: list[Case]
) -> None:
    refusing = Prober(project, evaluator, cases, decision.gate.baseline).run(REFUSES)
    if refusing and not refusing.caught:
        judged = any(metric.sampled for metric in project.metrics.values())
        decision.notes.append(
            f"These cases would pass an agent that refuses everything"
            f"{', unless a judge objects' if judged else ''}; `evaltap probe` says what to add."
        )


def guard(
    decision: GateResult, project: Project, old: GatePolicy, narrowed: list[str], *, allow: bool
) -> None:
    """`narrowed` are the flags with which less is run than the config asks for."""
    changes = [
        *lowerings(old, policy_of(project)),
        *(f"{flag} narrows what is run" for flag in narrowed),
    ]
    if allow:
        decision.allowed += changes
    else:
        decision.findings += [Finding("bar", f"the bar has moved: {change}") for change in changes]


def check_production(
    decision: GateResult, project: Project, url: str, old: GatePolicy | None
) -> None:
    """With no `old` policy, the change under review is whatever has not been committed."""
    try:
        decision.production = read_production(url)
    except Unavailable as error:
        decision.findings.append(Finding("undecided", f"production: {error}"))
        return
    # These do not fail the gate, since the change under review may be what ends them.
    decision.notes += [
        f"Production has a problem with {problem.subject} ({problem.kind}). {problem.message}"
        for problem in decision.production.problems
    ]
    ours = {name: metric.version for name, metric in project.metrics.items()}
    if old is None and ours != decision.production.versions:
        with suppress(EvaltapError):
            old = policy_at(project, "HEAD")
    for text, edited_here in decision.production.mismatches(ours, old):
        if edited_here:
            decision.notes.append(f"This change edits a metric, so deploy it: {text}.")
        else:
            decision.findings.append(Finding("production", text))


def _fitted(run: Run, cases: list[Case], evaluator: Evaluator) -> tuple[Run, list[CaseResult]]:
    """Fit a saved run to the current cases and metrics. Also return the cases that it lacks."""
    results = {(result.id, result.hash): result for result in run.cases}
    kept = []
    missing = []
    for case in cases:
        current = CaseResult.of(case)
        if result := results.get((case.id, case_hash(case))):
            kept.append(current.model_copy(update={"trials": result.trials}))
        else:
            missing.append(current)
    run.cases = kept
    evaluator.regrade(run, only_changed=True)
    return run, missing
