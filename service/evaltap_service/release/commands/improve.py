"""`evaltap improve`: have a coding agent fix the failing cases."""

from dataclasses import asdict
from typing import Annotated

from typer import Exit, Option

from evaltap_service.base.config.loading import load_config
from evaltap_service.base.git import head_commit
from evaltap_service.base.wording import percent
from evaltap_service.judges.budget_option import JudgeBudget, spending
from evaltap_service.project import Project
from evaltap_service.release import improvement_loop
from evaltap_service.release.improvement_loop import Limits, Round, Scores
from evaltap_service.shell.options import FAILED, AsJson, ConfigPath
from evaltap_service.shell.terminal import note, show, show_json, styled


def improve(
    command: Annotated[
        str,
        Option(
            "--with",
            metavar="COMMAND",
            help="Edits the agent. Its task is on stdin and in $EVALTAP_TASK.",
        ),
    ],
    rounds: Annotated[int, Option(min=1, metavar="N", help="The most rounds.")] = 5,
    patience: Annotated[
        int, Option(min=1, metavar="N", help="Stop after so many rounds with no gain.")
    ] = 2,
    target: Annotated[
        float, Option(min=0, max=1, metavar="RATE", help="The dev pass rate to stop at.")
    ] = 1,
    trials: Annotated[
        int, Option(min=1, metavar="N", help="How often to run each case in a round.")
    ] = 3,
    timeout: Annotated[
        float, Option(min=0, metavar="SECONDS", help="The command's seconds for a round.")
    ] = 1800,
    judge_budget: JudgeBudget = None,
    as_json: AsJson = False,
    config: ConfigPath = None,
) -> None:
    """Have a coding agent fix failing cases on a new branch, and keep only real gains.

    It exits 0 if it reaches the target without overfitting, 3 at the judges' cap, and otherwise 1.
    """
    loaded = load_config(config)
    assert loaded.path
    if head_commit(loaded.root)[1]:
        note("It starts from the last commit, so your uncommitted changes take no part.")

    def on_round(done: Round) -> None:
        facts = filter(
            None, (done.outcome, done.detail, _described(done.scores) if done.scores else "")
        )
        (note if as_json else show)(f"Round {done.number}: {'; '.join(facts)}")

    limits = Limits(rounds, patience, target, trials, timeout)
    with spending(Project(loaded), judge_budget) as budget:
        outcome = improvement_loop.improve(
            loaded.root / loaded.path.name, command, limits, budget, on_round
        )
    if as_json:
        show_json(asdict(outcome) | {"overfitting": outcome.overfits})
    else:
        show(
            styled(f"Stopped: {outcome.stop}. ", "bold"),
            f"From {_described(outcome.start)} to {_described(outcome.best)}.",
        )
        if outcome.overfits:
            show(
                styled(
                    "This looks like overfitting: the gain does not show on the holdout cases.",
                    "red",
                )
            )
        elif outcome.branch and outcome.best.holdout is None:
            show("There are no holdout cases, so overfitting cannot be seen.")
        show(
            f"The gains are on the branch {outcome.branch}."
            if outcome.branch
            else "Nothing was kept."
        )
    budget.require_enough()
    raise Exit(0 if outcome.stop == "satisfactory" and not outcome.overfits else FAILED)


def _described(scores: Scores) -> str:
    holdout = "" if scores.holdout is None else f" and holdout {percent(scores.holdout)}"
    return f"dev {percent(scores.dev)}{holdout}"
