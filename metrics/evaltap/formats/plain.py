"""The two plain record shapes: a list of `messages`, and flat `prompt` and `reply`."""

import re
from collections.abc import Collection, Iterator
from typing import Any

from evaltap import jsontext
from evaltap.formats import bodies, notes
from evaltap.formats.base import Format, Record, Transcript
from evaltap.formats.cells import structured
from evaltap.formats.chat import is_message, read_message, read_messages
from evaltap.formats.definitions import tools_offered
from evaltap.formats.details import (
    DETAILS,
    failure_of_a_tool,
    filled,
    first,
    read_details,
)
from evaltap.formats.leftovers import has_prose, note_calls
from evaltap.formats.parts import read_call
from evaltap.formats.turns import started_as
from evaltap.messages import Message, ToolCall, ToolRequest, as_text, messages_for

REPLY_NAMES = ("reply", "answer", "response", "output", "completion", "assistant", "a")

_SHARED = ("history", "reply", "tool_calls", *DETAILS)
_COLUMNS = ("history", "reply", "tool_calls", *DETAILS)
_RESULT_KEYS = ("result", "output", "response", "observation", "error")
# `metadata` is kept, but no metric would look for calls there.
_TAKEN = frozenset(("messages", "prompt", "response", *_SHARED)) - {"metadata"}
_TOOL_NAMES = re.compile(r"[\w.:/-]+([,;|\s]+[\w.:/-]+)*")


def read_conversation(
    record: Record, messages: list[Message], taken: Collection[str] = ()
) -> Transcript:
    """`taken` are any further keys of the record that the caller has read."""
    details = read_details(record)
    history = read_messages(record["history"]) if record.get("history") else []
    if not _is_answered(messages or history):
        messages = messages + _reply(record, details)
    echoes_history = bool(history) and _ends_with(history, messages)
    if history:
        messages = _after(history, messages)
    if record.get("tool_calls"):
        messages = with_calls(messages, record["tool_calls"])
    if not _TAKEN.issuperset(record):
        _note_leftovers(record, messages, _TAKEN.union(taken))
        details |= filled(tools=tools_offered(record))
    return Transcript(
        messages, details, may_get_an_end="id" in details, echoes_history=echoes_history
    )


def _after(history: list[Message], turn: list[Message]) -> list[Message]:
    """A logger may have added the turn to the history, or its prompt, before it wrote the record."""
    last = _last_turn_of(history)
    earlier = history[: -len(last)]
    if _ends_with(history, turn):
        return history if len(last) > len(turn) else earlier + turn
    if turn and turn[0].role == "user" and last[0] == turn[0] and not _is_answered(last):
        return history + turn[1:] if len(turn) <= 2 else earlier + turn
    return history + turn


def _ends_with(history: list[Message], turn: list[Message]) -> bool:
    """Whether the history's last turn has the same prompt and the same reply."""
    last = _last_turn_of(history)
    is_whole = _is_answered(last) and last[0].role == "user"
    return is_whole and bool(turn) and (last[0], last[-1]) == (turn[0], turn[-1])


def _last_turn_of(history: list[Message]) -> list[Message]:
    start = max((at for at, message in enumerate(history) if message.role == "user"), default=0)
    return history[start:]


def _is_answered(messages: list[Message]) -> bool:
    return bool(messages) and messages[-1].role == "assistant" and not messages[-1].tool_calls


def _reply(record: Record, details: Record) -> list[Message]:
    reply = first(record, "reply", "response")
    if "response" in record and isinstance(model := record.get("model"), str):
        details["labels"] = {"model": model} | details.get("labels", {})
    if not bodies.is_response(reply):
        return [] if reply is None else _side("assistant", reply)
    answer = bodies.read_response(reply)
    for name, value in filled(usage=answer.usage, error=answer.error).items():
        details.setdefault(name, value)
    return answer.messages


def _side(role: str, logged: Any) -> list[Message]:
    """A prompt or a reply, as text, parts, a message or several."""
    items = logged if isinstance(logged, list) else [logged]
    if items and all(isinstance(item, dict) and is_message(item) for item in items):
        return read_messages(items)
    return list(read_message({"role": role, "content": logged}))


def _note_leftovers(record: Record, messages: list[Message], taken: Collection[str]) -> None:
    note_calls(record, taken, {call.function.name for m in messages for call in m.tool_calls})
    if not (_is_answered(messages) or record.get("error")):
        for key in REPLY_NAMES:
            if key not in taken and record.get(key):
                notes.unread("key", key)


def with_calls(messages: list[Message], logged: Any) -> list[Message]:
    """Calls that are listed beside the messages go before the reply, unless the turn has them."""
    start = max((i for i, message in enumerate(messages) if message.role == "user"), default=0)
    there = {call.function.name for message in messages[start:] for call in message.tool_calls}
    calls = [call for call in read_calls(logged) if call.name not in there]
    end = len(messages) - _is_answered(messages)
    return messages[:end] + messages_for(calls) + messages[end:]


def read_calls(logged: Any) -> Iterator[ToolCall]:
    """From a list of calls or of names, from one call, or from names in a cell."""
    logged = structured(logged)
    if isinstance(logged, str) and _TOOL_NAMES.fullmatch(logged := logged.strip()):
        logged = (
            [] if logged.lower() in ("none", "null", "n/a", "-") else re.split(r"[,;|\s]+", logged)
        )
    for call in logged if isinstance(logged, list) else [logged]:
        if isinstance(call, str) and _TOOL_NAMES.fullmatch(call) and not call.isdigit():
            yield ToolCall(name=call)
        elif isinstance(call, dict):
            yield from _call(call)
        elif call:
            notes.unread("key", "tool_calls")


def _call(call: Record) -> Iterator[ToolCall]:
    result = next((call[key] for key in _RESULT_KEYS[:-1] if key in call), None)
    asked = {
        key: value
        for key, value in call.items()
        if key not in (*_RESULT_KEYS, "description", "exception", "error_message")
    }
    for request in read_call(asked):
        if isinstance(request, ToolRequest):
            arguments = jsontext.parsed(request.function.arguments)
            failure = failure_of_a_tool(call)
            error = (as_text(result) or "the tool failed") if failure is True else failure or None
            yield ToolCall(request.function.name, arguments, result, error)


def _read_flat(record: Record) -> Iterator[Transcript]:
    if record.get("prompt") is None:
        end = read_conversation(record, [])
        end.follows = started_as(end.details.get("id"))
        yield end
        return
    transcript = read_conversation(record, _side("user", record["prompt"]))
    if record.get("reply") == "" and not _is_answered(transcript.messages):
        transcript.messages.append(Message("assistant", ""))  # the agent was silent
    yield transcript


def _is_flat(record: Record) -> bool:
    if record.get("prompt") is None:
        return bool(record.get("reply")) and is_half_a_turn(record)
    return "reply" in record or bool(record.get("error")) or is_half_a_turn(record)


def is_half_a_turn(record: Record) -> bool:
    """Whether its other half may come under the same id, and is not here under another name."""
    rest = [key for key in record if key not in _TAKEN or key == "response"]
    return bool(record.get("id")) and not any(
        (key in REPLY_NAMES or has_prose(record[key])) and not notes.is_ignored(key) for key in rest
    )


MESSAGES = Format(
    "messages",
    recognises=lambda record: record.get("messages") not in (None, "", []),
    read=lambda record: [read_conversation(record, read_messages(record["messages"]))],
    columns=("messages", "response", "model", *_COLUMNS),
)
FLAT = Format("flat", _is_flat, _read_flat, columns=("prompt", *_COLUMNS))
