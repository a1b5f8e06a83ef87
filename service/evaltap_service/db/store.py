"""Open the store, migrate it, and hand out transactions."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from functools import cached_property
from pathlib import Path

import sqlalchemy as sa
from sqlalchemy.pool import ConnectionPoolEntry

from evaltap_service.base.errors import ReadOnlyStore, Unavailable
from evaltap_service.db import schema
from evaltap_service.db.engines import engine_for, is_refused_write
from evaltap_service.db.queries import Connection, recall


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
    def writing(self, *locks: str, durably: bool = False) -> Iterator[Connection]:
        """A transaction that has the named things, such as sources, to itself.

        `durably` is for what cannot be read again: not even a power cut may then undo it.
        """
        with self._one_writer, self._failing_as_unavailable(), self._writer.begin() as connection:
            if self._is_sqlite:
                connection.exec_driver_sql(f"PRAGMA synchronous={'FULL' if durably else 'NORMAL'}")
                connection.exec_driver_sql("BEGIN IMMEDIATE")
            if not self._is_sqlite:
                for name in sorted(locks):
                    connection.execute(
                        sa.select(sa.func.pg_advisory_xact_lock(sa.func.hashtext(name)))
                    )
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

    def _migrate(self) -> None:
        with self.reading() as connection:
            if schema.revision(connection) == schema.REVISION:
                return
        with self.writing("migration") as connection:
            schema.bring_up_to_date(connection)
