"""The store as the pipeline's storage: what each transaction means for rows, counts and positions."""

import math
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager

from evaltap_service.base import clock
from evaltap_service.conversations import kept_conversations, ratings, tombstones
from evaltap_service.conversations.logged_turn import LoggedTurn
from evaltap_service.conversations.open_conversation import outline_of_rows
from evaltap_service.conversations.outline import Outline
from evaltap_service.conversations.shelf import Shelf, shelf_in
from evaltap_service.db.store import Store
from evaltap_service.ingest import bookmarks, time_index
from evaltap_service.ingest.earlier_rows import EarlierRows
from evaltap_service.ingest.row_verdicts import Lane, Verdicts
from evaltap_service.ingest.source_faults import note_faults, note_loss
from evaltap_service.ingest.storage import Changes, EarlierRow, Storage
from evaltap_service.ingest.transaction_report import TransactionReport
from evaltap_service.receiving import stored_requests
from evaltap_service.record import exchanges, rejections, source_states
from evaltap_service.record.exchanges import in_order
from evaltap_service.record.writer import ExchangeWriter
from evaltap_service.sources.records import Batch


class StoreStorage(Storage):
    def __init__(self, store: Store, lane: Lane) -> None:
        self._store, self._lane = store, lane
        self.source, self.lane = lane.source, lane.name
        self._earlier = EarlierRows(lane.is_backfill)
        self.changed = 0
        """How many exchanges have been added or regraded."""

    @contextmanager
    def reading(self) -> Iterator[Shelf]:
        with self._store.reading() as connection:
            yield shelf_in(connection)

    @contextmanager
    def writing(self) -> Iterator[Shelf]:
        with self._store.writing(self.source) as self._connection:
            self._source = source = source_states.find(self._connection, self.source)
            self.expired_before = source.expired_before or -math.inf
            self._changed_now, self._has_met_erased_text = 0, False
            yield shelf_in(self._connection)
            if self._has_met_erased_text:
                read = bookmarks.position_in(
                    self._connection, source.namespace, stored_requests.POSITION
                )
                stored_requests.erase(self._connection, self.source, int(read or 0))
        self.changed += self._changed_now

    def outlines_from_rows(self, keys: Collection[bytes]) -> Mapping[bytes, Outline]:
        return {
            key: outline_of_rows([(row.key, row.time, row.grading.swept) for row in rows])
            for key, rows in exchanges.turns_of(self._connection, keys, named=True).items()
        }

    def earlier_rows(self, turns: Sequence[LoggedTurn]) -> Sequence[EarlierRow | None]:
        return self._earlier.of(self._connection, self._source, turns)

    def may_have_counted_the_history_of(self, turn: LoggedTurn) -> bool:
        return self._earlier.may_have_the_history_of(self._connection, self._source, turn)

    def erased_among(self, turns: Sequence[LoggedTurn]) -> set[bytes]:
        if erased := tombstones.erased_among(self._connection, self._source, turns):
            self.note_erased_text()
        return erased

    def note_erased_text(self) -> None:
        self._has_met_erased_text = True

    def mark_as_erased(self, conversation: bytes) -> None:
        tombstones.add(self._connection, [conversation])

    def drop_erased_pieces(self, turns: Iterable[bytes]) -> None:
        tombstones.drop_pieces(self._connection, turns)

    def save(
        self, batches: Sequence[Batch], report: TransactionReport, changes: Changes
    ) -> set[bytes]:
        connection, lane = self._connection, self._lane
        for batch in batches:
            bookmarks.advance(connection, lane.name, batch)
            bookmarks.put(connection, self._source.namespace, batch.shared)
        if not lane.is_backfill:
            time_index.extend(connection, lane.name, lane.reading, batches, report.newest)
        counts = Counter(lost=sum(batch.lost for batch in batches))
        counts["bytes_billed"] = sum(batch.bytes_billed for batch in batches)
        listed = (
            self._save_rows(report, changes, counts) if changes.placed or changes.moved else set()
        )

        # A backfill reads records that the live lane has accounted for, or will.
        if not lane.is_backfill:
            counts += report.outcomes
            rejected = tombstones.without_erased(connection, self._source, report.rejected)
            rejections.keep_rejections(connection, self._source, rejected)
            if report.unread is not None:
                source_states.update(connection, self.source, lag=report.unread)
            if counts["lost"]:
                note_loss(connection, self.source, counts["lost"])
        source_states.add_counts(connection, self.source, counts)
        note_faults(connection, self.source, report)
        newest = min(max((x.time for x in report.graded), default=0), clock.now())
        if newest > (self._source.newest_exchange or 0):
            source_states.update(connection, self.source, newest_exchange=newest)
        return listed

    def _save_rows(
        self, report: TransactionReport, changes: Changes, counts: Counter[str]
    ) -> set[bytes]:
        connection, writer = self._connection, ExchangeWriter(self._connection, self.source)
        writer.load(changes.placed, (x.key for x in report.graded))
        writer.move(changes.moved)
        verdicts = Verdicts(writer, self._lane)
        verdicts.add(report.graded, changes.placed)
        verdicts.write()
        self._changed_now = verdicts.changed
        counts["exchanges"], counts["withdrawn"] = writer.added, writer.withdrawn

        turns = {
            key: rows for key, each in writer.rows.items() if (rows := in_order(each.values()))
        }
        kept_conversations.drop(connection, emptied := writer.rows.keys() - turns.keys())
        ratings.forget(connection, emptied)
        whole = [key for key, placed in changes.placed.items() if placed.is_whole]
        with_exchange, size = writer.kept.conversations, self._lane.sample_size
        return kept_conversations.update(connection, self.source, turns, with_exchange, whole, size)
