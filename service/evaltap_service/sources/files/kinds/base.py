"""What a kind of file is given, and what it must provide."""

import io
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from evaltap.formats.options import ReadOptions
from evaltap_service.sources.file_entry import FileEntry


@dataclass(frozen=True)
class LogFile:
    name: str
    path: Path | None
    """None for a pipe."""
    suffixes: set[str]
    """In lower case, and without those that rotation adds."""
    stream: io.BufferedReader
    """The content, unpacked, at its start. It is seekable unless the file is gzipped."""
    head: bytes
    """The start of the content, without a byte order mark."""
    options: ReadOptions


@dataclass(frozen=True)
class FileKind:
    recognises: Callable[[LogFile], bool]
    read: Callable[[LogFile, int, int], Iterator[FileEntry]]
    """From a cursor, which is on the line given. A kind that cannot seek may start earlier."""
