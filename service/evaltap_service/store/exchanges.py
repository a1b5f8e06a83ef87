"""Read and write exchanges' rows. The sums, the kept exchanges and the inbox follow each change."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping
from itertools import chain
from typing import Any

import sqlalchemy as sa

from evaltap_service.conversations.keys import id_hash, plain_key
from evaltap_service.model import clock
from evaltap_service.model.outcomes import PREFIX
from evaltap_service.model.rows import ExchangeRow, Grading, RowVerdict, unpacked_details
from evaltap_service.model.sums import Sums
from evaltap_service.model.tasks import GradedExchange
from evaltap_service.store import outcomes, rollups, sinks, sources, tables
from evaltap_service.store.database import (
    Connection,
    insert_new,
    metric_names,
    rows_with,
    update_with,
    upsert,
)
from evaltap_service.store.kept_exchanges import KeptChanges
from evaltap_service.store.slices import Slots
from evaltap_service.store.sources import StoredSource
from evaltap_service.store.tables import exchanges, rowless_ids

_UPDATE = sa.update(exchanges).where(exchanges.c.number == sa.bindparam("row"))


class ExchangeWriter:
    """Gathers the changes to one source's rows, to be written in a few statements."""

    def __init__(self, connection: Connection, source: str) -> None:
        self.connection, self.source = connection, sources.find(connection, source)
        self.metric_names = metric_names(connection)
        self.rows: dict[bytes, dict[bytes, ExchangeRow]] = {}
        """Of each conversation that has been loaded, by their keys."""
        self.kept = KeptChanges(self.metric_names)
        self.added = self.withdrawn = 0
        self._rowless: dict[bytes, Any] = {}
        self._before = Sums()
        self._changed: dict[bytes, ExchangeRow] = {}
        self._slots = Slots(connection, source)
        self._given: Counter[tuple[int, str]] = Counter()
        self._errors: dict[int, tuple[GradedExchange, str]] = {}
        self._for_sinks: set[tuple[int, int]] = set()

    def load(self, conversations: Iterable[bytes], keys: Iterable[bytes] = ()) -> None:
        """`keys` are looked for among those that are in the sums but have no row."""
        wanted = set(conversations) - self.rows.keys()
        self.rows |= {key: {} for key in wanted}
        for key, rows in all_rows_of(self.connection, wanted).items():
            self.rows[key] = {row.key: row for row in rows}
            self._before.add(rows)
        self._rowless |= rowless_among(self.connection, chain(keys, wanted))

    def final_for(self, key: bytes) -> frozenset[int]:
        """The metric versions whose verdicts under this key are only in the sums."""
        known = self._rowless.get(key)
        return frozenset(map(int, known.metric_ids.split())) if known else frozenset()

    def expect(self, arrivals: Iterable[GradedExchange]) -> None:
        """The exchanges that are about to be added, after `load`."""
        new = (x for x in arrivals if x.details and not (x.had_a_row or x.is_conclusion))
        self._slots.admit(Counter(x.slices for x in new))

    def row_for(self, x: GradedExchange, probability: float = 1) -> ExchangeRow | None:
        """The row to change, made if need be. None if it has been counted, and then forgotten."""
        rows = self.rows[x.conversation]
        if (row := rows.get(x.key)) and not row.grading.is_withdrawn:
            return row
        rowless = self._rowless.get(x.key) if self._rowless else None
        if x.had_a_row and not rowless:
            return None
        grading = Grading(self._slots.assign(x.slices), {}, False, probability)
        number = row.number if row else None
        row = ExchangeRow(
            x.key, x.time, x.conversation, x.details, grading, self._id_hash(x), number
        )
        if rowless:
            row.time, grading.swept, grading.final = (
                rowless.time,
                rowless.swept,
                self.final_for(x.key),
            )
            self._before.add([row])
        else:
            grading.basis, grading.calls, grading.measured = x.basis, x.calls, x.measured
            self.added += 1
        rows[x.key] = self._changed[x.key] = row
        return row

    def note_change(self, row: ExchangeRow) -> None:
        self._changed[row.key] = row

    def describe(self, row: ExchangeRow, x: GradedExchange) -> None:
        """Make the row say what a new reading of its exchange does."""
        grading = row.grading
        grading.basis, self._changed[row.key] = x.basis, row
        if not x.details:
            return
        if grading.calls is not None:
            grading.calls, grading.measured = x.calls, x.measured
        if (row.details, row.time) != (x.details, x.time):
            if (
                row.details
                and unpacked_details(row.details).labels != unpacked_details(x.details).labels
            ):
                grading.slices = self._slots.assign(x.slices)
            row.details, row.time, row.id_hash = x.details, x.time, self._id_hash(x)
            self.kept.describe(x)
            for metric_id in grading.verdicts:
                self._tell_sinks(row, metric_id)

    def move(self, moves: Mapping[bytes, tuple[bytes, bytes]]) -> None:
        """By the key of each row: the conversation that it was in, and the one that it is in."""
        self.load(conversation for ends in moves.values() for conversation in ends)
        for key, (old, new) in moves.items():
            if row := self.rows[old].pop(key, None):
                row.conversation = new
                self.rows[new][key] = self._changed[key] = row
                self.kept.move(key, new)

    def set_verdict(
        self,
        row: ExchangeRow,
        x: GradedExchange,
        metric_id: int,
        verdict: RowVerdict,
        reason: str | None,
        replaced: RowVerdict | None = None,
    ) -> None:
        """`replaced` is a verdict that was removed to make way for this one."""
        verdicts = row.grading.verdicts
        if row.number is not None:
            old, self._changed[row.key] = verdicts.get(metric_id), row
            replaced = old or replaced
            if verdict != old:
                self._tell_sinks(row, metric_id)
        verdicts[metric_id] = verdict
        if not replaced or replaced.outcome != verdict.outcome:
            self._given[metric_id, verdict.outcome] += 1
        if reason is not None and row.details:
            if verdict.outcome == "error":
                self._errors[metric_id] = x, reason
            if x.gist or x.had_a_row or x.is_conclusion:
                self.kept.give_reason(x, metric_id, verdict, reason)

    def set_outcome(self, turns: list[ExchangeRow], metric_id: int, is_bad: bool) -> None:
        """As a verdict on the conversation's first turn, from which its rates and alarms follow."""
        row, *others = [row for row in turns if metric_id in row.grading.verdicts] or turns[:1]
        verdict = RowVerdict.of(
            "fail" if is_bad else "pass", float(not is_bad), row.grading.probability, True
        )
        if row.grading.verdicts.get(metric_id) != verdict:
            row.grading.verdicts[metric_id], self._changed[row.key] = verdict, row
        for other in others:  # they had been conversations of their own
            del other.grading.verdicts[metric_id]
            self._changed[other.key] = other

    def remove_verdict(self, row: ExchangeRow, metric_id: int) -> RowVerdict:
        self.kept.withdraw(row.key, metric_id)
        self._changed[row.key] = row
        if not self.metric_names[metric_id].startswith(PREFIX):
            self._tell_sinks(row, metric_id)
        return row.grading.verdicts.pop(metric_id)

    def withdraw(self, row: ExchangeRow) -> None:
        for metric_id in list(row.grading.verdicts):
            self.remove_verdict(row, metric_id)
        row.grading.is_withdrawn, self._changed[row.key] = True, row
        self.kept.forget(row.key)
        self.withdrawn += 1

    def write(self) -> None:
        connection, source, now = self.connection, self.source.name, clock.now()
        self._write_rows(now)
        sinks.note_changes(connection, self._for_sinks)
        outcomes.note_changes(connection, self._keys_for_outcomes())
        change = Sums()
        for rows in self.rows.values():
            change.add(rows.values())
        change.subtract(self._before)
        rollups.add(connection, source, change)

        given = [
            {"source": source, "metric": self.metric_names[id], "outcome": outcome, "count": n}
            for (id, outcome), n in self._given.items()
        ]
        upsert(connection, tables.verdict_counts, given, add=["count"])
        errors = [
            {"source": source, "metric_id": id, "exchange_id": x.id, "key": x.key}
            | {"reason": reason, "kept_from": now}
            for id, (x, reason) in self._errors.items()
        ]
        upsert(connection, tables.last_errors, errors)
        self.kept.write(connection, source)

    def _id_hash(self, x: GradedExchange) -> int:
        return id_hash(plain_key(self.source.namespace, x.id))

    def _tell_sinks(self, row: ExchangeRow, metric_id: int) -> None:
        if row.number is not None:
            self._for_sinks.add((row.number, metric_id))

    def _keys_for_outcomes(self) -> Iterable[bytes]:
        for row in self._changed.values():
            yield row.conversation
            if row.details:
                yield plain_key(self.source.namespace, unpacked_details(row.details).id)

    def _write_rows(self, now: float) -> None:
        new: list[dict[str, Any]] = []
        changed: list[dict[str, Any]] = []
        for row in self._changed.values():
            is_alone = row.key == row.conversation and row.id_hash in (None, id_hash(row.key))
            values = {
                "id_hash": row.id_hash,
                "time": row.time,
                "conversation": None if is_alone else row.conversation,
                "details": row.details,
                "grading": row.grading.pack(),
            }
            if row.number is None:
                values["arrived_at"], values["source_id"], values["key"] = (
                    now,
                    self.source.id,
                    row.key,
                )
                new.append(values)
            else:
                changed.append(values | {"row": row.number})
        insert_new(self.connection, exchanges, new)
        if changed:
            self.connection.execute(_UPDATE, changed)


