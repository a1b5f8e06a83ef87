"""Turn the store's URL into an engine that is set up for SQLite or for PostgreSQL."""

import os
import re
import sqlite3
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from evaltap.errors import EvaltapError

_BUSY_SECONDS = 60

# A host that vanishes closes no socket. Left alone, each side would wait hours for the other,
# and a replica's locks would be held for as long. The URL and the server's own settings win.
_CLIENT_DEFAULTS = {
    "application_name": "evaltap",
    "client_encoding": "utf8",
    "connect_timeout": "10",
    "keepalives_idle": "15",
    "keepalives_interval": "5",
    "tcp_user_timeout": "30000",
}
_SERVER_DEFAULTS = {
    "idle_in_transaction_session_timeout": f"{_BUSY_SECONDS}s",
    "tcp_keepalives_idle": "15",
    "tcp_keepalives_interval": "5",
}
_UNSET = "SELECT name FROM pg_settings WHERE name = ANY(%s) AND source = 'default'"


def engine_for(text: str, root: Path) -> sa.Engine:
    try:
        url = sa.make_url(text)
    except (sa.exc.ArgumentError, ValueError):
        raise EvaltapError(
            "this is not a database URL; write one such as sqlite:///store.db"
        ) from None
    if url.get_backend_name() in ("postgresql", "postgres"):
        # The rest of such a password would be taken for the host, and so be looked up and shown.
        if re.search("://[^:/]*:[^@]*@.*@", text):
            raise EvaltapError("the URL has a second @; write one that is in the password as %40")
        return _postgresql(url)
    if url.get_backend_name() != "sqlite" or url.database in (None, "", ":memory:"):
        raise EvaltapError(
            "the store is a SQLite file (sqlite:///store.db) or a PostgreSQL database"
        )
    return _sqlite(url, root / str(url.database))


def is_refused_write(error: Exception) -> bool:
    """Whether the database is read-only, or the user may not write to it."""
    cause = getattr(error, "orig", None)
    in_sqlite = getattr(cause, "sqlite_errorcode", 0) & 0xFF == sqlite3.SQLITE_READONLY
    return in_sqlite or getattr(cause, "sqlstate", None) in ("25006", "42501")


def _postgresql(url: sa.URL) -> sa.Engine:
    """Settings end with each transaction, since a pooler may give the next one another session."""
    url = url.set(drivername="postgresql+psycopg", query={**_CLIENT_DEFAULTS, **url.query})
    try:
        engine = sa.create_engine(url, pool_pre_ping=True, hide_parameters=True)
    except ImportError:
        raise EvaltapError("PostgreSQL needs its driver; install `psycopg[binary]`") from None

    @sa.event.listens_for(engine, "connect")
    def configure(connection: Any, entry: Any) -> None:
        encoding = connection.info.parameter_status("server_encoding")
        if encoding not in ("UTF8", "SQL_ASCII"):
            raise EvaltapError(
                f"the database is in {encoding}, which cannot hold every text; "
                "create it with ENCODING 'UTF8'"
            )
        if _is_pooled(connection):  # otherwise prepared statements halve the server's work
            connection.prepare_threshold = None
        unset = connection.execute(_UNSET, [list(_SERVER_DEFAULTS)]).fetchall()
        connection.commit()
        entry.info["defaults"] = "; ".join(
            f"SET LOCAL {name} = '{_SERVER_DEFAULTS[name]}'" for (name,) in unset
        )

    @sa.event.listens_for(engine, "begin")
    def set_defaults(connection: sa.Connection) -> None:
        if statements := connection.info["defaults"]:
            connection.exec_driver_sql(statements)

    return engine


def _is_pooled(connection: Any) -> bool:
    """A pooler greets its client with a process id of its own making, not with the server's."""
    (of_the_server,) = connection.execute("SELECT pg_backend_pid()").fetchone()
    return bool(of_the_server != connection.info.backend_pid)


def _sqlite(url: sa.URL, path: Path) -> sa.Engine:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        if path.parent.name == ".evaltap" and os.access(path.parent, os.W_OK):
            with suppress(FileExistsError), path.with_name(".gitignore").open("x") as ignore:
                ignore.write("*\n")  # no clone has this file, as it ignores itself
        if not path.exists():
            path.touch(mode=0o600)  # it will hold customers' words
    except OSError as error:
        raise EvaltapError(f"cannot create {path}: {error.strerror}") from error
    url = url.set(database=str(path))
    # SQLite cannot open its write-ahead log in a read-only folder, unless told that there is none.
    frozen = not (os.access(path.parent, os.W_OK) or Path(f"{path}-wal").exists())
    engine = sa.create_engine(
        url.set(database=path.as_uri(), query={"immutable": "1", "uri": "true"}) if frozen else url,
        connect_args={"timeout": _BUSY_SECONDS, "cached_statements": 50},
        hide_parameters=True,
        pool_use_lifo=True,  # each connection that is used fills a cache of its own
    )

    @sa.event.listens_for(engine, "connect")
    def configure(connection: sqlite3.Connection, _: object) -> None:
        connection.isolation_level = None  # we say BEGIN ourselves
        _write_ahead(connection)
        # A power cut may undo the last transactions, positions included, so they are read again.
        connection.execute("PRAGMA synchronous=NORMAL")
        connection.execute("PRAGMA wal_autocheckpoint=10000")  # pages; each checkpoint syncs twice
        connection.execute("PRAGMA cache_size=-16000")  # KiB: the index of a million ids
        connection.execute("PRAGMA secure_delete=ON")  # expired text must leave the file
        connection.execute("PRAGMA temp_store=MEMORY")  # or each large insert writes a journal file

    return engine


def _write_ahead(connection: sqlite3.Connection) -> None:
    """When two processes switch a new file together, SQLite refuses one without waiting."""
    deadline = time.monotonic() + _BUSY_SECONDS
    while True:
        try:
            connection.executescript("PRAGMA journal_mode=WAL")
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                raise
            time.sleep(0.05)
        else:
            return
