"""Run the agent over cases, and grade what it did by the same path as production's exchanges."""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Self

from evaltap.definition import Metric
from evaltap.golden.agents import Agent, attempt
from evaltap.golden.cases import Case
from evaltap.golden.expectations import EXPECTATIONS, expectation_verdicts, has_expectations
from evaltap.golden.runs import CaseResult, Run, RunVerdict, Trial
from evaltap.verdict import Verdict
from evaltap_service.base import clock
from evaltap_service.base.config.settings import EvalSettings
from evaltap_service.base.git import head_commit
from evaltap_service.judges.grading_run import Grading, run_checks, run_judges
from evaltap_service.judges.run_budget import RunBudget
from evaltap_service.judges.sampled_runner import SampledRunner
from evaltap_service.project import Project
from evaltap_service.release.conditions import conditions_of, turn_rules

Work = Sequence[tuple[CaseResult, Trial]]

_REGRADES = 2
_WORST = ("fail", "error", "pass", "skip")
_ALREADY_FAILED = "a check had already failed"


class Evaluator:
    def __init__(
        self,
        project: Project,
        settings: EvalSettings,
        agent: str | None,
        report: Callable[[str], None],
        *,
        thrifty: bool = False,
        with_judges: bool = True,
        budget: RunBudget | None = None,
    ) -> None:
        """`thrifty` calls no judge on a trial that a check has failed."""
        project.require_metrics()
        if with_judges:
            project.require_judges()
        self._project = project
        self.settings = settings
        self._report = report
        self._thrifty = thrifty
        self._given_agent, self._agents = agent, dict[str, Agent]()
        self.target = agent or project.settings.agent
        # A check that hangs on each trial of one case must still grade the other cases.
        self._pool = project.pool(patient=True)
        self._sampled = SampledRunner(project, patient=True, budget=budget)
        self.budget = self._sampled.budget

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._pool.close()
        self._sampled.close()

    def run(self, cases: list[Case]) -> Run:
        commit, changed = head_commit(self._project.config.root)
        run = Run(
            started_at=clock.utcnow(),
            agent=self.target and re.sub(r"(?<=://)[^/]*@", "", self.target),
            git_commit=commit,
            uncommitted_changes=changed,
            trials=self.settings.trials,
            metric_versions={},
            cases=[CaseResult.of(case) for case in cases],
        )
        self.add_trials(list(zip(cases, run.cases, strict=True)), run.trials)
        self._note_versions(run)
        return run

    def add_trials(self, cases: Sequence[tuple[Case, CaseResult]], count: int) -> None:
        if not cases:
            return
        agents = {case.id: self._agent_for(result) for case, result in cases}
        rules = turn_rules(self._project)
        timeout = self.settings.timeout
        conditions = conditions_of(self._project, self.budget)
        jobs = [
            (case, result, len(result.trials) + n) for case, result in cases for n in range(count)
        ]
        work = []
        with ThreadPoolExecutor(self.settings.concurrency) as threads:
            trials = threads.map(
                lambda job: attempt(agents[job[0].id], job[0], job[2], rules, timeout, conditions),
                jobs,
            )
            for (_, result, _), trial in zip(jobs, trials, strict=True):
                result.trials.append(trial)
                work.append((result, trial))
                self._report(f"ran {len(work):,} of {len(jobs):,}")
        self.grade(work, self._project.metrics)

    def regrade(self, run: Run, *, only_changed: bool = False) -> list[str]:
        """Grade a run's saved replies again, and return the names of the metrics that were used."""
        metrics = self._project.metrics
        names = [
            n
            for n, m in metrics.items()
            if not only_changed or run.metric_versions.get(n) != m.version
        ]
        work = [(case, trial) for case in run.cases for trial in case.trials]
        for _, trial in work:
            trial.verdicts = {
                n: v for n, v in trial.verdicts.items() if n in metrics and n not in names
            }
        self.grade(work, names)
        self._note_versions(run)
        return names

    def find_flaky_judges(self, run: Run) -> None:
        """Where a judge's verdicts differ between trials, ask it again about the same replies."""
        for case in run.cases:
            seen = defaultdict(set)
            for trial in case.trials:
                for name in (name for name in trial.verdicts if trial.has(name, "pass", "fail")):
                    seen[name, trial.behaviour].add(trial.verdicts[name].outcome)
            case.flaky_judges = sorted({name for (name, _), each in seen.items() if len(each) > 1})
        for name in (name for name, metric in self._project.metrics.items() if metric.sampled):
            suspects = []
            for case in run.cases:
                examples = {
                    t.verdicts[name].outcome: t
                    for t in case.trials
                    if t.turn and t.has(name, "pass", "fail")
                }
                if len(examples) == 2 and name not in case.flaky_judges:
                    suspects += [(case, t) for t in examples.values() for _ in range(_REGRADES)]
            again = [(case, trial.ungraded()) for case, trial in suspects]
            self.grade(again, [name])
            for (case, first), (_, second) in zip(suspects, again, strict=True):
                differs = second.has(name, "pass", "fail") and not second.has(
                    name, first.verdicts[name].outcome
                )
                if differs and name not in case.flaky_judges:
                    case.flaky_judges.append(name)

    def _agent_for(self, case: CaseResult) -> Agent:
        project = self._project
        source = project.source_of_a_case(case.source)
        target = self._given_agent or (source and source.agent) or project.settings.agent
        if source and target == source.agent:
            project.config.require(*project.location_of(source), "agent")
        elif target == project.settings.agent:
            project.config.require("agent")
        project.config.require("eval")
        if not target:
            raise project.config.mistake(
                ("agent",), "name the function to run, as in `agent: agent.py:respond`"
            )
        if target not in self._agents:
            self._agents[target] = self._loaded(target)
        return self._agents[target]

    def _loaded(self, target: str) -> Agent:
        project = self._project
        if target.startswith(("http://", "https://")):
            from evaltap.golden.endpoint import Endpoint

            return Endpoint(
                target, self.settings.model, self.settings.api_key, self.settings.timeout
            )
        if self.settings.spans:
            from evaltap.golden.tracing import traced

            return traced(lambda: project.code.function(target))
        return project.code.function(target)

    def _note_versions(self, run: Run) -> None:
        run.metric_versions = {
            name: metric.version for name, metric in self._project.metrics.items()
        }
        if any(EXPECTATIONS.name in trial.verdicts for case in run.cases for trial in case.trials):
            run.metric_versions[EXPECTATIONS.name] = EXPECTATIONS.version

    def grade(self, work: Work, names: Collection[str]) -> None:
        """Conversation metrics grade a trial's last turn, and the others each of its turns."""
        project = self._project

        def metrics_of(case: CaseResult) -> list[Metric]:
            source = project.source_of_a_case(case.source)
            its_own = project.metrics_of(source) if source else project.metrics.values()
            return [metric for metric in its_own if metric.name in names]

        trials = [(trial, _gradings_of(case, trial, metrics_of(case))) for case, trial in work]
        turns = [grading for _, gradings in trials for grading in gradings]
        run_checks(self._pool, [grading for grading in turns if grading.metrics])
        for trial, gradings in trials:
            _combine_turns(trial, gradings)
            if self._thrifty and trial.outcome == "fail":
                _skip_the_judges(gradings)
        run_judges(self._sampled, turns, self._report)
        for trial, gradings in trials:
            _combine_turns(trial, gradings)


