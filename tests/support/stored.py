"""What a team's store holds, read without evaltap's own code."""

import zlib
from contextlib import suppress

import msgspec
import zstandard

from evaltap_service.db.features import all_tables


def opened(value):
    """A value, and all that it holds once it is decompressed and unpacked, as bytes."""
    if isinstance(value, str):
        yield value.encode()
    elif isinstance(value, dict | list | tuple):
        for item in [*value, *value.values()] if isinstance(value, dict) else value:
            yield from opened(item)
    elif isinstance(value, bytes | memoryview):
        yield (value := bytes(value))
        for unpack in (zstandard.decompress, zlib.decompress, msgspec.msgpack.decode):
            with suppress(zstandard.ZstdError, zlib.error, ValueError, TypeError):
                yield from opened(unpack(value))


def tables_holding(team, text):
    """The tables that have the text in any column."""
    return {
        name
        for name in all_tables().tables
        if any(text.encode() in each for each in opened(team.sql(f'SELECT * FROM "{name}"')))
    }


def copies_of(team, text):
    """How often the text is among the texts of conversations."""
    bodies = team.sql("SELECT body FROM conversation_texts UNION ALL SELECT body FROM shared_texts")
    plain = (zstandard.decompress(b) if b[:1] == b"\x28" else bytes(b) for (b,) in bodies)
    return sum(body.count(text.encode()) for body in plain)


def files_hold(team, text):
    """Whether it stands, uncompressed, in SQLite's file or its log."""
    return any(text.encode() in path.read_bytes() for path in team.folder.glob(".evaltap/*"))
