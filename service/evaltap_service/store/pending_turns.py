"""Turns that are logged in pieces, while they wait for the rest, and what came before them."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Any

import sqlalchemy as sa

from evaltap.formats.assembly import Segment
from evaltap.hashing import digest
from evaltap_service.model import clock
from evaltap_service.model.accounts import Accounted, Known, KnownTurn
from evaltap_service.model.codec import pack_segments, unpack_piece, unpack_segments
from evaltap_service.model.errors import WriteConflict
from evaltap_service.model.waiting import Cutoffs, HeldTurn
from evaltap_service.store.database import Connection, delete_with, insert_new, rows_with, upsert
from evaltap_service.store.tables import (
    conversation_turns,
    held_turns,
    marks,
    open_conversations,
    pieces,
    positions,
    recent_turns,
    turns,
)

AT_ONCE = 500


def known_turns(connection: Connection, keys: Iterable[bytes]) -> dict[bytes, KnownTurn]:
    return {
        row.key: KnownTurn(row.state, row.piece_ids)
        for row in rows_with(connection, turns.c.key, keys)
    }


def save_turns(connection: Connection, namespace: str, known: Known, accounted: Accounted) -> None:
    now = clock.now()
    states = [
        {
            "key": key,
            "lane": known.lane,
            "state": turn.state,
            "piece_ids": turn.piece_ids,
            "kept_from": now,
        }
        for key in (*accounted.pieces, *accounted.closed)
        for turn in [known.turns[key]]
    ]
    upsert(connection, turns, states)
    drop(connection, [key for key in accounted.closed if known.turns[key].piece_ids])
    before = {row.key: row for row in rows_with(connection, held_turns.c.key, accounted.pieces)}
    held: list[dict[str, Any]] = []
    bodies: list[dict[str, Any]] = []
    for key, new in accounted.pieces.items():
        old = before.get(key)
        named = next((p.conversation_id for p in new.values() if p.conversation_id), None)
        times = [p.time for p in new.values() if p.time is not None]
        held.append(
            {
                "key": key,
                "lane": known.lane,
                "conversation": digest("conversation", namespace, named)
                if named
                else old and old.conversation,
                "time": min([*times, old.time if old else now]),
                "arrived_at": now,
                "tried": False,
                "records": accounted.waiting_records[key] + (old.records if old else 0),
            }
        )
        bodies += ({"turn": key, "id": id, "body": p.body} for id, p in new.items())
    upsert(connection, held_turns, held)
    insert_new(connection, pieces, bodies)


def due_turns(connection: Connection, lane: str, cutoffs: Cutoffs) -> list[HeldTurn]:
    """Some of the oldest. One that was found not to be whole waits until it is overdue."""
    due = sa.or_(
        held_turns.c.arrived_at <= cutoffs.overdue,
        held_turns.c.time < cutoffs.begun,
        sa.and_(held_turns.c.arrived_at <= cutoffs.whole, sa.not_(held_turns.c.tried)),
    )
    query = sa.select(held_turns).where(held_turns.c.lane == lane, due).order_by(held_turns.c.time)
    rows = connection.execute(query.limit(AT_ONCE)).all()
    by_turn = defaultdict(list)
    for piece in rows_with(connection, pieces.c.turn, [row.key for row in rows]):
        by_turn[piece.turn].append(unpack_piece(piece.body))
    return [
        HeldTurn(row.key, row.time, row.arrived_at, row.records, by_turn[row.key])
        for row in rows
        if by_turn[row.key]
    ]


def holds_any(connection: Connection, lane: str) -> bool:
    return bool(connection.scalar(sa.select(sa.exists().where(held_turns.c.lane == lane))))


def newest_untried_turn(connection: Connection, lane: str) -> float | None:
    query = sa.select(sa.func.max(held_turns.c.time)).where(
        held_turns.c.lane == lane, sa.not_(held_turns.c.tried)
    )
    newest: float | None = connection.scalar(query)
    return newest


def settle_turns(
    connection: Connection, due: list[HeldTurn], released: Mapping[bytes, str]
) -> None:
    """Give the released turns their final states, and leave the others to their time-outs."""
    arrivals = {turn.key: turn.arrived_at for turn in due}
    if arrivals != {
        row.key: row.arrived_at for row in rows_with(connection, held_turns.c.key, arrivals)
    }:
        raise WriteConflict
    drop(connection, list(released))
    for state in set(released.values()):
        keys = [key for key in released if released[key] == state]
        connection.execute(sa.update(turns).where(turns.c.key.in_(keys)).values(state=state))
    connection.execute(
        sa.update(held_turns).where(held_turns.c.key.in_(arrivals)).values(tried=True)
    )


def drop(connection: Connection, keys: list[bytes]) -> None:
    delete_with(connection, held_turns.c.key, keys)
    delete_with(connection, pieces.c.turn, keys)


def histories(connection: Connection, lane: str, names: Iterable[str]) -> dict[str, list[Segment]]:
    by_key = {digest("recent turns", lane, name): name for name in names}
    rows = rows_with(connection, recent_turns.c.key, by_key)
    return {by_key[row.key]: unpack_segments(row.body) for row in rows}


def save_histories(
    connection: Connection, namespace: str, lane: str, memory: Mapping[str, list[Segment]]
) -> None:
    rows = [
        {
            "key": digest("recent turns", lane, name),
            "lane": lane,
            "conversation": digest("conversation", namespace, segments[-1].conversation_id or ""),
            "kept_from": clock.now(),
            "body": pack_segments(segments),
        }
        for name, segments in memory.items()
    ]
    upsert(connection, recent_turns, rows)


def forget_lane(connection: Connection, lane: str) -> None:
    drop(connection, [row.key for row in rows_with(connection, held_turns.c.lane, [lane])])
    for table in (turns, recent_turns, open_conversations, conversation_turns, positions, marks):
        connection.execute(sa.delete(table).where(table.c.lane == lane))
