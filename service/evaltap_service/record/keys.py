"""The keys of conversations and exchanges, and the short hashes by which an outline knows text."""

from functools import lru_cache

from xxhash import xxh3_64_intdigest, xxh3_128_digest

from evaltap.hashing import digest

Said = tuple[int, int]
"""The hashes of a turn's prompt and of its reply."""

_MASK = 2**63 - 1  # PostgreSQL's integers are signed
_ODD = 0x5851F42D4C957F2D


@lru_cache(1024)
def conversation_key(namespace: str, conversation_id: str) -> bytes:
    return digest("conversation", namespace, conversation_id)


def plain_key(namespace: str, exchange_id: str) -> bytes:
    """The key of an exchange that is in no conversation, and the first to have its id.

    It is also the key of the conversation that such an exchange counts as.
    """
    return digest("exchange", namespace, exchange_id)


def key_within(conversation: bytes, number: int) -> bytes:
    """The key of an exchange, or of a further conversation, that a conversation tells by a hash."""
    return xxh3_128_digest(conversation, number)


def address_of(text: bytes, seed: int = 0) -> int:
    return xxh3_64_intdigest(text, seed) >> 1


def hash_of(text: str, seed: int = 0) -> int:
    return xxh3_64_intdigest(text.encode(errors="surrogatepass"), seed) >> 1


def chained(before: int, next_hash: int) -> int:
    """The hash of a series, from that of the series so far. An empty one has 0."""
    return ((before ^ before >> 29) * _ODD + next_hash) & _MASK


def link_name(purpose: str, namespace: str, name: str) -> int:
    """The name under which records of one source find each other."""
    return int.from_bytes(digest(purpose, namespace, name)[:8]) >> 1


def id_hash(key: bytes) -> int:
    """What the index of ids holds, from an id's plain key. A short one keeps the index small."""
    return int.from_bytes(key[:6], signed=True)


def keys_with_id_hash(hashed: int) -> tuple[bytes, bytes]:
    """The lowest and the highest key that have this `id_hash`."""
    start = hashed.to_bytes(6, signed=True)
    return start.ljust(16, b"\0"), start.ljust(16, b"\xff")


def sequel_key(before: Said, said: Said) -> bytes:
    """The tombstone of two turns in a row with no conversation id, which a history may repeat."""
    return digest("sequel", *map(str, (*before, *said)))


def opening_key(said: Said, time: float) -> bytes:
    """The tombstone of a turn that opens a history. It holds for a day, as others may say the same."""
    return digest("opening", *map(str, (*said, int(time // 86_400))))
