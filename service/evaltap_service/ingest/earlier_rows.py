"""Find the rows of records that were read before, under another config or by an older release.

Such a record may have come to another id, conversation or text, so it does not look like a repeat.
"""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence

from evaltap_service.base import clock
from evaltap_service.conversations.logged_turn import LoggedTurn
from evaltap_service.db.queries import Connection
from evaltap_service.ingest.storage import EarlierRow
from evaltap_service.record import exchanges
from evaltap_service.record.keys import plain_key
from evaltap_service.record.rows import ExchangeRow, unpacked_details
from evaltap_service.record.source_states import StoredSource

_TABLE_ROW = "row:"
"""Starts the place of a table's row, which is a hash of whichever columns were read."""


class EarlierRows:
    def __init__(self, is_backfill: bool) -> None:
        self._is_backfill = is_backfill
        self._had_conversation_ids: bool | None = None

    def may_have_the_history_of(
        self, connection: Connection, source: StoredSource, turn: LoggedTurn
    ) -> bool:
        """An older release kept no outlines, and did not read a `session_id` unless it was mapped."""
        if source.upgraded_at is None or abs(turn.entry.time - source.upgraded_at) > clock.DAY:
            return False
        if self._had_conversation_ids is None:
            self._had_conversation_ids = exchanges.began_with_conversation_ids(connection, source)
        return turn.is_loose or not (self._had_conversation_ids or self._is_backfill)

    def of(
        self, connection: Connection, source: StoredSource, turns: Sequence[LoggedTurn]
    ) -> list[EarlierRow | None]:
        keys = [
            [plain_key(source.namespace, id) for id in _former_ids(turn)]
            if self._may_have_one(source, turn)
            else []
            for turn in turns
        ]
        if not (every := {key for its_keys in keys for key in its_keys}):
            return [None] * len(turns)
        rows = exchanges.with_plain_keys(connection, source.namespace, every)
        rowless = exchanges.rowless_among(connection, every)

        unnamed = self._rows_named_by_place(connection, source, turns)
        found: list[EarlierRow | None] = []
        taken = set()
        for turn, its_keys in zip(turns, keys, strict=True):
            matching = [row for key in its_keys for row in rows.get(key, ()) if _is_of(row, turn)]
            matching += unnamed.get((turn.conversation, turn.entry.time), ())
            candidates = list(map(_as_earlier_row, matching))
            for each in filter(None, map(rowless.get, its_keys)):
                candidates.append(EarlierRow(each.key, each.key, each.time, each.swept, False))
            found.append(row := next((each for each in candidates if each.key not in taken), None))
            taken.add(row and row.key)
        return found

    def _rows_named_by_place(
        self, connection: Connection, source: StoredSource, turns: Sequence[LoggedTurn]
    ) -> dict[tuple[bytes, float], list[ExchangeRow]]:
        """By conversation and time, the rows of an older release that saw no id in their records.

        The place says nothing once such a record has been delivered again, or its file edited.
        """
        upgraded_at = source.upgraded_at or -math.inf
        named = {t.conversation for t in turns if t.conversation_id and t.entry.time <= upgraded_at}
        found = defaultdict(list)
        for key, rows in exchanges.turns_of(connection, named, named=True).items():
            for row in rows:
                details = unpacked_details(row.details) if row.details else None
                if details and details.id == details.place and not row.grading.basis:
                    found[key, row.time].append(row)
        return found

    def _may_have_one(self, source: StoredSource, turn: LoggedTurn) -> bool:
        entry = turn.entry
        if self._is_backfill:
            return True
        if entry.origin:  # a late span may be the first to name the conversation
            return bool(turn.conversation_id and entry.pieces > 1) or source.upgraded_at is not None
        if source.upgraded_at is None:
            return False
        return not entry.is_dated or entry.time <= source.upgraded_at + clock.DAY


def _as_earlier_row(row: ExchangeRow) -> EarlierRow:
    grading = row.grading
    has_outline, is_erased = bool(grading.basis), not row.details
    return EarlierRow(row.key, row.conversation, row.time, grading.swept, has_outline, is_erased)


def _former_ids(turn: LoggedTurn) -> Iterator[str]:
    """The turn's id; the one that it had before its own was read; and those of `turns: all`."""
    yield turn.id
    if turn.place and turn.place != turn.id:
        yield turn.place
    stem, _, number = turn.id.rpartition(":")
    if turn.id != turn.place and number.isdecimal():
        yield stem
    if turn.history:
        yield from (f"{turn.id}:{len(turn.history) + more}" for more in (0, 1))


def _is_of(row: ExchangeRow, turn: LoggedTurn) -> bool:
    entry = turn.entry
    if row.details is None:  # erased
        return not row.grading.basis and row.conversation in (turn.conversation, row.key)
    details = unpacked_details(row.details)
    is_compatible = details.conversation_id in (None, turn.conversation_id)
    if entry.origin:
        return details.id == turn.id and is_compatible and not details.place
    if turn.place and details.place == turn.place:
        return details.id in (turn.id, turn.place) or _is_its_last_turn(details.id, turn)
    is_vague = not row.grading.basis or turn.place.startswith(_TABLE_ROW) or not details.place
    is_same_time = row.time == entry.time or not entry.is_dated
    return is_vague and is_compatible and is_same_time and details.id == turn.id


def _is_its_last_turn(former_id: str, turn: LoggedTurn) -> bool:
    """Whether that is the id that the other setting of `turns` gives the record's own turn."""
    prompts = len(turn.history) + bool(turn.opening or not turn.is_loose)
    return former_id == turn.id.rpartition(":")[0] or former_id == f"{turn.id}:{prompts}"
