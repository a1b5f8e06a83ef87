"""`evaltap export`: write the golden cases in another tool's format."""

import json
from collections import Counter
from pathlib import Path
from typing import Annotated, Literal

from typer import Option

from evaltap.errors import EvaltapError
from evaltap.golden.cases import read_cases
from evaltap.interop.datasets.writing import export_cases
from evaltap_service.base.config.loading import load_config
from evaltap_service.base.errors import Unavailable
from evaltap_service.base.wording import counted
from evaltap_service.project import Project
from evaltap_service.shell.options import AsJson, ConfigPath
from evaltap_service.shell.terminal import note, show_json


def export(
    to: Annotated[Literal["agents-cli", "adk", "strands"], Option(help="The format to write.")],
    out: Annotated[
        Path | None, Option(metavar="FILE", help="Write to this file, and not to stdout.")
    ] = None,
    agent_name: Annotated[
        str,
        Option(metavar="NAME", help="The agent's name in ADK, as the author of its earlier turns."),
    ] = "root_agent",
    as_json: AsJson = False,
    config: ConfigPath = None,
) -> None:
    """Write the golden set as an agents-cli dataset, an ADK evalset or a Strands experiment.

    It says on stderr what the format cannot carry.
    """
    project = Project(load_config(config))
    if out and out.resolve().is_relative_to(project.golden.resolve()):
        raise EvaltapError(f"{out} would be read as part of the golden set; write it elsewhere")
    if not (cases := read_cases(project.golden)):
        raise Unavailable(
            f"there are no cases in {project.golden}; write one, or promote a candidate"
        )
    # ADK finds a set by its file's name.
    name = out.name.partition(".")[0] if out else project.settings.project
    exported = export_cases(cases, to, name=name, agent=agent_name)
    if out:
        text = json.dumps(exported.document, indent=2, ensure_ascii=False)
        try:
            out.write_text(f"{text}\n", encoding="utf-8")
        except OSError as error:
            raise EvaltapError(f"cannot write {out}: {error.strerror}") from error
        note(f"Wrote {counted(len(cases), 'case')} to {out}.")
        if as_json:
            show_json({"cases": len(cases), "out": str(out)})
    else:
        show_json(exported.document)
    if exported.not_carried:
        note(
            f"{to} has no place for: {_listed(exported.not_carried)}. "
            "These are kept under `evaltap` in each case, which only evaltap reads."
        )
    if exported.reshaped:
        note(f"{to} holds in another form: {_listed(exported.reshaped)}.")
    if to == "adk" and any(
        c.expected.tools and not hasattr(c.expected, "tool_uses") for c in cases
    ):
        note("Expected tools have no arguments, so set `ignore_args` on ADK's trajectory metric.")


def _listed(fields: Counter[str]) -> str:
    return ", ".join(f"{name} ({counted(n, 'case')})" for name, n in sorted(fields.items()))
