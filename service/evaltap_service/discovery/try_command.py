"""`evaltap try`: show what a new or edited metric would say of the kept conversations."""

import sys
from collections import Counter
from typing import Annotated

from typer import Argument, Exit, Option, confirm

from evaltap_service.base.config.loading import load_config
from evaltap_service.base.config.times import epoch_of
from evaltap_service.base.wording import counted, dollars, one_line, with_interval
from evaltap_service.discovery.metric_trial import Trial, TrialResult
from evaltap_service.judges.budget_option import JudgeBudget, spending
from evaltap_service.project import Project
from evaltap_service.shell import terminal
from evaltap_service.shell.options import INCONCLUSIVE, AsJson, ConfigPath, Since
from evaltap_service.shell.score_table import show_scores
from evaltap_service.shell.terminal import note, show, show_json, styled

_CHANGES_SHOWN = 10


def try_(
    metric: Annotated[str, Argument(help="Its name.")],
    since: Since = None,
    limit: Annotated[
        int | None,
        Option(min=1, metavar="N", help="Conversations of each kind; 1,000, or 50 for a judge."),
    ] = None,
    estimate: Annotated[
        bool, Option("--estimate", help="Only print what a judge would cost.")
    ] = False,
    yes: Annotated[bool, Option("--yes", help="On a terminal, do not ask first.")] = False,
    judge_budget: JudgeBudget = None,
    as_json: AsJson = False,
    config: ConfigPath = None,
) -> None:
    """Grade recent traffic with a metric as it is now, and store nothing.

    It takes the latest conversations of the sample, those that failed it, and those with an outcome.
    """
    project = Project(load_config(config))
    trial = Trial(project, project.open_store(), metric, epoch_of(since) or 0, limit)
    calls, cost = trial.estimate()
    if calls or estimate:
        note(f"This will take {counted(calls, 'call')}, and cost about {dollars(cost)}.")
    if estimate or (cost and not yes and sys.stdin.isatty() and not confirm("Go on?")):
        return show_json({"calls": calls, "usd": cost}) if as_json else None
    with spending(project, judge_budget) as budget, terminal.progress() as report:
        tried = trial.run(budget, report)
    show_json(tried.as_json()) if as_json else _show(metric, tried)
    raise Exit(INCONCLUSIVE if budget.reached else 0)


def _show(metric: str, tried: TrialResult) -> None:
    show_scores({metric: tried.in_sample.summary(tried.version)})
    graded = (
        f"{counted(tried.exchanges, 'exchange')} of {counted(tried.conversations, 'conversation')}"
    )
    show(f"\nThat is the uniform sample. In all it graded {graded}.")
    if tried.errors:
        show(
            styled(
                f"{counted(len(tried.errors), 'error')}, as on {one_line(tried.errors[0], 300)}",
                "yellow",
            )
        )
    kinds = Counter(f"{each.before} to {each.after}" for each in tried.changed)
    how = "".join(f"; {n:,} from {kind}" for kind, n in kinds.most_common())
    if tried.compared:
        show(f"{len(tried.changed):,} of {counted(tried.compared, 'stored verdict')} changed{how}.")
    else:
        show("The store has no verdict of it to compare with.")
    for each in tried.changed[:_CHANGES_SHOWN]:
        show(
            styled(f"  {each.exchange_id}", "bold"),
            f"  {each.before} to {each.after}  {one_line(each.reason, 120)}",
        )
    if tried.failures and not tried.changed:
        show(f"It fails {counted(len(tried.failures), 'exchange')}:")
        for failure in tried.failures[:_CHANGES_SHOWN]:
            show(styled(f"  {failure.exchange_id}", "bold"), f"  {one_line(failure.reason, 160)}")
    for name, found in tried.outcomes.items():
        figures = (
            f"precision {with_interval(found.precision)}, recall {with_interval(found.recall)}"
        )
        show(
            f"Against {name}, in {counted(found.graded, 'conversation')}: {figures}; {found.worth}."
        )
