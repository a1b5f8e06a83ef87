"""Messages in any provider's dialect, turned into OpenAI-style ones. Reasoning is left out.

The dialect is told from each message's own shape, since gateways mix them in one request.
"""

from collections.abc import Iterator
from typing import Any

import msgspec

from evaltap import jsontext
from evaltap.formats import notes
from evaltap.formats.base import PassedOver, Record
from evaltap.formats.details import failure_of_a_tool, first
from evaltap.formats.dialects.registry import DIALECTS
from evaltap.formats.failure_flags import FINISH_KEYS, failure_in
from evaltap.formats.leftovers import calls_under, content_of, note_calls
from evaltap.formats.pairs import without_pairs
from evaltap.formats.parts import (
    HIDDEN,
    Read,
    is_part,
    is_result,
    read_call,
    read_part,
    read_result,
)
from evaltap.formats.shortcut import usual_messages
from evaltap.messages import Message, ToolRequest

_ROLES = {
    "system": "system",
    "developer": "system",
    "user": "user",
    "human": "user",
    "assistant": "assistant",
    "model": "assistant",
    "ai": "assistant",
    "agent": "assistant",
    "bot": "assistant",
    "chatbot": "assistant",
    "tool": "tool",
    "function": "tool",
    "ipython": "tool",
}
_CONTENT_KEYS = ("parts", "content", "text", "refusal")
_READ_KEYS = frozenset((*_CONTENT_KEYS, "role", "tool_calls", "function_call"))


def read_messages(logged: Any) -> list[Message]:
    if isinstance(logged, list) and are_read(logged):
        return logged
    if messages := usual_messages(logged):
        return messages
    return read_each(logged)


def read_each(logged: Any) -> list[Message]:
    """The general way, for messages of any spelling."""
    logged = jsontext.parsed(logged)
    if not isinstance(logged, list):
        raise PassedOver(f"the messages are {_kind_of(logged)}, not a list")
    messages: list[Message] = []
    for number, message in enumerate(without_pairs(logged, _ROLES), start=1):
        if not isinstance(message, dict | Message):
            raise PassedOver(f"message {number} is {_kind_of(message)}, not an object")
        messages += [message] if isinstance(message, Message) else read_message(message)
    return messages


def are_read(logged: list[Any]) -> bool:
    """Whether the decoder has made messages of them already. It does so for all or for none."""
    return bool(logged) and isinstance(logged[0], Message)


def is_message(value: Any) -> bool:
    """Whether a value of unknown meaning has the shape of one."""
    if isinstance(value, list):
        return len(value) == 2 and str(value[0]) in _ROLES
    return isinstance(value, dict) and (
        "role" in value
        or isinstance(value.get("parts"), list)
        or any(dialect.recognises(value) for dialect in DIALECTS.values())
    )


def read_message(message: Record, default_role: str | None = None) -> Iterator[Message]:
    """One logged message can be several of ours: each tool result gets its own."""
    dialect = next((each for each in DIALECTS.values() if each.recognises(message)), None)
    for common in dialect.translate(message) if dialect else [message]:
        yield from _read_common(common, default_role)


def _read_common(message: Record, default_role: str | None) -> Iterator[Message]:
    """The shape that OpenAI, Anthropic, Gemini and Bedrock share."""
    if message.get("type") in HIDDEN or message.get("role") in HIDDEN:
        return
    if message.keys().isdisjoint(("role", "content", "parts")):
        yield from messages_of("assistant", read_part(message))  # an item of the Responses API
        return
    if not (role := _role_of(message, default_role)):
        return
    calls = _calls_of(message)
    if isinstance(audio := message.get("audio"), dict) and not message.get("content"):
        message = message | {"content": audio.get("transcript")}
    content = content_of(message, *_CONTENT_KEYS, only_prose=bool(calls))
    if role == "tool" and not (isinstance(content, list) and any(map(is_result, content))):
        yield _tool_message(message, content)
        return
    parts = content if isinstance(content, list) else [_whole_content(content)]
    messages = list(messages_of(role, read_part(parts), calls))
    note_calls(message, _READ_KEYS, [c.function.name for m in messages for c in m.tool_calls])
    if role == "assistant" and (failure := _failure_of(message)):
        *messages, last = messages or [Message("assistant", "")]
        messages.append(msgspec.structs.replace(last, error=failure))
    yield from messages


def _failure_of(message: Record) -> str | None:
    """Why the model stopped, if that was a failure. `meaning` makes it the turn's error."""
    about = message.get("response_metadata")
    return failure_in(first(about | message if isinstance(about, dict) else message, *FINISH_KEYS))


def _role_of(message: Record, default: str | None) -> str | None:
    logged = message.get("role") or default or message.get("type")
    if not logged:
        for key, value in message.items():
            if key not in _CONTENT_KEYS and str(value) in _ROLES:
                notes.unread("key", key)
        logged = "user" if "parts" in message else None  # Gemini's default
    if role := _ROLES.get(str(logged).lower()):
        return role
    if not (logged and notes.are_taken()):
        role = f"the role {logged!r}" if notes.is_quotable(str(logged)) else "free text for a role"
        raise PassedOver(f"a message has {role}, not system, user, assistant or tool")
    notes.unread("role", logged)
    return None


def _calls_of(message: Record) -> list[ToolRequest]:
    logged = jsontext.parsed(message.get("tool_calls")) or message.get("function_call") or []
    reads = (
        read
        for call in (logged if isinstance(logged, list) else [logged])
        for read in read_call(call)
    )
    return [read for read in reads if isinstance(read, ToolRequest)]


def _tool_message(message: Record, content: Any) -> Message:
    if message.get("structured") and isinstance(content, str):
        content = jsontext.loads(content)
    elif content is None:
        content = message.get("content")
    failure = failure_of_a_tool(message)
    return read_result(content, message.get("tool_call_id"), message.get("name"), failure)


def _whole_content(content: Any) -> Any:
    """Content that is one object is a part, or else structured output."""
    if isinstance(content, dict) and not is_part(content) and not any(calls_under("", content)):
        return jsontext.dumps(content)
    return "" if content is None else content


def messages_of(
    role: Any, parts: list[Read], calls: list[ToolRequest] | None = None
) -> Iterator[Message]:
    texts: list[str] = []
    requests: list[ToolRequest] = []
    has_results = False
    for read in parts:
        if isinstance(read, str):
            texts.append(read)
        elif isinstance(read, ToolRequest):
            requests.append(read)
        else:
            # A provider's own tools answer inside the assistant's message; the reply follows.
            if role == "assistant" and (texts or requests):
                yield Message(role=role, content="".join(texts), tool_calls=requests)
                texts, requests = [], []
            has_results = True
            yield read
    # LangChain has a provider's calls both among the parts and in `tool_calls`.
    listed = {call.id for call in calls or () if call.id}
    requests = [request for request in requests if request.id not in listed] + (calls or [])
    if requests:
        yield Message(role="assistant", content="".join(texts), tool_calls=requests)
    elif has_results and role != "assistant":
        if any(texts):
            # Text sent along with tool results steers the model; it does not open a new turn.
            yield Message(role="system", content="\n".join(texts))
    elif texts:
        yield Message(role=role, content=("" if role == "assistant" else "\n").join(texts))


def _kind_of(value: Any) -> str:
    kinds = {str: "text", dict: "an object", list: "a list", type(None): "null"}
    return kinds.get(type(value), repr(value))
