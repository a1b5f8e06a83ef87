"""Open the store, migrate it, and hand out transactions."""

import threading
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from functools import cache, cached_property
from importlib import import_module
from itertools import chain
from pathlib import Path
from typing import Any

import sqlalchemy as sa
from sqlalchemy import Table
from sqlalchemy.pool import ConnectionPoolEntry

from evaltap.definition import Metric
from evaltap.jsontext import storable
from evaltap_service.model import clock
from evaltap_service.model.errors import ReadOnlyStore, Unavailable
from evaltap_service.model.outcomes import PREFIX
from evaltap_service.store import schema, tables
from evaltap_service.store.engines import engine_for, is_refused_write
from evaltap_service.store.shelf import Shelf

Connection = sa.Connection
"""A transaction. Other packages only pass it to the functions of this one."""

_KEYS_PER_QUERY = 500
"""Drivers keep a prepared statement for each length of list, and long ones take megabytes."""
_KEYS: sa.BindParameter[Any] = sa.bindparam("keys", expanding=True)
_ROWS_PER_INSERT = 50


class Store:
    def __init__(self, url: str, root: Path) -> None:
        self.engine = engine_for(url, root)
        self._is_sqlite = self.kind == "sqlite"
        # SQLite makes a second writer poll; a lock lets our own threads queue instead.
        self._one_writer = threading.Lock() if self._is_sqlite else nullcontext()
        # A SQLite connection loses its cache when another one writes, so one does all the writing.
        self._writer = engine_for(url, root) if self._is_sqlite else self.engine
        self._closed = False
        for engine in {self.engine, self._writer}:
            sa.event.listen(engine, "checkin", self._drop_if_closed)
        try:
            self._migrate()
        except ReadOnlyStore as error:
            raise ReadOnlyStore(f"{error}; it must be upgraded once, with write access") from error

    @property
    def kind(self) -> str:
        return self.engine.dialect.name

    def close(self) -> None:
        self._closed = True
        self.engine.dispose()
        self._writer.dispose()

    def _drop_if_closed(self, _: object, entry: ConnectionPoolEntry) -> None:
        """A job or a request may outlast a reload, and its connection would stay in the pool."""
        if self._closed:
            entry.close()

    @contextmanager
    def reading(self) -> Iterator[Connection]:
        """A transaction whose queries all see the store as it was at one moment."""
        with self._failing_as_unavailable(), self.engine.connect() as connection:
            if self._is_sqlite:
                connection.exec_driver_sql("BEGIN")
            else:
                connection.execution_options(isolation_level="REPEATABLE READ")
            yield connection
            connection.commit()  # a rollback would discard psycopg's prepared statements

    @contextmanager
    def writing(self, *locks: str) -> Iterator[Connection]:
        """A transaction that has the named things, such as sources, to itself."""
        with self._one_writer, self._failing_as_unavailable(), self._writer.begin() as connection:
            if self._is_sqlite:
                connection.exec_driver_sql("BEGIN IMMEDIATE")
            for name in () if self._is_sqlite else sorted(locks):
                connection.execute(sa.select(sa.func.pg_advisory_xact_lock(sa.func.hashtext(name))))
            yield connection

    @contextmanager
    def _failing_as_unavailable(self) -> Iterator[None]:
        try:
            yield
        except (sa.exc.DBAPIError, sa.exc.TimeoutError) as error:
            where = self.engine.url.database if self._is_sqlite else self.engine.url.host
            cause = " ".join(str(getattr(error, "orig", "every connection is in use")).split())
            kind = ReadOnlyStore if is_refused_write(error) else Unavailable
            raise kind(f"the store at {where}: {cause}") from error

    @cached_property
    def id(self) -> str:
        with self.reading() as connection:
            return str(recall(connection, "id"))

    def compact(self, patience: float) -> bool:
        """Write SQLite's file anew, since deleted text lingers in its log and in split pages.

        Return False if the log could not be emptied, because some process is still reading it.
        """
        if not self._is_sqlite:
            return True
        with self._one_writer, self._failing_as_unavailable(), self.engine.connect() as connection:
            connection.detach()  # the next user must not inherit these settings
            connection.exec_driver_sql("PRAGMA temp_store=FILE")
            connection.exec_driver_sql("VACUUM")
        return self.empty_log(patience)

    def empty_log(self, patience: float) -> bool:
        """Empty SQLite's write-ahead log, unless some process is still reading it."""
        if not self._is_sqlite:
            return True
        with self._one_writer, self._failing_as_unavailable(), self.engine.connect() as connection:
            connection.detach()
            connection.exec_driver_sql(f"PRAGMA busy_timeout={int(patience * 1000)}")
            return not connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)").scalar()

    def metric_ids(self, metrics: Collection[Metric]) -> dict[str, int]:
        """The store's number for each metric's version, by name; negative if it has none yet."""
        with self.reading() as connection:
            rows = connection.execute(sa.select(tables.metric_versions))
            known = {(row.name, row.version): row.id for row in rows}
        return {m.name: known.get((m.name, m.version), -n) for n, m in enumerate(metrics, 1)}

    def watched_ids(self, metrics: Collection[Metric]) -> dict[str, int]:
        """Those of the metrics and of the outcomes, whose rates and alarms are kept alike."""
        with self.reading() as connection:
            outcomes = outcome_ids(connection)
        return self.metric_ids(metrics) | {PREFIX + name: id for name, id in outcomes.items()}

    def register_metrics(self, metrics: Collection[Metric]) -> dict[str, int]:
        """The same, for a caller that is about to store verdicts, and so needs real numbers."""
        ids, now = self.metric_ids(metrics), clock.now()
        if new := [m for m in metrics if ids[m.name] < 0]:
            with self.writing() as connection:
                rows = [{"name": m.name, "version": m.version, "first_seen": now} for m in new]
                insert_new(connection, tables.metric_versions, rows)
        return self.metric_ids(metrics) if new else ids

    def _migrate(self) -> None:
        with self.reading() as connection:
            if schema.revision(connection) == schema.REVISION:
                return
        with self.writing("migration") as connection:
            schema.bring_up_to_date(connection)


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
        if isinstance(table.c[name].type, tables.Text)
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


