"""Read a conversation from its source again, when its outcome comes after its text was let go."""

import re
import time
from collections import deque
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass
from datetime import UTC, datetime

from evaltap_service.base import clock
from evaltap_service.base.config.sources import SourceConfig
from evaltap_service.base.errors import Unavailable
from evaltap_service.conversations import kept_conversations
from evaltap_service.db.queries import recall, remember
from evaltap_service.ingest.bookmarks import StoredBookmarks, forget_lane
from evaltap_service.ingest.monitor import Monitor
from evaltap_service.ingest.pipeline import Pipeline
from evaltap_service.ingest.store_storage import StoreStorage
from evaltap_service.record import exchanges
from evaltap_service.record.rows import ExchangeRow, unpacked_details
from evaltap_service.sources.base import Source
from evaltap_service.sources.records import Batch, Range, unreadable

_AT_ONCE = 20_000
_BETWEEN_QUERIES = 6 * clock.HOUR
"""BigQuery bills for the whole stretch of time, however few conversations are wanted from it."""
_REST_FACTOR = 10
"""Between readings, a service waits this many times as long as the last one took."""


@dataclass
class _FromTheStart:
    """Bookmarks that make a source read everything again."""

    live: dict[str, str]

    def positions(self) -> dict[str, str]:
        return {}

    def marked(self, keys: list[bytes]) -> set[bytes]:
        return set()

    def live_positions(self) -> dict[str, str]:
        """The live positions let a renamed file give its records their original places."""
        return self.live


def reread(monitor: Monitor, config: SourceConfig, *, patiently: bool = False) -> None:
    """`patiently` leaves it for later if the last time was not long ago."""
    store = monitor.store
    note = f"reread {config.name} after"
    with store.reading() as connection:
        is_early = clock.now() < float(recall(connection, note) or 0)
        if not kept_conversations.due_for_rereading(connection, config.name, 1):
            return
    if is_early and (patiently or config.kind == "bigquery"):
        return
    started = time.monotonic()
    try:
        while _reread_some(monitor, config):
            pass
    finally:
        rest = _REST_FACTOR * (time.monotonic() - started)
        wait = _BETWEEN_QUERIES if config.kind == "bigquery" else rest
        with store.writing() as connection:
            remember(connection, note, clock.now() + wait)


def _reread_some(monitor: Monitor, config: SourceConfig) -> bool:
    with monitor.store.reading() as connection:
        wanted = kept_conversations.due_for_rereading(connection, config.name, _AT_ONCE)
        turns = exchanges.turns_of(connection, wanted)
    if rows := [row for each in turns.values() for row in each if row.details]:
        _read(monitor, config, rows)
    with monitor.store.writing(config.name) as connection:
        kept_conversations.note_rereading(connection, config.name, wanted)
    return len(wanted) == _AT_ONCE


def _read(monitor: Monitor, config: SourceConfig, rows: list[ExchangeRow]) -> None:
    """Give the conversations of these rows their text back."""
    times = [row.time for row in rows]
    since = datetime.fromtimestamp(min(times) - config.turn_timeout, UTC)
    until = datetime.fromtimestamp(max(times) + config.turn_timeout + 1, UTC)
    places = {unpacked_details(row.details or b"").place for row in rows}
    # A turn that was logged in pieces has no one place, so all of that time is read for it.
    is_placed = "" not in places
    places = {re.sub(r"(#\d+)+$", "", place) for place in places}  # one record may hold many turns
    logs = frozenset(place.rpartition(":")[0] for place in places) if is_placed else None
    live = StoredBookmarks(monitor.store, monitor.namespaces[config.name]).positions()

    def batches(source: Source) -> Iterator[Batch]:
        within = Range(since, until, unasked=True, logs=logs)
        with closing(source.read(_FromTheStart(live), within)) as read:
            for batch in read:
                wanted = [r for r in batch.records if r.place in places or not is_placed]
                yield Batch(wanted, bytes_billed=batch.bytes_billed)
                places.difference_update(record.place for record in batch.records)
                if not places:
                    return
        if cause := unreadable(source.problems()):
            raise Unavailable(cause)  # they may be there, so they must not count as gone

    lane = f"rereading {monitor.namespaces[config.name]}"
    with closing(monitor.project.connect(config)) as source:
        sweep = monitor.sweep_of(config, source, [], Range(), lane)
        storage = StoreStorage(monitor.store, sweep.lane)
        pipeline = Pipeline(monitor.pool, sweep.plan, storage, {row.conversation for row in rows})
        try:
            deque(pipeline.run(batches(source)), maxlen=0)
        finally:
            with monitor.store.writing(config.name) as connection:
                forget_lane(connection, lane)
