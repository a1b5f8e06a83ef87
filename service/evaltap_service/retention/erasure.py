"""Remove a conversation's text from every table that holds any. Counts and rates stay."""

from collections.abc import Collection, Iterable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa

from evaltap.errors import EvaltapError
from evaltap.golden.cases import case_files, read_cases
from evaltap_service.base.errors import Unavailable
from evaltap_service.conversations import search, text_retention, tombstones
from evaltap_service.conversations import tables as conversations_tables
from evaltap_service.conversations.open_conversation import without_trace
from evaltap_service.conversations.outline import decode_outline
from evaltap_service.conversations.shelf import shelf_in
from evaltap_service.conversations.tables import pieced_turns, pieces, waiting_conversations
from evaltap_service.db.policies import ErasedWith, tables_with
from evaltap_service.db.queries import (
    Connection,
    delete_with,
    recall,
    remember,
    rows_with,
    update_with,
)
from evaltap_service.db.store import Store
from evaltap_service.db.tables import meta
from evaltap_service.ingest.bookmarks import position_in
from evaltap_service.judges import judge_spend
from evaltap_service.outcomes import stored_outcomes
from evaltap_service.project import Project
from evaltap_service.receiving import stored_requests
from evaltap_service.record import exchanges, kept_exchanges, source_states
from evaltap_service.record import rejections as record_rejections
from evaltap_service.record import tables as record_tables
from evaltap_service.record.keys import plain_key
from evaltap_service.record.rows import unpacked_details
from evaltap_service.record.source_states import StoredSource
from evaltap_service.redaction.exchange_ids import ids_in_cases
from evaltap_service.retention import label_erasure
from evaltap_service.retention.erasure_targets import Target, find_target, names_the_id
from evaltap_service.triage import decision_log
from evaltap_service.triage.erasure import erase_quotations, forget_cases

TEXT_LOCKS = (kept_exchanges.LOCK, judge_spend.LOCK)
"""What it takes to delete kept exchanges, besides the locks of their sources."""

_UNCOMPACTED = "erased since the file was written anew"
_PATIENCE_SECONDS = 20
_EXCERPT_CHARACTERS = 2000


@dataclass(frozen=True)
class Erased:
    exchanges: int
    cases: list[str]
    """Cases that were promoted from it. Their files are the team's to remove."""
    doubtful: int = 0
    """Exchanges with no conversation id that carry on from the same words, and were left."""
    needs_backfill: bool = False
    """An older release may have stored more of it, under no conversation."""


def erase_conversation(
    store: Store, id: str, who: str, source: str | None, origins: Iterable[tuple[str, str, str]]
) -> Erased:
    """All of it or nothing is erased. Each of `origins` is (case id, source, exchange id)."""
    compact_if_due(store, patience=0)
    secret = store.id
    with store.reading() as connection:  # this takes a scan, so it comes before the locks
        target = find_target(connection, id, source)
        locks = *TEXT_LOCKS, stored_outcomes.LOCK, *source_states.by_name(connection)
    with store.writing(*locks) as connection:
        erased = _erase(connection, target, origins, secret)
        decision_log.record(
            connection, who, "erased", "a conversation", f"{erased.exchanges} exchanges"
        )
    if not compact_if_due(store, _PATIENCE_SECONDS):
        raise Unavailable(
            "it is erased from the tables, but its text is still in SQLite's write-ahead log, "
            "which another process is reading; close that, and run this again"
        )
    return erased


def erase_latecomers(store: Store) -> None:
    """Erase the rows that a backfill has found to be in a conversation that is erased."""
    rows, erased = record_tables.exchanges.c, sa.select(conversations_tables.tombstones.c.key)
    query = sa.select(rows.conversation).where(
        rows.conversation.in_(erased), rows.details.is_not(None)
    )
    with store.reading() as connection:
        keys, names = set(connection.scalars(query)), list(source_states.by_name(connection))
    if keys:
        with store.writing(*TEXT_LOCKS, stored_outcomes.LOCK, *names) as connection:
            _erase(connection, Target(set(), names, keys))


def compact_if_due(store: Store, patience: float) -> bool:
    """Finish what an erasure began, even one that was killed. Return whether none is unfinished."""
    with store.reading() as connection:
        if not (erasures := recall(connection, _UNCOMPACTED)):
            return True
    if not store.compact(patience):
        return False
    with store.writing() as connection:
        delete_with(connection, meta.c.name, [_UNCOMPACTED], meta.c.value == erasures)
    return True


