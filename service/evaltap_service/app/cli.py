"""Put the commands together, and turn errors into messages and exit codes."""

import os
import sys
from collections.abc import Collection
from importlib import import_module
from keyword import iskeyword
from typing import Annotated, Any

import typer
from typer.core import TyperCommand, TyperGroup

from evaltap_service.shell.options import CONFIG_VARIABLE, INCONCLUSIVE, USAGE, ConfigPath

# By heading: each command's module and summary. Only the one in use is imported, for a quick start.
COMMANDS = {
    "Start": {
        "demo": ("app.commands.demo", "Watch the whole loop on simulated traffic."),
        "init": ("app.commands.init", "Start a project."),
        "validate": ("app.commands.validate", "Check the config, metrics, cases and connections."),
    },
    "Look at logs": {
        "preview": ("ingest.commands.preview", "Show the exchanges that records become."),
        "grade": ("ingest.commands.grade", "Grade log files, with no store."),
    },
    "Monitor": {
        "serve": ("app.commands.serve", "Sweep on a schedule and export the scores."),
        "sweep": ("app.commands.sweep", "Grade what is there now, and exit."),
        "backfill": ("app.commands.backfill", "Grade a past range, or regrade it for one metric."),
        "status": ("health.commands", "Show the totals and the health of each source."),
        "drift": ("drift.alarm_command", "List drift alarms and what explains them."),
        "canary": ("drift.canary_command", "Decide whether a release is worse on live traffic."),
        "verdicts": ("sinks.export_command", "Export the verdicts as JSON Lines, CSV or Parquet."),
        "rejected": ("health.commands", "Show rejected records and their causes."),
    },
    "Triage": {
        "themes": ("triage.commands", "List a week's failures by theme."),
        "candidates": ("triage.commands", "List failing production exchanges."),
        "promote": ("triage.commands", "Turn candidates or themes into golden cases."),
        "dismiss": ("triage.commands", "Set candidates or themes aside."),
        "rename": ("triage.commands", "Give a theme a title."),
        "merge": ("triage.commands", "Make one theme of two."),
        "split": ("triage.commands", "Move some of a theme's failures into a new one."),
        "history": ("triage.commands", "List who decided what."),
        "undo": ("triage.commands", "Take a decision back."),
        "erase": ("retention.command", "Remove one conversation's text from the store."),
        "digest": ("health.digest.command", "Print the week's digest."),
        "audit": ("audit.command", "Label a blind sample, and see how right the judges are."),
    },
    "Find what is missing": {
        "conversations": ("transcripts.commands", "List and search conversations."),
        "show": ("transcripts.commands", "Print one, with its verdicts."),
        "mark": ("outcomes.commands", "Say whether one went well."),
        "outcomes": ("outcomes.commands", "Measure the metrics against what really happened."),
        "try": ("discovery.try_command", "Grade recent traffic with a metric as it is now."),
        "discover": ("discovery.commands", "Propose the metrics that are missing."),
        "accept": ("discovery.commands", "Put a proposed metric on the review branch."),
        "reject": ("discovery.commands", "Turn a proposal down."),
    },
    "Develop": {
        "eval": ("release.commands.evaluate", "Run the agent over the golden set."),
        "compare": ("release.commands.compare", "Pair two runs by case."),
        "gate": ("release.commands.gate", "Decide whether the agent may ship."),
        "probe": ("release.commands.probe", "See whether the golden set catches broken agents."),
        "activate": ("release.commands.gate", "Make known failures that now pass count."),
        "improve": ("release.commands.improve", "Have a coding agent fix failing cases."),
        "optimize": (
            "release.commands.optimize",
            "Reword a prompt, and check the gain on holdout.",
        ),
        "export": ("release.commands.export", "Write the golden set in another tool's format."),
    },
}


class _Command(TyperCommand):
    def get_params(self, ctx: Any) -> list[Any]:
        return _with_bare_flags(super().get_params(ctx))


class _Group(TyperGroup):
    def invoke(self, ctx: Any) -> Any:
        """Typer prints a mistake in a command's usage itself, and only as text."""
        try:
            return super().invoke(ctx)
        except Exception as error:
            if "--json" in sys.argv and hasattr(error, "format_message"):
                from evaltap_service.shell import terminal

                if ctx.invoked_subcommand is None:
                    terminal.set_up()
                terminal.show_error_as_json(f"{error.format_message().rstrip('.')}; see --help")
            raise

    def get_params(self, ctx: Any) -> list[Any]:
        return _with_bare_flags(super().get_params(ctx))


def _with_bare_flags(parameters: list[Any]) -> list[Any]:
    """Typer shows the type of an option with no metavar, even of a flag, which takes no value.

    The metavar is set here because typer declares `--help` itself.
    """
    for parameter in parameters:
        if getattr(parameter, "is_flag", False):
            parameter.metavar = ""
    return parameters


def build(wanted: Collection[str]) -> typer.Typer:
    """The app, in which commands that are not wanted are only entries in the help."""
    app = typer.Typer(
        cls=_Group,
        add_completion=False,
        no_args_is_help=True,
        pretty_exceptions_enable=False,
        rich_markup_mode="markdown",
    )
    app.callback()(_before_any_command)
    for heading, commands in COMMANDS.items():
        for name, (module, summary) in commands.items():
            function = (
                getattr(import_module(f"evaltap_service.{module}"), name + "_" * iskeyword(name))
                if name in wanted
                else lambda: None
            )
            app.command(name, cls=_Command, short_help=summary, rich_help_panel=heading)(function)
    return app


def _show_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"evaltap {version('evaltap')}")
        raise typer.Exit


def _before_any_command(
    config: ConfigPath = None,
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Print the version.")
    ] = False,
) -> None:
    """Grade an agent's production logs with the metrics that gate its releases."""
    if config:
        os.environ[CONFIG_VARIABLE] = str(config)
    if "--help" not in sys.argv:
        from evaltap_service.shell import terminal

        terminal.set_up()


def run() -> None:
    try:
        build(sys.argv[1:])(prog_name="evaltap")
    except Exception as error:
        from evaltap.errors import EvaltapError
        from evaltap_service.base.errors import Unavailable
        from evaltap_service.shell import terminal

        if not isinstance(error, EvaltapError | Unavailable):
            raise
        terminal.complain(str(error))
        if "--json" in sys.argv:
            terminal.show_error_as_json(str(error))
        sys.exit(USAGE if isinstance(error, EvaltapError) else INCONCLUSIVE)
