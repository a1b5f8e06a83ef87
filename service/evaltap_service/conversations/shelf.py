"""The SQL for outlines, texts, links and pieces, on the store or on a temporary database.

The store and the temporary file of `grade` have the same tables for this, and run this same SQL.
It is plain SQL because importing SQLAlchemy would take `grade` a third of its start-up.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from functools import cache
from itertools import chain
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

import msgspec

from evaltap.exchange import Exchange
from evaltap_service.base import clock
from evaltap_service.conversations.cutoffs import Cutoffs
from evaltap_service.conversations.histories import Conversation
from evaltap_service.conversations.outline import decode_outline
from evaltap_service.conversations.texts import Texts, compressed, decompressed, encode, texts_in

if TYPE_CHECKING:
    from evaltap_service.db.queries import Connection

_KEYS_AT_ONCE = 200
_ROWS_AT_ONCE = 50
_decode_addresses = msgspec.msgpack.Decoder(tuple[set[int], set[int]]).decode


class Sql(Protocol):
    def __call__(self, statement: str, values: Sequence[Any], /) -> Sequence[Any]:
        """Run a statement that has `?` for each value, and return any rows."""


class StoredConversation(NamedTuple):
    key: bytes
    source: str
    owner: bytes | None
    """The conversation that it is a further part of, if any."""
    version: int
    kept_from: float
    held_from: float | None
    """Since when all of its text has been held in case it goes on. None once that has ended."""
    outline: bytes
    addresses: bytes | None


class Waiting(NamedTuple):
    """A conversation that a lane must look at again, and from when."""

    lane: str
    key: bytes
    position: int
    size: int
    last_time: float
    news_at: float | None = None
    quiet_from: float | None = None
    """The time of its latest turn, while conversation metrics have yet to grade it."""
    pending_at: float | None = None
    """When the first record arrived that waits for another; and then that record's own time."""
    pending_time: float | None = None
    held_turns: int = 0
    held_records: int = 0


class PiecedTurn(NamedTuple):
    key: bytes
    lane: str
    piece_ids: bytes
    """Hashes, end to end: a set would take ten times the memory."""
    kept_from: float
    """When its latest piece was read."""
    held_from: float | None
    """The time of its earliest piece, while it waits to be joined."""
    joined_at: float | None = None
    """Set while its pieces are kept for any that come late."""
    tried: bool = False
    records: int = 0
    """The records that get their outcome when the turn is joined."""
    size: int = 0


class TextRow(NamedTuple):
    conversation: bytes
    kept_from: float | None
    """None once only a kept exchange needs the texts, which then go when that does."""
    body: bytes


class PieceRow(NamedTuple):
    turn: bytes
    conversation: bytes
    body: bytes


class Link(NamedTuple):
    name: int
    value: bytes
    kept_from: float


class SharedText(NamedTuple):
    address: int
    uses: int
    body: bytes


TABLES: dict[Any, tuple[str, str]] = {
    StoredConversation: ("conversations", "key"),
    TextRow: ("conversation_texts", ""),
    SharedText: ("shared_texts", "address"),
    Waiting: ("waiting_conversations", "lane, key"),
    Link: ("links", "name"),
    PiecedTurn: ("pieced_turns", "key"),
    PieceRow: ("pieces", ""),
}
"""The table of each kind of row, and its primary key."""


