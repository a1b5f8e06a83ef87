"""Write evaltap.yaml for some logs. Logged text enters it only through `_quoted`."""

from collections.abc import Iterator, Mapping
from pathlib import Path

import yaml

from evaltap_service.app.onboarding.labels import worth_slicing
from evaltap_service.app.onboarding.logs import Log
from evaltap_service.app.onboarding.ratings import rating_column
from evaltap_service.app.onboarding.trials import Trial
from evaltap_service.base.wording import counted


def config_file(folder: Path, sources: Mapping[str, tuple[Log, Trial]]) -> str:
    lines = ["metrics: [metrics.py]", "", "sources:"]
    for name, (log, trial) in sources.items():
        lines += [f"  - name: {_value(name)}", "    kind: file"]
        lines += [
            f"    {line}" for line in (f"path: {_value(log.path_from(folder))}", *_keys(trial))
        ]
    return "\n".join([*lines, *_outcomes(folder, sources), ""])


def _outcomes(folder: Path, sources: Mapping[str, tuple[Log, Trial]]) -> Iterator[str]:
    """For the first log that has a column of ratings."""
    for log, trial in sources.values():
        if not (column := rating_column(trial.objects, trial.exchanges, trial.options.fields)):
            continue
        lines = ["outcomes:", f"  - name: {_value(f'logged_{column.name}')}", "    kind: file"]
        lines += [f"    path: {_value(log.path_from(folder))}", "    fields:"]
        lines += [f"      {ours}: {_value(path)}" for ours, path in column.fields.items()]
        if column.bad_below is not None:
            lines.append(f"    bad_below: {column.bad_below}")
        yield ""
        yield "# The log rates its conversations. `evaltap outcomes` shows which metrics predict that."
        if not column.has_id:
            yield "# To use this, give each record a `conversation_id`."
        elif not column.is_in_every_record:
            yield "# To use this, add a `where` that keeps only the records that have a rating."
        is_ready = column.has_id and column.is_in_every_record
        yield from (line if is_ready else f"# {line}" for line in lines)
        return


def _keys(trial: Trial) -> Iterator[str]:
    options, exchanges = trial.options, trial.exchanges
    if options.fields:
        yield f"# Our names for the log's fields, as tried on {counted(len(trial.records), 'record')}."
        yield "fields:"
        for ours, path in options.fields.items():
            yield f"  {_quoted(ours) if '.' in ours else ours}: {_value(path)}"
    if options.final_tools:
        yield "# In the sample, a call to one of these ended the turn with no reply."
        yield f"final_tools: [{', '.join(map(_value, options.final_tools))}]"
    if options.tool_error_pattern:
        yield "# Some tools report an error as an ordinary result, which starts like this."
        yield f"tool_error_pattern: {_value(options.tool_error_pattern.pattern)}"
    if labels := worth_slicing(exchanges):
        yield "# Rates are sliced by these, which split the sample into a few groups."
        yield "labels:"
        yield from (f"  - {_value(name)} # {count} values" for name, count in labels.items())


def _value(text: str) -> str:
    """The config would take `${NAME}` in a value for a variable."""
    return _quoted(text.replace("${", "$${"))


def _quoted(text: str) -> str:
    # Single quotes keep a pattern's backslashes readable, but only double ones can hold any text.
    style = "'" if "\\" in text and text.isprintable() else '"'
    return yaml.safe_dump(text, default_style=style, allow_unicode=True, width=2**30).strip()
