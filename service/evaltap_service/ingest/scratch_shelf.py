"""The shelf of a command that stores nothing: a nameless database that ends with the process."""

import sqlite3
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from evaltap_service.base.errors import Unavailable
from evaltap_service.conversations.shelf import TABLES, Shelf

_INDEXES = (
    "conversation_texts (conversation)",
    "waiting_conversations (lane, position)",
    "pieced_turns (held_from, key) WHERE held_from IS NOT NULL",
    "pieces (turn)",
)


class Scratch:
    """A database that stays in memory while it is small, and spills to a temporary file."""

    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._database = sqlite3.connect("", check_same_thread=False)
        self._database.executescript(
            "PRAGMA page_size=16384; PRAGMA journal_mode=OFF; PRAGMA cache_size=-24000"
        )
        for kind, (table, key) in TABLES.items():
            columns = [*kind._fields, *([f"PRIMARY KEY ({key})"] if key else [])]
            self._database.execute(f"CREATE TABLE {table} ({', '.join(columns)})")
        for number, index in enumerate(_INDEXES):
            self._database.execute(f"CREATE INDEX index_{number} ON {index}")
        self._shelf = Shelf(self._run, compresses=False)

    @contextmanager
    def shelf(self) -> Iterator[Shelf]:
        with self._lock:
            yield self._shelf

    def close(self) -> None:
        with self._lock:
            self._database.close()

    def _run(self, statement: str, values: Sequence[Any]) -> Sequence[Any]:
        try:
            return self._database.execute(statement, values).fetchall()
        except sqlite3.OperationalError as error:
            raise Unavailable(
                f"cannot hold the text of turns in a temporary file: {error}; "
                "set TMPDIR to a folder with room"
            ) from error
