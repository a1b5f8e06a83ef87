"""Read by time of arrival with `APPENDS`, which bills only what was written in the range."""

from collections.abc import Iterator

from evaltap_service.base import clock
from evaltap_service.base.clock import DAY, HOUR
from evaltap_service.base.config.sources import BigQuerySource
from evaltap_service.sources.bigquery.client import Client, Refused, TooLarge
from evaltap_service.sources.bigquery.position import OVERLAP_SECONDS, Cursor, Position
from evaltap_service.sources.bigquery.rows import Row, pages
from evaltap_service.sources.bigquery.sql import Queries
from evaltap_service.sources.records import Batch

_SHORTEST_SECONDS = 10
_KINDS = {
    "VIEW": "a view",
    "MATERIALIZED_VIEW": "a materialized view",
    "EXTERNAL": "an external table",
    "SNAPSHOT": "a snapshot",
}


def ruled_out(config: BigQuerySource, queries: Queries) -> str | None:
    """Why `APPENDS` cannot be used, as far as that is known without trying."""
    if not config.use_appends:
        return "`use_appends` is off"
    if config.table.endswith("*"):
        kind = "a wildcard table"
    elif queries.table.clone_definition:
        kind = "a clone"
    else:
        kind = _KINDS.get(queries.table.table_type, "")
    return f"APPENDS cannot read {kind}" if kind else None


def refusal(client: Client, queries: Queries) -> str | None:
    """What a dry run has against it, such as a row access policy that the table has or once had."""
    try:
        client.dry_run(queries.appended(clock.now() - HOUR, None))
    except Refused as error:
        return refused(error)
    return None


def refused(error: Refused) -> str:
    return f"APPENDS was refused ({error})"


class Appends:
    def __init__(
        self, client: Client, queries: Queries, position: Position, cursor: Cursor
    ) -> None:
        self._client, self._queries = client, queries
        self._position, self._cursor = position, cursor

    def read(self) -> Iterator[Batch]:
        """Raises Refused once the cursor has left the table's time travel window."""
        start = self._cursor.arrived - OVERLAP_SECONDS
        # An end in the future is an error, so ours keeps well clear, whatever the two clocks say.
        while (end := start + DAY) < clock.now() - HOUR:
            yield from self._read(start, end)
            start = end
        yield from self._read(start, None)

    def _read(self, start: float, end: float | None) -> Iterator[Batch]:
        position, cursor = self._position, self._cursor
        try:
            result = self._client.run(self._queries.appended(start, end))
        except TooLarge:
            if (length := (end or clock.now()) - start) <= _SHORTEST_SECONDS:
                raise
            yield from self._read(start, middle := start + length / 2)
            yield from self._read(middle, end)
            return
        left, newest = result.rows.total_rows or 0, 0.0
        for page in pages(result.rows, self._queries.columns.guessed, ordered=False):
            left -= len(page)
            # A row dated in the future must not drag the watermark.
            newest = max(newest, *(min(row.time, row.arrival) for row in page))
            if rows := self._unread(page):
                yield position.save(self._batch(rows, left))
        cursor.arrived = max(cursor.arrived, end or result.began)
        if cursor.hand_over and cursor.arrived - OVERLAP_SECONDS > cursor.hand_over.ended:
            cursor.hand_over = None
        if cursor.hand_over:  # the scan's marks are still needed
            batch = position.save(Batch())
        else:
            batch = position.advance(max(newest, cursor.arrived - DAY))
        batch.lag = 0
        yield batch

    def _unread(self, page: list[Row]) -> list[Row]:
        marked = self._position.marked([row.arrival_mark() for row in page])
        rows = [row for row in page if row.arrival_mark() not in marked]
        if not (scan := self._cursor.hand_over):
            return rows
        scanned = self._position.marked([row.mark() for row in rows if row.arrival <= scan.ended])

        def was_scanned(row: Row) -> bool:
            if row.time < self._position.mark.start:
                return row.arrival < scan.began  # and so was read, counted as lost, or not wanted
            return row.arrival <= scan.ended and row.mark() in scanned

        return [row for row in rows if not (row.is_dated and was_scanned(row))]

    def _batch(self, rows: list[Row], lag: int) -> Batch:
        marks = {row.arrival_mark(): row.arrival for row in rows}
        dated = [row for row in rows if row.is_dated]
        for row in dated:
            self._position.add(row.time)
        # A scan numbers all the copies of a row, so each takes the first number that is free.
        waiting = [(row, row.copy) for row in dated if row.time >= self._position.mark.start]
        while waiting:
            taken = self._position.marked([row.mark(copy) for row, copy in waiting])
            trying, waiting = waiting, []
            for row, copy in trying:
                if (key := row.mark(copy)) in taken or key in marks:
                    waiting.append((row, copy + 1))
                else:
                    marks[key] = row.time
        return self._position.batch([row.record for row in rows], marks, lag)
