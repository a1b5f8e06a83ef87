"""Tell which kind a file is, and give the entries in it."""

import codecs
import io
import zlib
from collections.abc import Iterator
from pathlib import Path, PurePath

from evaltap.formats.options import ReadOptions
from evaltap_service.sources.file_entry import FileEntry, UnreadableFile
from evaltap_service.sources.files.content import BUFFER_BYTES, content_of
from evaltap_service.sources.files.kinds.base import LogFile
from evaltap_service.sources.files.kinds.containers import CONTAINER_LOG
from evaltap_service.sources.files.kinds.json_documents import JSON_DOCUMENTS
from evaltap_service.sources.files.kinds.json_lines import JSON_LINES
from evaltap_service.sources.files.kinds.parquet import PARQUET
from evaltap_service.sources.files.kinds.protobuf import PROTOBUF
from evaltap_service.sources.files.kinds.refusals import refusal
from evaltap_service.sources.files.kinds.spreadsheets import CSV
from evaltap_service.sources.files.listing import live_name

KINDS = {
    "Parquet": PARQUET,
    "OTLP protobuf": PROTOBUF,
    "container log": CONTAINER_LOG,
    "JSON documents": JSON_DOCUMENTS,
    "CSV": CSV,
    "JSON Lines": JSON_LINES,
}
"""The first that recognises a file reads it. The last takes any."""


def entries(
    file: io.BufferedReader, name: str, options: ReadOptions, cursor: int = 0, line: int = 1
) -> Iterator[FileEntry]:
    """The entries from `cursor`, which is on `line`."""
    try:
        log = _log_file(file, name, options)
        if cause := refusal(log):
            raise UnreadableFile(f"{name} {cause}")
        kind = next(kind for kind in KINDS.values() if kind.recognises(log))
        for entry in kind.read(log, cursor, line):
            if entry.cursor >= cursor:
                yield entry
    except UnicodeError as error:
        raise UnreadableFile(f"{name} is not UTF-8 text; save it as UTF-8") from error
    except EOFError:
        yield FileEntry(
            b"", line, cursor, problem="the compressed file is cut off", unfinished=True
        )
    except (OSError, zlib.error) as error:
        raise UnreadableFile(f"cannot read {name}: {error}; repair it, or remove it") from error


def _log_file(file: io.BufferedReader, name: str, options: ReadOptions) -> LogFile:
    stream = content_of(file)
    if file.peek(2) == b"\x1f":  # half of what a gzip file starts with
        raise EOFError
    return LogFile(
        name=name,
        path=None if isinstance(file.name, int) else Path(file.name),
        suffixes={suffix.lower() for suffix in PurePath(live_name(name)).suffixes},
        stream=stream,
        head=stream.peek(BUFFER_BYTES).removeprefix(codecs.BOM_UTF8),
        options=options,
    )
