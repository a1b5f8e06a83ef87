"""The cases that were promoted, and how far each has got on its way to a file or a branch."""

from typing import Any, Literal, NamedTuple

import sqlalchemy as sa

from evaltap.hashing import digest
from evaltap_service.db.queries import Connection, upsert
from evaltap_service.triage.tables import cases


class StoredCase(NamedTuple):
    id: str
    content: bytes
    key: bytes
    decision: int
    state: Literal["written", "to push", "pushed", "to remove", "left"]
    """`left` is one that was withdrawn, and stays in git because a reviewer had edited it."""
    error: str | None
    warning: str | None
    kept_from: float
    yaml: str | None
    checksum: bytes | None
    earlier_checksums: bytes | None = None

    @property
    def checksums(self) -> frozenset[bytes]:
        """Of every text that we wrote under this id, and that the branch may have."""
        joined, size = (
            (self.checksum or b"") + (self.earlier_checksums or b""),
            len(checksum_of("")),
        )
        return frozenset(joined[start : start + size] for start in range(0, len(joined), size))


def checksum_of(text: str) -> bytes:
    """Git and editors may change the line ends, which is no edit."""
    return digest("case file", text.replace("\r\n", "\n"))


def add(connection: Connection, case: StoredCase) -> None:
    """It takes the place of a withdrawn case of that id, whose removal may not have been pushed."""
    earlier = (each for old in _where(connection, cases.c.id == case.id) for each in old.checksums)
    upsert(connection, cases, [case._asdict() | {"earlier_checksums": b"".join(earlier)}])


def find(connection: Connection, *ids: str, **same: bytes) -> StoredCase | None:
    """One that has not been withdrawn, and has any of these ids or values."""
    matches = cases.c.id.in_(ids), *(cases.c[name] == value for name, value in same.items())
    return next(iter(_where(connection, sa.or_(*matches), cases.c.state != "to remove")), None)


def made_by(connection: Connection, decision: int) -> list[StoredCase]:
    return _where(connection, cases.c.decision == decision)


def added_since(connection: Connection, since: float) -> list[StoredCase]:
    return _where(connection, cases.c.kept_from >= since, cases.c.state != "to remove")


def unpushed(connection: Connection) -> list[StoredCase]:
    return _where(connection, cases.c.state.in_(["to push", "to remove"]))


def left_in_git(connection: Connection) -> list[StoredCase]:
    return _where(connection, cases.c.state == "left")


def note_push(connection: Connection, case: StoredCase, error: str | None, is_edited: bool) -> None:
    """Unless the case has changed since the push began."""
    unchanged = (
        cases.c.id == case.id,
        cases.c.state == case.state,
        cases.c.checksum == case.checksum,
    )
    if case.state == "to remove" and not (error or is_edited):
        connection.execute(sa.delete(cases).where(*unchanged))
        return
    values = {"error": error}
    if not error:
        values["state"] = "left" if case.state == "to remove" else "pushed"
    if is_edited and case.state == "to push":
        values["warning"] = "The branch has another version of this case, which was kept."
    connection.execute(sa.update(cases).where(*unchanged).values(values))


def withdraw(connection: Connection, case: StoredCase, decision: int) -> None:
    """One on a branch stays until its removal has been pushed."""
    ours = cases.c.id == case.id
    if case.state == "written":
        connection.execute(sa.delete(cases).where(ours))
    else:
        connection.execute(
            sa.update(cases).where(ours).values(state="to remove", decision=decision)
        )


def _where(connection: Connection, *conditions: Any) -> list[StoredCase]:
    query = sa.select(cases).where(*conditions).order_by(cases.c.kept_from)
    return [StoredCase(*row) for row in connection.execute(query)]


def keys(connection: Connection) -> set[bytes]:
    """The keys of the exchanges that have been made into cases."""
    return set(connection.scalars(sa.select(cases.c.key).where(cases.c.state != "to remove")))


def contents(connection: Connection) -> set[bytes]:
    return set(connection.scalars(sa.select(cases.c.content).where(cases.c.state != "to remove")))