def shelf_in(connection: Connection) -> Shelf:
    is_sqlite = connection.dialect.name == "sqlite"

    def run(statement: str, values: Sequence[Any]) -> Sequence[Any]:
        spelt = statement if is_sqlite else statement.replace("?", "%s")
        result = connection.exec_driver_sql(spelt, tuple(values))
        return result.all() if result.returns_rows else ()

    return Shelf(run)


def contains(connection: Connection, column: sa.Column[bytes], part: bytes) -> Any:
    """The condition that a column of bytes has these somewhere in it."""
    find = sa.func.instr if connection.dialect.name == "sqlite" else sa.func.pg_catalog.position
    return find(column, part) > 0


def metric_names(connection: Connection) -> dict[int, str]:
    """By the id of each version."""
    return dict(connection.execute(sa.select(*tables.metric_versions.c["id", "name"])).all())


def outcome_ids(connection: Connection) -> dict[str, int]:
    """By the name of each outcome that there has been."""
    names = sorted(metric_names(connection).items(), key=lambda item: item[1])
    return {name.removeprefix(PREFIX): id for id, name in names if name.startswith(PREFIX)}


def recall(connection: Connection, name: str) -> str | None:
    value: str | None = connection.scalar(
        sa.select(tables.meta.c.value).where(tables.meta.c.name == name)
    )
    return value


def remember(connection: Connection, name: str, value: object) -> None:
    upsert(connection, tables.meta, [{"name": name, "value": str(value)}])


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
    """Those of the keys that the column holds."""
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
