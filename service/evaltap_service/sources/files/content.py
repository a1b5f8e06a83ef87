"""The bytes of a file, unpacked if it is compressed with gzip or Zstandard."""

import gzip
import io
import zlib
from contextlib import suppress
from pathlib import Path
from typing import Any

import zstandard

from evaltap.formats.reader import TOO_LARGE
from evaltap_service.sources.file_entry import UnreadableFile

MAX_UNPACKED_LINE_BYTES = 1024 * 1024 * 1024
MAX_LINES_A_PACKED_BYTE = 25
BUFFER_BYTES = 256 * 1024
_GZIP, _ZSTANDARD = b"\x1f\x8b", b"\x28\xb5\x2f\xfd"
_ZSTANDARD_STEP = 1024
"""So many packed bytes are unpacked at a time, which bounds what a bomb can give at once."""


class _ZstandardFile:
    """As `GzipFile`, which tells a file that is cut off from one that has ended."""

    def __init__(self, packed: io.BufferedReader) -> None:
        self._packed, self._ready = packed, memoryview(b"")
        self._frame = zstandard.ZstdDecompressor().decompressobj()

    def read1(self, size: int) -> bytes:
        while size and not self._ready:
            packed = self._frame.unused_data if self._frame.eof else b""
            if not (packed := packed or self._packed.read(_ZSTANDARD_STEP)):
                if self._frame.eof:
                    break
                raise EOFError
            if self._frame.eof:
                self._frame = zstandard.ZstdDecompressor().decompressobj()
            try:
                self._ready = memoryview(self._frame.decompress(packed))
            except zstandard.ZstdError as error:
                raise OSError(str(error)) from error
        given, self._ready = self._ready[:size], self._ready[size:]
        return bytes(given)


class _Unpacked(io.RawIOBase):
    """Gives all that lies before a break in a compressed file, and then raises.

    Refuses a bomb: lines so short that they cannot be records, or one that never ends.
    """

    def __init__(self, packed: io.BufferedReader) -> None:
        self._packed, self._lines, self._unbroken = packed, 0, 0
        is_gzip = _peek(packed).startswith(_GZIP)
        self._file = gzip.GzipFile(fileobj=packed) if is_gzip else _ZstandardFile(packed)
        self._break: Exception | None = None

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data = bytearray()
        try:
            while not self._break and (more := self._file.read1(len(buffer) - len(data))):
                data += more
        except (EOFError, OSError, zlib.error) as error:
            self._break = error
        if self._break and not data:
            raise self._break
        buffer[: len(data)] = data
        self._lines += (lines := data.count(b"\n"))
        self._unbroken = 0 if lines else self._unbroken + len(data)
        if self._lines > MAX_LINES_A_PACKED_BYTE * max(self._packed.tell(), 4096):
            raise OSError(f"it unpacks past the limit of {MAX_LINES_A_PACKED_BYTE} lines a byte")
        if self._unbroken > MAX_UNPACKED_LINE_BYTES:
            raise OSError(
                f"{TOO_LARGE}, and too long to skip: over {MAX_UNPACKED_LINE_BYTES >> 20} MiB unpacked"
            )
        return len(data)


def open_file(path: Path) -> io.BufferedReader:
    try:
        return io.BufferedReader(io.FileIO(path), BUFFER_BYTES)
    except OSError as error:
        raise UnreadableFile(
            f"cannot read {path}: {error.strerror}; check that evaltap's user may read it"
        ) from error


def surplus(one: Path, other: Path) -> bool | None:
    """Whether `one` has more content. None unless either file's is the start of the other's."""
    with suppress(UnreadableFile), open_file(one) as a, open_file(other) as b:
        ours, theirs = content_of(a), content_of(b)
        while head := _peek(ours):
            if not (size := min(len(head), len(_peek(theirs)))):
                return True
            if ours.read(size) != theirs.read(size):
                return None
        return False
    return None


def _peek(stream: io.BufferedReader) -> bytes:
    with suppress(EOFError, OSError, zlib.error):
        return stream.peek()
    return b""


def content_of(file: io.BufferedReader) -> io.BufferedReader:
    is_packed = _peek(file).startswith((_GZIP, _ZSTANDARD))
    return io.BufferedReader(_Unpacked(file), BUFFER_BYTES) if is_packed else file
