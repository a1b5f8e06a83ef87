"""Write exchanges' rows. The sums, the kept exchanges and the features follow each change."""

from collections import Counter
from collections.abc import Iterable, Mapping
from itertools import chain
from typing import Any

import sqlalchemy as sa

from evaltap_service.base import clock
from evaltap_service.db.queries import Connection, insert_new, upsert
from evaltap_service.record import counts, rollups, source_states
from evaltap_service.record.exchanges import all_rows_of, rowless_among
from evaltap_service.record.followers import RowChanges, followers
from evaltap_service.record.graded import GradedExchange
from evaltap_service.record.kept_exchanges import KeptChanges
from evaltap_service.record.keys import id_hash, plain_key
from evaltap_service.record.metric_versions import OUTCOME_PREFIX, metric_names
from evaltap_service.record.rows import ExchangeRow, Grading, RowVerdict, unpacked_details
from evaltap_service.record.slices import Slots
from evaltap_service.record.sums import Sums
from evaltap_service.record.tables import exchanges, last_errors

_UPDATE = sa.update(exchanges).where(exchanges.c.number == sa.bindparam("row"))


class ExchangeWriter:
    """Gathers the changes to one source's rows, to be written in a few statements."""

    def __init__(self, connection: Connection, source: str) -> None:
        self.connection, self.source = connection, source_states.find(connection, source)
        self.metric_names = metric_names(connection)
        self.rows: dict[bytes, dict[bytes, ExchangeRow]] = {}
        """The rows of each conversation that has been loaded, by their keys."""
        self.kept = KeptChanges(self.metric_names)
        self.added = self.withdrawn = 0
        self._rowless: dict[bytes, Any] = {}
        self._before = Sums()
        self._changed: dict[bytes, ExchangeRow] = {}
        self._slots = Slots(connection, source)
        self._given: Counter[tuple[int, str]] = Counter()
        self._errors: dict[int, tuple[GradedExchange, str]] = {}
        self._changed_verdicts: set[tuple[int, int]] = set()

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
                self._note_changed_verdict(row, metric_id)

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
                self._note_changed_verdict(row, metric_id)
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
        if not self.metric_names[metric_id].startswith(OUTCOME_PREFIX):
            self._note_changed_verdict(row, metric_id)
        return row.grading.verdicts.pop(metric_id)

    def remove_screenings(self, row: ExchangeRow, metric_ids: Iterable[int]) -> None:
        for id in metric_ids:
            if row.grading.screenings and row.grading.screenings.pop(id, None):
                self._changed[row.key] = row

    def withdraw(self, row: ExchangeRow) -> None:
        for metric_id in list(row.grading.verdicts):
            self.remove_verdict(row, metric_id)
        row.grading.is_withdrawn, self._changed[row.key] = True, row
        self.kept.forget(row.key)
        self.withdrawn += 1

    def write(self) -> None:
        connection, source, now = self.connection, self.source.name, clock.now()
        self._write_rows(now)
        change = Sums()
        for rows in self.rows.values():
            change.add(rows.values())
        change.subtract(self._before)
        rollups.add(connection, source, change)
        changes = RowChanges(self.source, self._changed.values(), self._changed_verdicts, change)
        for follower in followers():
            follower.rows_changed(connection, changes)

        given: dict[counts.Counted, int] = {
            (None, counts.VERDICT + outcome, self.metric_names[id]): n
            for (id, outcome), n in self._given.items()
        }
        counts.add(connection, source, given)
        errors = [
            {"source": source, "metric_id": id, "exchange_id": x.id, "key": x.key}
            | {"reason": reason, "kept_from": now}
            for id, (x, reason) in self._errors.items()
        ]
        upsert(connection, last_errors, errors)
        self.kept.write(connection, source)

    def _id_hash(self, x: GradedExchange) -> int:
        return id_hash(plain_key(self.source.namespace, x.id))

    def _note_changed_verdict(self, row: ExchangeRow, metric_id: int) -> None:
        if row.number is not None:
            self._changed_verdicts.add((row.number, metric_id))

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
