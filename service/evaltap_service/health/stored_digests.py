"""Digests that have been made, each by the time at which it was due."""

from typing import Any

import sqlalchemy as sa

from evaltap_service.db.queries import Connection, insert_new
from evaltap_service.health.tables import digests


def add(connection: Connection, due: int, body: str, *, to_send: bool) -> None:
    state = "to send" if to_send else "kept"
    insert_new(connection, digests, [{"due": due, "state": state, "body": body}])


def latest(connection: Connection, limit: int) -> list[Any]:
    return list(connection.execute(sa.select(digests).order_by(digests.c.due.desc()).limit(limit)))


def claim_unsent(connection: Connection, due_after: float) -> list[Any]:
    """Marks them as sent, and gives them as they were."""
    waiting = digests.c.state.in_(("to send", "to repeat")), digests.c.due > int(due_after)
    rows = list(connection.execute(sa.select(digests).where(*waiting)))
    connection.execute(sa.update(digests).where(*waiting).values(state="sent", error=None))
    return rows


def note_failure(connection: Connection, due: int, state: str, error: str) -> None:
    connection.execute(
        sa.update(digests).where(digests.c.due == due).values(state=state, error=error)
    )
