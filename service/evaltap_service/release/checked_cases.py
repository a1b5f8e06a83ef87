"""Refuse a golden case whose expectations have a slip in a name, and warn of unknown tools."""

from collections.abc import Sequence

from evaltap.case import Case
from evaltap.errors import EvaltapError
from evaltap.golden.misspellings import tools_seen_in, unknown_names
from evaltap_service.project import Project


def check_names(project: Project, cases: Sequence[Case]) -> list[str]:
    """Returns a warning for each tool that is unknown, and like no other."""
    tools, code = tools_seen_in(cases), project.source_with_the_agents()
    warnings = []
    for case in cases:
        for turn in case.turns:
            for unknown in unknown_names(turn.expected, tools, code):
                message = f"the case `{case.id}`: {unknown.message}"
                if unknown.is_a_slip:
                    way_out = " If it is right, define it under `tools`." * ("the tool" in message)
                    raise EvaltapError(message + way_out)
                if case.split == "dev":
                    warnings.append(f"In {message}")
    return warnings
