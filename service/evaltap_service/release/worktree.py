"""A checkout in which a coding agent may change anything but the gate policy."""

import json
import os
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from evaltap.errors import EvaltapError
from evaltap.golden.cases import case_files, read_cases
from evaltap.golden.runs import Run, read_run
from evaltap_service.base.config.loading import load_config
from evaltap_service.base.git import git, top_folder
from evaltap_service.judges.run_budget import RunBudget
from evaltap_service.release.policies import policy_in

_COMMIT = (
    *("-c", "user.name=evaltap", "-c", "user.email=evaltap@localhost"),
    *("commit", "--no-gpg-sign", "--no-verify", "--message"),
)


class Worktree:
    def __init__(self, top: Path, config: Path, budget: RunBudget) -> None:
        self._top = top
        self._config = config
        self._budget = budget
        self._best = git(top, "rev-parse", "HEAD")
        self._bar = policy_in(config)
        settings = load_config(config).settings
        folder = config.parent
        golden = folder / settings.golden
        baseline = folder / settings.baseline
        self._protected = [config, golden, baseline, *(folder / name for name in settings.metrics)]
        if outside := [path for path in self._protected if not path.resolve().is_relative_to(top)]:
            raise EvaltapError(
                f"{outside[0]} is outside the repository, where it cannot be protected"
            )
        # The baseline, like any saved run, holds every case's history and replies.
        holdout = [path for path in case_files(golden) if _holds_out(path)]
        self._hidden = [
            path for path in {*holdout, baseline, *_runs_in(top)} if holdout and path.exists()
        ]

    def evaluate(self, trials: int) -> Run:
        (out := self._top.with_name("run.json")).unlink(missing_ok=True)
        command = [
            sys.executable,
            "-B",
            "-m",
            "evaltap_service",
            "eval",
            "--config",
            str(self._config),
        ]
        command += ["--trials", str(trials), "--out", str(out), "--json"]
        command += ["--judge-budget", str(max(0.0, self._budget.cap - self._budget.spent))]
        result = subprocess.run(command, cwd=self._config.parent, capture_output=True, text=True)
        if not out.exists():
            raise EvaltapError(result.stderr.strip().removeprefix("error: ")[-500:])
        spend = json.loads(result.stdout)["judge_spend"]
        self._budget.spent += spend["usd"]
        self._budget.calls += spend["calls"]
        self._budget.reached |= spend["cap_reached"]
        run = read_run(out)
        out.unlink()
        git(self._top, "checkout", "--", ".")  # whatever running the agent wrote
        git(self._top, "clean", "-ffdx")
        return run

    def propose(self, command: str, task: str, seconds: float) -> str | None:
        """Run the command, and stage what it did. Returns why that is rejected, if it is."""
        with tempfile.TemporaryDirectory(prefix="evaltap-agent-") as scratch:
            copy = Path(scratch).resolve() / "work"
            self._copy_for_the_agent(copy)
            failure = self._run(command, task, seconds, copy)
            self._stage_changes_in(copy)
        if failure:
            return failure
        if touched := self.changed(*self._protected):
            return f"it edited what grades it: {', '.join(touched)}"
        with suppress(EvaltapError):  # a project that no longer loads is a regression
            if policy_in(self._config) != self._bar:
                return "it edited code that the metrics use"
        return None

    def changed(self, *paths: Path) -> list[str]:
        return git(
            self._top, "diff", "--cached", "--name-only", "--", *map(str, paths)
        ).splitlines()

    def commit(self, message: str) -> None:
        git(self._top, *_COMMIT, message)
        self._best = git(self._top, "rev-parse", "HEAD")

    def revert(self) -> None:
        git(self._top, "reset", "--hard", self._best)

    def _copy_for_the_agent(self, copy: Path) -> None:
        """A repository of its own, since any history that held a holdout case would show it."""
        git(self._top, "checkout-index", "--all", f"--prefix={copy}/")
        for path in self._hidden:
            (copy / path.relative_to(self._top)).unlink()
        git(copy, "init", "--initial-branch=work")
        git(copy, "add", "--all", "--force")
        git(copy, *_COMMIT, "The project, without its holdout cases")

    def _stage_changes_in(self, copy: Path) -> None:
        """Only its files count: it may have made commits, or moved to another branch."""
        copy.mkdir(exist_ok=True)
        git_folder = git(self._top, "rev-parse", "--absolute-git-dir")
        git(copy, f"--git-dir={git_folder}", f"--work-tree={copy}", "add", "--all")
        unseen = [p for p in self._hidden if not (copy / p.relative_to(self._top)).exists()]
        if unseen:
            git(self._top, "reset", self._best, "--", *map(str, unseen), GIT_LITERAL_PATHSPECS="1")
        git(self._top, "checkout-index", "--all", "--force")
        git(self._top, "clean", "-ffdx")

    def _run(self, command: str, task: str, seconds: float, copy: Path) -> str | None:
        (path := copy.with_name("task.md")).write_text(task, encoding="utf-8")
        config = copy / self._config.relative_to(self._top)
        folder = config.parent
        own = {"EVALTAP_TASK": str(path), "EVALTAP_CONFIG": str(config), "PWD": str(folder)}
        with path.open() as given:
            # The user's own command line. The task holds logged text, and never becomes part of it.
            process = subprocess.Popen(
                command, shell=True, cwd=folder, env=os.environ | own, stdin=given, process_group=0
            )
        try:
            code = process.wait(seconds)
        except subprocess.TimeoutExpired:
            return f"the command did not finish in {seconds:g} s"
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
        if code in (126, 127):
            raise EvaltapError(f"the shell cannot run `{command}`")
        return f"the command exited with {code}" if code else None


@contextmanager
def worktree(config: Path, branch: str, budget: RunBudget) -> Iterator[Worktree]:
    """At the last commit, on a new branch, which is kept only if it gains a commit."""
    top = top_folder(config.parent)
    start = git(top, "rev-parse", "--verify", "HEAD")
    with tempfile.TemporaryDirectory(prefix="evaltap-improve-") as scratch:
        copy = Path(scratch).resolve() / "work"
        git(top, "worktree", "add", "-b", branch, str(copy), start)
        try:
            if not (own := copy / config.relative_to(top)).exists():
                raise EvaltapError(
                    f"commit {config.name} first: `improve` starts from the last commit"
                )
            yield Worktree(copy, own, budget)
        finally:
            git(top, "worktree", "remove", "--force", str(copy))
            if git(top, "rev-parse", f"refs/heads/{branch}") == start:
                git(top, "branch", "--delete", "--force", branch)


def _holds_out(path: Path) -> bool:
    with suppress(EvaltapError):  # a JSON file in the folder that is no dataset
        return any(case.split == "holdout" for case in read_cases(path))
    return False


def _runs_in(top: Path) -> list[Path]:
    has_holdout = (
        "grep",
        "-l",
        "-z",
        "--all-match",
        "-e",
        '"format_version"',
        "-e",
        '"split": "holdout"',
    )
    with suppress(EvaltapError):  # git fails if it finds none
        return [top / name for name in git(top, *has_holdout).split("\0") if name]
    return []
