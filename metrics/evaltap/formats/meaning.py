"""What a message's text means where it is not simply what was said. One pass, after every reader.

Each row of `_RULES` has a role, a sign that is quick to look for, and the rule to try if it is there.
"""

import html
import re
from collections.abc import Callable, Iterator
from typing import Any

from msgspec.structs import replace

from evaltap import jsontext
from evaltap.formats.cells import structured
from evaltap.formats.failure_flags import BLOCKED
from evaltap.formats.gateway_errors import ERROR_STARTS, with_gateway_errors
from evaltap.formats.parts import read_result
from evaltap.formats.placeholders import omission_in
from evaltap.messages import Message, tool_request

Rule = Callable[[Message], list[Message]]

_TAG = "think|thinking|thought|reasoning"
_REASONING = re.compile(
    rf"(?s)\s*(?:<({_TAG})>(?:.*?</\1>|(?! [a-z]).*\Z)\s*|\[THINK\].*?(?:\[/THINK\]|\Z)\s*)+"
    r'|\s*<details type="reasoning".*?</details>\s*'  # Open WebUI's
    r"|(?:(?!<think>).)*?(?<!`)</think>(?=\n|\Z)\s*"  # the chat template has the opening tag
    r"|(?:<\|start\|>assistant)?<\|channel\|>analysis.*<\|channel\|>final<\|message\|>"
)
_CALL_IN_MARKUP = re.compile(
    r'(?s)<details type="tool_calls"((?:\s+\w+="[^"]*")*)\s*>.*?</details>'
)
_FLAG_IN_A_REPR = re.compile(r"(?s)(?:\w+\()?\w+=.*\bis_?[eE]rror=True\b[^']*\Z")
_RETOLD = re.compile(
    r"(?m)(?:^|(?<=For context:) ?)\[[\w .-]+\] (?:(said|thought):"
    r"|called tool `([^`]+)` with parameters:|`([^`]+)` tool returned result:)"
)
_FENCE = re.compile(r"<<<(BEGIN|END)_QUOTED_AGENT_CONTENT>>>")
_OF_THE_HARNESS = re.compile(
    r"(?s)<(environment_context|user_instructions|system-reminder|local-command-\w+|turn_aborted)>"
    r"(?:(?!</\1>).)*</\1>\s*\Z|<bash-(?:input|stdout)>"
    r"|# AGENTS\.md instructions for |\[Request interrupted by user"
)


def _failed_mcp_call(message: Message) -> list[Message]:
    """MCP reports a tool's failure inside a successful response."""
    result = structured(message.content)
    for _ in range(3):  # JSON-RPC and frameworks each wrap it once more
        if not isinstance(result, dict) or result.keys() & {"isError", "is_error"}:
            break
        inner = (result.get(key) for key in ("result", "response", "output", "content"))
        result = structured(next(filter(None, inner), None))
    if isinstance(result, dict) and True in (result.get("isError"), result.get("is_error")):
        said = read_result(result.get("content") or result, None, None, True).error
        return [replace(message, error=message.error or said)]
    if isinstance(result, str) and _FLAG_IN_A_REPR.match(result):
        return [replace(message, error=message.error or result)]
    return [message]


def _without_reasoning(message: Message) -> list[Message]:
    if not (found := _REASONING.match(message.content)):
        return [message]
    said = message.content[found.end() :]
    return [replace(message, content=said)] if said or message.tool_calls or message.error else []


def _calls_in_markup(message: Message) -> list[Message]:
    """Open WebUI keeps a turn's calls and their results in the reply's text."""
    messages, said = [], 0
    for found in _CALL_IN_MARKUP.finditer(message.content):
        call = {
            name: html.unescape(value) for name, value in re.findall(r'(\w+)="([^"]*)"', found[1])
        }
        arguments, result = (
            structured(_unquoted(call.get(key))) for key in ("arguments", "result")
        )
        request = tool_request(call.get("name", ""), arguments, call.get("id"))
        messages.append(
            Message("assistant", message.content[said : found.start()].strip(), [request])
        )
        if "result" in call:
            messages += _failed_mcp_call(read_result(result, call.get("id"), call.get("name")))
        said = found.end()
    rest = replace(message, content=message.content[said:].strip())
    return messages + (_without_reasoning(rest) if rest.content else [])


