"""One pass over a prompt's wording, whose gain stands only if the holdout cases share it."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from statistics import fmean
from typing import Literal

from evaltap.case import Case
from evaltap.errors import EvaltapError
from evaltap.golden.comparison import Difference, change, good_share, paired
from evaltap.golden.runs import CaseResult, Run, Trial
from evaltap_service.base.errors import Unavailable
from evaltap_service.base.wording import counted
from evaltap_service.project import Project
from evaltap_service.release import improvement_loop
from evaltap_service.release.evaluation import Evaluator
from evaltap_service.release.improvement_loop import Scores
from evaltap_service.release.optimize.file_substitution import run_with
from evaltap_service.release.optimize.prompt_file import PromptFile
from evaltap_service.release.optimize.prompt_search import Search
from evaltap_service.release.optimize.rewriter import Rewriter

Conclusion = Literal["improved", "unconfirmed", "overfitting", "no_gain", "undecided"]

# As expectations and `required_tools` put it. A call "with" other arguments was made.
_NOT_CALLED = re.compile(r"(^|[:;] )(did not call|never called) [\w.-]+($|[,;])")


@dataclass
class Optimized:
    before: Scores
    after: Scores
    """The best rewrite's scores, even if it is refused. With no rewrite, the same as `before`."""
    verdict: Conclusion = "no_gain"
    reason: str = ""
    rounds: int = 0
    missing_tool_calls: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    prompt: str | None = None
    """The rewrite, if it is worth a review."""


