"""How far a table has been read.

A scan and `APPENDS` keep the same counts and marks, so either can go on where the other stopped.
"""

from collections import Counter, deque
from collections.abc import Mapping

import msgspec

from evaltap_service.base import clock
from evaltap_service.base.clock import DAY, HOUR
from evaltap_service.sources.base import Bookmarks, Positions
from evaltap_service.sources.bigquery.sql import CELL_SECONDS
from evaltap_service.sources.records import Batch, RawRecord

OVERLAP_SECONDS = 60
"""`APPENDS` is asked for this much again, in case a write shows only a moment after its time."""
LATE_SECONDS = 7 * DAY
"""For so long behind the look-back, a scan notices rows that came too late."""
_UNSAVED_BATCHES = 100
"""More than reading runs ahead of saving."""


class HandOver(msgspec.Struct):
    """When the last scan ran. It may or may not have seen the rows that arrived meanwhile."""

    began: float
    ended: float


class Cursor(msgspec.Struct):
    table: str
    """With the time of its creation, since a table that is made again has a new history."""
    arrived: float
    """The rows that were written before this have been read."""
    hand_over: HandOver | None


class Loss(msgspec.Struct):
    rows: int
    since: float
    until: float
    found: float


class Watermark(msgspec.Struct, omit_defaults=True):
    start: float
    """A scan does not read rows dated before this."""
    counts: dict[int, int]
    """The rows that have been read in each cell of time since then."""
    closed: dict[int, int] = {}
    """The rows that are accounted for in each hour before then."""
    counted_from: float = 0
    basis: str = ""
    """`closed` knows nothing of the time before `counted_from`, or of another `Queries.basis`."""
    all_recounted: float = 0
    """When all of `closed` was last compared with the table."""
    loss: Loss | None = None
    cursor: Cursor | None = None
    """Set while the table is read with `APPENDS`."""


class Position:
    def __init__(self, bookmarks: Bookmarks, first: float, look_back: float, basis: str) -> None:
        """`first` is where to start if nothing has been read."""
        self._positions, self._look_back = Positions(bookmarks), look_back
        self._bookmarks = bookmarks
        self._latest_marks: deque[dict[bytes, float]] = deque(maxlen=_UNSAVED_BATCHES)
        stored = self._positions.current.get("watermark")
        self.is_new = stored is None
        self.mark = msgspec.json.decode(stored, type=Watermark) if stored else Watermark(first, {})
        if self.mark.basis != basis:
            self.mark.basis, self.mark.closed, self.mark.counted_from = basis, {}, self.mark.start
            if self.mark.cursor:
                self.count_afresh()

    def marked(self, keys: list[bytes]) -> set[bytes]:
        """The keys that are marked in the store, or are on their way to it."""
        wanted = set(keys)
        unsaved = (marks.keys() & wanted for marks in self._latest_marks)
        return self._bookmarks.marked(keys).union(*unsaved)

    def batch(self, records: list[RawRecord], marks: dict[bytes, float], lag: int) -> Batch:
        self._latest_marks.append(marks)
        return Batch(records, marks=marks, lag=lag)

    def count_afresh(self) -> None:
        """For when the counts so far may be short, so that rows would seem to have come late."""
        self.mark.closed = {}
        self.mark.counted_from = (cell_of(clock.now()) + 1) * CELL_SECONDS

    def add(self, time: float) -> None:
        """Count a row that has been read."""
        mark = self.mark
        if time >= mark.start:
            mark.counts[cell_of(time)] = mark.counts.get(cell_of(time), 0) + 1
        elif time >= max(mark.counted_from, self._first_hour * HOUR):
            mark.closed[int(time // HOUR)] = mark.closed.get(int(time // HOUR), 0) + 1

    def save(self, batch: Batch) -> Batch:
        return self._positions.move(batch, "watermark", msgspec.json.encode(self.mark).decode())

    def advance(self, newest: float) -> Batch:
        """Close the cells that are more than the look-back behind `newest`."""
        mark = self.mark
        mark.start = max(mark.start, cell_of(newest - self._look_back) * CELL_SECONDS)
        closed = Counter(mark.closed) + self._by_hour(mark.counts)
        mark.closed = {hour: rows for hour, rows in closed.items() if hour >= self._first_hour}
        mark.counts = {c: rows for c, rows in mark.counts.items() if c >= cell_of(mark.start)}
        rereads_from = mark.cursor.arrived - OVERLAP_SECONDS if mark.cursor else mark.start
        return self.save(Batch(forget_marks_before=min(mark.start, rereads_from)))

    def recount_from(self, reach: float) -> float:
        """Where to start counting, to check that much of the closed time."""
        mark = self.mark
        return min(mark.start, max(mark.counted_from, (mark.start - reach) // HOUR * HOUR))

    def recount(self, since: float, counts: Mapping[int, int]) -> int:
        """Take the table's counts of the closed time from `since` on. Gives the rows it gained."""
        mark, now = self.mark, clock.now()
        found = self._by_hour(counts)
        gained = found - Counter(mark.closed)
        mark.closed = {h: rows for h, rows in mark.closed.items() if h < since // HOUR} | found
        if gained:
            loss = Loss(gained.total(), min(gained) * HOUR, (max(gained) + 1) * HOUR, now)
            if earlier := self.recent_loss():
                loss.rows += earlier.rows
                loss.since = min(loss.since, earlier.since)
                loss.until = max(loss.until, earlier.until)
            mark.loss = loss
        return gained.total()

    def recent_loss(self) -> Loss | None:
        loss = self.mark.loss
        return loss if loss and clock.now() - loss.found < DAY else None

    @property
    def _first_hour(self) -> int:
        return int((self.mark.start - LATE_SECONDS) // HOUR)

    def _by_hour(self, counts: Mapping[int, int]) -> Counter[int]:
        """The counts of the closed cells, summed by hour."""
        hours: Counter[int] = Counter()
        for cell, rows in counts.items():
            if cell_of(self.mark.counted_from) <= cell < cell_of(self.mark.start):
                hours[cell * CELL_SECONDS // HOUR] += rows
        return hours


def cell_of(time: float) -> int:
    return int(time // CELL_SECONDS)
