"""Read the requests that have been received, as a source."""

from collections.abc import Generator
from datetime import UTC, datetime

from evaltap_service.base.wording import counted
from evaltap_service.conversations.texts import decompressed
from evaltap_service.db.store import Store
from evaltap_service.receiving import stored_requests
from evaltap_service.receiving.stored_requests import POSITION
from evaltap_service.sources.base import BATCH_BYTES, Bookmarks, Positions
from evaltap_service.sources.records import Batch, Range, RawRecord, SourceProblem


class Received:
    def __init__(self, name: str, store: Store) -> None:
        self._name, self._store = name, store
        self._read_from = 0

    def read(self, bookmarks: Bookmarks, within: Range) -> Generator[Batch]:
        positions, is_live = Positions(bookmarks), bookmarks.live_positions() is None
        # A span is sent after it has begun, so no earlier request can hold a wanted one.
        since = within.since.timestamp() if within.since and not is_live else 0
        after = self._read_from = int(positions.current.get(POSITION, 0))
        with self._store.reading() as connection:
            last = stored_requests.last_number(connection, self._name)
        while after < last:
            with self._store.reading() as connection:
                numbers = range(after + 1, last + 1)
                rows = stored_requests.page(connection, self._name, numbers, since, BATCH_BYTES)
            through = rows[-1].number if rows else last
            batch = Batch(lag=last - through, lost=(through - after - len(rows)) * is_live)
            for number, time, body in rows:
                arrived = datetime.fromtimestamp(time, UTC)
                batch.records.append(RawRecord(decompressed(body), f"request/{number}", arrived))
            after = through
            yield positions.move(batch, POSITION, str(through))

    def problems(self) -> list[SourceProblem]:
        return []

    def check(self) -> str:
        with self._store.reading() as connection:
            count = stored_requests.last_number(connection, self._name)
        return f"`evaltap serve` has received {counted(count, 'request')}"

    def saved(self, bookmarks: Bookmarks) -> None:
        through = int(bookmarks.positions().get(POSITION, 0))
        if bookmarks.live_positions() is None and through > self._read_from:
            with self._store.writing(self._name) as connection:
                stored_requests.drop_erased(connection, self._name, through)

    def close(self) -> None:
        self._store.close()
