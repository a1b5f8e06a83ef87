"""An exchange with its history as one value, for work that holds many for a while."""

import msgspec

from evaltap.exchange import Exchange
from evaltap_service.conversations.texts import compressed, decompressed

_MESSAGES = {"history", "messages"}
"""Most of an exchange, which msgspec writes five times faster than pydantic."""


def pack(exchange: Exchange) -> bytes:
    derived = {"prompt", "reply", "tool_calls"} - exchange.model_fields_set
    fields = exchange.model_dump(
        mode="json", exclude_defaults=True, exclude=derived | _MESSAGES, fallback=str
    )
    return compressed(msgspec.json.encode(fields | {n: getattr(exchange, n) for n in _MESSAGES}))


def unpack(body: bytes) -> Exchange:
    return Exchange.model_validate_json(decompressed(body))