def turns_of(
    connection: Connection, keys: Collection[bytes], *, named: bool = False
) -> dict[bytes, list[ExchangeRow]]:
    """The rows of each conversation, in order. `named` says that none is a lone exchange."""
    found = {key: in_order(rows) for key, rows in all_rows_of(connection, keys, named).items()}
    return {key: rows for key, rows in found.items() if rows}


def in_order(rows: Iterable[ExchangeRow]) -> list[ExchangeRow]:
    return sorted((row for row in rows if not row.grading.is_withdrawn), key=lambda row: row.time)


def with_plain_keys(
    connection: Connection, namespace: str, keys: Collection[bytes], *conditions: Any
) -> dict[bytes, list[ExchangeRow]]:
    """The rows whose ids have these plain keys, as long as ids are kept. An id may have many."""
    found = defaultdict(list)
    by_hash = {id_hash(key): key for key in keys}
    for row in map(_row, rows_with(connection, exchanges.c.id_hash, sorted(by_hash), *conditions)):
        if row.details:
            key = plain_key(namespace, unpacked_details(row.details).id)
        else:  # erased
            key = by_hash[row.id_hash or 0]
        if key in keys and not row.grading.is_withdrawn:
            found[key].append(row)
    return found


def began_with_conversation_ids(connection: Connection, source: StoredSource) -> bool:
    """True also if it has no rows to tell by."""
    query = sa.select(exchanges.c.conversation).where(exchanges.c.source_id == source.id)
    first = connection.scalars(query.order_by(exchanges.c.number).limit(20)).all()
    return any(first) or not first


