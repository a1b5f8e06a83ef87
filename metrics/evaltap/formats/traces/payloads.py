"""The input and output of a traced function, which have no fixed shape."""

from contextlib import suppress
from typing import Any

from evaltap import jsontext
from evaltap.formats import bodies, notes
from evaltap.formats.base import Record
from evaltap.formats.chat import is_message, read_message, read_messages
from evaltap.formats.details import first
from evaltap.formats.leftovers import note_calls
from evaltap.formats.parts import is_part
from evaltap.messages import Message, as_text

_PROMPT_KEYS = ("task", "input", "query", "question", "prompt", "user_input", "message")
_REPLY_KEYS = ("output", "answer", "response", "result", "final_output", "reply", "text")


def decoded(value: Any) -> Any:
    """Tracing tools write a value as JSON, and their exports may do so again."""
    while isinstance(value, str) and value.startswith('"'):
        try:
            value = jsontext.loads(value)
        except ValueError:
            break
    return jsontext.parsed(value)


def arguments_in(logged: Any) -> Any:
    """A decorated function's arguments, without the decorator's `args` and `kwargs`."""
    value = decoded(logged)
    if isinstance(value, dict) and value.keys() >= {"args", "kwargs"}:
        return (value["kwargs"] or {}) | ({"args": value["args"]} if value["args"] else {})
    return value


def heard(logged: Any, *, by_model: bool) -> list[Message]:
    """A model hears only messages, so whatever else it was given is unread."""
    value = arguments_in(logged)
    if isinstance(value, list) and len(value) == 1 and not is_message(value[0]):
        return heard(value[0], by_model=by_model)  # a batch of one
    if not value or isinstance(value, str):
        return [Message("user", value)] if value else []
    if messages := _messages(value, "user"):
        return messages
    if not isinstance(value, dict):
        return _unread("input", by_model)
    sent = first(value, *bodies.INPUT_KEYS)
    if isinstance(sent, list) and sent and any(map(is_message, sent)):
        return bodies.read_request(value)
    named = first(value, "messages", *_PROMPT_KEYS, "contents", "prompts", "args")
    texts = [each for each in value.values() if isinstance(each, str)]
    if named is None and not by_model and len(texts) == 1:
        named = texts[0]
    if not (messages := heard(named, by_model=by_model)):
        return _unread(next(iter(value)), by_model)
    return (
        bodies.read_request(value | dict.fromkeys(bodies.INPUT_KEYS)) + messages
        if by_model
        else messages
    )


def said(logged: Any, *, by_model: bool) -> list[Message]:
    value = decoded(logged)
    if not value or isinstance(value, str):
        return [Message("assistant", value)] if value else []
    if bodies.is_response(value):
        return bodies.read_response(value).messages
    if isinstance(value, dict) and (options := value.get("generations")):
        option = options[0][0] if isinstance(options[0], list) else options[0]  # LangChain's
        return said(option.get("message") or option.get("text"), by_model=by_model)
    if messages := _messages(value, "assistant"):
        return messages
    if not isinstance(value, dict):
        return _unread("output", by_model)
    key = next((key for key in ("messages", *_REPLY_KEYS) if value.get(key)), "")
    messages = said(value[key], by_model=by_model) if key else []
    note_calls(value, [key], {call.function.name for m in messages for call in m.tool_calls})
    if by_model and not messages:  # structured output
        return list(read_message({"role": "assistant", "content": value}))
    return messages


def result_in(logged: Any) -> tuple[Any, bool]:
    """A tool's result and whether it failed, also where a framework has made a message of it."""
    value = decoded(logged)
    if isinstance(value, dict) and is_message(value):
        with suppress(ValueError), notes.Notes():
            (message,) = read_message(value)
            if message.role == "tool":
                return jsontext.parsed(message.content), bool(message.error)
    return value, False


def _messages(value: Any, role: str) -> list[Message]:
    items = value if isinstance(value, list) else [value]
    if any(map(is_message, items)):
        return read_messages([item for item in items if not _defines_a_tool(item)])
    if role == "assistant" and any(
        isinstance(i, dict) and "type" in i and is_part(i) for i in items
    ):
        return [message for item in items for message in read_message(item, role)]
    return []


def _defines_a_tool(message: Record) -> bool:
    """Langfuse lists the tools on offer as messages from a tool."""
    content = isinstance(message, dict) and message.get("role") == "tool" and message.get("content")
    return (
        isinstance(content, dict)
        and not message.get("tool_call_id")
        and bool(content.keys() & {"function", "input_schema", "parameters"})
    )


def _unread(key: str, by_model: bool) -> list[Message]:
    if by_model:
        notes.unread("key", as_text(key))
    return []
