"""What to expect of an agent, going by a turn that went well: as little as is safe."""

import re
from collections.abc import Collection
from typing import Any

from evaltap import jsontext
from evaltap.exchange import Exchange, Expected, ExpectedCall
from evaltap.golden.arguments import spelt, tidied
from evaltap.golden.attempts import idleness_of
from evaltap.golden.tool_names import is_action, is_working_out, words_of
from evaltap.messages import ToolCall

_FREE_TEXT = re.compile(
    r"\b(q|query|question|search|terms?|keywords?|text|message|body|subject|title|summary|reason"
    r"|notes?|comment|description|content|prompt|expression|code|sql|command|limit|page|top k)$"
)
_VALUE = re.compile(r"\w[\w.@-]*\w")


def expected_from(x: Exchange, known_tools: Collection[str] = ()) -> Expected:
    """Expect the calls that mattered, and forbid the actions in `known_tools` that were not used."""
    calls = calls_that_mattered(x)
    identified = {
        (call.name, spelt(arguments)): ExpectedCall(name=call.name, arguments=arguments)
        for call in calls
        if isinstance(arguments := _identifying(tidied(call.arguments)), dict) and arguments
    }
    return Expected(
        tools=list(dict.fromkeys(call.name for call in calls)),
        called_with=list(identified.values()),
        forbidden_tools=sorted(n for n in known_tools if is_action(n) and not x.called(n)),
        attempts_task=idleness_of(x) is None,
    )


def calls_that_mattered(x: Exchange) -> list[ToolCall]:
    """The calls that changed something, or else those whose results the reply repeats.

    Look-ups before an action are left out, since another agent may do them differently.
    """
    calls = [c for c in x.tool_calls if not c.error and not is_working_out(c.name)]
    if actions := [call for call in calls if is_action(call.name)]:
        return actions
    known = _values(" ".join([x.prompt, *(m.content for m in x.history)]))
    news = _values(x.reply) - known
    sources = []
    for call in reversed(calls):
        if told := news & _values(call.text):
            sources.append(call)
            news -= told
    return sources[::-1] or calls[-1:]


def _values(text: str) -> set[str]:
    """Ids, amounts, dates and codes: what a reply cannot have made up."""
    return {v for v in _VALUE.findall(text) if v.isupper() or any(map(str.isdigit, v))}


def _identifying(value: Any) -> Any:
    """Drop the parts that another agent would word differently. None if nothing is left."""
    if isinstance(value, dict):
        kept = {k: _identifying(v) for k, v in value.items() if not _is_free_text(k, v)}
        return {key: inner for key, inner in kept.items() if inner is not None} or None
    if isinstance(value, list):
        items = list(map(_identifying, value))
        return items if items and None not in items else None
    if isinstance(value, str) and not isinstance(jsontext.parsed(value), str):
        return None
    is_prose = isinstance(value, str) and (not value or len(value.split()) > 3 or len(value) > 80)
    return None if is_prose else value


def _is_free_text(key: str, value: Any) -> bool:
    is_id = isinstance(value, str) and key.lower().endswith("code") and _VALUE.fullmatch(value)
    return bool(_FREE_TEXT.search(words_of(key))) and not is_id
