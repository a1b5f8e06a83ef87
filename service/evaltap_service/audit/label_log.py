"""Every label that anyone gave. Undoing strikes an entry out, and nothing else changes one."""

from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa

from evaltap_service.audit.tables import label_log as log
from evaltap_service.base.errors import NotFound
from evaltap_service.base.wording import iso
from evaltap_service.db.queries import Connection, update_with

WORDS = {True: "pass", False: "fail", None: "skip"}


@dataclass(frozen=True)
class Label:
    id: int
    key: bytes
    metric: str
    who: str
    passed: bool | None
    at: float
    imported_by: str | None
    undone_by: str | None
    drawn: bool | None

    @property
    def word(self) -> str:
        return WORDS[self.passed]

    def as_json(self) -> dict[str, Any]:
        shown = vars(self) | {"key": self.key.hex(), "label": self.word, "at": iso(self.at)}
        return {name: value for name, value in shown.items() if name != "passed"}


def _where(connection: Connection, *conditions: Any) -> list[Label]:
    rows = connection.execute(sa.select(log).where(*conditions).order_by(log.c.id))
    return [Label(*row) for row in rows]


def entries(connection: Connection, metric: str, key: bytes | None = None) -> list[Label]:
    """The oldest first."""
    return _where(connection, log.c.metric == metric, *([log.c.key == key] if key else []))


def find(connection: Connection, id: int) -> Label:
    if 0 < id < 2**31 and (found := _where(connection, log.c.id == id)):
        return found[0]
    raise NotFound(f"there is no label {id}; it may have expired or been erased")


def imported_with(connection: Connection, label: Label) -> list[Label]:
    """The labels of one import share its time."""
    if label.imported_by is None:
        return [label]
    return _where(connection, log.c.at == label.at, log.c.imported_by == label.imported_by)


def append(connection: Connection, **values: Any) -> Label:
    row = connection.execute(sa.insert(log).values(values).returning(log)).one()
    return Label(**row._mapping)


def strike_out(connection: Connection, ids: list[int], who: str) -> None:
    update_with(connection, log.c.id, ids, log.c.undone_by.is_(None), undone_by=who)
