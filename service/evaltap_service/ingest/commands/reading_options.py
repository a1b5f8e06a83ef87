"""The options of commands that read log files."""

from typing import Annotated

from typer import Option

_PANEL = "Reading"
LikeSource = Annotated[
    str | None,
    Option(
        "--source",
        metavar="NAME",
        help="Read as this configured source does.",
        rich_help_panel=_PANEL,
    ),
]
FormatName = Annotated[
    str | None,
    Option(
        "--format",
        metavar="NAME",
        help="A format's name, or `file.py:function`.",
        rich_help_panel=_PANEL,
    ),
]
Fields = Annotated[
    list[str] | None,
    Option("--field", metavar="NAME=PATH", help="Map a field; repeatable.", rich_help_panel=_PANEL),
]
Turns = Annotated[
    str | None,
    Option(
        "--turns",
        metavar="auto|last|all",
        help="Which turns of a record to grade; by default each turn once.",
        rich_help_panel=_PANEL,
    ),
]
FinalTools = Annotated[
    list[str] | None,
    Option(
        "--final-tool",
        metavar="NAME",
        help="A tool that ends a turn; repeatable.",
        rich_help_panel=_PANEL,
    ),
]
