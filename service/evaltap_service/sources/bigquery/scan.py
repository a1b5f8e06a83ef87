"""Read by the time column: count the rows in cells of time, and fetch the cells that changed."""

import logging
from collections import Counter
from collections.abc import Iterator
from datetime import UTC, datetime
from itertools import accumulate, groupby

from google.cloud import bigquery

from evaltap_service.base import clock
from evaltap_service.base.clock import DAY, HOUR
from evaltap_service.sources.bigquery.client import Client, Result, TooLarge
from evaltap_service.sources.bigquery.position import LATE_SECONDS, HandOver, Position, cell_of
from evaltap_service.sources.bigquery.rows import pages
from evaltap_service.sources.bigquery.sql import CELL_SECONDS, Queries, Query
from evaltap_service.sources.records import Batch

log = logging.getLogger(__name__)

SORTED_ROWS = 10_000
"""BigQuery is asked to sort no more than this."""
_END_OF_TIME = datetime(9000, 1, 1, tzinfo=UTC).timestamp()


class Scan:
    def __init__(self, client: Client, queries: Queries, position: Position, *, live: bool) -> None:
        """Only a `live` scan looks for rows that came too late."""
        self._client, self._queries, self._position, self._live = client, queries, position, live
        self._mark = position.mark
        self._counted: dict[int, bigquery.Row] = {}
        self._unread = 0
        self._results: list[tuple[float, float]] = []

    def read(self, end: float) -> Iterator[Batch]:
        yield from self._read(end, closing=True)
        # The watermark follows the newest row, so a stalled loader loses nothing for a day.
        yield self._position.advance(end - DAY)

    def read_for_the_last_time(self) -> Iterator[Batch]:
        """Read all that `APPENDS` will not give, which includes rows dated in the future."""
        if (recent := cell_of(clock.now() - 2 * DAY) * CELL_SECONDS) > self._mark.start:
            yield from self.read(recent)
            self._results.clear()
        # Every mark is kept from here on, since `APPENDS` may give any of these rows again.
        yield from self._read(_END_OF_TIME, closing=False)

    @property
    def hand_over(self) -> HandOver:
        return HandOver(self._results[0][0], self._results[-1][1])

    def _read(self, end: float, *, closing: bool) -> Iterator[Batch]:
        mark = self._mark
        lost = self._count(end)
        if lost:
            yield self._position.save(Batch(lost=lost))
        counts = {c: self._rows_in(c) for c in sorted(self._counted) if c >= cell_of(mark.start)}
        changed = [cell for cell, rows in counts.items() if mark.counts.get(cell) != rows]
        self._unread = sum(max(0, counts[cell] - mark.counts.get(cell, 0)) for cell in changed)
        for cells in self._steps(changed):
            yield from self._read_cells(cells, end)
            newest = cells[-1] * CELL_SECONDS
            yield self._position.advance(newest) if closing else self._position.save(Batch())

    def _count(self, end: float) -> int:
        """Gives the number of rows that have come too late to be read."""
        mark, now = self._mark, clock.now()
        is_due = now - mark.all_recounted >= DAY
        since = self._position.recount_from(LATE_SECONDS if is_due else DAY)
        if self._live and since < mark.start:
            try:
                self._counted = self._counts(since, end)
            except TooLarge as error:
                log.warning("rows later than `look_back` could not be counted: %s", error)
            else:
                mark.all_recounted = now if is_due else mark.all_recounted
                return self._position.recount(since, {c: self._rows_in(c) for c in self._counted})
        self._counted = self._counts(mark.start, end)
        return 0

    def _counts(self, start: float, end: float) -> dict[int, bigquery.Row]:
        try:
            return {row["cell"]: row for row in self._run(self._queries.counts(start, end)).rows}
        except TooLarge:
            if (length := min(end, clock.now()) - start) <= HOUR:
                raise
        middle = cell_of(start + length / 2) * CELL_SECONDS
        return self._counts(start, middle) | self._counts(middle, end)

    def _steps(self, changed: list[int]) -> Iterator[list[int]]:
        """The cells for each query. An interrupted read resumes at one of these."""
        is_first = self._position.is_new
        for _, grouped in groupby(changed, lambda cell: self._queries.step(cell * CELL_SECONDS)):
            cells = list(grouped)
            few = sum(rows <= SORTED_ROWS for rows in accumulate(map(self._rows_in, cells))) or 1
            # A large result is fetched whole before it is used, and a preview wants only its start.
            yield from filter(None, (cells[:few], cells[few:]) if is_first else (cells,))
            is_first = False

    def _read_cells(self, cells: list[int], end: float) -> Iterator[Batch]:
        start = max(self._mark.start, cells[0] * CELL_SECONDS)
        stop = min(end, (cells[-1] + 1) * CELL_SECONDS)
        spanned = [row for cell, row in self._counted.items() if cells[0] <= cell <= cells[-1]]
        ordered = sum(row["row_count"] for row in spanned) <= SORTED_ROWS
        extents = self._queries.counted_extents(start, spanned)
        try:
            result = self._run(self._queries.rows(start, stop, extents, ordered=ordered))
        except TooLarge:
            if len(cells) == 1:
                raise
            for half in cells[: len(cells) // 2], cells[len(cells) // 2 :]:
                yield from self._read_cells(half, end)
                yield self._position.save(Batch())
            return
        # More may have come since the count, so what is remembered is what was fetched.
        fetched = Counter(dict.fromkeys(cells, 0))
        for page in pages(result.rows, self._queries.columns.guessed, ordered=ordered):
            fetched.update(cell_of(row.time) for row in page)
            rows = {row.mark(): row for row in page}
            for key in self._position.marked(list(rows)):
                del rows[key]
            if rows:
                self._unread = max(0, self._unread - len(rows))
                marks = {key: row.time for key, row in rows.items()}
                yield self._position.batch([r.record for r in rows.values()], marks, self._unread)
        self._mark.counts.update(fetched)

    def _rows_in(self, cell: int) -> int:
        return int(self._counted[cell]["row_count"])

    def _run(self, query: Query) -> Result:
        result = self._client.run(query)
        self._results.append((result.began, result.ended))
        return result
