"""Decode the usual spellings of messages straight from JSON into ours, with no dicts in between.

This is the readers' one fast path. Whatever it does not know, it leaves to the general reader.
"""

from collections.abc import Callable
from functools import lru_cache
from typing import Annotated, Any, Literal

import msgspec
from msgspec import UNSET, Meta, Raw, Struct

from evaltap.formats import notes
from evaltap.formats.base import Record
from evaltap.formats.parts import read_part
from evaltap.jsontext import require_shallow_json
from evaltap.messages import Message, ToolRequest, tool_request, tool_result

_MOST_KEYS = 200
"""Past this many the keys are data, such as ids, and there is no shape to learn."""


_UsualEnd = Literal["", "stop", "STOP", "end_turn", "length", "tool_call", "tool_calls", "tool_use"]


class _Known(Struct, gc=False, forbid_unknown_fields=True):
    pass


class _Text(_Known, tag="text"):
    text: str = ""
    content: str = ""
    """Where OpenTelemetry has the text."""
    cache_control: dict[str, str] | None = None


class _Call(_Known, tag="tool_call"):
    name: Annotated[str, Meta(min_length=1)]
    arguments: Any = None
    id: str | None = None


class _Result(_Known, tag="tool_call_response"):
    response: Any
    id: str | None = None


class _Logged(_Known):
    """A message of OpenAI's API, as people write it or as its SDK dumps it, or of OpenTelemetry."""

    role: Literal["system", "user", "assistant", "tool"]
    content: str | list[_Text] | None = None
    parts: list[_Text | _Call | _Result] | None = None
    tool_calls: list[ToolRequest] | None = None
    tool_call_id: str | None = None
    name: str | None = None
    refusal: None = None
    audio: None = None
    function_call: None = None
    annotations: list[None] | None = None
    finish_reason: _UsualEnd | None = None


class _Unusual(ValueError):
    """The general reader must decide what this message means."""


_KINDS = [part.__struct_config__.tag for part in (_Text, _Call, _Result)]
_MESSAGES = list[_Logged]
_decode_messages = msgspec.json.Decoder(_MESSAGES).decode
_decode_keys = msgspec.json.Decoder(dict[str, Raw]).decode


def usual_messages(logged: Any) -> list[Message] | None:
    """From a list, or from its JSON. None for a value that needs the general reader."""
    try:
        if isinstance(logged, str):
            return _as_messages(_decode_messages(logged))
        return _as_messages(msgspec.convert(logged, _MESSAGES))
    except (ValueError, RecursionError):
        return None


class UsualRecords:
    """Decodes records with such `messages`, at the top or in a `request`, in one pass.

    One pass needs a type that names every key, so it learns the keys from the records.
    """

    def __init__(self) -> None:
        self._keys: tuple[str, ...] = ()
        self._request_keys: tuple[str, ...] = ()
        self._decode = _decoder((), ())

    def decode(self, raw: bytes) -> Record | None:
        """None for a record that needs the general reader."""
        try:
            try:
                decoded = self._decode(raw)
            except msgspec.ValidationError:
                self._learn(raw)
                decoded = self._decode(raw)
            record = holder = _as_record(self._keys, decoded)
            if self._request_keys:
                if "messages" in record:
                    return None
                holder = record["request"] = _as_record(self._request_keys, record["request"])
            messages, holder["messages"] = _as_messages(holder["messages"]), None
            require_shallow_json(record)
        except (ValueError, KeyError, RecursionError):
            return None
        holder["messages"] = messages
        return record if messages else None

    def _learn(self, raw: bytes) -> None:
        values = _decode_keys(raw)
        request = {} if "messages" in values else _decode_keys(values["request"])
        keys = tuple(dict.fromkeys((*self._keys, *values)))
        request_keys = tuple(dict.fromkeys((*self._request_keys, *request)))
        if len(keys) + len(request_keys) <= _MOST_KEYS:
            self._decode = _decoder(keys, request_keys)
            self._keys, self._request_keys = keys, request_keys


@lru_cache(32)
def _decoder(keys: tuple[str, ...], request_keys: tuple[str, ...]) -> Callable[[bytes], Struct]:
    typed: dict[str, Any] = {"messages": _MESSAGES}
    if request_keys:
        typed = {"request": _struct(request_keys, typed)}
    return msgspec.json.Decoder(_struct(keys, typed)).decode


def _struct(keys: tuple[str, ...], typed: dict[str, Any]) -> type[Struct]:
    names = {f"field_{number}": key for number, key in enumerate(keys)}
    fields = [(name, typed.get(key, Any), UNSET) for name, key in names.items()]
    return msgspec.defstruct("Logged", fields, rename=names, forbid_unknown_fields=True, gc=False)


def _as_record(keys: tuple[str, ...], decoded: Struct) -> Record:
    values = msgspec.structs.astuple(decoded)
    if UNSET not in values:
        return dict(zip(keys, values, strict=True))
    return {key: value for key, value in zip(keys, values, strict=True) if value is not UNSET}


def _as_messages(logged: list[_Logged]) -> list[Message]:
    if notes.ignores_any(_KINDS):
        raise _Unusual
    return [
        Message(m.role, m.content, m.tool_calls or [], m.tool_call_id, m.name)
        if type(m.content) is str and m.parts is None
        else _from_parts(m)
        for m in logged
    ]


def _from_parts(logged: _Logged) -> Message:
    role, parts = logged.role, logged.parts or logged.content
    if not parts and logged.tool_calls and logged.content is None:
        return Message(role, "", logged.tool_calls, logged.tool_call_id, logged.name)
    if not isinstance(parts, list) or not parts or logged.tool_calls:
        raise _Unusual
    first = parts[0]
    if len(parts) == 1 and isinstance(first, _Result):
        return _result(first)
    if role == "tool":
        raise _Unusual
    if len(parts) == 1 and isinstance(first, _Text):
        return Message(role, first.text or first.content)

    texts = [part.text or part.content for part in parts if isinstance(part, _Text)]
    calls = [part for part in parts if isinstance(part, _Call)]
    if len(texts) + len(calls) < len(parts):
        raise _Unusual
    if not calls:
        return Message(role, ("" if role == "assistant" else "\n").join(texts))
    require_shallow_json([call.arguments for call in calls])
    requests = [tool_request(call.name, call.arguments, call.id) for call in calls]
    return Message("assistant", "".join(texts), requests)


def _result(part: _Result) -> Message:
    if isinstance(part.response, str):
        return tool_result(part.response, id=part.id)
    require_shallow_json(part.response)
    (message,) = read_part(msgspec.to_builtins(part))  # an object may report an error
    assert isinstance(message, Message)
    return message
