"""Run the agent over cases, and grade what it did by the same path as production's exchanges."""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import cached_property
from typing import Self

from evaltap.definition import Metric
from evaltap.exchange import Exchange
from evaltap.golden.agents import Agent, attempt
from evaltap.golden.cases import Case
from evaltap.golden.expectations import EXPECTATIONS, has_expectations
from evaltap.golden.runs import CaseResult, Run, RunVerdict, Trial
from evaltap.grading import grade
from evaltap.verdict import Verdict
from evaltap_service.config.settings import EvalSettings
from evaltap_service.judging.run_budget import RunBudget
from evaltap_service.judging.sampled_runner import SampledRunner
from evaltap_service.model import clock
from evaltap_service.model.tasks import Item, Plan, verdict_of
from evaltap_service.project import Project
from evaltap_service.release import repository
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
        commit, changed = repository.head(self._project.config.root)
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
        agent = self._agent
        rules = turn_rules(self._project)
        timeout = self.settings.timeout
        conditions = conditions_of(self._project)
        jobs = [
            (case, result, len(result.trials) + n) for case, result in cases for n in range(count)
        ]
        work = []
        with ThreadPoolExecutor(self.settings.concurrency) as threads:
            trials = threads.map(
                lambda job: attempt(agent, job[0], job[2], rules, timeout, conditions), jobs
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
        for name in (name for name, metric in self._project.metrics.items() if metric.sampled):
            suspects = []
            for case in run.cases:
                examples = {
                    t.verdicts[name].outcome: t
                    for t in case.trials
                    if t.turn and t.has(name, "pass", "fail")
                }
                if len(examples) == 2:
                    suspects += [(case, t) for t in examples.values() for _ in range(_REGRADES)]
            again = [(case, trial.ungraded()) for case, trial in suspects]
            self.grade(again, [name])
            for (case, first), (_, second) in zip(suspects, again, strict=True):
                differs = second.has(name, "pass", "fail") and not second.has(
                    name, first.verdicts[name].outcome
                )
                if differs and name not in case.flaky_judges:
                    case.flaky_judges.append(name)

    @cached_property
    def _agent(self) -> Agent:
        project = self._project
        target = self.target
        if target == project.settings.agent:
            project.config.require("agent")
        project.config.require("eval")
        if not target:
            raise project.config.mistake(
                ("agent",), "name the function to run, as in `agent: agent.py:respond`"
            )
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
        gradable = _start_grading(work, names)
        for_judges = self._run_checks(gradable, names) if names else []
        for grading in gradable:
            grading.settle()
        self._run_judges(for_judges)
        for grading in gradable:
            grading.settle()

    def _run_judges(self, for_judges: list[tuple["_Grading", int, Metric]]) -> None:
        if self._thrifty:
            for grading, number, metric in for_judges:
                if grading.trial.outcome == "fail":
                    grading.verdicts[metric.name][number] = Verdict.skip(_ALREADY_FAILED)
            for_judges = [each for each in for_judges if each[0].trial.outcome != "fail"]
        asked = [(metric, grading.exchanges[n - 1]) for grading, n, metric in for_judges]
        for done, answer in enumerate(self._sampled.grade_all(asked)):
            grading, number, metric = for_judges[done]
            grading.verdicts[metric.name][number] = answer
            self._report(f"judged {done + 1:,} of {len(for_judges):,}")

    def _run_checks(
        self, gradable: list["_Grading"], names: Collection[str]
    ) -> list[tuple["_Grading", int, Metric]]:
        """Returns what is left for judges, each with the number of its turn."""
        metrics = self._project.metrics
        for_judges = []
        per_turn = [name for name in names if metrics[name].scope != "conversation"]
        of_last, of_others = (
            Plan(
                run=tuple(name for name in chosen if not metrics[name].sampled),
                sample={name: 1.0 for name in chosen if metrics[name].sampled},
            )
            for chosen in (names, per_turn)
        )
        jobs = (
            ((each, n), of_last if x is each.exchanges[-1] else of_others, list[Item]([x]))
            for each in gradable
            for n, x in enumerate(each.exchanges, start=1)
        )
        for (grading, number), (result,) in self._pool.map(jobs):
            for name in () if result.exchanges else names:
                unread = Verdict.error(f"the agent's answer: {result.reason}")
                grading.verdicts[name][number] = unread
            for x in result.exchanges:
                for graded in x.verdicts:
                    grading.verdicts[graded[0]][number] = verdict_of(graded)
                for_judges += [(grading, number, metrics[sample.metric]) for sample in x.samples]
        return for_judges


@dataclass
class _Grading:
    trial: Trial
    exchanges: list[Exchange]
    verdicts: dict[str, dict[int, Verdict]] = field(default_factory=lambda: defaultdict(dict))
    """By metric, and then by the number of the turn."""

    def settle(self) -> None:
        for name, verdicts in self.verdicts.items():
            _set_verdicts(self.trial, [name], _of_all_turns(verdicts))


def _start_grading(work: Work, names: Collection[str]) -> list[_Grading]:
    """Check each case's own expectations, and settle the trials that gave nothing to grade."""
    gradable: list[_Grading] = []
    for case, trial in work:
        expectations = [EXPECTATIONS.name] if has_expectations(case) else []
        if exchanges := case.exchanges(trial):
            grading = _Grading(trial, exchanges)
            gradable.append(grading)
            for number, x in enumerate(exchanges if expectations else (), start=1):
                grading.verdicts[EXPECTATIONS.name][number] = grade(EXPECTATIONS, x)
        elif trial.crash:
            _set_verdicts(trial, [*names, *expectations], Verdict(False, 0.0, trial.crash))
        else:
            _set_verdicts(trial, [*names, *expectations], Verdict.error(trial.undecided or ""))
    return gradable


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
