"""Text as the store keeps it: JSON, compressed with Zstandard."""

import threading

import msgspec
import zstandard
from pydantic import TypeAdapter

from evaltap.exchange import Exchange
from evaltap.formats.assembly import Segment
from evaltap.formats.base import Piece

_MESSAGES = {"history", "messages"}
"""Most of an exchange, which msgspec writes five times faster than pydantic."""


class _Contexts(threading.local):
    """Making one takes longer than using it, and threads may not share it."""

    def __init__(self) -> None:
        self.compressor = zstandard.ZstdCompressor(level=1)
        self.decompressor = zstandard.ZstdDecompressor()


_contexts = _Contexts()
_decode_piece = msgspec.json.Decoder(Piece).decode
_segments = TypeAdapter(list[Segment])


def compressed(text: bytes) -> bytes:
    return _contexts.compressor.compress(text)


def decompressed(body: bytes) -> bytes:
    return _contexts.decompressor.decompress(body)


def pack(exchange: Exchange) -> bytes:
    derived = {"prompt", "reply", "tool_calls"} - exchange.model_fields_set
    fields = exchange.model_dump(
        mode="json", exclude_defaults=True, exclude=derived | _MESSAGES, fallback=str
    )
    return compressed(msgspec.json.encode(fields | {n: getattr(exchange, n) for n in _MESSAGES}))


def unpack(body: bytes) -> Exchange:
    return Exchange.model_validate_json(decompressed(body))


def pack_piece(piece: Piece) -> bytes:
    return compressed(msgspec.json.encode(piece))


def unpack_piece(body: bytes) -> Piece:
    return _decode_piece(decompressed(body))


def pack_segments(segments: list[Segment]) -> bytes:
    return compressed(_segments.dump_json(segments, exclude_defaults=True))


def unpack_segments(body: bytes) -> list[Segment]:
    return _segments.validate_json(decompressed(body))
