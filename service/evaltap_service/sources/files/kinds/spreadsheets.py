"""The rows of a CSV file, as records."""

import io
import re
from collections.abc import Iterator

from evaltap.formats.mapping import NESTED_FIELDS
from evaltap.formats.options import ReadOptions
from evaltap.formats.paths import plain_name
from evaltap.formats.reader import MAX_RECORD_BYTES, TOO_LARGE
from evaltap.formats.registry import FORMATS
from evaltap.spreadsheets import RepeatedColumn, nested, rows_in
from evaltap_service.sources.file_entry import FileEntry, UnreadableFile
from evaltap_service.sources.files.kinds.base import FileKind, LogFile


def _recognises(file: LogFile) -> bool:
    if file.suffixes & {".csv", ".tsv"}:
        return True
    if file.suffixes & {".json", ".jsonl", ".ndjson", ".log"} or file.options.own_function:
        return False
    has_objects = re.search(rb'(?m)^\s*\{\s*"[^"]|^[^"\n]* \{"', file.head)
    return not has_objects and bool(re.search(rb"[,;\t]|^sep=", file.head))


def _read(file: LogFile, _cursor: int, _line: int) -> Iterator[FileEntry]:
    text = io.TextIOWrapper(file.stream, encoding="utf-8-sig", newline="")
    try:
        for count, row in enumerate(rows_in(_lines(text), _known_columns(file.options))):
            record = nested(row.cells, NESTED_FIELDS) if row.cells or not row.problem else None
            entry = FileEntry(
                row.text.encode(), row.line, count, record, row.problem, row.unfinished
            )
            if not (row.problem or any(row.cells.values())):
                entry.filtered = "it has values only in columns with no name"
            yield entry
    except RepeatedColumn as error:
        raise UnreadableFile(str(error)) from error
    finally:
        if not text.closed:
            text.detach()  # or it would close the caller's file


def _lines(text: io.TextIOWrapper) -> Iterator[str]:
    while line := text.readline(MAX_RECORD_BYTES + 1):
        if len(line) > MAX_RECORD_BYTES:
            # With its quotes unread, there is no telling where the next row starts.
            raise OSError(TOO_LARGE)
        yield line


def _known_columns(options: ReadOptions) -> set[str]:
    mapped = set(map(plain_name, options.keys_read))
    return mapped | {plain_name(column) for each in FORMATS.values() for column in each.columns}


CSV = FileKind(_recognises, _read)
