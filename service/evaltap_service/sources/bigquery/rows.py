"""Sort a query's result by time, and hash and number its rows so that a reread is recognised."""

import pickle
import sqlite3
from collections import Counter
from collections.abc import Container, Iterable, Iterator
from contextlib import closing
from datetime import datetime
from itertools import islice
from typing import Any, NamedTuple

import msgspec
from google.cloud import bigquery

from evaltap.hashing import digest
from evaltap_service.base.errors import Unavailable
from evaltap_service.sources.base import BATCH_RECORDS
from evaltap_service.sources.bigquery.sql import ARRIVAL, TIME
from evaltap_service.sources.records import RawRecord


class Row(NamedTuple):
    record: RawRecord
    content: str
    """A hash of its time and its columns."""
    copy: int
    """Equal rows in a result are told apart by their number, from 1."""
    arrival: float = 0
    """When it was written, if it came from `APPENDS`."""
    arrival_copy: int = 1
    """The row's number among the equal rows that were written at that instant."""
    is_dated: bool = True

    @property
    def time(self) -> float:
        return self.record.time.timestamp()

    def mark(self, copy: int | None = None) -> bytes:
        """Says to a scan that the row has been read."""
        return digest("row mark", self.content, str(copy or self.copy))

    def arrival_mark(self) -> bytes:
        """Says so to `APPENDS`, which sees only the latest copies of a row."""
        return digest("arrival mark", self.content, repr(self.arrival), str(self.arrival_copy))


class _Fetched(NamedTuple):
    time: datetime
    arrival: float
    is_dated: bool
    values: dict[str, Any]


def pages(
    result: Iterable[bigquery.Row], guessed: Container[str], *, ordered: bool
) -> Iterator[list[Row]]:
    """`ordered` says whether the query has sorted them.

    The `guessed` columns are no part of a row's name, or stored marks would not match its rows.
    """
    fetched = map(_fetched, result)
    rows = _numbered(fetched if ordered else _sorted(fetched), guessed)
    while page := list(islice(rows, BATCH_RECORDS)):
        yield page


def _fetched(row: bigquery.Row) -> _Fetched:
    values: dict[str, Any] = dict(row.items())
    time, arrival = values.pop(TIME), values.pop(ARRIVAL, None)
    values = msgspec.to_builtins(values, builtin_types=(bytes,), enc_hook=str)
    return _Fetched(time or arrival, arrival.timestamp() if arrival else 0, bool(time), values)


def _sorted(rows: Iterable[_Fetched]) -> Iterator[_Fetched]:
    """BigQuery sorts on one worker, which a large result overwhelms."""
    try:
        # A database with no name is private, and spills to a temporary file only if it is large.
        with closing(sqlite3.connect("", check_same_thread=False)) as spool:
            spool.execute("CREATE TABLE fetched (time REAL, arrival REAL, row BLOB)")
            spool.execute("CREATE INDEX by_time ON fetched (time, arrival)")
            packed = ((row.time.timestamp(), row.arrival, pickle.dumps(row)) for row in rows)
            spool.executemany("INSERT INTO fetched VALUES (?, ?, ?)", packed)
            for (row,) in spool.execute("SELECT row FROM fetched ORDER BY time, arrival"):
                yield pickle.loads(row)
    except sqlite3.OperationalError as error:
        raise Unavailable(
            f"BigQuery's rows could not be sorted in a temporary file: {error}; "
            "point TMPDIR at a disk with room for a day of them"
        ) from error


def _numbered(rows: Iterable[_Fetched], guessed: Container[str]) -> Iterator[Row]:
    copies: Counter[tuple[str, float | None]] = Counter()
    previous = None
    for time, arrival, is_dated, values in rows:
        named_by = {name: value for name, value in values.items() if name not in guessed}
        encoded = msgspec.json.encode(named_by, order="sorted").decode()
        content = digest("row", time.isoformat(), encoded).hex()
        if time != previous:
            copies, previous = Counter(), time
        copies.update([(content, None), (content, arrival)])
        record = RawRecord(values, f"row:{content}", time)
        yield Row(
            record, content, copies[content, None], arrival, copies[content, arrival], is_dated
        )
