"""`evaltap probe`: test whether the golden set catches deliberately broken agents."""

from typing import Annotated

from typer import Exit, Option

from evaltap.golden.gate import named
from evaltap.golden.probes import PROBES
from evaltap_service.base.config.loading import load_config
from evaltap_service.base.wording import counted
from evaltap_service.judges.budget_option import JudgeBudget, spending
from evaltap_service.project import Project
from evaltap_service.release.commands import options
from evaltap_service.release.evaluation import Evaluator
from evaltap_service.release.policies import read_baseline
from evaltap_service.release.prober import Prober, ProbeResult
from evaltap_service.shell import terminal
from evaltap_service.shell.options import FAILED, AsJson, ConfigPath
from evaltap_service.shell.terminal import show, styled, table


def probe(
    judges: Annotated[bool, Option("--judges", help="Use the judges too, at their cost.")] = False,
    judge_budget: JudgeBudget = None,
    as_json: AsJson = False,
    config: ConfigPath = None,
) -> None:
    """Run deliberately broken agents against the golden set, and say which the gate would reject.

    It exits 1 if one survives. It needs neither your agent nor a model.
    """
    project = Project(load_config(config))
    cases, settings = options.selected(project), project.settings.eval
    with (
        spending(project, judge_budget) as budget,
        terminal.progress() as report,
        Evaluator(
            project, settings, None, report, thrifty=True, with_judges=judges, budget=budget
        ) as evaluator,
    ):
        prober = Prober(project, evaluator, cases, read_baseline(project), with_judges=judges)
        results = {each.name: prober.run(each) for each in PROBES}
    budget.require_enough()
    tried = [result for result in results.values() if result]
    not_run = [name for name, result in results.items() if not result]
    notes = []
    if not all(result.caught for result in tried):
        if waiting := sum(case.status == "known_failing" for case in cases):
            notes.append(f"{counted(waiting, 'case')} known to fail cannot make the gate fail.")
        if not judges and any(metric.sampled for metric in project.metrics.values()):
            notes.append("The judges were not asked; --judges asks them.")
    if as_json:
        entries = [result.as_json() for result in tried]
        terminal.show_json({"probes": entries, "not_run": not_run, "notes": notes})
    else:
        _show(tried, not_run, notes)
    raise Exit(0 if all(result.caught for result in tried) else FAILED)


def _show(results: list[ProbeResult], not_run: list[str], notes: list[str]) -> None:
    rows = table("probe", "an agent that", "", "cases that fail it", right=("cases that fail it",))
    for each in results:
        verdict = styled("caught", "green") if each.caught else styled("survived", "bold red")
        verdict = styled("undecided, so held", "yellow") if each.is_undecided else verdict
        failed = f"{each.cases_failed:,} of {each.cases_run:,}"
        rows.add_row(styled(each.probe.name, "bold"), each.probe.does, verdict, failed)
    show(rows, "")
    wanting = [each for each in results if each.let_through or not each.caught]
    for advice in dict.fromkeys(each.probe.advice for each in wanting):
        alike = [each for each in wanting if each.probe.advice == advice]
        passing = f" passes {named(alike[0].let_through)}" if alike[0].let_through else ""
        show(styled(", ".join(each.probe.name for each in alike), "bold"), f"{passing}: {advice}")
    if not_run:
        show(f"No case gives these anything to break: {', '.join(not_run)}.")
    for text in notes:
        show(text)
    survivors = sum(not each.caught for each in results)
    none = (
        "No probe would pass the gate."
        if any(r.is_undecided for r in results)
        else "Every probe was caught."
    )
    show(f"{counted(survivors, 'probe')} survived." if survivors else none)
