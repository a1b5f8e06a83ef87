"""How the reading of each source of outcomes has gone, and of each of its files."""

from collections.abc import Collection
from typing import NamedTuple

import sqlalchemy as sa

from evaltap_service.db.queries import Connection, upsert
from evaltap_service.outcomes.tables import outcome_sheets, outcome_sources


class Reading(NamedTuple):
    """The counts and problems of one source of outcomes, under its present config."""

    name: str
    lane: str
    used: int = 0
    rejected: int = 0
    last_rejection: str = ""
    problem_kind: str = ""
    problem: str = ""


class Sheet(NamedTuple):
    """One file's content, which keeps its id through edits, and through the names of rotation."""

    id: str
    origin: str
    """The name of its source of outcomes."""
    path: str
    lane: str = ""
    stamp: str = ""
    """The file's size and time, if all of it was read."""
    inode: str = ""
    host: str = ""
    modified: float = 0
    entries: int = 0
    hash: str = ""
    """Of the entries that were read, by which they are known under another name too."""
    used: int = 0
    rejected: int = 0
    last_rejection: str = ""
    is_there: bool = True
    has_changed: bool = False
    ignores_names: bool = False
    """It has a column `name`, whose values are not like kinds of outcome."""


def readings(connection: Connection) -> dict[str, Reading]:
    query = sa.select(*outcome_sources.c[Reading._fields])
    return {row.name: Reading(*row) for row in connection.execute(query)}


def save_reading(connection: Connection, reading: Reading) -> None:
    upsert(connection, outcome_sources, [reading._asdict()])


def sheets(connection: Connection, origin: str) -> list[Sheet]:
    """The oldest first."""
    query = sa.select(*outcome_sheets.c[Sheet._fields]).where(outcome_sheets.c.origin == origin)
    return [Sheet(*row) for row in connection.execute(query.order_by(outcome_sheets.c.modified))]


def save_sheet(connection: Connection, sheet: Sheet) -> None:
    upsert(connection, outcome_sheets, [sheet._asdict()])


def read_sheets_again(connection: Connection) -> None:
    connection.execute(sa.update(outcome_sheets).values(lane=""))


def erase(connection: Connection, ids: Collection[str]) -> None:
    for table in (outcome_sources, outcome_sheets):
        said = table.c.last_rejection
        for message in connection.scalars(sa.select(said).where(said != "")).all():
            if any(id in message for id in ids):
                connection.execute(sa.update(table).where(said == message).values({said: ""}))
