"""`evaltap eval`: run the agent over the golden set, and grade it."""

from collections import Counter
from pathlib import Path
from typing import Annotated

from typer import Exit, Option

from evaltap.golden.runs import Run, read_run
from evaltap_service.base.config.loading import load_config
from evaltap_service.base.wording import counted, one_line, percent
from evaltap_service.judges.budget_option import JudgeBudget, spending
from evaltap_service.project import Project
from evaltap_service.release import production
from evaltap_service.release.commands import options
from evaltap_service.release.evaluation import Evaluator
from evaltap_service.release.gate_evidence import note_on_waiting
from evaltap_service.shell import output_files, terminal
from evaltap_service.shell.options import INCONCLUSIVE, AsJson, ConfigPath
from evaltap_service.shell.score_table import show_scores
from evaltap_service.shell.terminal import show, styled, table


def eval(
    trials: options.Trials = None,
    out: options.Out = None,
    case: options.CaseIds = None,
    category: options.Categories = None,
    split: options.Split = None,
    agent: options.AgentTarget = None,
    regrade: Annotated[
        Path | None, Option(metavar="RUN", help="Grade this run's replies again, with no agent.")
    ] = None,
    record: options.Record = None,
    concurrency: options.Concurrency = None,
    timeout: options.Timeout = None,
    judge_budget: JudgeBudget = None,
    as_json: AsJson = False,
    config: ConfigPath = None,
) -> None:
    """Run the agent over the golden set, and grade it with the metrics that production uses.

    Failing cases are a result, so it exits 0. It exits 3 when errors left a case undecided.
    """
    project = Project(load_config(config))
    output_files.require_writable(out)
    settings = options.eval_settings(
        project, trials=trials, concurrency=concurrency, timeout=timeout
    )
    with (
        spending(project, judge_budget) as budget,
        terminal.progress() as report,
        Evaluator(project, settings, agent, report, budget=budget) as evaluator,
    ):
        if regrade:
            evaluator.regrade(run := read_run(regrade))
        else:
            run = evaluator.run(options.selected(project, case, category, split))
        evaluator.find_flaky_judges(run)
    spend = {"usd": budget.spent, "calls": budget.calls, "cap_reached": budget.reached}
    terminal.show_json(run.summary() | {"judge_spend": spend}) if as_json else _show_run(run)
    if waiting := note_on_waiting(run):
        terminal.note(waiting)
    if out:
        output_files.write(out, run.to_json())
    if record:
        production.record(project, run, record)
    budget.require_enough()
    if any(result.outcome == "error" for result in run.cases):
        raise Exit(INCONCLUSIVE)


def _show_run(run: Run) -> None:
    summary = run.summary()
    show_scores(summary["metrics"])
    for name, entry in summary["metrics"].items():
        if run.trials > 1 and entry["fail"]:
            chances = (f"pass^{k} {percent(chance)}" for k, chance in entry["pass_hat_k"].items())
            show(styled(f"{name}: {', '.join(chances)}", "dim"))
    categories = table("category", "passed", right=("passed",))
    for name, totals in (*summary["categories"].items(), ("(holdout)", summary["holdout"])):
        if totals["cases"]:
            categories.add_row(styled(name), f"{totals['passed']:,} of {totals['cases']:,}")
    show("\n", categories, "") if categories.row_count > 1 else show("")
    for case in sorted(run.dev_cases, key=lambda case: case.pass_share or 0):
        if case.outcome == "pass":
            continue
        remarks = ["known to fail"] * (case.status == "known_failing")
        if case.outcome == "flaky":
            judges = ", ".join(case.flaky_judges)
            blame = f"{judges} changes its mind on one reply" if judges else "the agent varies"
            remarks.append(f"passes {percent(case.pass_share)}; {blame}")
        colour = "red" if case.outcome == "fail" else "yellow"
        show(
            styled(f"{case.outcome} ", colour),
            styled(case.id, "bold"),
            *(f" ({each})" for each in remarks),
        )
        for reason in case.reasons():
            show(f"  {one_line(reason, 400)}")
    outcomes = Counter(case.outcome for case in run.cases)
    totals = ", ".join(f"{count:,} {name}" for name, count in outcomes.most_common())
    show(f"{counted(len(run.cases), 'case')}: {totals}")
