"""Decode OpenTelemetry's usual messages straight from JSON into ours, with no dicts in between.

Each model call repeats its whole conversation, so these are most of a trace.
"""

from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct

from evaltap.formats import notes
from evaltap.formats.chat import messages_of
from evaltap.formats.parts import Read, read_part
from evaltap.jsontext import require_shallow_json
from evaltap.messages import Message, tool_request, tool_result


class _Part(Struct, gc=False, forbid_unknown_fields=True):
    pass


class _Text(_Part, tag="text"):
    content: str

    def read(self) -> Read:
        return self.content


class _Call(_Part, tag="tool_call"):
    name: Annotated[str, Meta(min_length=1)]
    arguments: Any = None
    id: str | None = None

    def read(self) -> Read:
        require_shallow_json(self.arguments)
        return tool_request(self.name, self.arguments, self.id)


class _Result(_Part, tag="tool_call_response"):
    response: Any
    id: str | None = None

    def read(self) -> Read:
        if isinstance(self.response, str):
            return tool_result(self.response, id=self.id)
        require_shallow_json(self.response)
        return read_part(msgspec.to_builtins(self))[0]  # an object may report an error


class _Logged(Struct, gc=False, forbid_unknown_fields=True):
    role: Literal["system", "user", "assistant", "tool"]
    parts: Annotated[list[_Text | _Call | _Result], Meta(min_length=1)]


_KINDS = [part.__struct_config__.tag for part in (_Text, _Call, _Result)]
_decode = msgspec.json.Decoder(list[_Logged]).decode


def plain_inputs(logged: Any) -> list[Message] | None:
    """None for a value that needs the general reader."""
    if not isinstance(logged, str) or any(map(notes.is_ignored, _KINDS)):
        return None
    messages: list[Message] = []
    try:
        for each in _decode(logged):
            match each.role, [part.read() for part in each.parts]:
                case _, [Message() as result]:
                    messages.append(result)
                case "tool", parts if not all(isinstance(part, Message) for part in parts):
                    return None
                case role, [str(text)]:
                    messages.append(Message(role, text))
                case role, parts:
                    messages += messages_of(role, parts)
    except (ValueError, RecursionError):
        return None
    return messages
