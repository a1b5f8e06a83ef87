"""`evaltap grade`: grade log files and print the pass rates, storing nothing."""

from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Annotated, TextIO

from typer import Argument, Exit, Option

from evaltap.errors import EvaltapError
from evaltap_service.base.config.loading import Config, load_config
from evaltap_service.base.wording import counted
from evaltap_service.ingest import log_files
from evaltap_service.ingest.commands import reading_options
from evaltap_service.ingest.score_sheet import ScoreSheet, grade_logs
from evaltap_service.ingest.transaction_report import describe_examples
from evaltap_service.judges.budget_option import JudgeBudget, spending
from evaltap_service.project import Project
from evaltap_service.shell import terminal
from evaltap_service.shell.options import INCONCLUSIVE, AsJson, ConfigPath
from evaltap_service.shell.score_table import describe_records, show_scores


def grade(
    files: Annotated[
        list[str], Argument(help="Log files, folders or globs; `-` for standard input.")
    ],
    metrics: Annotated[
        list[str] | None, Option("--metrics", help="A file or module of metrics; repeatable.")
    ] = None,
    judges: Annotated[int, Option(min=0, help="Run each judge on this many exchanges.")] = 0,
    model: Annotated[
        str | None, Option(help="The judges' model, in place of `judge.model`.")
    ] = None,
    verdicts: Annotated[
        Path | None, Option(help="Write every verdict to this file, as JSON Lines.")
    ] = None,
    source: reading_options.LikeSource = None,
    format: reading_options.FormatName = None,
    field: reading_options.Fields = None,
    turns: reading_options.Turns = None,
    final_tool: reading_options.FinalTools = None,
    judge_budget: JudgeBudget = None,
    as_json: AsJson = False,
    config: ConfigPath = None,
) -> None:
    """Run the checks on every exchange of log files. It needs no config and stores nothing."""
    files = log_files.expand(files)
    project = Project(_overridden(load_config(config, optional=True), metrics, model))
    project.start_workers()
    project.require_metrics()
    like = log_files.source_for(project, files, source)
    options = log_files.read_options(like, format, field, turns, final_tool)
    used = project.metrics_of(like) if like and not metrics else list(project.metrics.values())
    sampled = [metric.name for metric in used if metric.sampled]
    if judges:
        project.require_judges()
    elif sampled:
        terminal.note(
            f"Judges were not run ({', '.join(sampled)}); --judges N runs each on N exchanges."
        )

    with (
        _created(verdicts, files) if verdicts else nullcontext() as out,
        spending(project, judge_budget) as budget,
        terminal.progress() as report,
    ):
        sheet = ScoreSheet(used, judges, out)
        grade_logs(project, log_files.batches(files, options), options, sheet, report, budget)
    _show(sheet, as_json)
    budget.require_enough()
    judged = {name for name, _ in sheet.picked()}
    if judged and all(sheet.tallies[n].pass_rate is None and n in sheet.errors for n in judged):
        raise Exit(INCONCLUSIVE)


def _overridden(config: Config, metrics: list[str] | None, model: str | None) -> Config:
    settings = config.settings
    if metrics:
        targets = [
            str(Path(name).resolve()) if name.endswith((".py", ".yaml", ".yml", ".json")) else name
            for name in metrics
        ]
        settings, config = (
            settings.model_copy(update={"metrics": targets}),
            replace(config, document=None),
        )
    elif config.document is None and not Path("metrics.py").exists():
        raise EvaltapError(
            "name a file of metrics with --metrics, or run `evaltap init` to get one"
        )
    if model:
        settings = settings.model_copy(update={"judge": settings.judge.with_model(model)})
    return replace(config, settings=settings)


def _created(path: Path, inputs: list[str]) -> TextIO:
    if path.resolve() in {Path(name).resolve() for name in inputs}:
        raise EvaltapError(f"--verdicts would overwrite the log {path}; choose another file")
    try:
        return path.open("w", encoding="utf-8")
    except OSError as error:
        raise EvaltapError(f"cannot write {path}: {error.strerror}") from error


def _show(sheet: ScoreSheet, as_json: bool) -> None:
    summary = sheet.summary()
    records = summary["records"]
    if not sheet.exchanges and sheet.rejections:
        raise EvaltapError(
            f"no exchange was found in {describe_records(records)}. {sheet.rejections[0]}"
        )
    for rejection in sheet.rejections:
        terminal.note(f"Rejected {rejection}")
    for cause, count in sheet.omissions.most_common(5):
        terminal.note(f"Metrics skipped {counted(count, 'exchange')}: {cause}")
    for cause, count in sheet.ambiguities.most_common(5):
        terminal.note(f"In {counted(count, 'record')}, {cause}.")
    if sheet.with_examples:
        terminal.note(describe_examples(sheet.with_examples))
    if as_json:
        terminal.show_json(summary)
    else:
        terminal.show(f"{counted(sheet.exchanges, 'exchange')} from {describe_records(records)}\n")
        show_scores(summary["metrics"], sheet.errors)
