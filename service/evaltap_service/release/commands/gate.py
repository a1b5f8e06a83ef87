"""`evaltap gate` and `activate`: decide whether a change may ship, and make fixed cases count."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from evaltap.errors import EvaltapError
from evaltap.golden.cases import activate_cases, read_cases
from evaltap.golden.gate import BLOCKING, named
from evaltap.golden.runs import CaseResult, read_run
from evaltap_service.base.config.loading import load_config
from evaltap_service.base.errors import Unavailable
from evaltap_service.base.wording import counted, one_line
from evaltap_service.judges.budget_option import JudgeBudget, spending
from evaltap_service.project import Project
from evaltap_service.release import gate_evidence, gate_reports
from evaltap_service.release.commands import options
from evaltap_service.release.evaluation import Evaluator
from evaltap_service.release.gate_evidence import GateResult
from evaltap_service.release.policies import policy_at, read_baseline
from evaltap_service.release.production import record as record_run
from evaltap_service.shell import output_files, terminal
from evaltap_service.shell.options import FAILED, INCONCLUSIVE, AsJson, ConfigPath
from evaltap_service.shell.terminal import note, show, styled, table


def gate(
    run: Annotated[
        Path | None, Option(metavar="FILE", help="Take this run, instead of making one.")
    ] = None,
    accept: Annotated[bool, Option("--accept", help="Write the run as the new baseline.")] = False,
    against: Annotated[
        str | None, Option(metavar="REF", help="Fail if the bar is lower than at this git ref.")
    ] = None,
    allow_bar_changes: Annotated[
        bool, Option("--allow-bar-changes", help="List such changes, and let them through.")
    ] = False,
    production: Annotated[
        str | None, Option(metavar="URL", help="Fail if this service runs other metrics.")
    ] = None,
    junit: Annotated[
        Path | None, Option(metavar="FILE", help="Write JUnit XML to this file.")
    ] = None,
    markdown: Annotated[
        Path | None, Option(metavar="FILE", help="Write a summary to this file.")
    ] = None,
    out: options.Out = None,
    record: options.Record = None,
    trials: options.Trials = None,
    case: options.CaseIds = None,
    category: options.Categories = None,
    split: options.Split = None,
    agent: options.AgentTarget = None,
    concurrency: options.Concurrency = None,
    timeout: options.Timeout = None,
    judge_budget: JudgeBudget = None,
    as_json: AsJson = False,
    config: ConfigPath = None,
) -> None:
    """Decide whether the agent may ship: exit 0 if so, 1 if not, and 3 if errors left it open.

    It fails on a metric under its threshold, a case that has regressed against the baseline, or a
    significant drop in a mean score.
    """
    project = Project(load_config(config))
    output_files.require_writable(junit, markdown, out, project.baseline if accept else None)
    narrowing = {"--case": case, "--category": category, "--split": split}
    if accept and any((*narrowing.values(), against, production)):
        raise EvaltapError(
            "--accept writes a baseline of the whole golden set, and checks nothing else"
        )
    narrowing_more = {
        "--agent": agent not in (None, project.settings.agent),
        "--trials": trials and trials < project.settings.eval.trials,
    }
    trials = trials or (project.settings.eval.baseline_trials if accept else None)
    settings = options.eval_settings(
        project, trials=trials, concurrency=concurrency, timeout=timeout
    )
    old = policy_at(project, against) if against else None
    try:
        cases = options.selected(project, case, category, split)
    except Unavailable:
        if not (old and old.cases):
            raise
        cases = []  # dropping every case weakens the gate, and is reported as that
    given = read_run(run) if run else None
    with (
        spending(project, judge_budget) as budget,
        terminal.progress() as report,
        Evaluator(project, settings, agent, report, thrifty=True, budget=budget) as evaluator,
    ):
        decision = gate_evidence.decide(project, evaluator, cases, given, accepting=accept)
        gate_evidence.warn_if_hollow(decision, project, evaluator, cases)
    if old:
        flags = [flag for flag, used in (*narrowing.items(), *narrowing_more.items()) if used]
        gate_evidence.guard(decision, project, old, flags, allow=allow_bar_changes)
    elif against:
        decision.notes.append(f"{against} has no evaltap project, so there is no bar to hold.")
    if production:
        gate_evidence.check_production(decision, project, production, old)
    terminal.show_json(gate_reports.as_json(decision)) if as_json else _show(decision, accept)
    for path, render in ((junit, gate_reports.as_junit), (markdown, gate_reports.as_markdown)):
        if path:
            output_files.write(path, render(decision))
    if out:
        output_files.write(out, decision.gate.run.to_json())
    if accept:
        return _accept(project, decision)
    code = {"passed": 0, "failed": FAILED, "undecided": INCONCLUSIVE}[decision.outcome]
    try:
        if record:
            record_run(project, decision.gate.run, record)
    except Unavailable as error:
        terminal.complain(f"the run was not recorded: {error}")
        code = code or INCONCLUSIVE
    raise Exit(code)


def _accept(project: Project, decision: GateResult) -> None:
    if any(finding.kind == "undecided" for finding in decision.findings):
        raise Unavailable("the baseline was not written, since the run is incomplete")
    run = decision.gate.run
    if fixed := [case for case in run.cases if decision.gate.standing(case) == "fixed"]:
        try:
            activate_cases(project.golden, {case.id for case in fixed})
            note(f"Now active: {named(fixed)}.")
        except EvaltapError as by_hand:
            note(f"Some that were known to fail now pass: {by_hand}.")
        active = {case.id for case in read_cases(project.golden) if case.status == "active"}
        for case in (case for case in fixed if case.id in active):
            case.status = "active"
    output_files.write(project.baseline, run.to_json())
    note(f"Wrote {project.baseline}, with {counted(run.trials, 'trial')} of each case. Commit it.")


def _show(decision: GateResult, accepting: bool) -> None:
    header, *rows = gate_reports.rate_rows(decision)
    rates = table(*header, right=tuple(header[1:4]))
    for row in rows:
        rates.add_row(*map(styled, row))
    show(rates, "")
    for standing, case in gate_reports.notable_cases(decision):
        colour = "red" if standing in BLOCKING else "green" if standing == "fixed" else "yellow"
        show(styled(f"{standing} ", colour), styled(case.id, "bold"))
        for reason in decision.gate.reasons(case):
            show(f"  {one_line(reason, 400)}")
    show(gate_reports.totals(decision))
    for text in (*decision.notes, *(f"Allowed: {change}." for change in decision.allowed)):
        show(text)
    if not accepting or decision.findings:
        verdict = {
            "passed": "The gate passed.",
            "failed": "The gate failed:",
            "undecided": "The gate is undecided:",
        }
        show(styled(verdict[decision.outcome], "bold red" if decision.findings else "bold green"))
    for finding in decision.findings:
        show(f"  {finding.text}")
    if any(finding.kind == "bar" for finding in decision.findings):
        show("If that is deliberate, pass --allow-bar-changes.")


def activate(
    ids: Annotated[
        list[str] | None, Argument(metavar="[ID]...", help="These cases, without running them.")
    ] = None,
    judge_budget: JudgeBudget = None,
    as_json: AsJson = False,
    config: ConfigPath = None,
) -> None:
    """Run the cases that are known to fail, and make those that now pass `active`."""
    project = Project(load_config(config))
    cases = [case for case in options.selected(project, ids) if case.status == "known_failing"]
    fixed = [CaseResult.of(case) for case in cases]
    failing: dict[str, list[str]] = {}
    if cases and not ids:
        with (
            spending(project, judge_budget) as budget,
            terminal.progress() as report,
            Evaluator(
                project, project.settings.eval, None, report, thrifty=True, budget=budget
            ) as evaluator,
        ):
            found = gate_evidence.decide(project, evaluator, cases, None).gate
        budget.require_enough()
        fixed = [case for case in found.run.cases if found.standing(case) == "fixed"]
        failing = {c.id: found.reasons(c) for c in found.run.dev_cases if c not in fixed}
        if waiting := gate_evidence.note_on_waiting(found.run):
            note(waiting)
    activate_cases(project.golden, {case.id for case in fixed})
    _name_in_the_baseline(project, fixed)
    if as_json:
        active = [case.id for case in fixed if case.split == "dev"]
        return terminal.show_json(
            {"activated": active, "holdout": len(fixed) - len(active), "failing": failing}
        )
    for id, reasons in failing.items():
        note(f"{id} does not pass: {one_line('; '.join(reasons), 400)}")
    return show(
        f"Now active: {named(fixed)}." if fixed else "No case that is known to fail passes yet."
    )


def _name_in_the_baseline(project: Project, activated: list[CaseResult]) -> None:
    """The gate knows a fixed case by its `origin`, or else by the status that the baseline has for it."""
    baseline = read_baseline(project)
    known = {case.id for case in baseline.cases} if baseline else set()
    if baseline and (new := [c for c in activated if c.id not in known and not c.promoted_for]):
        baseline.cases += (case.model_copy(update={"trials": []}) for case in new)
        output_files.write(project.baseline, baseline.to_json())
        note(f"Added them to {project.baseline}. Commit it.")
