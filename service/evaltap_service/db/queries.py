"""The statements that every feature builds its queries from, alike on SQLite and PostgreSQL."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from importlib import import_module
from itertools import chain
from typing import Any, AnyStr

import sqlalchemy as sa
from sqlalchemy import Table

from evaltap.jsontext import storable
from evaltap_service.db.columns import Text
from evaltap_service.db.tables import meta

Connection = sa.Connection

_KEYS_PER_QUERY = 500
"""Drivers keep a prepared statement for each length of list, and long ones take megabytes."""

_KEYS: sa.BindParameter[Any] = sa.bindparam("keys", expanding=True)

_ROWS_PER_INSERT = 50


@cache  # building a statement takes longer than running it
def _insert_sql(
    dialect: str,
    table: Table,
    columns: tuple[str, ...],
    replace: tuple[str, ...],
    add: tuple[str, ...],
) -> tuple[str, list[str]]:
    """The statement, and the order of its parameters."""
    module = import_module(f"sqlalchemy.dialects.{dialect}")
    statement, keys = module.insert(table).inline(), [column.name for column in table.primary_key]
    changes = {name: statement.excluded[name] for name in replace if name not in keys}
    changes |= {name: table.c[name] + statement.excluded[name] for name in add}
    if changes:
        statement = statement.on_conflict_do_update(index_elements=keys, set_=changes)
    else:
        statement = statement.on_conflict_do_nothing()
    style = "qmark" if dialect == "sqlite" else "format"
    compiled = statement.compile(dialect=module.dialect(paramstyle=style), column_keys=columns)
    return compiled.string, compiled.positiontup


def _insert(
    connection: Connection,
    table: Table,
    rows: Sequence[dict[str, Any]],
    replace: tuple[str, ...] = (),
    add: tuple[str, ...] = (),
) -> None:
    """Rows go straight to the driver: SQLAlchemy takes longer over each than the database does."""
    sql, names = _insert_sql(connection.dialect.name, table, (*rows[0],), replace, add)
    columns = [
        [row[name] and storable(row[name]) for row in rows]
        if isinstance(table.c[name].type, Text)
        else [row[name] for row in rows]
        for name in names
    ]
    values = list(zip(*columns, strict=True))
    if connection.dialect.name == "sqlite":
        # Its driver gives up the interpreter for each statement, and must then wait to get it back.
        one = f"({', '.join('?' * len(names))})"
        many = sql.replace(one, ", ".join([one] * _ROWS_PER_INSERT))
        while len(values) >= _ROWS_PER_INSERT:
            connection.exec_driver_sql(many, (*chain(*values[:_ROWS_PER_INSERT]),))
            del values[:_ROWS_PER_INSERT]
    if values:
        connection.exec_driver_sql(sql, values)


def insert_new(connection: Connection, table: Table, rows: Sequence[dict[str, Any]]) -> None:
    """Insert the rows that are not there yet."""
    if rows:
        _insert(connection, table, rows)


def upsert(
    connection: Connection,
    table: Table,
    rows: Sequence[dict[str, Any]],
    *,
    add: Iterable[str] = (),
    only: Iterable[str] = (),
) -> None:
    """Insert rows, or overwrite their columns: all, or `only` some. Those in `add` are added to."""
    if rows:
        _insert(connection, table, rows, (*(only or rows[0]),), (*add,))


def contains(connection: Connection, column: sa.Column[AnyStr], part: AnyStr) -> Any:
    """The condition that a column has this text or these bytes in it. LIKE would ignore case."""
    find = sa.func.instr if connection.dialect.name == "sqlite" else sa.func.pg_catalog.position
    return find(column, part) > 0


def recall(connection: Connection, name: str) -> str | None:
    value: str | None = connection.scalar(sa.select(meta.c.value).where(meta.c.name == name))
    return value


def remember(connection: Connection, name: str, value: object) -> None:
    upsert(connection, meta, [{"name": name, "value": str(value)}])


def rows_with(
    connection: Connection,
    column: sa.Column[Any],
    keys: Iterable[Any],
    *conditions: Any,
    columns: Iterable[str] = (),
) -> Iterator[Any]:
    """The rows of the column's table in which it holds one of the keys."""
    query = sa.select(*[column.table.c[name] for name in columns] or column.table.c)
    query = query.where(column.in_(_KEYS), *conditions)
    for chunk in _chunks(keys):
        yield from connection.execute(query, {_KEYS.key: chunk}).all()


def values_among(connection: Connection, column: sa.Column[Any], keys: Iterable[Any]) -> set[Any]:
    """The keys that the column holds."""
    query = sa.select(column).distinct()
    return {key for c in _chunks(keys) for key in connection.scalars(query.where(column.in_(c)))}


def delete_with(
    connection: Connection, column: sa.Column[Any], keys: Iterable[Any], *conditions: Any
) -> None:
    for chunk in _chunks(keys):
        connection.execute(sa.delete(column.table).where(column.in_(chunk), *conditions))


def update_with(
    connection: Connection, column: sa.Column[Any], keys: Iterable[Any], *which: Any, **values: Any
) -> None:
    for chunk in _chunks(keys):
        connection.execute(sa.update(column.table).where(column.in_(chunk), *which).values(values))


def _chunks(keys: Iterable[Any]) -> Iterator[list[Any]]:
    every = list(keys)
    return (
        every[start : start + _KEYS_PER_QUERY] for start in range(0, len(every), _KEYS_PER_QUERY)
    )
