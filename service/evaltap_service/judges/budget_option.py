"""The budget option of the commands that call judges, and the note of what they spent."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Annotated

from typer import Option

from evaltap_service.judges.run_budget import RunBudget, describe_spend
from evaltap_service.project import Project
from evaltap_service.shell.terminal import note

JudgeBudget = Annotated[
    float | None,
    Option(
        min=0,
        metavar="USD",
        help="The most to spend on judges, in place of `judge.run_budget_usd`.",
    ),
]


def spending(project: Project, cap: float | None) -> AbstractContextManager[RunBudget]:
    return noting_the_spend(RunBudget(project, cap))


@contextmanager
def noting_the_spend(budget: RunBudget) -> Iterator[RunBudget]:
    """Says what was spent, however the command ends."""
    try:
        yield budget
    finally:
        if budget.calls or budget.reached:
            note(describe_spend(budget.spent, budget.calls, budget.cap))
