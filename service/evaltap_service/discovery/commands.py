"""`evaltap discover`, `accept` and `reject`: propose metrics, and decide on a proposal."""

from contextlib import closing
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from evaltap.errors import EvaltapError
from evaltap_service.base.config.loading import load_config
from evaltap_service.base.config.times import epoch_of
from evaltap_service.base.wording import (
    counted,
    dollars,
    local_user,
    one_line,
    percent,
    with_interval,
)
from evaltap_service.discovery import actions, proposal_decisions
from evaltap_service.discovery.proposal import ASSOCIATION, UNPROVED, module_of
from evaltap_service.judges.budget_option import JudgeBudget, spending
from evaltap_service.project import Project
from evaltap_service.shell import output_files, terminal
from evaltap_service.shell.options import AsJson, ConfigPath, OneSource, Since
from evaltap_service.shell.terminal import note, show, show_json, styled
from evaltap_service.triage.actions import Triage

Name = Annotated[str, Argument(help="A proposal's name, from `evaltap discover`.")]


def discover(
    since: Since = None,
    out: Annotated[
        Path | None, Option(metavar="FILE", help="Write the proposals as a metrics module.")
    ] = None,
    outcome: Annotated[
        str | None, Option(metavar="NAME", help="Only this one; by default any that is bad.")
    ] = None,
    source: OneSource = None,
    no_judges: Annotated[
        bool, Option("--no-judges", help="Ask no model, even with `judge.model`.")
    ] = False,
    judge_budget: JudgeBudget = None,
    as_json: AsJson = False,
    config: ConfigPath = None,
) -> None:
    """Propose metrics that would catch the bad conversations that none of yours does.

    Each must beat what the search finds in shuffled ratings. The best that do not are leads.
    """
    project = Project(load_config(config))
    output_files.require_writable(out)
    if out and out.resolve() in {
        (project.config.root / each).resolve() for each in project.settings.metrics if out.exists()
    }:
        raise EvaltapError(f"{out} holds metrics that are in use; name another file")
    store, model = project.open_store(), None if no_judges else project.settings.judge.model
    with (
        closing(Triage(project, store)) as triage,
        spending(project, judge_budget) as budget,
        terminal.progress() as report,
    ):
        if model:
            project.config.require("judge")
            note(f"{model} may draft and test rubrics, for at most {dollars(budget.cap)}.")
        look, found = actions.discover(
            project,
            store,
            triage.drafts,
            epoch_of(since) or 0,
            outcome,
            source,
            budget if model else None,
            report,
        )
    result = actions.as_json(store, look, found)
    show_json(result) if as_json else _show(result)
    if out and result["proposals"]:
        output_files.write(out, module_of([each for each in found if not each.lead]))
        note(f"Wrote {out}. Read it, and add it to `metrics` in evaltap.yaml.")
    elif out:
        note(f"There is nothing to write to {out}.")


def accept(name: Name, as_json: AsJson = False, config: ConfigPath = None) -> None:
    """Put a proposed metric on the review branch, with a few cases. It runs once that is merged."""
    project = Project(load_config(config))
    with closing(Triage(project, store := project.open_store())) as triage:
        done = proposal_decisions.accept(project, store, triage, name, local_user())
    show_json(asdict(done)) if as_json else show(
        f"Committed to {done.branch_url or done.branch}:\n  " + "\n  ".join(done.files)
    )


def reject(name: Name, as_json: AsJson = False, config: ConfigPath = None) -> None:
    """Turn a proposal down. Neither it nor one for the same conversations comes back."""
    decision = proposal_decisions.reject(
        Project(load_config(config)).open_store(), name, local_user()
    )
    show_json(asdict(decision)) if as_json else show(
        f"Rejected {decision.note}; `evaltap undo {decision.id}` takes that back."
    )


def _show(result: dict[str, Any]) -> None:
    if result["rated"]:
        rated = counted(result["rated"], "rated conversation")
        show(
            f"Of {rated}, {result['bad']:,} went badly, "
            f"and {result['uncaught']:,} of those failed no metric.\n"
        )
    for each in result["proposals"]:
        show(styled(each["name"], "bold"), f", a {each['kind']}: {each['description']}")
        _show_evidence(each["evidence"])
    for each in result["segments"]:
        show(styled("A hard task, not a fault", "bold"), f": {each['description']}")
        _show_evidence(each["evidence"])
    if any(each["evidence"]["tested"] for each in (*result["proposals"], *result["segments"])):
        show(ASSOCIATION)
    if result["proposals"]:
        show("`evaltap accept NAME` puts one on the review branch, and --out FILE writes them all.")
    if result["comments"]:
        show("\n", styled("What was said of those that failed no metric", "bold"))
    for each in result["comments"]:
        like = f"{each['size']:,} like: {one_line(each['comment'], 100)} "
        show(f"  {like}", styled(f"({', '.join(each['examples'])})", "dim"))
    if result["leads"]:
        show(f"\n{UNPROVED} To settle one, rate what it names with `evaltap mark ID bad`.\n")
    for each in result["leads"]:
        show(styled(each["name"], "bold"), f", a lead: {each['description']}")
        _show_evidence(each["evidence"])
    for text in result["notes"]:
        show(text)


def _show_evidence(evidence: dict[str, Any]) -> None:
    show(f"  {evidence['summary']}")
    figures = []
    if evidence["tested"]:
        figures = [
            f"{n} {with_interval((evidence[n], evidence[f'{n}_interval']))}"
            for n in ("precision", "recall")
        ]
    if evidence.get("lift"):
        figures.append(
            "lift {:.1f} ({:.1f} to {:.1f})".format(evidence["lift"], *evidence["lift_interval"])
        )
    if evidence["share_of_traffic"] is not None:
        figures.append(f"{percent(evidence['share_of_traffic'])} of traffic")
    if needed := evidence.get("ratings_to_settle"):
        figures.append(f"about {needed} more ratings of what it flags would settle it")
    show(f"  {', '.join(figures)}")
    examples = evidence["examples"].items()
    sides = (f"{side.replace('_', ' ')}: {', '.join(ids)}" for side, ids in examples if ids)
    show(styled(f"  {'; '.join(sides)}", "dim"), "\n")
