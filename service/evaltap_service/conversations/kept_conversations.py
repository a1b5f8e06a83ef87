"""Which conversations can be listed: a daily sample, the rated, and those with a kept exchange."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from typing import Any

import sqlalchemy as sa

from evaltap_service.base import clock
from evaltap_service.conversations import search, text_retention
from evaltap_service.conversations.daily_sample import RANKS, day_of, facets_of, rank_of
from evaltap_service.conversations.shelf import shelf_in
from evaltap_service.conversations.tables import kept_conversations as kept
from evaltap_service.conversations.tables import sample_days
from evaltap_service.db.queries import (
    Connection,
    delete_with,
    insert_new,
    rows_with,
    update_with,
    upsert,
)
from evaltap_service.record import exchanges
from evaltap_service.record.rows import ExchangeRow
from evaltap_service.record.tables import kept_exchanges

Turns = Mapping[bytes, list[ExchangeRow]]
"""The rows of some conversations, each in order."""


def known(connection: Connection, keys: Iterable[bytes]) -> dict[bytes, Any]:
    return {row.key: row for row in rows_with(connection, kept.c.key, keys)}


def update(
    connection: Connection,
    source: str,
    turns: Turns,
    with_kept_exchange: Collection[bytes],
    whole: Collection[bytes],
    sample_size: int,
) -> set[bytes]:
    """List those of these conversations that are to be, and return their keys.

    Only the `whole` ones, which have all their text, may join the sample.
    """
    earlier = known(connection, turns)
    in_sample = {key: row.day for key, row in earlier.items() if row.day is not None}
    offered = {key: turns[key] for key in whole if key in turns and key not in in_sample}
    drawn = _drawn(connection, source, offered, sample_size) if sample_size else {}
    days = in_sample | drawn
    listed = turns.keys() & {*earlier, *with_kept_exchange, *days}
    rows = [
        _listing(key, source, turns[key], earlier.get(key)) | {"day": days.get(key)}
        for key in listed
    ]
    upsert(connection, kept, rows)
    for day in set(drawn.values()):
        _thin(connection, source, day, sample_size)
    return set(known(connection, listed)) if drawn else listed


def _drawn(connection: Connection, source: str, turns: Turns, size: int) -> dict[bytes, int]:
    """The day of each that is of a low enough rank. It has one chance, on the day that it began."""
    by_day = defaultdict(list)
    for key, rows in turns.items():
        by_day[day_of(rows[0].time)].append(key)
    full = rows_with(connection, sample_days.c.day, by_day, sample_days.c.source == source)
    limits = {row.day: row.below for row in full}
    drawn: dict[bytes, int] = {}
    for day, keys in by_day.items():
        lowest = sorted((k for k in keys if rank_of(k) < limits.get(day, RANKS)), key=rank_of)
        # One more than fits shows `_thin` where the day's limit lies.
        drawn |= dict.fromkeys(lowest[: size + 1], day)
    return drawn


def _thin(connection: Connection, source: str, day: int, size: int) -> None:
    ours = kept.c.source == source, kept.c.day == day
    query = sa.select(kept.c.key, kept.c.rank).where(*ours).order_by(kept.c.rank).offset(size)
    if surplus := connection.execute(query).all():
        upsert(connection, sample_days, [{"source": source, "day": day, "below": surplus[0].rank}])
        keys = [row.key for row in surplus]
        update_with(connection, kept.c.key, keys, day=None)
        _drop_if_unwanted(connection, keys)


def note_unrated(connection: Connection, keys: Collection[bytes]) -> None:
    """These have no outcome to be kept for."""
    if were := [key for key, row in known(connection, keys).items() if row.is_rated]:
        update_with(connection, kept.c.key, were, is_rated=None, missing=None)
        _drop_if_unwanted(connection, were)


def note_new_comments(connection: Connection, keys: Iterable[bytes]) -> None:
    """The index for search goes by this time."""
    update_with(connection, kept.c.key, keys, kept_from=clock.now())


def _drop_if_unwanted(connection: Connection, keys: Collection[bytes]) -> None:
    has_an_exchange = sa.exists().where(kept_exchanges.c.conversation == kept.c.key)
    unwanted = ~has_an_exchange, kept.c.is_rated.is_not(True), kept.c.day.is_(None)
    delete_with(connection, kept.c.key, keys, *unwanted)
    search.drop(connection, keys)
    text_retention.release(connection, keys)


def _listing(key: bytes, source: str, rows: list[ExchangeRow], old: Any = None) -> dict[str, Any]:
    every = {facet for row in rows for facet in facets_of(row)}
    every.update(old.facets.split("\n")[1:-1] if old else ())  # not every row names its tools
    facets = "\n".join(["", *sorted(every), ""])
    about = {"key": key, "source": source, "rank": rank_of(key), "time": rows[0].time}
    return about | {"facets": facets, "kept_from": clock.now()}


def drop(connection: Connection, keys: Collection[bytes]) -> None:
    delete_with(connection, kept.c.key, keys)
    search.drop(connection, keys)
    text_retention.release(connection, keys)


def mark_for_rereading(connection: Connection, source: str, turns: Turns) -> None:
    """Keep these rated conversations whole, and note which have turns that must be read again."""
    turns = {key: rows for key, rows in turns.items() if rows[0].details}
    insert_new(connection, kept, [_listing(key, source, rows) for key, rows in turns.items()])
    update_with(connection, kept.c.key, turns, is_rated=True)
    update_with(connection, kept.c.key, _with_missing_turns(connection, turns), missing="wanted")


def due_for_rereading(connection: Connection, source: str, limit: int) -> list[bytes]:
    query = sa.select(kept.c.key).where(kept.c.missing.is_not(None), kept.c.missing == "wanted")
    return list(connection.scalars(query.where(kept.c.source == source).limit(limit)))


def note_rereading(connection: Connection, source: str, looked_for: Collection[bytes]) -> None:
    turns = exchanges.turns_of(connection, looked_for)
    listed = known(connection, turns)
    upsert(connection, kept, [_listing(key, source, turns[key], listed[key]) for key in listed])
    update_with(connection, kept.c.key, looked_for, missing=None)
    update_with(connection, kept.c.key, _with_missing_turns(connection, turns), missing="gone")


def _with_missing_turns(connection: Connection, turns: Turns) -> list[bytes]:
    there = set[bytes]()
    for conversation in shelf_in(connection).each_whole(turns):
        there.update(k for k, node in conversation.by_row().items() if conversation.has_text(node))
    return [key for key, rows in turns.items() if any(row.key not in there for row in rows)]


def latest_sampled(
    connection: Connection, sources: Collection[str], limit: int, since: float = 0
) -> dict[bytes, str]:
    """Each conversation's key, with its source."""
    query = sa.select(kept.c.key, kept.c.source).where(
        kept.c.source.in_(sources), kept.c.time >= since
    )
    query = query.where(kept.c.day.is_not(None)).order_by(kept.c.time.desc(), kept.c.key)
    return dict(connection.execute(query.limit(limit)).all())
