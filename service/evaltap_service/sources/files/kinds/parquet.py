"""Parquet files, a few rows at a time."""

import io
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta
from typing import TYPE_CHECKING, Any
from uuid import UUID

import msgspec

from evaltap_service.sources.file_entry import FileEntry, UnreadableFile
from evaltap_service.sources.files.kinds.base import FileKind, LogFile

if TYPE_CHECKING:  # arro3 is imported late, so that other logs do not wait for it
    from arro3.core import RecordBatch

_MAGIC = b"PAR1"
_START = re.compile(_MAGIC + rb"(?![ -~\t\r\n])")  # text may start with these letters too
_BATCH_ROWS = 64
"""Few, since one row may hold megabytes."""


def _read(file: LogFile, cursor: int, line: int) -> Iterator[FileEntry]:
    if not file.stream.seekable():
        raise UnreadableFile(
            f"{file.name} is gzipped Parquet; unpack it, as Parquet has compression of its own"
        )
    if not _has_footer(file):
        problem = "the Parquet file is cut off, or still being written"
        yield FileEntry(b"", line, cursor, problem=problem, unfinished=True)
        return
    for count, text in enumerate(_rows(file, cursor), cursor):
        yield FileEntry(text, count + 1, count)


def _has_footer(file: LogFile) -> bool:
    """A writer adds it last, and no row can be found without it."""
    is_past_start = file.stream.seek(-len(_MAGIC), os.SEEK_END) > 0
    return is_past_start and file.stream.read() == _MAGIC


def _rows(file: LogFile, skipped: int) -> Iterator[bytes]:
    # Imported here, so that only those who read Parquet load its 30 MB.
    from arro3.io import read_parquet

    with _reporting_damage():
        reader = read_parquet(file.stream, batch_size=_BATCH_ROWS)
        names = reader.schema.names
    if repeated := {name for name in names if names.count(name) > 1}:
        raise UnreadableFile(f"{file.name} has the column `{min(repeated)}` twice; rename one")
    with _reporting_damage():
        for batch in reader:
            if skipped < batch.num_rows:
                yield from json_rows(batch)[skipped:]
            skipped = max(0, skipped - batch.num_rows)


@contextmanager
def _reporting_damage() -> Iterator[None]:
    """arro3 raises a bare Exception, or for a panic a BaseException that cannot be imported."""
    try:
        yield
    except BaseException as error:
        if isinstance(error, Exception) or type(error).__name__ == "PanicException":
            raise OSError(f"its Parquet data is damaged or not supported ({error})") from error
        raise


PARQUET = FileKind(recognises=lambda file: bool(_START.match(file.head)), read=_read)


_encode = msgspec.json.Encoder(decimal_format="number").encode
_SPELT_OTHERWISE = re.compile("Binary|Duration")
"""Arrow's writer gives these as hex and as `PT1.5S`. Only a type's name shows what is nested in it."""


def json_rows(batch: "RecordBatch") -> list[bytes]:
    """A null in a struct is left out: it pads a field that only other rows have."""
    columns = [_members(batch.select([index])) for index in range(batch.num_columns)]
    return [b"{%b}" % b",".join(members) for members in zip(*columns, strict=True)]


def _members(column: "RecordBatch") -> list[bytes]:
    """`"name":value` for each row of a batch that has one column."""
    from arro3.core import DataType
    from arro3.io import write_ndjson

    field = column.schema.field(0)
    key = _encode(field.name) + b":"
    if not _SPELT_OTHERWISE.search(str(field.type)):
        with suppress(Exception):  # it refuses a map whose keys are not text
            write_ndjson(column, written := io.BytesIO(), explicit_nulls=False)
            return [line[1:-1] or key + b"null" for line in written.getvalue().split(b"\n")[:-1]]
    values: list[Any] = list(column.column(0).to_pylist())
    if field.type == DataType.binary(16):  # how Parquet stores a UUID
        values = [value and UUID(bytes=value) for value in values]
    elif DataType.is_map(field.type):
        values = [{} if value == [] else value for value in values]
    return [key + _encode(_plain(value)) for value in values]


def _plain(value: Any) -> Any:
    match value:
        case bytes():
            try:
                return value.decode()
            except UnicodeError:
                return value.hex()
        case timedelta():
            return value.total_seconds()
        case dict():
            return {key: _plain(item) for key, item in value.items() if item is not None}
        case [tuple(), *_]:  # a map
            return _plain({str(_plain(key)): item for key, item in value})
        case list():
            return [_plain(item) for item in value]
    return value
