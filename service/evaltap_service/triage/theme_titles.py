"""Title a theme with its typical reason, and say so where that is not true of most of it."""

import re
from typing import Any

import sqlalchemy as sa

from evaltap_service.db.queries import Connection
from evaltap_service.triage.tables import failures

_COMPARED, _FEWEST = 30, 6
_STEM = re.compile(r"\b[^\W\d_]{4,5}|[\u2e80-\u9fff]{2}")
_OF_ANY_REASON = frozenset(
    {
        "agent",
        "assis",
        "reply",
        "respo",
        "answe",
        "user",
        "custo",
        "that",
        "this",
        "with",
        "does",
        "about",
    }
)


def title_of(connection: Connection, typical: Any) -> str:
    """`typical` is a row of `failures`."""
    reason: str = typical.reason
    if not reason:
        return f"No reason given, as for: {typical.words}"
    latest = sa.select(failures.c.reason, failures.c.signature).where(
        failures.c.theme == typical.theme
    )
    rows = connection.execute(latest.order_by(failures.c.time.desc()).limit(_COMPARED)).all()
    stems = _stems(reason)
    alike = sum(
        row.signature == typical.signature or 3 * len(stems & _stems(row.reason)) >= len(stems)
        for row in rows
    )
    is_mixed = len(rows) >= _FEWEST and 4 * alike <= len(rows)
    return f"Mixed reasons, such as: {reason}" if is_mixed else reason


def _stems(text: str) -> set[str]:
    return set(_STEM.findall(text.lower())) - _OF_ANY_REASON
