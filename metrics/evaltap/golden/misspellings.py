"""Find the names in a case's expectations that are slips, with which it would check nothing."""

import re
from collections.abc import Collection, Iterable, Iterator
from difflib import get_close_matches
from typing import NamedTuple

from evaltap.case import Case
from evaltap.errors import suggest
from evaltap.exchange import Expected
from evaltap.golden.expectations import is_checked

_NEARLY_A_KEY, _NEARLY_A_TOOL = 0.8, 0.85
_OTHER_SPELLINGS = {
    "expected_tools": "tools",
    "required_tools": "tools",
    "forbidden": "forbidden_tools",
}


class UnknownName(NamedTuple):
    field: str
    message: str
    is_a_slip: bool
    """It is nearly a known name. Otherwise it may be a tool that the agent has yet to get."""


def unknown_names(expected: Expected, tools: Collection[str], code: str) -> Iterator[UnknownName]:
    """`code` is the team's, which may read keys of its own, and have tools that nobody has called."""
    for key in expected.model_extra or ():
        close = get_close_matches(key.lower(), Expected.model_fields, 1, _NEARLY_A_KEY)
        meant = _OTHER_SPELLINGS.get(key) or next(iter(close), None)
        if re.search(rf"""expected(\.|.{{0,30}}["']){re.escape(key)}\b""", code):
            continue
        if not (meant or is_checked(expected) or expected.reply or "evaltap.interop" in code):
            yield UnknownName(key, f"nothing reads `expected.{key}`, so it checks nothing", False)
        if meant:
            yield UnknownName(key, f"nothing reads `expected.{key}`; did you mean `{meant}`?", True)
    named = {
        "tools": expected.tools,
        "called_with": [each.name for each in expected.called_with],
        "forbidden_tools": expected.forbidden_tools,
    }
    for field, names in named.items():
        for name in names:
            if tools and name not in tools and not re.search(rf"\b{re.escape(name)}\b", code):
                close = get_close_matches(name.lower(), tools, 1, _NEARLY_A_TOOL)
                hint = suggest(name, close or tools)
                yield UnknownName(
                    field, f"the tool `{name}` has never been seen; {hint}", bool(close)
                )


def tools_seen_in(cases: Iterable[Case]) -> set[str]:
    seen = set[str]()
    for case in cases:
        seen.update(tool["function"]["name"] for tool in case.tools)
        seen.update(call.name for turn in case.turns for call in turn.recorded_tools)
        seen.update(call.function.name for message in case.history for call in message.tool_calls)
    return seen
