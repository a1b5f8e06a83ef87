"""Look up exchanges' rows, by conversation or by id."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from typing import Any

import sqlalchemy as sa

from evaltap_service.db.queries import Connection, rows_with, update_with
from evaltap_service.record.keys import id_hash, plain_key
from evaltap_service.record.rows import ExchangeRow, Grading, unpacked_details
from evaltap_service.record.source_states import StoredSource
from evaltap_service.record.tables import exchanges, rowless_ids


def turns_of(
    connection: Connection, keys: Collection[bytes], *, named: bool = False
) -> dict[bytes, list[ExchangeRow]]:
    """The rows of each conversation, in order. `named` says that none is a lone exchange."""
    found = {key: in_order(rows) for key, rows in all_rows_of(connection, keys, named).items()}
    return {key: rows for key, rows in found.items() if rows}


def in_order(rows: Iterable[ExchangeRow]) -> list[ExchangeRow]:
    return sorted((row for row in rows if not row.grading.is_withdrawn), key=lambda row: row.time)


def with_plain_keys(
    connection: Connection, namespace: str, keys: Collection[bytes], *conditions: Any
) -> dict[bytes, list[ExchangeRow]]:
    """The rows whose ids have these plain keys, as long as ids are kept. An id may have many."""
    found = defaultdict(list)
    by_hash = {id_hash(key): key for key in keys}
    for row in map(_row, rows_with(connection, exchanges.c.id_hash, sorted(by_hash), *conditions)):
        if row.details:
            key = plain_key(namespace, unpacked_details(row.details).id)
        else:  # erased
            key = by_hash[row.id_hash or 0]
        if key in keys and not row.grading.is_withdrawn:
            found[key].append(row)
    return found


def began_with_conversation_ids(connection: Connection, source: StoredSource) -> bool:
    """Whether each of its first rows has one. True also if it has no rows to tell by."""
    query = sa.select(exchanges.c.conversation).where(exchanges.c.source_id == source.id)
    first = connection.scalars(query.order_by(exchanges.c.number).limit(20)).all()
    return all(first)


def rowless_among(connection: Connection, keys: Iterable[bytes]) -> dict[bytes, Any]:
    """The exchanges that are in the sums but have no row. Few stores have any."""
    if not connection.scalar(sa.select(rowless_ids.c.key).limit(1)):
        return {}
    return {row.key: row for row in rows_with(connection, rowless_ids.c.key, set(keys))}


def erase_details(connection: Connection, rows: Iterable[Any]) -> None:
    update_with(connection, exchanges.c.number, [row.number for row in rows], details=None)


def all_rows_of(
    connection: Connection, keys: Collection[bytes], named: bool = False
) -> dict[bytes, list[ExchangeRow]]:
    """With those that have been withdrawn, in order of arrival."""
    stored = list(rows_with(connection, exchanges.c.conversation, keys))
    hashes, is_alone = (
        [] if named else sorted(set(map(id_hash, keys))),
        exchanges.c.conversation.is_(None),
    )
    stored += (
        r for r in rows_with(connection, exchanges.c.id_hash, hashes, is_alone) if r.key in keys
    )
    found = defaultdict(list)
    for row in map(_row, sorted(stored)):
        found[row.conversation].append(row)
    return dict(found)


def _row(stored: Any) -> ExchangeRow:
    number, hashed_id, time, _, _, key, conversation, details, grading = stored
    return ExchangeRow(
        key, time, conversation or key, details, Grading.unpack(grading), hashed_id, number
    )
