"""`evaltap verdicts`: export the stored verdicts to a file."""

from pathlib import Path
from typing import Annotated

from typer import Option

from evaltap.errors import EvaltapError
from evaltap_service.base.config.loading import load_config
from evaltap_service.base.config.times import moment
from evaltap_service.base.wording import counted
from evaltap_service.project import Project
from evaltap_service.shell import terminal
from evaltap_service.shell.options import AsJson, ConfigPath
from evaltap_service.sinks.file_export import export


def verdicts(
    out: Annotated[
        Path, Option(metavar="FILE", help="The file to write: `.jsonl`, `.csv` or `.parquet`.")
    ],
    since: Annotated[
        str | None,
        Option(
            metavar="TIME", help="Of exchanges from this time: a date, a time, or a duration back."
        ),
    ] = None,
    as_json: AsJson = False,
    config: ConfigPath = None,
) -> None:
    """Write the store's verdicts to a file, each with its exchange's ids, time and labels."""
    try:
        start = None if since is None else moment(since)
    except ValueError as error:
        raise EvaltapError(f"--since: {error}") from error
    count = export(Project(load_config(config)).open_store(), out, start)
    if as_json:
        terminal.show_json({"verdicts": count, "out": str(out)})
    else:
        terminal.show(f"Wrote {counted(count, 'verdict')} to {out}.")
