"""Hold the pieces of turns until they can be joined, and after that for any that come late."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Literal

from evaltap.hashing import digest
from evaltap_service.base import clock
from evaltap_service.conversations.shelf import PiecedTurn, PieceRow, Shelf
from evaltap_service.conversations.texts import encode
from evaltap_service.ingest.storage import Storage
from evaltap_service.record.keys import conversation_key, plain_key
from evaltap_service.workers.tasks import PackedPiece, Result

MAX_PIECES = 10_000
"""The most spans or events that one turn may have."""
PIECE_ID_BYTES = 8

Fate = Literal["held", "duplicate", "late", "expired", "one too many"]


class _Turn:
    def __init__(self, key: bytes, stored: PiecedTurn | None) -> None:
        self.key, self.stored = key, stored
        self.ids = stored.piece_ids if stored else b""
        self.new: list[PackedPiece] = []
        self.records = 0


class HeldPieces:
    """For one transaction."""

    def __init__(
        self, shelf: Shelf, storage: Storage, namespace: str, results: Sequence[Result]
    ) -> None:
        self._shelf, self._storage, self._namespace = shelf, storage, namespace
        names = {piece.turn for result in results for piece in result.pieces}
        keys = {name: digest("turn", storage.lane, name) for name in names}
        stored = shelf.pieced_turns(keys.values())
        self._turns = {name: _Turn(key, stored.get(key)) for name, key in keys.items()}

    def add(self, piece: PackedPiece) -> Fate:
        turn, id = self._turns[piece.turn], digest("piece", piece.id)[:PIECE_ID_BYTES]
        if not turn.ids and piece.time is not None and piece.time < self._storage.expired_before:
            return "expired"
        is_closed = turn.stored and turn.stored.held_from is None and turn.stored.joined_at is None
        if is_closed:  # by erasure, or by retention
            self._storage.note_erased_text()
        if id in turn.ids:
            return "duplicate"
        if is_closed and not piece.is_of_a_conversation:  # which may be taken up again at any time
            return "late"
        if len(turn.ids) >= MAX_PIECES * PIECE_ID_BYTES:
            return "one too many"
        turn.ids += id
        turn.new.append(piece)
        return "held"

    def wait_with(self, piece: PackedPiece, records: int) -> None:
        """Put off the records' result until the piece's turn is joined."""
        self._turns[piece.turn].records += records

    def write(self) -> None:
        now, turns, rows = clock.now(), [], []
        for name, turn in self._turns.items():
            if not turn.new:
                continue
            by_conversation = defaultdict(list)
            time, size = now, 0
            for piece in turn.new:
                by_conversation[piece.conversation_id].append(piece.body)
                time, size = min(time, piece.time or now), size + len(piece.body)
            for id, bodies in by_conversation.items():
                owner = (
                    conversation_key(self._namespace, id)
                    if id
                    else plain_key(self._namespace, name)
                )
                rows.append(PieceRow(turn.key, owner, encode(bodies)))
            records = turn.records
            if old := turn.stored:
                time = min(time, old.held_from or now)
                size, records = size + old.size, records + old.records
            turns.append(
                PiecedTurn(
                    turn.key, self._storage.lane, turn.ids, now, time, None, False, records, size
                )
            )
        self._shelf.put(turns)
        self._shelf.put(rows)
