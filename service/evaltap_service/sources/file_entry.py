"""An entry of a file: one record with its position, as each kind of file gives it."""

from datetime import datetime
from typing import Any

from msgspec import Struct

ABANDONED_SECONDS = 3600
"""After this long untouched, a half-written file is reported rather than waited for."""


class FileEntry(Struct):
    """A record, and where it begins."""

    text: bytes
    """What the file is known by. It is also the record, unless `record` is set."""
    line: int
    cursor: int
    """Reading from here gives this entry first: a byte offset, or a count of entries."""
    record: bytes | dict[str, Any] | None = None
    """Empty for an entry that gives none, such as the first piece of a split line."""
    problem: str | None = None
    unfinished: bool = False
    """The entry is broken at the very end of the file, so its writer may not be done."""
    filtered: str | None = None
    """Why it is not for grading, though nothing is wrong with it."""
    time: datetime | None = None
    """When it was written, where the file says so."""
    rewind: tuple[int, int] | None = None
    """An earlier cursor and its line, where reading must start to make sense of this entry."""
    shares_line: bool = False
    """An earlier entry begins on the same line, as in a JSON array without line breaks."""
    is_remainder: bool = False
    """The entry is made of earlier ones that the file never completes, so it marks no position."""


class UnreadableFile(Exception):
    pass


def cut_off(name: str) -> UnreadableFile:
    return UnreadableFile(
        f"{name} is cut off, so its end cannot be read; put a whole copy in its place, or remove it"
    )