def _gradings_of(case: CaseResult, trial: Trial, metrics: list[Metric]) -> list[Grading]:
    """One for each turn, with the case's own expectations checked. A trial with no turn is failed."""
    expectations = [EXPECTATIONS] if has_expectations(case) or trial.unmet else []
    if not (exchanges := case.exchanges(trial)):
        crash, undecided = trial.crash, trial.undecided or ""
        verdict = Verdict(False, 0.0, crash) if crash else Verdict.error(undecided)
        _set_verdicts(trial, [metric.name for metric in metrics + expectations], verdict)
        return []
    per_turn = [metric for metric in metrics if metric.scope != "conversation"]
    return [
        Grading(
            x,
            metrics if x is exchanges[-1] else per_turn,
            {each.name: verdict for each in expectations},
        )
        for x, verdict in zip(exchanges, expectation_verdicts(case, trial), strict=True)
    ]


def _skip_the_judges(gradings: list[Grading]) -> None:
    for grading in gradings:
        for metric in grading.waiting:
            grading.verdicts[metric.name] = Verdict.skip(_ALREADY_FAILED)


def _combine_turns(trial: Trial, gradings: list[Grading]) -> None:
    by_turn: dict[str, dict[int, Verdict]] = defaultdict(dict)
    for number, grading in enumerate(gradings, start=1):
        for name, verdict in grading.verdicts.items():
            by_turn[name][number] = verdict
    for name, verdicts in by_turn.items():
        _set_verdicts(trial, [name], _of_all_turns(verdicts))


def _of_all_turns(verdicts: dict[int, Verdict]) -> Verdict:
    """Combine the turns' verdicts into the worst outcome, with the mean score."""
    number, worst = min(verdicts.items(), key=lambda item: (_WORST.index(item[1].outcome), item[0]))
    if len(verdicts) == 1:
        return worst
    scores = [verdict.score for verdict in verdicts.values() if verdict.score is not None]
    reason = f"turn {number}: {worst.reason or worst.outcome}" if worst.outcome != "pass" else ""
    if worst.ungraded:
        return Verdict(reason=reason, ungraded=worst.ungraded)
    return Verdict(worst.passed, sum(scores) / len(scores), reason)


def _set_verdicts(trial: Trial, names: Collection[str], verdict: Verdict) -> None:
    saved = RunVerdict(outcome=verdict.outcome, score=verdict.score, reason=verdict.reason)
    trial.verdicts |= dict.fromkeys(names, saved)