class Optimizer:
    def __init__(
        self,
        project: Project,
        file: PromptFile,
        rewriter: Rewriter,
        cases: list[Case],
        rounds: int,
        trials: int,
    ) -> None:
        project.require_judges()
        if all(case.split == "dev" for case in cases):
            raise Unavailable(
                "there is no holdout case, so a real gain could not be told from a prompt that "
                "has learnt the cases; give some of them `split: holdout`"
            )
        if all(case.split == "holdout" for case in cases):
            raise Unavailable("there is no dev case to learn from; give some `split: dev`")
        self.project = project
        self.file = file
        self.rewriter = rewriter
        self.cases = cases
        self.rounds = rounds
        self.trials = trials

    def run(self, report: Callable[[str], None], warn: Callable[[str], None]) -> Optimized:
        """`warn` is told each warning as soon as it is known."""
        project, budget = self.project, self.rewriter.budget
        with Evaluator(project, project.settings.eval, None, report, budget=budget) as evaluator:
            self._evaluator = evaluator
            self._report = report
            self._on_warning = warn
            start = self._first_run()
            before = _scores(start, start)
            self._result = result = Optimized(before, before)
            if ungraded := len(self.cases) - len(start.cases):
                self._warn(
                    f"Left out, as errors kept them from being graded: {ungraded} of the cases."
                )
            result.verdict, result.reason = self._search(start)
        return result

    def _first_run(self) -> Run:
        """Run the prompt as it is, and keep only the cases that could be graded."""
        self._report("running the prompt as it is")
        file = self.file
        run, opened = run_with(self.project, file.path, file.content, self.cases, self.trials)
        if not opened:
            crashes = (trial.crash for case in run.dev_cases for trial in case.trials)
            if all(crashes):
                raise Unavailable("the agent crashes on every dev case; see `evaltap eval`")
            raise EvaltapError(
                f"the agent does not use {file.path}: it is not `eval.system`, and the agent's "
                "Python code did not open it for any case"
            )
        self._evaluator.regrade(run)
        run.cases = [case for case in run.cases if case.pass_share is not None]
        split = min({"dev", "holdout"} - {case.split for case in run.cases}, default=None)
        if split is not None:
            raise Unavailable(f"no {split} case could be graded; see `evaltap eval`")
        return run

    def _search(self, start: Run) -> tuple[Conclusion, str]:
        failing = [case for case in start.dev_cases if case.pass_share != 1]
        if not failing:
            return "no_gain", "Every dev case passes already."
        missing = self._result.missing_tool_calls = [c.id for c in failing if _misses_a_call(c)]
        advice = (
            "missing tool calls, which wording will not mend; try `evaltap improve --with COMMAND`."
        )
        if len(missing) == len(failing):
            return "no_gain", f"The failures are all {advice}"
        if missing:
            self._warn(f"In {len(missing)} of {len(failing)} failing dev cases there are {advice}")
        dev = self._cases_of(start.dev_cases)
        search = Search(self.file.text, start.dev_cases, self._try, self.rewriter, self.rounds)
        best = search.best(dev, [case for case in dev if case.id not in missing])
        self._result.rounds = search.rounds_used
        for cause in dict.fromkeys(search.unusable):
            self._warn(f"{counted(search.unusable.count(cause), 'round')} gave nothing: {cause}.")
        if search.outage:
            self._warn(f"The search was cut short: {search.outage}")
        if best != self.file.text:
            return self._confirm(best, start)
        if search.outage or len(search.unusable) == search.rounds_used:
            return "undecided", "The model did not give the rewrites that were asked for."
        if error := next((each for each in search.tried if each.outcome == "error"), None):
            return "undecided", f"A rewrite could not be graded: {error.reasons()[0]}"
        if search.had_no_effect:
            self._warn(
                f"No rewrite changed a single reply, so the agent may not use {self.file.path.name}. "
                "A function gets `eval.system` as `request.system`, and in `request.messages`."
            )
        return "no_gain", "No rewrite passed more dev cases."

    def _confirm(self, prompt: str, start: Run) -> tuple[Conclusion, str]:
        """On new trials, since the best of several tries is also the luckiest."""
        result = self._result
        cases = self._try(prompt, self._cases_of(start.cases), self.trials)
        run = start.model_copy(update={"cases": cases})
        result.after = _scores(run, start)
        pairs = paired(start, run)
        if errors := sum(case.pass_share is None for case in cases):
            return (
                "undecided",
                f"Errors kept the rewrite from being graded on {counted(errors, 'case')}.",
            )
        if result.after.dev <= result.before.dev:
            return "no_gain", "The best rewrite's gain did not hold when it was run again."
        if improvement_loop.Outcome(result.before, result.after).overfits:
            return "overfitting", "The gain is refused, as the holdout cases do not share it."
        result.prompt = prompt
        regressed = [new for old, new in pairs if change(old, new) == "regressed"]
        if regressed:
            names = [case.id if case.split == "dev" else "a holdout case" for case in regressed]
            self._warn(f"The rewrite breaks {', '.join(names)}.")
        if result.before.holdout == 1:
            return "unconfirmed", (
                "Every holdout case passed already, so none can confirm the gain; "
                "add some that fail."
            )
        gain = Difference.of(
            (old.pass_share, good_share(new, old)) for old, new in pairs if new.split == "holdout"
        )
        if gain and gain.interval()[0] <= 0:
            self._warn(f"On {counted(gain.cases, 'holdout case')}, this gain could be chance.")
        return "improved", "The holdout cases share the gain."

    def _try(self, prompt: str, cases: list[Case], trials: int = 1) -> list[CaseResult]:
        self._report(f"trying a rewrite on {counted(len(cases), 'case')}")
        content = self.file.content_for(prompt)
        try:
            run, _ = run_with(self.project, self.file.path, content, cases, trials)
        except EvaltapError as error:  # the agent loaded before, so this is the rewrite's fault
            results = [CaseResult.of(case) for case in cases]
            for result in results:
                result.trials.append(Trial(crash=str(error)))
            self._evaluator.grade(
                [(each, each.trials[0]) for each in results], self.project.metrics
            )
            return results
        self._evaluator.regrade(run)
        return run.cases

    def _cases_of(self, results: list[CaseResult]) -> list[Case]:
        ids = {result.id for result in results}
        return [case for case in self.cases if case.id in ids]

    def _warn(self, text: str) -> None:
        self._result.warnings.append(text)
        self._on_warning(text)


def _scores(run: Run, start: Run) -> Scores:
    """Over the trials that were graded, so that an outage on one side is not a gain."""
    shares: dict[str, list[float]] = {"dev": [], "holdout": []}
    for old, new in paired(start, run):
        if (share := good_share(new, old)) is not None:
            shares[new.split].append(share)
    dev, holdout = (round(fmean(each), 10) if each else None for each in shares.values())
    return Scores(dev or 0.0, holdout)


def _misses_a_call(case: CaseResult) -> bool:
    """Whether each trial that failed left out a tool."""
    return all(
        any(_NOT_CALLED.search(v.reason) for v in trial.verdicts.values() if v.outcome == "fail")
        for trial in case.trials
        if trial.outcome == "fail"
    )