def _erase(
    connection: Connection,
    target: Target,
    origins: Iterable[tuple[str, str, str]] = (),
    secret: str = "",
) -> Erased:
    parts = rows_with(
        connection,
        conversations_tables.conversations.c.owner,
        target.conversations,
        columns=["key"],
    )
    conversations = target.conversations | {part.key for part in parts}
    rows = [
        row for each in exchanges.all_rows_of(connection, conversations).values() for row in each
    ]
    keys, with_text = {row.key for row in rows} | conversations, 0
    for conversation in shelf_in(connection).each_whole(conversations):
        keys.update(nodes := conversation.by_row())
        with_text += sum(map(conversation.has_text, nodes.values()))
    details = [unpacked_details(row.details) for row in rows if row.details]
    ids = target.ids | {each.id for each in details}

    tombstones.add(connection, conversations | target.lookalikes, target.said)
    _erase_texts(connection, conversations)
    exchanges.erase_details(connection, rows)
    label_erasure.erase_values(connection, rows)
    cases = forget_cases(connection, keys)
    known = source_states.by_name(connection)
    logged_ids = {in_a_case: id for id in ids for in_a_case in ids_in_cases(id, secret)}
    for case, source, in_the_case in origins:
        id = logged_ids.get(in_the_case)
        if id and source in target.sources and not _is_shared(connection, known[source], id):
            cases.add(case)
    _erase_by_policy(connection, {"conversation": conversations, "exchange": keys})
    kept_exchanges.drop_dependents(connection, keys)
    search.drop(connection, conversations)
    stored_outcomes.erase(connection, target.ids, keys | target.lookalikes)
    its_alone = {
        id for id in ids if not any(_is_shared(connection, known[s], id) for s in target.sources)
    }
    _erase_rejections(connection, target, its_alone)
    erase_quotations(connection, keys)
    for source in target.sources:
        read = position_in(connection, known[source].namespace, stored_requests.POSITION)
        stored_requests.erase(connection, source, int(read or 0))
    remember(connection, _UNCOMPACTED, 1 + int(recall(connection, _UNCOMPACTED) or 0))
    is_named = any(each.conversation_id for each in details)
    needs_backfill = is_named and any(
        known[name].upgraded_at
        and not exchanges.began_with_conversation_ids(connection, known[name])
        for name in target.sources
    )
    return Erased(with_text, sorted(cases), len(target.doubtful - conversations), needs_backfill)


def _is_shared(connection: Connection, source: StoredSource, id: str) -> bool:
    """Whether an exchange that is not erased has this id too, so that a case may be that one's."""
    plain = plain_key(source.namespace, id)
    rows = exchanges.with_plain_keys(connection, source.namespace, {plain})[plain]
    return any(row.details for row in rows)


def _erase_texts(connection: Connection, conversations: set[bytes]) -> None:
    """The outlines stay, so that no turn counts twice, but with no hash of a text."""
    shelf = shelf_in(connection)
    text_retention.drop_all(connection, conversations)
    shelf.put_outlines(
        (key, row.version + 1, without_trace(key, decode_outline(row.outline)).encoded())
        for key, row in shelf.conversations(conversations).items()
    )
    waiting = list(rows_with(connection, waiting_conversations.c.key, conversations))
    delete_with(connection, waiting_conversations.c.key, conversations)
    turns = {row.turn for row in rows_with(connection, pieces.c.conversation, conversations)}
    unjoined = list(rows_with(connection, pieced_turns.c.key, turns))
    tombstones.close_turns(connection, turns)
    for source in source_states.by_name(connection).values():  # what waited still needs an outcome
        records = sum(row.held_records for row in waiting if row.lane == source.namespace)
        records += sum(row.records for row in unjoined if row.lane == source.namespace)
        source_states.add_counts(connection, source.name, {"filtered": records})


def _erase_by_policy(connection: Connection, keys: dict[str, set[bytes]]) -> None:
    for table, policy in tables_with(ErasedWith):
        column = table.c[policy.column]
        if policy.blank:
            update_with(connection, column, keys[policy.subject], **policy.blank)
        else:
            delete_with(connection, column, keys[policy.subject])


def _erase_rejections(connection: Connection, target: Target, exchange_ids: set[str]) -> None:
    rejections, mentions = (
        record_tables.rejections.c,
        set(map(record_rejections.mention_of, exchange_ids)),
    )
    query = sa.select(record_tables.rejections).where(rejections.source.in_(target.sources))
    about_it = [
        row.id
        for row in connection.execute(query).all()
        if _may_be_about(row, target.ids) or any(each in (row.mentions or b"") for each in mentions)
    ]
    delete_with(connection, rejections.id, about_it)


def _may_be_about(rejection: Any, ids: Collection[str]) -> bool:
    if rejection.mentions is None and len(rejection.excerpt) >= _EXCERPT_CHARACTERS:
        return True  # an older release noted no ids, and the excerpt may stop short of this one
    return any(names_the_id(rejection, id) for id in ids)


def erase(project: Project, store: Store, id: str, who: str, source: str | None = None) -> Erased:
    origins = []
    for path in case_files(project.golden):
        with suppress(EvaltapError):  # a broken file must not stand in an erasure's way
            origins += [
                (c.id, c.origin.source, c.origin.exchange_id) for c in read_cases(path) if c.origin
            ]
    return erase_conversation(store, id, who, source, origins)
