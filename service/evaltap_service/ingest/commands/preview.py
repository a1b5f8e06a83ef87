"""`evaltap preview`: show the exchanges that a log's records become."""

from collections import Counter
from collections.abc import Iterator
from contextlib import closing
from typing import Annotated

from typer import Argument

from evaltap.errors import EvaltapError
from evaltap.exchange import Exchange
from evaltap.formats.guessing import fields_block
from evaltap_service.base.config.loading import load_config
from evaltap_service.base.wording import counted
from evaltap_service.ingest import log_files
from evaltap_service.ingest.commands import reading_options
from evaltap_service.ingest.preview import Preview
from evaltap_service.ingest.transaction_report import describe_examples
from evaltap_service.project import Project
from evaltap_service.shell import terminal
from evaltap_service.shell.exchange_text import show_transcript
from evaltap_service.shell.options import AsJson, ConfigPath, Limit
from evaltap_service.shell.terminal import note, show
from evaltap_service.workers.tasks import Result

_CAUSES_SHOWN = 8


def preview(
    what: Annotated[
        list[str], Argument(metavar="FILE...|SOURCE", help="Log files, `-`, or a source's name.")
    ],
    limit: Limit = 10,
    source: reading_options.LikeSource = None,
    format: reading_options.FormatName = None,
    field: reading_options.Fields = None,
    turns: reading_options.Turns = None,
    final_tool: reading_options.FinalTools = None,
    as_json: AsJson = False,
    config: ConfigPath = None,
) -> None:
    """Show the first exchanges that records become, and why any record was passed over.

    It grades nothing, stores nothing and joins no consumer group.
    """
    project = Project(load_config(config, optional=True))
    named = next((each for each in project.settings.sources if [each.name] == what), None)
    files = [] if named else log_files.expand(what)
    like = named or log_files.source_for(project, files, source)
    options = log_files.read_options(like, format, field, turns, final_tool)
    found, shown, omitted = Preview(project, options), 0, Counter[str]()
    with closing(project.peek(named) if named else log_files.batches(files, options)) as batches:
        for exchange in found.exchanges(batches, limit, named):
            shown += 1
            omitted.update(filter(None, [exchange.omitted]))
            _print_json(exchange) if as_json else show_transcript(exchange)
    formats = ", ".join(name for name, _ in found.formats.most_common()) or "none"
    rejected = [result for result in found.passed_over if result.passed_over == "rejected"]
    if rejected and not shown:
        raise EvaltapError(f"no exchange was found. {rejected[0].place}: {rejected[0].reason}")
    for line in _causes(found.passed_over):
        note(line)
    for cause, count in omitted.most_common(_CAUSES_SHOWN):
        note(f"Metrics would skip {counted(count, 'exchange')}: {cause}")
    for cause, count in found.dropped.most_common(_CAUSES_SHOWN):
        note(f"In {counted(count, 'record')}, {cause}.")
    if shown and (columns := found.unused_columns()):
        note(f"Columns that are not used: {', '.join(columns)}.")
    if shown and (paths := found.unused_prose()):
        note(f"Text that no metric would see: {', '.join(paths[:_CAUSES_SHOWN])}.")
    if shown and (further := found.further_fields()):
        note("Some fields are not read, and may be what these lines take them for. If so, add:")
        note(fields_block(further))
    if found.with_examples:
        note(describe_examples(found.with_examples))
    if held := found.unfinished:
        note(f"{counted(held, 'turn')} had not ended where the reading stopped.")
    more = "; --limit 0 shows all" if shown == limit else ""
    summary = f"Format: {formats}. Showed {counted(shown, 'exchange')}{more}."
    note(summary) if as_json else show(summary)


def _causes(passed_over: list[Result]) -> Iterator[str]:
    first = {(result.passed_over, result.reason): result.place for result in reversed(passed_over)}
    causes = Counter((result.passed_over, result.reason) for result in passed_over)
    for (outcome, reason), count in causes.most_common(_CAUSES_SHOWN):
        others = f" and {count - 1:,} more" if count > 1 else ""
        yield f"{outcome}: {first[outcome, reason]}{others}: {reason}"
    if len(causes) > _CAUSES_SHOWN:
        yield f"Records were passed over for {len(causes) - _CAUSES_SHOWN:,} more causes."


def _print_json(x: Exchange) -> None:
    terminal.show_json(x.model_dump(mode="json", fallback=str), indent=None)
