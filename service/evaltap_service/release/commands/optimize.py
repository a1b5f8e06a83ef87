"""`evaltap optimize`: search for a better wording of a prompt file."""

import shlex
import sys
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option, confirm

from evaltap.errors import EvaltapError
from evaltap_service.base.config.loading import load_config
from evaltap_service.base.wording import counted, dollars, percent
from evaltap_service.judges.budget_option import JudgeBudget, noting_the_spend
from evaltap_service.judges.run_budget import RunBudget
from evaltap_service.project import Project
from evaltap_service.release.commands import options
from evaltap_service.release.optimize.cost import cost_of
from evaltap_service.release.optimize.optimizer import Optimized, Optimizer
from evaltap_service.release.optimize.prompt_file import PromptFile
from evaltap_service.release.optimize.rewriter import Rewriter
from evaltap_service.shell import output_files
from evaltap_service.shell.options import FAILED, INCONCLUSIVE, AsJson, ConfigPath
from evaltap_service.shell.terminal import note, progress, show, show_json, styled, table

_EXIT_CODES = {
    "improved": 0,
    "no_gain": FAILED,
    "overfitting": FAILED,
    "unconfirmed": INCONCLUSIVE,
    "undecided": INCONCLUSIVE,
}


def optimize(
    file: Annotated[
        Path, Argument(help="The prompt: `eval.system`, or a text file that the agent reads.")
    ],
    model: Annotated[
        str | None,
        Option(metavar="NAME", help="The model that rewrites it; by default `judge.model`."),
    ] = None,
    rounds: Annotated[
        int, Option(min=1, metavar="N", help="The budget: the most rewrites to try.")
    ] = 8,
    trials: Annotated[
        int, Option(min=1, metavar="N", help="How often to run each case before and after.")
    ] = 3,
    out: Annotated[
        Path | None,
        Option(metavar="FILE", help="Write the diff here; by default to FILE's name with .diff."),
    ] = None,
    estimate: Annotated[bool, Option("--estimate", help="Only print what it would cost.")] = False,
    yes: Annotated[bool, Option("--yes", help="On a terminal, do not ask first.")] = False,
    judge_budget: JudgeBudget = None,
    as_json: AsJson = False,
    config: ConfigPath = None,
) -> None:
    """Reword a prompt to pass more dev cases, and write a diff if holdout shares the gain.

    FILE is never changed. It exits 0 with such a gain, 1 without, and 3 if it cannot tell.
    """
    project = Project(load_config(config))
    prompt, out = PromptFile.read(file, project), out or Path(f"{file.name}.diff")
    output_files.require_writable(out)
    if out.exists() and out.samefile(prompt.path):
        raise EvaltapError(f"--out is for the diff, and cannot be {file} itself")
    rewriter = Rewriter(project, model, prompt.text, budget := RunBudget(project, judge_budget))
    job = Optimizer(project, prompt, rewriter, options.selected(project), rounds, trials)
    cost = cost_of(job)
    note(
        f"estimated cost: up to {counted(cost.rewrites, 'rewrite')} by {rewriter.name} and "
        f"{counted(cost.judge_calls, 'judge call')}, about {dollars(cost.dollars)}, "
        f"besides up to {counted(cost.agent_runs, 'run')} of your agent"
    )
    if estimate or (not yes and sys.stdin.isatty() and not confirm("Go on?")):
        if as_json:
            show_json({"estimate": asdict(cost)})
        return
    with noting_the_spend(budget), progress() as report:
        result = job.run(report, note)
    folders = Path.cwd(), project.config.root, prompt.path.parent
    folder = next(each for each in folders if prompt.path.is_relative_to(each))
    if result.prompt:
        _write(out, prompt.diff(result.prompt, folder))
    if as_json:
        diff = str(out) if result.prompt else None
        show_json(asdict(result) | {"diff": diff, "estimate": asdict(cost)})
    else:
        _show(result, out, folder)
    raise Exit(_EXIT_CODES[result.verdict])


def _write(path: Path, diff: bytes) -> None:
    try:
        path.write_bytes(diff)
    except OSError as error:
        raise EvaltapError(f"cannot write {path}: {error.strerror}") from error


def _show(result: Optimized, out: Path, folder: Path) -> None:
    scores = table("", "before", "after", right=("before", "after"))
    scores.add_row("dev", percent(result.before.dev), percent(result.after.dev))
    scores.add_row("holdout", percent(result.before.holdout), percent(result.after.holdout))
    show(scores)
    show(styled(result.reason, "bold"))
    if not result.prompt:
        show("No diff was written.")
        return
    where, path = ("", out) if folder == Path.cwd() else (f" in {folder}", out.resolve())
    show(f"Review {out}, then apply it{where} with: git apply {shlex.quote(str(path))}")
