"""`evaltap compare`: show what changed between two runs of the golden set."""

from collections import Counter
from pathlib import Path
from typing import Annotated, Any, get_args

from typer import Argument, Option

from evaltap.errors import EvaltapError
from evaltap.golden import comparison
from evaltap.golden.comparison import Change, Difference
from evaltap.golden.expectations import EXPECTATIONS
from evaltap.golden.runs import read_run
from evaltap_service.base.config.loading import load_config
from evaltap_service.base.errors import Unavailable
from evaltap_service.base.wording import counted
from evaltap_service.judges.budget_option import JudgeBudget, spending
from evaltap_service.project import Project
from evaltap_service.release.evaluation import Evaluator
from evaltap_service.shell import terminal
from evaltap_service.shell.options import AsJson, ConfigPath
from evaltap_service.shell.terminal import show, styled, table


def compare(
    before: Annotated[Path, Argument(metavar="A", help="The earlier run.")],
    after: Annotated[Path, Argument(metavar="B", help="The later run.")],
    regrade: Annotated[
        bool, Option("--regrade", help="First grade both with the current metrics.")
    ] = False,
    judge_budget: JudgeBudget = None,
    as_json: AsJson = False,
    config: ConfigPath = None,
) -> None:
    """Pair two runs by case: what was fixed, what regressed, and the difference with its interval."""
    old, new = read_run(before), read_run(after)
    if regrade:
        project = Project(load_config(config))
        with (
            spending(project, judge_budget) as budget,
            terminal.progress() as report,
            Evaluator(project, project.settings.eval, None, report, budget=budget) as evaluator,
        ):
            for run in (old, new):
                evaluator.regrade(run, only_changed=True)
        budget.require_enough()
    added = old.metric_versions.keys() ^ new.metric_versions.keys()
    if different := [*comparison.changed_metrics(old, new), *sorted(added - {EXPECTATIONS.name})]:
        raise EvaltapError(
            f"the runs were graded by different metrics or versions: {', '.join(different)}; "
            "--regrade grades both with the current ones"
        )
    if not (pairs := comparison.paired(old, new)):
        raise Unavailable("the runs have no case in common, unedited")
    changes = [(case, comparison.change(earlier, case)) for earlier, case in pairs]
    shares = ((a.pass_share, comparison.good_share(b, a)) for a, b in pairs)
    result = {
        **{
            kind: [c.id for c, each in changes if each == kind and c.split == "dev"]
            for kind in get_args(Change)
        },
        "holdout": dict(Counter(each for case, each in changes if case.split == "holdout")),
        "unpaired": len({case.id for case in old.cases + new.cases}) - len(pairs),
        "difference": _as_json(Difference.of(shares)),
        "metrics": {
            name: _as_json(comparison.score_difference(old, new, name))
            for name in new.metric_versions
        },
    }
    terminal.show_json(result) if as_json else _show(result)


def _as_json(difference: Difference | None) -> dict[str, Any] | None:
    return (
        {"mean": difference.mean, "interval": difference.interval(), "cases": difference.cases}
        if difference
        else None
    )


def _show(result: dict[str, Any]) -> None:
    rows = table("", "difference", "95% interval", "cases", right=("difference", "cases"))
    scores = {f"mean score of {name}": entry for name, entry in result["metrics"].items()}
    for name, entry in {"share of cases that pass": result["difference"], **scores}.items():
        if entry:
            interval = " to ".join(f"{bound:+.3f}" for bound in entry["interval"])
            rows.add_row(styled(name), f"{entry['mean']:+.3f}", interval, str(entry["cases"]))
    show(rows, "")
    for kind, colour in (("regressed", "red"), ("fixed", "green"), ("undecided", "yellow")):
        if result[kind]:
            show(styled(f"{kind}: ", colour), ", ".join(result[kind]))
    show(f"unchanged: {counted(len(result['unchanged']), 'case')}")
    if result["holdout"]:
        show(
            "holdout: " + ", ".join(f"{count} {kind}" for kind, count in result["holdout"].items())
        )
    if result["unpaired"]:
        show(
            f"left out: {counted(result['unpaired'], 'case')} that only one run has, or that was edited"
        )
