"""Options and exit codes that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Option

FAILED = 1
USAGE = 2
INCONCLUSIVE = 3
CONFIG_VARIABLE = "EVALTAP_CONFIG"
DEFAULT_HOST = "127.0.0.1"
DEFAULT_PORT = 9470

ConfigPath = Annotated[
    Path | None,
    Option(
        "--config",
        "-c",
        envvar=CONFIG_VARIABLE,
        metavar="FILE",
        help="The config file; by default ./evaltap.yaml.",
    ),
]
AsJson = Annotated[bool, Option("--json", help="Print JSON.")]
Limit = Annotated[int, Option(min=0, metavar="N", help="How many to show; 0 for all.")]
OneSource = Annotated[str | None, Option("--source", metavar="NAME", help="Only this source.")]
Since = Annotated[
    str | None, Option(metavar="TIME", help="A time, or a duration before now such as 7d.")
]
Sources = Annotated[
    list[str] | None, Option("--source", metavar="NAME", help="Only this source; repeatable.")
]
Host = Annotated[str, Option(metavar="HOST", help="The address to listen on.")]
Port = Annotated[
    int, Option(min=0, max=65535, metavar="PORT", help="The port to listen on; 0 for any free one.")
]
