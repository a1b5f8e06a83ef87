"""Outcomes as they were given, and which of them have yet to be joined to their conversations."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import sqlalchemy as sa

from evaltap.hashing import digest
from evaltap_service.base import clock
from evaltap_service.conversations import tombstones
from evaltap_service.db.queries import (
    Connection,
    delete_with,
    recall,
    remember,
    rows_with,
    update_with,
    upsert,
)
from evaltap_service.outcomes.outcome import Outcome
from evaltap_service.outcomes.tables import outcome_links as links
from evaltap_service.outcomes.tables import outcome_sources
from evaltap_service.outcomes.tables import outcome_values as values
from evaltap_service.record import source_states
from evaltap_service.record.keys import keys_with_id_hash
from evaltap_service.record.metric_versions import outcome_ids
from evaltap_service.record.source_states import StoredSource

LOCK = "outcomes"


def add(connection: Connection, given: Sequence[Outcome]) -> None:
    """The later value for a subject and name wins; on a tie, the one that arrived last."""
    latest = {(each.subject, each.name): each for each in sorted(given, key=lambda o: o.time)}
    for row in rows_with(connection, values.c.subject, {subject for subject, _ in latest}):
        new = latest.get((row.subject, row.name))
        if new and (new.time < row.time or new == _outcome(row)):
            del latest[row.subject, row.name]
    known = source_states.by_name(connection).values()
    keys = {_key(source, each): each.subject for each in latest.values() for source in known}
    erased = {keys[key] for key in tombstones.among(connection, keys)}
    new_ones = [each for each in latest.values() if each.subject not in erased]
    common = {"matched": False, "kept_from": clock.now()}
    upsert(connection, values, [o._asdict() | {"subject": o.subject, **common} for o in new_ones])
    for source in known:
        _link(connection, source, new_ones)


def link_earlier_ones(connection: Connection, source: StoredSource) -> None:
    """Link, once, the outcomes that were stored before this source was known."""
    note = f"outcomes linked to {source.id}"
    if not recall(connection, note):
        _link(connection, source, map(_outcome, connection.execute(sa.select(values)).all()))
        remember(connection, note, True)


def note_changes(connection: Connection, keys: Iterable[bytes]) -> None:
    """Mark these conversations for joining again. Without outcomes, `keys` is never read."""
    if connection.scalar(sa.select(links.c.key).limit(1)):
        update_with(connection, links.c.key, set(keys), ~links.c.stale, stale=True)


def keys_of_ids(connection: Connection, id_hashes: Iterable[int]) -> Iterator[bytes]:
    """The linked keys of these ids, for erased rows, which keep only the start of their id's key."""
    for each in id_hashes:
        lowest, highest = keys_with_id_hash(each)
        query = sa.select(links.c.key).where(links.c.key.between(lowest, highest))
        yield from connection.scalars(query).all()


def stale(connection: Connection, source: str, limit: int) -> list[Any]:
    query = sa.select(links).where(links.c.source == source, links.c.stale == sa.true())
    return list(connection.execute(query.limit(limit)))


def mark_as_joined(
    connection: Connection, source: str, settled: Iterable[tuple[bytes, bytes]]
) -> None:
    """Link each (key, subject) pair, and mark the link as up to date."""
    rows = [{"key": k, "subject": s, "source": source, "stale": False} for k, s in set(settled)]
    upsert(connection, links, rows)


def of_conversations(connection: Connection, keys: Collection[bytes]) -> dict[bytes, list[Outcome]]:
    """Each conversation's outcomes, the earliest first. This also marks them as matched."""
    linked = list(rows_with(connection, links.c.key, keys))
    subjects = {link.subject for link in linked}
    by_subject = defaultdict(list)
    for row in rows_with(connection, values.c.subject, subjects):
        by_subject[row.subject].append(row)
    update_with(connection, values.c.subject, subjects, ~values.c.matched, matched=True)
    found: dict[bytes, list[Any]] = defaultdict(list)
    for link in linked:
        found[link.key] += by_subject[link.subject]
    return {
        key: [_outcome(row) for row in sorted(rows, key=lambda row: (row.time, row.kept_from))]
        for key, rows in found.items()
    }


def unmatched(connection: Connection) -> dict[str, int]:
    return {
        name: connection.scalar(
            sa.select(sa.func.count()).where(values.c.name == name, values.c.matched == sa.false())
        )
        or 0
        for name in outcome_ids(connection)
    }


def erase(connection: Connection, ids: Collection[str], keys: Collection[bytes]) -> None:
    """`ids` and `keys` are those of a conversation and its exchanges."""
    subjects = {link.subject for link in rows_with(connection, links.c.key, keys)}
    forget(connection, subjects)
    for reading in readings(connection).values():
        if any(id in reading.last_rejection for id in ids):
            save_reading(connection, reading._replace(last_rejection=""))


def forget(connection: Connection, subjects: Collection[bytes]) -> None:
    delete_with(connection, values.c.subject, subjects)
    delete_with(connection, links.c.subject, subjects)


def unlink_forgotten(connection: Connection, subjects: Collection[bytes]) -> None:
    has_a_value = sa.exists().where(values.c.subject == links.c.subject)
    delete_with(connection, links.c.subject, subjects, ~has_a_value)


class Reading(NamedTuple):
    """The counts and problems of one source of outcomes, under its present config."""

    name: str
    lane: str
    used: int = 0
    rejected: int = 0
    last_rejection: str = ""
    problem_kind: str = ""
    problem: str = ""


def readings(connection: Connection) -> dict[str, Reading]:
    query = sa.select(*outcome_sources.c[Reading._fields])
    return {row.name: Reading(*row) for row in connection.execute(query)}


def save_reading(connection: Connection, reading: Reading) -> None:
    upsert(connection, outcome_sources, [reading._asdict()])


def _outcome(row: Any) -> Outcome:
    return Outcome(*(getattr(row, name) for name in Outcome._fields))


def _key(source: StoredSource, outcome: Outcome) -> bytes:
    return digest(
        "exchange" if outcome.is_exchange else "conversation", source.namespace, outcome.id
    )


def _link(connection: Connection, source: StoredSource, given: Iterable[Outcome]) -> None:
    pairs = {(_key(source, each), each.subject) for each in given}
    rows = [{"key": k, "subject": s, "source": source.name, "stale": True} for k, s in pairs]
    upsert(connection, links, rows)