class Shelf:
    def __init__(self, sql: Sql, *, compresses: bool = True) -> None:
        self._sql, self._compresses = sql, compresses

    def conversations(self, keys: Iterable[bytes]) -> dict[bytes, StoredConversation]:
        return {row.key: row for row in self._rows(StoredConversation, "key", keys)}

    def each_whole(self, keys: Iterable[bytes]) -> Iterator[Conversation]:
        """Each conversation that has an outline, with as much of its text as is held."""
        for some in _chunks(keys):
            stored = self.conversations(some)
            bodies, shared = self.bodies(stored), self.shared_texts(stored.values())
            for key, row in stored.items():
                texts = texts_in(bodies[key]) | shared[key]
                yield Conversation(key, decode_outline(row.outline), texts)

    def exchanges(
        self, conversation_of: Mapping[bytes, bytes], *, whole: bool = False
    ) -> dict[bytes, Exchange]:
        """By their keys, as far as their text is held. `whole` is for conversation metrics."""
        return {
            key: conversation.whole(node) if whole else conversation.exchange(node)
            for conversation in self.each_whole(set(conversation_of.values()))
            for key, node in conversation.by_row().items()
            if key in conversation_of and conversation.has_text(node)
        }

    def versions(self, keys: Iterable[bytes]) -> dict[bytes, int]:
        return dict(self._select("key, version", StoredConversation, "key", keys))

    def put_outlines(self, outlines: Iterable[tuple[bytes, int, bytes]]) -> None:
        """Each is the key of a conversation that is there, its new version and its outline."""
        rows = [
            StoredConversation(k, "", None, v, 0, None, outline, None) for k, v, outline in outlines
        ]
        self.put(rows, only=("version", "outline"))

    def put(self, rows: Sequence[Any], *, only: Sequence[str] = ()) -> None:
        """Insert rows of one kind, or overwrite those that have their keys."""
        if rows:
            self._insert(rows, _assignments(only or rows[0]._fields))

    def delete(self, kind: Any, column: str, keys: Iterable[Any], lane: str | None = None) -> None:
        in_lane, values = ("", []) if lane is None else (" AND lane = ?", [lane])
        for some in _chunks(keys):
            where = f"{column} IN ({_marks(len(some))}){in_lane}"
            self._sql(f"DELETE FROM {TABLES[kind][0]} WHERE {where}", some + values)

    def bodies(self, conversations: Iterable[bytes]) -> dict[bytes, list[bytes]]:
        found = defaultdict(list)
        for key, body in self._select("conversation, body", TextRow, "conversation", conversations):
            found[key].append(body)
        return found

    def add_texts(self, texts: Mapping[bytes, Texts], now: float) -> None:
        self.put([TextRow(key, now, self._body(each)) for key, each in texts.items() if each])

    def text_rows(self, conversations: Iterable[bytes]) -> dict[bytes, list[TextRow]]:
        found = defaultdict(list)
        for row in self._rows(TextRow, "conversation", conversations):
            found[row.conversation].append(row)
        return found

    def replace_texts(self, texts: Mapping[bytes, list[tuple[float | None, Texts]]]) -> None:
        """By conversation: all that it is to have, each with the time from which it is kept."""
        self.delete(TextRow, "conversation", texts)
        parts = ((key, *part) for key, its_parts in texts.items() for part in its_parts)
        self.put([TextRow(key, time, self._body(each)) for key, time, each in parts if each])

    def drop_texts(self, unwanted: Mapping[bytes, Collection[int]]) -> None:
        self.replace_texts(
            {
                key: [
                    (row.kept_from, _without(texts_in([row.body]), unwanted[key])) for row in rows
                ]
                for key, rows in self.text_rows(unwanted).items()
            }
        )

    def shared_texts(self, conversations: Iterable[StoredConversation]) -> dict[bytes, Texts]:
        wanted = {row.key: unpacked_addresses(row.addresses)[1] for row in conversations}
        rows = self._select("address, body", SharedText, "address", set().union(*wanted.values()))
        texts = {address: decompressed(body) for address, body in rows}
        return {key: {each: texts[each] for each in its} for key, its in wanted.items()}

    def count_uses(self, changes: Counter[int], texts: Texts) -> None:
        """By the address of a shared text: how many more conversations have it, or fewer."""
        rows = [
            SharedText(address, change, compressed(texts.get(address, b"")))
            for address, change in changes.items()
            if change
        ]
        if rows:
            self._insert(rows, "uses = shared_texts.uses + excluded.uses")
        for some in _chunks(row.address for row in rows if row.uses < 0):
            unused = f"address IN ({_marks(len(some))}) AND uses <= 0"
            self._sql(f"DELETE FROM shared_texts WHERE {unused}", some)

    def links(self, names: Iterable[int]) -> dict[int, bytes]:
        return dict(self._select("name, value", Link, "name", names))

    def put_links(self, values: Mapping[int, bytes]) -> None:
        now = clock.now()
        self.put([Link(name, values[name], now) for name in sorted(values)])

    def note_news(self, rows: Sequence[Waiting]) -> None:
        """A conversation that keeps getting turns keeps its place in line."""
        if rows:
            changed = _assignments(("size", "last_time", "quiet_from", "held_records"))
            earliest = "COALESCE(waiting_conversations.news_at, excluded.news_at)"
            self._insert(rows, f"{changed}, news_at = {earliest}")

    def due_conversations(self, lane: str, due: Cutoffs, after: int, limit: int) -> list[Waiting]:
        rows = self._sql(
            f"SELECT {', '.join(Waiting._fields)} FROM waiting_conversations "
            "WHERE lane = ? AND position > ? AND (news_at <= ? OR pending_at <= ? "
            "OR pending_time < ? OR (quiet_from <= ? AND held_turns = 0)) "
            f"ORDER BY position LIMIT {limit}",
            (lane, after, due.read, due.overdue, due.begun, due.quiet),
        )
        return list(map(Waiting._make, rows))

    def pieced_turns(self, keys: Iterable[bytes]) -> dict[bytes, PiecedTurn]:
        return {row.key: row for row in self._rows(PiecedTurn, "key", keys)}

    def due_turns(
        self, lane: str, due: Cutoffs, after: tuple[float, bytes], limit: int
    ) -> list[PiecedTurn]:
        """The oldest first. One that was found not to be whole waits until it is overdue."""
        rows = self._sql(
            f"SELECT {', '.join(PiecedTurn._fields)} FROM pieced_turns "
            "WHERE held_from IS NOT NULL AND (held_from, key) > (?, ?) AND lane = ? "
            "AND (kept_from <= ? OR held_from < ? OR (kept_from <= ? AND NOT tried)) "
            f"ORDER BY held_from, key LIMIT {limit}",
            (*after, lane, due.overdue, due.begun, due.whole),
        )
        return list(map(PiecedTurn._make, rows))

    def pieces_of(self, turns: Iterable[bytes]) -> dict[bytes, list[bytes]]:
        found = defaultdict(list)
        for turn, body in self._select("turn, body", PieceRow, "turn", turns):
            found[turn].append(body)
        return found

    def pieces_held_from(self, lane: str, conversations: Iterable[bytes]) -> dict[bytes, float]:
        """For each of the conversations that has turns yet to be joined, the time of the first."""
        held = "held_from IS NOT NULL AND lane = ?"
        if not self._sql(f"SELECT 1 FROM pieced_turns WHERE {held} LIMIT 1", [lane]):
            return {}
        found: dict[bytes, float] = {}
        for some in _chunks(conversations):
            found |= self._sql(
                "SELECT conversation, min(held_from) FROM pieces JOIN pieced_turns ON key = turn "
                f"WHERE {held} AND conversation IN ({_marks(len(some))}) GROUP BY conversation",
                [lane, *some],
            )
        return found

    def newest_untried_turn(self, lane: str) -> float:
        untried = "held_from IS NOT NULL AND lane = ? AND NOT tried"
        ((newest,),) = self._sql(f"SELECT max(held_from) FROM pieced_turns WHERE {untried}", [lane])
        return -math.inf if newest is None else float(newest)

    def held(self, lane: str) -> tuple[int, int]:
        """How many turns wait for more records, and how many records so have no outcome yet."""
        counts = self._sql(
            "SELECT count(*), sum(records) FROM pieced_turns WHERE held_from IS NOT NULL AND lane = ? "
            "UNION ALL SELECT sum(held_turns), sum(held_records) FROM waiting_conversations "
            "WHERE lane = ?",
            [lane, lane],
        )
        turns, records = (
            sum(int(count or 0) for count in each) for each in zip(*counts, strict=True)
        )
        return turns, records

    def forget_lane(self, lane: str) -> None:
        in_lane = "SELECT key FROM pieced_turns WHERE lane = ?"
        self._sql(f"DELETE FROM pieces WHERE turn IN ({in_lane})", [lane])
        for table in ("pieced_turns", "waiting_conversations"):
            self._sql(f"DELETE FROM {table} WHERE lane = ?", [lane])

    def _body(self, texts: Texts) -> bytes:
        return compressed(encode(texts)) if self._compresses else encode(texts)

    def _rows(self, kind: Any, column: str, keys: Iterable[Any]) -> Iterator[Any]:
        return map(kind._make, self._select(", ".join(kind._fields), kind, column, keys))

    def _select(self, columns: str, kind: Any, column: str, keys: Iterable[Any]) -> Iterator[Any]:
        select = f"SELECT {columns} FROM {TABLES[kind][0]} WHERE {column} IN"
        for some in _chunks(keys):
            yield from self._sql(f"{select} ({_marks(len(some))})", some)

    def _insert(self, rows: Sequence[Any], on_conflict: str) -> None:
        """Many rows in a statement, since the driver gives up the interpreter for each."""
        table, key = TABLES[type(rows[0])]
        start = f"INSERT INTO {table} ({', '.join(rows[0]._fields)}) VALUES"
        end = f"ON CONFLICT ({key}) DO UPDATE SET {on_conflict}" if key else ""
        one, done = f"({_marks(len(rows[0]))})", 0
        for size in (_ROWS_AT_ONCE, 8, 1):  # few sizes, since drivers keep each one prepared
            statement = f"{start} {', '.join([one] * size)} {end}"
            while len(rows) - done >= size:
                self._sql(statement, [*chain(*rows[done : done + size])])
                done += size