def rowless_among(connection: Connection, keys: Iterable[bytes]) -> dict[bytes, Any]:
    """The exchanges that are in the sums but have no row. Few stores have any."""
    if not connection.scalar(sa.select(rowless_ids.c.key).limit(1)):
        return {}
    return {row.key: row for row in rows_with(connection, rowless_ids.c.key, set(keys))}


def erase_details(connection: Connection, rows: Iterable[Any]) -> None:
    update_with(connection, exchanges.c.number, [row.number for row in rows], details=None)


def all_rows_of(
    connection: Connection, keys: Collection[bytes], named: bool = False
) -> dict[bytes, list[ExchangeRow]]:
    """With those that have been withdrawn, in order of arrival."""
    stored = list(rows_with(connection, exchanges.c.conversation, keys))
    hashes, is_alone = (
        [] if named else sorted(set(map(id_hash, keys))),
        exchanges.c.conversation.is_(None),
    )
    stored += (
        r for r in rows_with(connection, exchanges.c.id_hash, hashes, is_alone) if r.key in keys
    )
    found = defaultdict(list)
    for row in map(_row, sorted(stored)):
        found[row.conversation].append(row)
    return dict(found)


def _row(stored: Any) -> ExchangeRow:
    number, hashed_id, time, _, _, key, conversation, details, grading = stored
    return ExchangeRow(
        key, time, conversation or key, details, Grading.unpack(grading), hashed_id, number
    )