def _unquoted(text: str | None) -> Any:
    """Such values are JSON inside a JSON string."""
    try:
        return jsontext.loads(text or "null")
    except ValueError:
        return text


def _retold_steps(message: Message) -> list[Message]:
    """After a hand-off, ADK tells the next agent the last one's steps as the user's messages."""
    if not message.content.startswith("For context:"):
        return [message]
    _, *steps = _RETOLD.split(message.content)
    return list(_steps_of(steps)) if steps else [message]


def _steps_of(groups: list[Any]) -> Iterator[Message]:
    for start in range(0, len(groups), 4):
        verb, called, answered, text = groups[start : start + 4]
        text = _FENCE.sub("", text).strip()
        if called:
            yield Message("assistant", "", [tool_request(called, structured(text))])
        elif answered:
            yield from _failed_mcp_call(read_result(structured(text), None, answered))
        elif verb == "said":
            yield Message("assistant", text)


def _of_the_harness(message: Message) -> list[Message]:
    """Coding agents send context of their own under the user's role."""
    return (
        [replace(message, role="system")] if _OF_THE_HARNESS.match(message.content) else [message]
    )


_RULES: tuple[tuple[str, str, Rule], ...] = (
    ("tool", r"s_?[eE]rror", _failed_mcp_call),
    ("assistant", r"<|\[THINK", _without_reasoning),
    ("assistant", r'<details type="tool_calls"', _calls_in_markup),
    ("user", r"^For context:", _retold_steps),
    ("user", r"^[<#\[]", _of_the_harness),
)
_SIGNS = [(role, re.compile(sign), rule) for role, sign, rule in _RULES]
_TELLING_STARTS = (
    *("<", "[", "{", "#", "_", "*", "For context:", "redacted-", "REDACTED"),
    *ERROR_STARTS,
)
_TELLING_ENDS = ("]", ")", ">", "...", "large content")


def interpreted(messages: list[Message]) -> list[Message]:
    """The same list, if every message means what it says."""
    if not any(map(_may_mean_more, messages)):
        return messages
    return [each for message in messages for each in _meanings_of(message)]


def with_meaning(messages: list[Message], details: dict[str, Any]) -> list[Message]:
    """The messages as they are meant. What they tell of the last turn goes into `details`."""
    if (meant := interpreted(messages)) is not messages:
        meant = list(with_gateway_errors(meant))
        start = max((at for at, m in enumerate(meant) if m.role == "user"), default=0)
        for name, part in (("history_omitted", meant[:start]), ("omitted", meant[start:])):
            if omission := masking_in(part):
                details.setdefault(name, omission)
        if meant and meant[-1].role == "assistant" and meant[-1].error:
            details["error"] = details.get("error") or meant[-1].error
        meant = [shown for message in meant for shown in _as_shown(message)]
    if str(details.get("error")).startswith(BLOCKED) and meant and _is_text_of_the_agent(meant[-1]):
        return meant[:-1]
    return meant


def masking_in(messages: list[Message]) -> str | None:
    """Why the text of one of the messages is only a logger's placeholder, if it is."""
    said = (message for message in messages if message.role != "system")
    return next(
        filter(None, (omission_in(m.content, is_a_tools=m.role == "tool") for m in said)), None
    )


def _may_mean_more(message: Message) -> bool:
    """This runs for every message of every record, so it uses no pattern."""
    text, role = message.content, message.role
    if role == "tool":
        return "rror" in text or "litellm" in text or text.startswith(("<", "__"))
    return role != "system" and (
        text.startswith(_TELLING_STARTS)
        or text.endswith(_TELLING_ENDS)
        or "<" in text
        or "litellm" in text
        or message.error is not None
    )


def _meanings_of(message: Message) -> list[Message]:
    meanings = [message]
    for role, sign, rule in _SIGNS:
        if message.role == role and len(meanings) == 1 and sign.search(meanings[0].content):
            meanings = rule(meanings[0])
    return meanings


def _is_text_of_the_agent(message: Message) -> bool:
    return message.role == "assistant" and not message.tool_calls


def _as_shown(message: Message) -> list[Message]:
    """The user saw no reply that was blocked, or that was only an error."""
    if message.role != "assistant" or not message.error:
        return [message]
    is_unseen = message.error.startswith(BLOCKED) or not message.content
    return [] if is_unseen and not message.tool_calls else [replace(message, error=None)]