def packed_addresses(held: set[int], shared: set[int]) -> bytes | None:
    return encode((held, shared)) if held or shared else None


def unpacked_addresses(packed: bytes | None) -> tuple[set[int], set[int]]:
    """The addresses of a conversation's own texts, and of the texts that it shares."""
    return _decode_addresses(packed) if packed else (set(), set())


def _without(texts: Texts, unwanted: Collection[int]) -> Texts:
    return {address: text for address, text in texts.items() if address not in unwanted}


def _assignments(columns: Sequence[str]) -> str:
    return ", ".join(f"{name} = excluded.{name}" for name in columns if name not in ("key", "lane"))


@cache
def _marks(count: int) -> str:
    return ", ".join("?" * count)


def _chunks(keys: Iterable[Any]) -> Iterator[list[Any]]:
    """The last is filled up with a repeat to one of a few lengths, for the same reason."""
    every = list(dict.fromkeys(keys))
    for start in range(0, len(every), _KEYS_AT_ONCE):
        some = every[start : start + _KEYS_AT_ONCE]
        length = next(size for size in (1, 8, 50, _KEYS_AT_ONCE) if size >= len(some))
        yield some + some[:1] * (length - len(some))


def shelf_in(connection: "Connection") -> Shelf:
    is_sqlite = connection.dialect.name == "sqlite"

    def run(statement: str, values: Sequence[Any]) -> Sequence[Any]:
        spelt = statement if is_sqlite else statement.replace("?", "%s")
        result = connection.exec_driver_sql(spelt, tuple(values))
        return result.all() if result.returns_rows else ()

    return Shelf(run)
