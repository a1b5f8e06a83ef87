"""Forget what has passed its retention. Counters and hourly pass rates are never pruned."""

import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from itertools import takewhile
from typing import Any

import sqlalchemy as sa

from evaltap_service.audit import labelled_exchanges
from evaltap_service.audit.tables import audit_labels
from evaltap_service.base.clock import DAY, HOUR
from evaltap_service.base.config.settings import Retention
from evaltap_service.base.wording import counted, when
from evaltap_service.conversations import kept_conversations, text_retention, tombstones
from evaltap_service.conversations import tables as conversations_tables
from evaltap_service.conversations.tables import conversations, pieced_turns, waiting_conversations
from evaltap_service.db.policies import Expires, tables_with
from evaltap_service.db.queries import (
    Connection,
    delete_with,
    recall,
    remember,
    update_with,
    upsert,
)
from evaltap_service.db.store import Store
from evaltap_service.drift.tables import drift_sums
from evaltap_service.ingest import time_index
from evaltap_service.judges.tables import judge_queue, screen_sums
from evaltap_service.outcomes import links, stored_outcomes
from evaltap_service.outcomes.tables import outcome_values
from evaltap_service.project import Project
from evaltap_service.record import kept_exchanges, source_states
from evaltap_service.record import tables as record_tables
from evaltap_service.record.rollups import FINE
from evaltap_service.record.rows import Grading
from evaltap_service.record.slices import note_rewritten
from evaltap_service.record.tables import counts, exchanges, rowless_ids, slice_values, usage
from evaltap_service.retention import erasure
from evaltap_service.retention.erasure import TEXT_LOCKS
from evaltap_service.retention.trusted_time import trusted_time
from evaltap_service.sinks import backlog
from evaltap_service.triage import tables as triage_tables

log = logging.getLogger(__name__)
Also = Callable[[Connection, Sequence[Any]], None]

_ROWS_AT_ONCE = 5000
_AT_ONCE = 500
_IDS_FORGOTTEN = "ids forgotten through"


def prune_project(project: Project, store: Store) -> None:
    ours = [sink.id for sink in project.settings.sinks]
    for id, state in backlog.forget_others(store, ours).items():
        unsent = counted(state.backlog, "exchange")
        log.warning("the sink %s has left the config, and is forgotten with %s to go", id, unsent)
    with store.writing(*TEXT_LOCKS) as connection:
        now, doubted = trusted_time(connection)
    prune(store, project.settings.retention, now)
    if doubted:
        log.warning(
            "The clock has jumped from %s to %s. In case it is wrong, pruning goes by the earlier "
            "time for a day.",
            *(when(now), when(doubted)),
        )


def prune(store: Store, retention: Retention, now: float) -> None:
    pruner = _Pruner(store, now)
    pruner.forget_ids(retention.ids)
    pruner.drop_rows(retention.verdicts)
    pruner.follow_the_policies(retention)
    history = min(retention.history, retention.text)
    pruner.drop_pieces(history, retention.text)
    pruner.drop_text(history, retention.text)
    pruner.drop_outlines(retention.ids)
    pruner.drop_delivered_cases(retention.text)
    pruner.drop_old_buckets(retention.verdicts)
    erasure.erase_latecomers(store)
    erasure.compact_if_due(store, patience=0)
    store.empty_log(patience=0)


