"""Hand failing cases to a coding agent, round after round, in a worktree of its own."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from evaltap.errors import EvaltapError
from evaltap.golden.comparison import good_share, paired
from evaltap.golden.runs import Run
from evaltap_service.base import clock
from evaltap_service.base.errors import Unavailable
from evaltap_service.judges.run_budget import RunBudget
from evaltap_service.release.agent_task import task_for
from evaltap_service.release.worktree import Worktree, worktree

Stop = Literal["satisfactory", "regression", "plateau", "round limit", "judge budget"]


@dataclass(frozen=True)
class Limits:
    rounds: int
    patience: int
    target: float
    trials: int
    seconds: float


@dataclass(frozen=True)
class Scores:
    """The share of trials that pass. An error or a lost pass does not."""

    dev: float
    holdout: float | None

    @classmethod
    def of(cls, run: Run, start: Run) -> "Scores":
        pairs = paired(start, run)

        def mean(split: str) -> float | None:
            shares = [
                (good_share(new, old) or 0)
                * sum(t.outcome != "error" for t in new.trials)
                / len(new.trials)
                for old, new in pairs
                if new.split == split
            ]
            return sum(shares) / len(shares) if shares else None

        return cls(mean("dev") or 0.0, mean("holdout"))


@dataclass(frozen=True)
class Round:
    number: int
    outcome: Literal["gain", "no gain", "regression", "rejected"]
    detail: str = ""
    scores: Scores | None = None


@dataclass
class Outcome:
    start: Scores
    best: Scores
    stop: Stop = "round limit"
    branch: str | None = None
    """None if nothing was gained."""
    rounds: list[Round] = field(default_factory=list)

    @property
    def overfits(self) -> bool:
        was, now = self.start.holdout, self.best.holdout
        if was is None or now is None or self.best.dev <= self.start.dev:
            return False
        return now < was or now == was < 1


def improve(
    config: Path, command: str, limits: Limits, budget: RunBudget, on_round: Callable[[Round], None]
) -> Outcome:
    branch = f"evaltap/improve-{clock.utcnow():%Y%m%d-%H%M%S}"
    with worktree(config, branch, budget) as tree:
        start = best = tree.evaluate(limits.trials)
        budget.require_enough()
        if not start.dev_cases or all(case.outcome == "error" for case in start.dev_cases):
            raise Unavailable("there is no dev case that can be graded; see `evaltap eval`")
        outcome = Outcome(Scores.of(start, start), Scores.of(start, start))
        rounds_without_gain = 0
        while outcome.best.dev < limits.target and len(outcome.rounds) < limits.rounds:
            task = task_for(
                best, [each.detail for each in outcome.rounds if each.outcome != "gain"]
            )
            current, run = _round(tree, command, task, limits, start, best, len(outcome.rounds) + 1)
            if budget.reached:  # a round that was judged in part shows neither gain nor loss
                outcome.stop = "judge budget"
                break
            outcome.rounds.append(current)
            on_round(current)
            if run and current.scores and current.outcome == "gain":
                tree.commit(f"Raise the golden pass rate to {current.scores.dev:.0%}")
                best = run
                outcome.best = current.scores
                outcome.branch = branch
                rounds_without_gain = 0
                continue
            tree.revert()
            rounds_without_gain += 1
            if current.outcome == "regression" or rounds_without_gain >= limits.patience:
                outcome.stop = "regression" if current.outcome == "regression" else "plateau"
                break
    if outcome.best.dev >= limits.target:
        outcome.stop = "satisfactory"
    return outcome


def _round(
    tree: Worktree, command: str, task: str, limits: Limits, start: Run, best: Run, number: int
) -> tuple[Round, Run | None]:
    if refusal := tree.propose(command, task, limits.seconds):
        return Round(number, "rejected", refusal), None
    if not tree.changed():
        return Round(number, "no gain", "it changed nothing"), None
    try:
        run = tree.evaluate(limits.trials)
    except EvaltapError as error:
        return Round(number, "regression", f"the project no longer runs: {error}"), None
    scores = Scores.of(run, start)
    before = Scores.of(best, start)
    broken = [
        new.id
        for old, new in paired(best, run)
        if new.split == "dev" and old.outcome == "pass" and (good_share(new, old) or 0) < 0.5
    ]
    if broken:
        return Round(number, "regression", f"it broke {', '.join(broken)}", scores), run
    if scores.dev > before.dev + 1e-9:
        return Round(number, "gain", "", scores), run
    return Round(number, "no gain", "no more cases passed", scores), run
