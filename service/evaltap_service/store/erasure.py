"""Remove a conversation's text from every table that holds any. Counts and rates stay."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa

from evaltap_service.conversations.changing import without_trace
from evaltap_service.conversations.keys import plain_key
from evaltap_service.conversations.outline import decode_outline
from evaltap_service.model.errors import Unavailable
from evaltap_service.model.rows import unpacked_details
from evaltap_service.store import (
    decisions,
    exchanges,
    judge_spend,
    kept_exchanges,
    label_erasure,
    outcomes,
    search,
    sources,
    tables,
    text_retention,
    themes,
    tombstones,
)
from evaltap_service.store.candidates import short_id
from evaltap_service.store.database import (
    Connection,
    Store,
    delete_with,
    recall,
    remember,
    rows_with,
    shelf_in,
    update_with,
)
from evaltap_service.store.erasure_targets import Target, find_target, names_the_id
from evaltap_service.store.sources import StoredSource
from evaltap_service.store.tables.policies import ErasedWith, tables_with

TEXT_LOCKS = (themes.LOCK, judge_spend.LOCK)
"""What it takes to delete kept exchanges, besides the locks of their sources."""

ERASURES = "erasures"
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


def erase_conversation(
    store: Store, id: str, who: str, source: str | None, origins: Iterable[tuple[str, str, str]]
) -> Erased:
    """All of it or nothing is erased. Each of `origins` is (case id, source, exchange id)."""
    compact_if_due(store, patience=0)
    with store.reading() as connection:  # this takes a scan, so it comes before the locks
        target = find_target(connection, id, source)
        locks = *TEXT_LOCKS, outcomes.LOCK, *sources.by_name(connection)
    with store.writing(*locks) as connection:
        erased = _erase(connection, target, origins)
        decisions.record(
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
    rows, erased = tables.exchanges.c, sa.select(tables.tombstones.c.key)
    query = sa.select(rows.conversation).where(
        rows.conversation.in_(erased), rows.details.is_not(None)
    )
    with store.reading() as connection:
        keys, names = set(connection.scalars(query)), list(sources.by_name(connection))
    if keys:
        with store.writing(*TEXT_LOCKS, outcomes.LOCK, *names) as connection:
            _erase(connection, Target(set(), names, keys), ())


def compact_if_due(store: Store, patience: float) -> bool:
    """Finish what an erasure began, even one that was killed. Return whether none is unfinished."""
    with store.reading() as connection:
        if not (erasures := recall(connection, _UNCOMPACTED)):
            return True
    if not store.compact(patience):
        return False
    with store.writing() as connection:
        delete_with(connection, tables.meta.c.name, [_UNCOMPACTED], tables.meta.c.value == erasures)
    return True


def _erase(
    connection: Connection, target: Target, origins: Iterable[tuple[str, str, str]]
) -> Erased:
    parts = rows_with(
        connection, tables.conversations.c.owner, target.conversations, columns=["key"]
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
    cases = _forget_cases(connection, keys)
    known = sources.by_name(connection)
    for case, source, id in origins:
        if source in target.sources and id in ids and not _is_shared(connection, known[source], id):
            cases.add(case)
    _erase_by_policy(connection, {"conversation": conversations, "exchange": keys})
    kept_exchanges.drop_dependents(connection, keys)
    search.drop(connection, conversations)
    outcomes.erase(connection, target.ids, keys | target.lookalikes)
    its_alone = {
        id for id in ids if not any(_is_shared(connection, known[s], id) for s in target.sources)
    }
    _erase_rejections(connection, target, its_alone)
    _erase_quotations(connection, keys)
    for note in (_UNCOMPACTED, ERASURES):
        remember(connection, note, 1 + int(recall(connection, note) or 0))
    return Erased(with_text, sorted(cases), len(target.doubtful - conversations))


def _is_shared(connection: Connection, source: StoredSource, id: str) -> bool:
    """Whether an exchange that is not erased has this id too, so that a case may be that one's."""
    plain = plain_key(source.namespace, id)
    rows = exchanges.with_plain_keys(connection, source.namespace, {plain})[plain]
    return any(row.details for row in rows)


def _erase_texts(connection: Connection, conversations: set[bytes]) -> None:
    """Their outlines stay, so that no turn counts twice, but with no hash of a text."""
    shelf = shelf_in(connection)
    text_retention.drop_all(connection, conversations)
    shelf.put_outlines(
        (key, row.version + 1, without_trace(key, decode_outline(row.outline)).encoded())
        for key, row in shelf.conversations(conversations).items()
    )
    waiting = list(rows_with(connection, tables.waiting_conversations.c.key, conversations))
    delete_with(connection, tables.waiting_conversations.c.key, conversations)
    turns = {row.turn for row in rows_with(connection, tables.pieces.c.conversation, conversations)}
    unjoined = list(rows_with(connection, tables.pieced_turns.c.key, turns))
    tombstones.close_turns(connection, turns)
    for source in sources.by_name(connection).values():  # what waited still needs an outcome
        records = sum(row.held_records for row in waiting if row.lane == source.namespace)
        records += sum(row.records for row in unjoined if row.lane == source.namespace)
        sources.add_counts(connection, source.name, {"filtered": records})


def _erase_by_policy(connection: Connection, keys: dict[str, set[bytes]]) -> None:
    for table, policy in tables_with(ErasedWith):
        column = table.c[policy.column]
        if policy.blank:
            update_with(connection, column, keys[policy.subject], **policy.blank)
        else:
            delete_with(connection, column, keys[policy.subject])


def _erase_rejections(connection: Connection, target: Target, exchange_ids: set[str]) -> None:
    rejections, mentions = tables.rejections.c, set(map(sources.mention_of, exchange_ids))
    query = sa.select(tables.rejections).where(rejections.source.in_(target.sources))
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


def _erase_quotations(connection: Connection, keys: set[bytes]) -> None:
    """People's words about an exchange may quote it."""
    log = tables.decisions.c
    has_members = sa.exists().where(tables.failures.c.theme == tables.themes.c.id)
    emptied = rows_with(connection, tables.themes.c.example, keys, ~has_members, columns=["id"])
    ids = [theme.id for theme in emptied]
    update_with(connection, tables.themes.c.id, ids, title=None)
    subjects = [*map(short_id, keys), *(f"t{id}" for id in ids)]
    update_with(
        connection, log.subject, subjects, log.action.in_(("dismissed", "renamed")), note=None
    )


def _forget_cases(connection: Connection, keys: set[bytes]) -> set[str]:
    """Returns those that have reached a file or a branch."""
    cases = tables.cases.c
    delete_with(connection, cases.key, keys, cases.state == "to push")
    return {case.id for case in rows_with(connection, cases.key, keys)}
