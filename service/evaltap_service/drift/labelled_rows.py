"""Query exchanges by any label: recent labels, each value's first and last time, and its rows."""

from collections.abc import Collection, Iterator
from typing import Any, NamedTuple

import msgspec
import sqlalchemy as sa

from evaltap_service.db.queries import Connection, contains
from evaltap_service.record.rows import MAX_LABEL_CHARACTERS, Details, Grading
from evaltap_service.record.tables import exchanges, sources

_decode_details = msgspec.json.Decoder(Details).decode


class LabelledRow(NamedTuple):
    source_id: int
    time: float
    conversation: bytes
    """The exchange's own key, if it has no conversation."""
    details: Details
    grading: Grading


def spans(
    connection: Connection,
    names: Collection[str],
    label: str,
    values: Collection[str],
    until: float,
) -> dict[str, tuple[float, float]]:
    """The times of each value's first and last exchange, for those that have one."""
    times = [sa.case((_has(connection, label, value), exchanges.c.time)) for value in values]
    query = sa.select(*(end(time) for time in times for end in (sa.func.min, sa.func.max)))
    found = connection.execute(query.where(_of(names), exchanges.c.time <= until)).one()
    pairs = zip(values, found[::2], found[1::2], strict=True)
    return {value: (first, last) for value, first, last in pairs if first is not None}


def latest_labels(connection: Connection, names: Collection[str]) -> dict[str, set[str]]:
    """The labels of the last thousand exchanges, each with its values."""
    query = sa.select(exchanges.c.details).where(_of(names), exchanges.c.details.is_not(None))
    found: dict[str, set[str]] = {}
    for packed in connection.scalars(query.order_by(exchanges.c.number.desc()).limit(1000)):
        for label, value in _decode_details(packed).labels.items():
            found.setdefault(label, set()).add(value)
    return found


def rows(
    connection: Connection,
    names: Collection[str],
    label: str,
    value: str,
    since: float,
    until: float,
) -> Iterator[LabelledRow]:
    each = exchanges.c
    conversation = sa.func.coalesce(each.conversation, each.key)
    query = sa.select(each.source_id, each.time, conversation, each.details, each.grading)
    query = query.where(_of(names))
    query = query.where(each.time >= since, each.time < until, _has(connection, label, value))
    for source, time, conversation, details, grading in connection.execute(query):
        yield LabelledRow(
            source, time, conversation, _decode_details(details), Grading.unpack(grading)
        )


def _of(names: Collection[str]) -> Any:
    return exchanges.c.source_id.in_(sa.select(sources.c.id).where(sources.c.name.in_(names)))


def _has(connection: Connection, label: str, value: str) -> Any:
    """Labels are the only object in a row's JSON, and a quote inside a string is escaped."""
    pair = msgspec.json.encode({label: value[:MAX_LABEL_CHARACTERS]})[1:-1]
    return sa.or_(*(contains(connection, exchanges.c.details, s + pair) for s in (b"{", b",")))
