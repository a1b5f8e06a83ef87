"""Export the store's verdicts to a file, a page at a time."""

import csv
import os
from collections.abc import Callable, Iterator
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

import msgspec

from evaltap import jsontext
from evaltap.errors import EvaltapError
from evaltap.spreadsheets import as_cell
from evaltap_service.db.store import Store
from evaltap_service.record.rows import Line
from evaltap_service.sinks import verdict_lines
from evaltap_service.sinks.verdict_lines import COLUMNS

Pages = Iterator[list[Line]]

_ROW_GROUP = 50_000
"""Parquet's writer holds one in memory."""
_EPOCH = datetime.fromtimestamp(0, UTC)


def export(store: Store, path: Path, since: datetime | None) -> int:
    """Returns how many verdicts it wrote. An earlier file is replaced only by a whole one."""
    if not (write := _WRITERS.get(path.suffix.lower())):
        raise EvaltapError(f"cannot tell the format of {path}; end it in {', '.join(_WRITERS)}")
    count = 0

    def counted(pages: Pages) -> Pages:
        nonlocal count
        for page in pages:
            count += len(page)
            yield page

    unfinished = path.with_name(f".{path.name}.{os.getpid()}.part")
    try:
        unfinished.touch()
        try:
            with store.reading() as connection:
                start = since.timestamp() if since else None
                write(unfinished, counted(verdict_lines.pages(connection, start)))
            unfinished.replace(path)
        finally:
            unfinished.unlink(missing_ok=True)
    except OSError as error:
        raise EvaltapError(f"cannot write {path}: {error.strerror or error}") from error
    return count


def _write_json_lines(path: Path, pages: Pages) -> None:
    with path.open("wb") as file:
        file.writelines(map(msgspec.json.Encoder().encode_lines, pages))


def _write_csv(path: Path, pages: Pages) -> None:
    # Without a byte order mark, Excel does not read it as UTF-8.
    with path.open("w", encoding="utf-8-sig", newline="") as file:
        # Where Excel splits at semicolons, a formula could start in the middle of unquoted text.
        writer = csv.writer(file, quoting=csv.QUOTE_NONNUMERIC)
        writer.writerow(COLUMNS)
        for page in pages:
            writer.writerows([_cell(line[n], kind) for n, kind in COLUMNS.items()] for line in page)


def _cell(value: Any, kind: str) -> Any:
    if kind == "json":
        return jsontext.dumps(value)
    return as_cell(value) if kind == "text" and value else value


def _write_parquet(path: Path, pages: Pages) -> None:
    from arro3.core import Array, DataType, Field, RecordBatch, RecordBatchReader, Schema
    from arro3.io import write_parquet

    text, time = DataType.string(), DataType.timestamp("us", tz="UTC")
    types = {"text": text, "json": text, "number": DataType.float64(), "time": time}
    schema = Schema([Field(name, types[kind]) for name, kind in COLUMNS.items()])
    failures: list[BaseException] = []

    def column(values: list[Any], kind: str) -> Array:
        if kind == "time":
            ticks = [(datetime.fromisoformat(v) - _EPOCH) // timedelta.resolution for v in values]
            return Array(ticks, DataType.int64()).cast(time)
        return Array([*map(jsontext.dumps, values)] if kind == "json" else values, types[kind])

    def batches() -> Iterator[RecordBatch]:
        try:
            for page in pages:
                columns = [column([line[n] for line in page], k) for n, k in COLUMNS.items()]
                yield RecordBatch(columns, schema=schema)
        except (Exception, KeyboardInterrupt) as error:  # the writer would turn it into mere text
            failures.append(error)

    reader = RecordBatchReader.from_batches(schema, batches())
    try:
        write_parquet(reader, path, compression="snappy", max_row_group_size=_ROW_GROUP)
    except Exception as error:  # it has no class of its own for a full disk
        raise OSError(str(error)) from error
    if failures:
        raise failures[0]


_WRITERS: dict[str, Callable[[Path, Pages], None]] = {
    ".jsonl": _write_json_lines,
    ".csv": _write_csv,
    ".parquet": _write_parquet,
}
