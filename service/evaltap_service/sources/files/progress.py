"""What is stored about each log: how to recognise it, and how far it has been read.

A log is a series of records. Rotation moves it from file to file, and for a while it is in two.
"""

import os
from collections import Counter
from collections.abc import Iterable, Iterator
from hashlib import blake2b
from itertools import count
from pathlib import Path

import msgspec
from msgspec import Struct

from evaltap.hashing import digest
from evaltap.jsontext import encodable
from evaltap_service.base import clock
from evaltap_service.sources.file_entry import FileEntry

OPENING_RECORDS, CLOSING_RECORDS = 8, 4
FORGOTTEN_SECONDS = 90 * clock.DAY
READ, NAMED = "file ", "named "
"""Positions of the logs that a lane has read, and of those that a backfill has given a name."""


class Anchor(Struct, array_like=True, frozen=True):
    """Recognises an entry again, even if its line has grown since."""

    cursor: int
    line: int
    length: int
    hash: str

    @classmethod
    def of(cls, entry: FileEntry, length: int | None = None) -> "Anchor":
        text = entry.text.rstrip(b"\r\n")[:length]
        return cls(entry.cursor, entry.line, len(text), blake2b(text, digest_size=8).hexdigest())

    def matches(self, entry: FileEntry | None) -> bool:
        return entry is not None and Anchor.of(entry, self.length) == self


class Progress(Struct, omit_defaults=True):
    path: bytes
    """As the system spells it, which need not be UTF-8."""
    inode: int
    modified: float
    first: Anchor
    last: Anchor
    read_to_size: int | None = None
    """The file's size, once all of it has been read."""
    following: tuple[Anchor, ...] = ()
    """The next few after `first`, which tell apart logs that start with the same line."""
    host: str = ""
    """The machine that read it last."""
    grows: bool = False
    """The file has been written to between two sweeps, so an unfinished end is to be expected."""
    gone: float | None = None
    """Since when no file has held the log."""
    loss: str | None = None
    """Why records may have gone with it."""
    rewind: tuple[int, int] | None = None
    """The `rewind` of the entry `last`."""
    remainder: int = -1
    """The cursor of the last remainder that was given, as each later reading finds it again."""
    closing: tuple[Anchor, ...] = ()
    """The last few up to `last`, by which it is known even if its start is cut off."""
    edit_of: str = ""
    """The name that it had before its file was edited, which made it a new log."""

    @property
    def file(self) -> str:
        return os.fsdecode(self.path)

    @property
    def opening(self) -> tuple[Anchor, ...]:
        return (self.first, *self.following)

    @property
    def is_expired(self) -> bool:
        return self.gone is not None and clock.now() - self.gone > FORGOTTEN_SECONDS

    def is_all_of(self, stat: os.stat_result) -> bool:
        return (self.inode, self.modified, self.read_to_size) == (
            stat.st_ino,
            stat.st_mtime,
            stat.st_size,
        )

    def encoded(self) -> str:
        return msgspec.json.encode(self).decode()


def is_an_edit(log: Progress, opening: tuple[Anchor, ...], found: Iterable[FileEntry]) -> bool:
    """Whether the file that has taken the log's place is that log with lines added or removed."""
    at_each_end = log.opening, (*log.closing, log.last)
    lengths = {anchor.length for anchors in at_each_end for anchor in anchors}
    counts: Counter[str] = Counter()
    lines = 0
    for entry in found:
        lines = entry.line
        if len(entry.text.rstrip(b"\r\n")) in lengths:
            counts[Anchor.of(entry).hash] += 1
    if opening[: len(log.opening)] == log.opening and log.following and 2 * lines >= log.last.line:
        return True
    # A line that the file has many times, such as a greeting, shows nothing.
    ends = ({anchor.hash for anchor in anchors} for anchors in at_each_end)
    return any(2 * sum(counts[each] == 1 for each in hashes) > len(hashes) > 1 for hashes in ends)


def stored(positions: dict[str, str], prefix: str) -> dict[str, Progress]:
    return {
        name.removeprefix(prefix): msgspec.json.decode(value, type=Progress)
        for name, value in positions.items()
        if name.startswith(prefix)
    }


def identities_for(path: str, first: Anchor) -> Iterator[str]:
    """Names for a new log. Rotation gives one path many logs, which may even start alike."""
    name = encodable(Path(path).name)
    for attempt in count():
        yield f"{name}@{digest('file', path, first.hash, str(attempt)).hex()[:8]}"