class _Pruner:
    """Deletes in short transactions, so that sweeps are not kept waiting."""

    def __init__(self, store: Store, now: float) -> None:
        self._store = store
        self._now = now
        with store.reading() as connection:
            self._sources = {
                source.id: source for source in source_states.by_name(connection).values()
            }

    def forget_ids(self, age: float) -> None:
        """The id of an exchange that is dated in the future stays until that time is as old."""
        with self._store.reading() as connection:
            done = int(recall(connection, _IDS_FORGOTTEN) or 0)
        for connection, rows in self._old_rows(age, after=done):
            old = [row for row in rows if row.time < self._now - age]
            numbers = [row.number for row in old]
            update_with(
                connection, exchanges.c.number, numbers, ~_is_queued(exchanges), id_hash=None
            )
            self._raise_horizons(
                connection, [(self._sources[r.source_id].name, r.time) for r in old]
            )
            remember(connection, _IDS_FORGOTTEN, rows[-1].number)

        def forgotten(connection: Connection, rows: Sequence[Any]) -> None:
            self._raise_horizons(connection, [(row.source, row.time) for row in rows])

        self._expire(rowless_ids, age, ~_is_queued(rowless_ids), also=forgotten)
        pieced = pieced_turns
        self._expire(pieced, age, pieced.c.held_from.is_(None), pieced.c.joined_at.is_(None))

    def drop_rows(self, age: float) -> None:
        for connection, old in self._old_rows(age):
            awaited = backlog.awaited(connection, [row.number for row in old])
            rows = [row for row in old if row.number not in awaited]
            ids = [
                {
                    "key": row.key,
                    "source": self._sources[row.source_id].name,
                    "time": row.time,
                    "metric_ids": " ".join(map(str, {*grading.verdicts, *grading.final})),
                    "swept": grading.swept,
                    "kept_from": max(row.arrived_at, row.time),
                }
                for row in rows
                if row.id_hash is not None
                for grading in [Grading.unpack(row.grading)]
                if not grading.is_withdrawn
            ]
            upsert(connection, rowless_ids, ids)
            delete_with(connection, exchanges.c.number, [row.number for row in rows])

    def follow_the_policies(self, retention: Retention) -> None:
        """In every source, and so in those that have left the config too."""
        for table, policy in tables_with(Expires):
            age, since = getattr(retention, policy.after), table.c[policy.since]
            if not policy.blank:
                self._expire(table, age, since=since, also=_CONSEQUENCES.get(table))
                continue
            has_text = sa.or_(*(table.c[name] != blank for name, blank in policy.blank.items()))
            with self._writing() as connection:
                old = sa.update(table).where(since < self._now - age, has_text)
                connection.execute(old.values(dict(policy.blank)))

    def drop_pieces(self, history: float, text: float) -> None:
        """The records of a turn that no sweep came back for still need an outcome."""
        turns = pieced_turns.c
        unjoined = sa.and_(turns.held_from.is_not(None), turns.kept_from < self._now - text)
        for old in (turns.joined_at < self._now - history, unjoined):
            query = sa.select(turns.key, turns.lane, turns.records).where(old)
            for connection, rows in self._pages(query):
                tombstones.close_turns(connection, {row.key for row in rows})
                self._count_as_expired(connection, [(row.lane, row.records) for row in rows])

    def drop_text(self, history: float, text: float) -> None:
        waiting = waiting_conversations
        is_abandoned = waiting.c.position < int((self._now - text) * 1e6)
        is_abandoned &= sa.or_(waiting.c.news_at.is_(None), waiting.c.news_at < self._now - text)
        is_abandoned &= sa.exists().where(
            conversations.c.key == waiting.c.key,
            conversations.c.held_from < self._now - text,
        )
        for connection, rows in self._pages(sa.select(waiting).where(is_abandoned)):
            delete_with(connection, waiting.c.key, {row.key for row in rows}, is_abandoned)
            self._count_as_expired(connection, [(row.lane, row.held_records) for row in rows])

        held_before, kept_before = self._now - history, self._now - text
        while True:
            with self._writing() as connection:
                if not (
                    keys := text_retention.due_for_trimming(
                        connection, held_before, kept_before, _AT_ONCE
                    )
                ):
                    return
                text_retention.trim(connection, keys, held_before, kept_before)

    def drop_outlines(self, age: float) -> None:
        outlines = conversations
        is_waiting = sa.exists().where(waiting_conversations.c.key == outlines.c.key)
        self._expire(outlines, age, outlines.c.addresses.is_(None), ~is_waiting)

    def drop_delivered_cases(self, age: float) -> None:
        cases = triage_tables.cases.c
        delivered = cases.state.in_(("written", "pushed")), cases.kept_from < self._now - age
        with self._store.writing() as connection:
            connection.execute(sa.update(triage_tables.cases).where(*delivered).values(yaml=None))

    def drop_old_buckets(self, hourly_slices: float) -> None:
        """Counted back from the newest exchange, so that old history in a new store has its alarms."""
        rollups = record_tables.rollups
        slices = record_tables.slices
        sums = drift_sums
        with self._store.writing() as connection:
            unseen = slice_values.c.last_seen < self._now - 7 * DAY
            connection.execute(sa.delete(slice_values).where(unseen))
        for source in self._sources.values():
            with self._store.writing(source.name) as connection:
                time_index.forget_missing_logs(connection, source.namespace)
                for table, which, age in (
                    (rollups, rollups.c.span == FINE, 35 * DAY),
                    (slices, slices.c.span == FINE, 35 * DAY),
                    (slices, slices.c.span == HOUR, hourly_slices),
                    (sums, sums.c.label != "", 60 * DAY),
                    (sums, sa.true(), 120 * DAY),
                    (screen_sums, sa.true(), 60 * DAY),
                    (usage, sa.true(), 2 * DAY),
                    (counts, counts.c.span == HOUR, 91 * DAY),
                ):
                    old = table.c.start < int(
                        min(source.newest_exchange or 0, self._now) - max(age, 2 * DAY)
                    )
                    gone = sa.delete(table).where(table.c.source == source.name, which, old)
                    if connection.execute(gone).rowcount and table is slices:
                        note_rewritten(connection, source.name)

    def _writing(self) -> AbstractContextManager[Connection]:
        return self._store.writing(
            *TEXT_LOCKS, stored_outcomes.LOCK, *(source.name for source in self._sources.values())
        )

    def _old_rows(self, age: float, after: int = 0) -> Iterator[tuple[Connection, list[Any]]]:
        """Rows are numbered in order of arrival, so the first young one ends the search."""
        query = sa.select(exchanges).order_by(exchanges.c.number)
        size = 1  # usually there are none
        while True:
            with self._writing() as connection:
                page = connection.execute(query.where(exchanges.c.number > after).limit(size)).all()
                if not (rows := list(takewhile(lambda r: r.arrived_at < self._now - age, page))):
                    return
                yield connection, rows
            after = rows[-1].number
            size = _ROWS_AT_ONCE

    def _expire(
        self,
        table: sa.Table,
        age: float,
        *conditions: Any,
        since: sa.Column[Any] | None = None,
        also: Also | None = None,
    ) -> None:
        old = (table.c.kept_from if since is None else since) < self._now - age, *conditions
        key = next(iter(table.primary_key))
        small = [column for column in table.c if column.name not in ("outline", "value", "excerpt")]
        for connection, rows in self._pages(sa.select(*small).where(*old)):
            delete_with(connection, key, {row._mapping[key] for row in rows}, *old)
            if also:
                also(connection, rows)

    def _pages(self, query: sa.Select[Any]) -> Iterator[tuple[Connection, Sequence[Any]]]:
        """Each in a transaction of its own, in which the caller makes the query lose those rows."""
        while True:
            with self._writing() as connection:
                if not (rows := connection.execute(query.limit(_ROWS_AT_ONCE)).all()):
                    return
                yield connection, rows

    def _count_as_expired(self, connection: Connection, records: list[tuple[str, int]]) -> None:
        """`records` are by lane. A backfill's are not counted."""
        for source in self._sources.values():
            expired = sum(count for lane, count in records if lane == source.namespace)
            source_states.add_counts(connection, source.name, {"expired": expired})

    def _raise_horizons(self, connection: Connection, forgotten: list[tuple[str, float]]) -> None:
        """A record from the time of a forgotten id could be a repeat, so it will count as expired."""
        for name, time in dict(sorted(forgotten)).items():
            before = source_states.find(connection, name).expired_before or 0
            source_states.update(connection, name, expired_before=max(before, time + 1e-3))


def _let_exchanges_go(connection: Connection, rows: Sequence[Any]) -> None:
    kept_exchanges.drop_dependents(connection, [row.key for row in rows])
    text_retention.release(connection, {row.conversation for row in rows})


def _let_labels_go(connection: Connection, rows: Sequence[Any]) -> None:
    labelled_exchanges.prune(connection)
    text_retention.release(connection, {row.conversation for row in rows})


_CONSEQUENCES: dict[sa.Table, Also] = {
    record_tables.kept_exchanges: _let_exchanges_go,
    audit_labels: _let_labels_go,
    conversations_tables.kept_conversations: lambda c, rows: kept_conversations.drop(
        c, [row.key for row in rows]
    ),
    outcome_values: lambda c, rows: links.unlink_forgotten(c, [r.subject for r in rows]),
    conversations_tables.rated: lambda c, rows: links.drop_unlisted(
        c, [row.conversation for row in rows]
    ),
}
"""What else must be done when rows of these tables expire."""


def _is_queued(table: sa.Table) -> Any:
    """A judge's answer must find the exchange that it is about."""
    return sa.exists().where(judge_queue.c.key == table.c.key)
