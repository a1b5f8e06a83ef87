"""Bring the golden set into a suite that has asked for it, and say what its judges cost."""

from collections.abc import Generator
from pathlib import Path

import pytest

from evaltap.errors import EvaltapError
from evaltap_service.base.config.loading import FILE_NAME, load_config
from evaltap_service.judges.run_budget import RunBudget, describe_spend
from evaltap_service.project import Project
from evaltap_service.release.pytest_plugin.items import CaseTest, GoldenFile

_FLAG = "--evaltap-judge-budget"


class Suite:
    def __init__(self, config: pytest.Config) -> None:
        here, named = config.invocation_params.dir, config.getini("evaltap_config")
        base = config.inipath.parent if named and config.inipath else here
        path = base / (named or FILE_NAME)
        self._path = (path / FILE_NAME if path.is_dir() else path).resolve()
        if not self._path.is_file():
            raise pytest.UsageError(
                f"there is no {self._path}; set `evaltap_config` in pytest's config to the "
                f"project's {FILE_NAME}"
            )
        try:
            self._project = Project(load_config(self._path))
        except EvaltapError as error:
            raise pytest.UsageError(str(error)) from error
        self._budget = RunBudget(self._project, config.getoption(_FLAG), _FLAG)
        if not self._budget.cap >= 0:
            raise pytest.UsageError(f"{_FLAG} takes US dollars, from 0 up")
        # pytest-xdist's processes cannot see what the others spend, so each gets a share.
        self._budget.cap /= getattr(config, "workerinput", {}).get("workercount", 1)
        self._spent, self._calls = 0.0, 0
        if config.getoption("evaltap") or config.args_source != config.ArgsSource.ARGS:
            given = ((here / each.partition("::")[0]).resolve() for each in config.args)
            if not any(map(self._path.is_relative_to, given)):
                config.args.append(str(self._path))

    def pytest_collect_file(self, file_path: Path, parent: pytest.Collector) -> GoldenFile | None:
        if file_path.resolve() != self._path:
            return None
        return GoldenFile.from_parent(
            parent, path=file_path, project=self._project, budget=self._budget
        )

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        if isinstance(item, CaseTest) and item.is_holdout:
            report.sections.clear()  # what workers and subprocesses printed
        return report

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        """Counted from reports, since those also come back from pytest-xdist's processes."""
        if report.when == "call":
            for name, value in report.user_properties:
                if name == "evaltap_judge_usd" and isinstance(value, float):
                    self._spent += value
                elif name == "evaltap_judge_calls" and isinstance(value, int):
                    self._calls += value

    def pytest_terminal_summary(self, terminalreporter: "pytest.TerminalReporter") -> None:
        if self._calls:
            terminalreporter.write_line(describe_spend(self._spent, self._calls, self._budget.cap))
