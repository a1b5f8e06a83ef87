"""The golden set as a file of tests, each of which runs one case as `evaltap eval` does."""

import io
import logging
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, nullcontext, redirect_stderr, redirect_stdout
from itertools import count
from pathlib import Path
from typing import Any

import pytest

from evaltap.errors import EvaltapError
from evaltap.golden.cases import Case, load_cases
from evaltap.golden.runs import CaseResult
from evaltap_service.base.errors import Unavailable
from evaltap_service.base.wording import percent
from evaltap_service.judges.run_budget import RunBudget
from evaltap_service.project import Project
from evaltap_service.release.checked_cases import check_names
from evaltap_service.release.evaluation import Evaluator


class NotPassed(Exception):
    """Only this is expected of a case that is known to fail, and not a broken project."""


class GoldenFile(pytest.File):
    def __init__(self, *, project: Project, budget: RunBudget, **node: Any) -> None:
        super().__init__(**node)
        self._project, self._budget, self._open = project, budget, ExitStack()
        self._evaluator: Evaluator | None = None

    def collect(self) -> Iterator["CaseTest"]:
        try:
            cases = load_cases(self._project.golden)
            for warning in check_names(self._project, cases):
                warnings.warn(warning, stacklevel=1)
        except EvaltapError as error:
            raise self.CollectError(str(error)) from error
        numbers = count(1)
        for case in cases:
            # An id often says what its case is about.
            name = case.id if case.split == "dev" else f"holdout#{next(numbers)}"
            yield CaseTest.from_parent(self, name=name, case=case, golden=self)

    def evaluator(self) -> Evaluator:
        if self._evaluator is None:
            project = self._project
            self._evaluator = self._open.enter_context(
                Evaluator(project, project.settings.eval, None, lambda _: None, budget=self._budget)
            )
        return self._evaluator

    def teardown(self) -> None:
        self._evaluator = None
        self._open.close()


class CaseTest(pytest.Item):
    def __init__(self, *, case: Case, golden: GoldenFile, **node: Any) -> None:
        super().__init__(**node)
        self._case, self._golden, self.is_holdout = case, golden, case.split == "holdout"
        self.extra_keyword_matches.update(filter(None, [case.category]))
        if case.status == "known_failing":
            reason = "known to fail; once it passes, run `evaltap activate`"
            self.add_marker(pytest.mark.xfail(reason=reason, raises=NotPassed, strict=False))

    def runtest(self) -> None:
        evaluator, result = self._golden.evaluator(), CaseResult.of(self._case)
        budget = evaluator.budget
        spent, calls = budget.spent, budget.calls
        with _silenced() if self.is_holdout else nullcontext():
            evaluator.add_trials([(self._case, result)], evaluator.settings.trials)
        if budget.calls > calls:
            self.user_properties.append(("evaltap_judge_usd", budget.spent - spent))
            self.user_properties.append(("evaltap_judge_calls", budget.calls - calls))
        if result.outcome == "error" and budget.reached:
            raise Unavailable(f"undecided: {budget.refusal}")
        if result.outcome != "pass":
            reasons = ["a holdout case's reasons are not shown"]
            raise NotPassed(_described(result, reasons if self.is_holdout else result.reasons()))

    def repr_failure(self, excinfo: pytest.ExceptionInfo[BaseException], style: Any = None) -> Any:
        if isinstance(excinfo.value, NotPassed | EvaltapError | Unavailable):
            return str(excinfo.value)
        # A traceback shows its functions' arguments.
        return excinfo.typename if self.is_holdout else super().repr_failure(excinfo, style)

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, 0, f"case {self.name}"


def _described(result: CaseResult, reasons: list[str]) -> str:
    flaky = f"flaky, passes {percent(result.pass_share)}: "
    return {"error": "undecided: ", "flaky": flaky}.get(result.outcome, "") + "\n".join(reasons)


@contextmanager
def _silenced() -> Iterator[None]:
    """An agent may print or log its prompt, which `-s` and live logs would show at once."""
    before = logging.root.manager.disable
    logging.disable()
    try:
        with redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()):
            yield
    finally:
        logging.disable(before)
