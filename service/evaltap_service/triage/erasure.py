"""Erase what triage holds of a conversation: notes and titles that may quote it, and its cases."""

import sqlalchemy as sa

from evaltap_service.db.queries import Connection, delete_with, rows_with, update_with
from evaltap_service.triage import tables
from evaltap_service.triage.candidates import short_id
from evaltap_service.triage.tables import decisions, failures, themes


def erase_quotations(connection: Connection, keys: set[bytes]) -> None:
    """People's words about an exchange may quote it."""
    log = decisions.c
    has_members = sa.exists().where(failures.c.theme == themes.c.id)
    emptied = rows_with(connection, themes.c.example, keys, ~has_members, columns=["id"])
    ids = [theme.id for theme in emptied]
    update_with(connection, themes.c.id, ids, title=None)
    subjects = [*map(short_id, keys), *(f"t{id}" for id in ids)]
    update_with(
        connection, log.subject, subjects, log.action.in_(("dismissed", "renamed")), note=None
    )


def forget_cases(connection: Connection, keys: set[bytes]) -> set[str]:
    """Returns those that have reached a file or a branch."""
    cases = tables.cases.c
    delete_with(connection, cases.key, keys, cases.state == "to push")
    return {case.id for case in rows_with(connection, cases.key, keys)}
