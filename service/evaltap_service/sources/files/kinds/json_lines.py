"""JSON Lines, and any other text with a record on each line."""

import codecs
import io
from collections.abc import Iterator

from evaltap.formats.reader import MAX_RECORD_BYTES, TOO_LARGE
from evaltap_service.sources.container_output import is_object
from evaltap_service.sources.file_entry import FileEntry
from evaltap_service.sources.files.content import BUFFER_BYTES
from evaltap_service.sources.files.kinds.base import FileKind


def lines(stream: io.BufferedReader, offset: int, first_line: int) -> Iterator[FileEntry]:
    if stream.seekable():
        stream.seek(offset)
    else:
        for done in range(0, offset, BUFFER_BYTES):
            stream.read(min(BUFFER_BYTES, offset - done))
    for number, text in enumerate(
        iter(lambda: stream.readline(MAX_RECORD_BYTES + 2), b""), first_line
    ):
        entry = FileEntry(text.removeprefix(codecs.BOM_UTF8), number, offset)
        offset += len(text)
        if not text.endswith(b"\n"):
            if len(text) > MAX_RECORD_BYTES:
                entry.text, entry.problem = text[:4096], TOO_LARGE
                while text and not text.endswith(b"\n"):
                    offset += len(text := stream.readline(BUFFER_BYTES))
            elif not is_object(entry.text):
                entry.unfinished = True
        if entry.text and not entry.text.isspace():
            yield entry


JSON_LINES = FileKind(
    recognises=lambda _: True, read=lambda file, cursor, line: lines(file.stream, cursor, line)
)
