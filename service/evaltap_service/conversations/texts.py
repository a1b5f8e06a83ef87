"""Text as it is stored: messages in MessagePack, gathered by address and compressed together."""

import threading
from collections.abc import Iterable

import msgspec
import zstandard

from evaltap.messages import Message

Texts = dict[int, bytes]
"""By address: the messages of a turn, its other fields, a system prompt or tools' definitions."""

_ZSTANDARD = b"\x28\xb5\x2f\xfd"
_WORTH_COMPRESSING = 600


class _Contexts(threading.local):
    """Making one takes longer than using it, and threads may not share it."""

    def __init__(self) -> None:
        self.compressor = zstandard.ZstdCompressor(level=1)
        self.decompressor = zstandard.ZstdDecompressor()


_contexts = _Contexts()
_decode_texts = msgspec.msgpack.Decoder(Texts).decode
encode = msgspec.msgpack.Encoder().encode
decode_messages = msgspec.msgpack.Decoder(list[Message]).decode


def compressed(packed: bytes) -> bytes:
    """`packed` is JSON or MessagePack, so it cannot be mistaken for what is compressed."""
    return _contexts.compressor.compress(packed) if len(packed) > _WORTH_COMPRESSING else packed


def decompressed(body: bytes) -> bytes:
    return _contexts.decompressor.decompress(body) if body.startswith(_ZSTANDARD) else body


def texts_in(bodies: Iterable[bytes]) -> Texts:
    texts: Texts = {}
    for body in bodies:
        texts |= _decode_texts(decompressed(body))
    return texts
