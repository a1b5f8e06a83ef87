"""The log of who decided what. Undo strikes out one entry, and all that follows from it."""

from dataclasses import dataclass
from typing import Any, Literal

import sqlalchemy as sa

from evaltap.errors import EvaltapError
from evaltap_service.base import clock
from evaltap_service.base.errors import NotFound
from evaltap_service.db.queries import Connection
from evaltap_service.triage.tables import decisions

Action = Literal[
    "promoted", "dismissed", "renamed", "merged", "split", "erased", "accepted", "rejected"
]

STANDS = decisions.c.undone_by.is_(None)


@dataclass(frozen=True)
class Decision:
    id: int
    at: float
    who: str
    action: Action
    subject: str
    """The id of a candidate or a theme."""
    note: str | None
    """The case's id, why it was dismissed, a theme's title, or the other theme."""
    failures: int
    undone_by: str | None


def record(
    connection: Connection,
    who: str,
    action: Action,
    subject: str,
    note: str | None,
    failures: int = 0,
) -> Decision:
    row: dict[str, Any] = {"at": clock.now(), "who": who, "action": action, "subject": subject}
    values = row | {"note": note and note[:500], "failures": failures}
    insert = sa.insert(decisions).returning(decisions.c.id)
    return find(connection, connection.execute(insert, values).scalar_one())


def strike_out(connection: Connection, id: int, who: str) -> Decision:
    decision = find(connection, id)
    if decision.undone_by or decision.action == "erased":
        state = f"was undone by {decision.undone_by}" if decision.undone_by else "is an erasure"
        raise EvaltapError(f"decision {decision.id} {state}, so it cannot be undone")
    if decision.action == "accepted":
        raise EvaltapError(f"decision {id} is a commit for review; drop or revert that instead")
    connection.execute(sa.update(decisions).where(decisions.c.id == id).values(undone_by=who))
    return find(connection, id)


def find(connection: Connection, id: int) -> Decision:
    found = next(iter(_where(connection, 1, decisions.c.id == min(max(id, 0), 2**31 - 1))), None)
    if found is not None:
        return found
    raise NotFound(f"there is no decision {id}; `evaltap history` lists them")


def listed(connection: Connection, limit: int | None, subject: str | None = None) -> list[Decision]:
    """The newest first."""
    return _where(connection, limit, decisions.c.subject == subject if subject else sa.true())


def relying_on(connection: Connection, case_id: str) -> list[Decision]:
    """The promotions that stand, and name the case."""
    promotions = decisions.c.action == "promoted", STANDS
    return _where(connection, None, *promotions, decisions.c.note == case_id)


def _where(connection: Connection, limit: int | None, *conditions: Any) -> list[Decision]:
    query = sa.select(decisions).where(*conditions).order_by(decisions.c.id.desc())
    return [Decision(*row) for row in connection.execute(query.limit(limit))]
