"""OTLP protobuf: one bare message, or the Collector's file of messages that follow their lengths."""

from collections.abc import Iterator

from evaltap.formats.reader import MAX_RECORD_BYTES, TOO_LARGE
from evaltap_service.sources.file_entry import FileEntry
from evaltap_service.sources.files.kinds.base import FileKind, LogFile


def _read(file: LogFile, _cursor: int, _line: int) -> Iterator[FileEntry]:
    stream = file.stream
    if stream.peek(1).startswith(b"\n"):
        yield FileEntry(stream.read(MAX_RECORD_BYTES + 1), 1, 0)
        return
    for count, prefix in enumerate(iter(lambda: stream.read(4), b"")):
        length = int.from_bytes(prefix)
        text = stream.read(min(length, MAX_RECORD_BYTES))
        if len(prefix) < 4 or len(text) < length:
            problem = TOO_LARGE if length > MAX_RECORD_BYTES else "the file is cut off"
            yield FileEntry(text[:4096], count + 1, count, None, problem, True)
            return
        yield FileEntry(text, count + 1, count)


PROTOBUF = FileKind(recognises=lambda file: bool(file.suffixes & {".pb", ".binpb"}), read=_read)
