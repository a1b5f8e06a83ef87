"""For revision 0010: turn the text and the held turns of earlier releases into conversations."""

import logging
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

import msgspec
import sqlalchemy as sa

from evaltap.exchange import Exchange
from evaltap.formats.base import PassedOver, Piece, Transcript
from evaltap.formats.registry import FORMATS
from evaltap.formats.turns import Turn, TurnRules, last_turn, started_as
from evaltap.jsontext import storable
from evaltap.messages import Message
from evaltap_service.base import clock
from evaltap_service.conversations.logged_turn import LoggedTurn, Packer
from evaltap_service.conversations.open_conversation import OpenConversation, outline_of_rows
from evaltap_service.conversations.outline import Entry, Graded, Outline, decode_outline
from evaltap_service.conversations.shelf import (
    PieceRow,
    StoredConversation,
    Waiting,
    packed_addresses,
    shelf_in,
    unpacked_addresses,
)
from evaltap_service.conversations.texts import decompressed, encode
from evaltap_service.conversations.turn_tree import predecessors_first
from evaltap_service.discovery.packed_exchanges import unpack
from evaltap_service.record.gist import gist_of
from evaltap_service.record.keys import chained, key_within, plain_key

log = logging.getLogger(__name__)

_LIVE = "lane IN (SELECT namespace FROM sources)"
_WITH_TEXT = """
SELECT conversation, source FROM kept_exchanges
UNION SELECT conversation, source FROM audit_labels
UNION SELECT key, source FROM kept_conversations
UNION SELECT o.key, name FROM open_conversations o JOIN sources ON lane = namespace
UNION SELECT conversation, name FROM conversation_turns JOIN sources ON lane = namespace
"""
# The later of these have more of an exchange: its history.
_BODIES = (
    f"SELECT key, body, kept_from, TRUE FROM conversation_turns WHERE conversation = :key AND {_LIVE}",
    "SELECT t.key, body, kept_from, FALSE FROM kept_turns t "
    "JOIN kept_conversations c ON c.key = conversation WHERE conversation = :key",
    f"SELECT NULL, body, kept_from, TRUE FROM open_conversations WHERE key = :key AND {_LIVE}",
    "SELECT key, body, kept_from, FALSE FROM audit_labels WHERE conversation = :key",
    "SELECT key, body, kept_from, FALSE FROM texts WHERE conversation = :key OR key = :key",
)
_ROWS = "SELECT key, time, grading FROM exchanges WHERE conversation = :key ORDER BY time, number"


def convert(connection: sa.Connection) -> None:
    converter = _Converter(connection)
    conversations = converter.rows(_WITH_TEXT)
    for done, (key, source) in enumerate(conversations, start=1):
        converter.move_texts(key, source)
        if done % 10_000 == 0:
            log.warning("upgrading the store: %d of %d conversations", done, len(conversations))
    converter.note_conversations_with_no_rows()
    for source, namespace in converter.namespaces.items():
        converter.move_held_turns(source, namespace)
    for source, id in converter.rows("SELECT source, exchange_id FROM last_errors"):
        key = plain_key(converter.namespaces.get(source, source), id)
        change = "UPDATE last_errors SET key = :key WHERE source = :source AND exchange_id = :id"
        converter.rows(change, key=key, source=source, id=id)


class _Converter:
    def __init__(self, connection: sa.Connection) -> None:
        self._connection, self._shelf, self._now = connection, shelf_in(connection), clock.now()
        self.namespaces: dict[str, str] = dict(self.rows("SELECT name, namespace FROM sources"))
        self._position = int(self._now * 1e6)
        self._shared: dict[int, bytes] = {}

    def rows(self, sql: str, **values: Any) -> list[Any]:
        result = self._connection.execute(sa.text(sql), values)
        return list(result) if result.returns_rows else []

    def move_texts(self, key: bytes, source: str) -> None:
        namespace = self.namespaces.get(source, source)
        exchanges: dict[bytes, Exchange] = {}
        kept_from = held_from = 0.0
        for row_key, body, since, is_held in (
            r for sql in _BODIES for r in self.rows(sql, key=key)
        ):
            x = unpack(body)
            exchanges[row_key or plain_key(namespace, x.id)] = x
            kept_from, held_from = max(kept_from, since), max(held_from, since * is_held)
        if not exchanges:
            return

        conversation = self._open(key, is_named=any(x.conversation_id for x in exchanges.values()))
        outline = conversation.outline
        places = {entry.key: place for place, entry in enumerate(outline.entries)}
        for row_key, x in exchanges.items():
            logged = self._packed(namespace, _turn_of(x))
            if row_key in places:
                conversation.replace(outline.entries[places[row_key]], logged, ())
            else:
                logged.entry.key, logged.entry.is_swept = row_key, True
                conversation.add(logged, (), keeps_key=True)
                outline.graded[row_key] = Graded(0)
                outline.cover(logged.entry.before)
            outline.graded[row_key].prompt = logged.segment.prompt
            self._describe(row_key, x)
        waits = self.rows(
            f"SELECT time FROM open_conversations WHERE key = :key AND {_LIVE} AND NOT graded",
            key=key,
        )
        self._save(conversation, source, kept_from, held_from)
        for (time,) in waits:
            self._wait(conversation, namespace, quiet_from=min(time, held_from))

    def note_conversations_with_no_rows(self) -> None:
        """0.1.0 kept no rows, so all that is known of these is that they have had turns."""
        unknown = self.rows(
            "SELECT key, kept_from FROM old_sums s "
            "WHERE NOT EXISTS (SELECT 1 FROM exchanges WHERE conversation = s.key) "
            "AND NOT EXISTS (SELECT 1 FROM conversations WHERE key = s.key)"
        )
        for key, kept_from in unknown:
            outline = Outline(True, [Entry(key_within(key, 0), 0)])
            self._shelf.put(
                [StoredConversation(key, "", None, 0, kept_from, None, outline.encoded(), None)]
            )

    def move_held_turns(self, source: str, namespace: str) -> None:
        turns = [*self._held_calls(namespace)]
        turns += self._histories(namespace, {turn.entry.call_key: turn for turn in turns})
        links: dict[int, bytes] = {}
        changed: dict[bytes, OpenConversation] = {}
        for logged in (turns[n] for n in predecessors_first([turn.entry for turn in turns])):
            entry = logged.entry
            key = (
                logged.conversation
                if logged.conversation_id
                else links.get(entry.follows, logged.conversation)
            )
            if key not in changed:
                changed[key] = self._open(key, is_named=bool(logged.conversation_id))
            entry.key, entry.arrived_at = key_within(key, entry.identity), self._now
            changed[key].add(logged, ())
            changed[key].outline.cover(entry.before)
            links |= dict.fromkeys(entry.known_as, key)
            if entry.follows and entry.follows not in links:
                links[chained(entry.follows, 1)] = key
            if entry.is_pending and entry.call_key and logged.is_loose:
                links[entry.call_key] = key + logged.segment.size.to_bytes(4)
        self._shelf.put_links(links)
        for conversation in changed.values():
            self._save(conversation, source, self._now, self._now)
            if any(entry.is_swept and entry.arrived_at for entry in conversation.outline.entries):
                self._wait(conversation, namespace, news_at=self._now)

    def _held_calls(self, namespace: str) -> Iterator[LoggedTurn]:
        """Spans and events stay pieces. Model calls and start records are now turns that wait."""
        for held in self.rows("SELECT * FROM held_turns WHERE lane = :lane", lane=namespace):
            bodies = [
                body
                for (body,) in self.rows(
                    "SELECT body FROM old_pieces WHERE turn = :key", key=held.key
                )
            ]
            pieces = [msgspec.json.decode(decompressed(body), type=Piece) for body in bodies]
            if not pieces:
                continue
            if pieces[0].format in FORMATS and FORMATS[pieces[0].format].assemble:
                self._keep_as_pieces(held, pieces[0].turn, namespace, bodies)
                continue
            self.rows("DELETE FROM pieced_turns WHERE key = :key", key=held.key)
            records = held.records
            for turn in _turns_in(pieces):
                logged = self._packed(namespace, turn)
                logged.entry.is_swept, logged.entry.uncounted, records = True, records, 0
                yield logged

    def _keep_as_pieces(self, held: Any, name: str, namespace: str, bodies: list[bytes]) -> None:
        owner = held.conversation or plain_key(namespace, name)
        self._shelf.put([PieceRow(held.key, owner, encode(bodies))])
        self.rows(
            "UPDATE pieced_turns SET kept_from = :arrived_at, held_from = :time, tried = :tried, "
            "records = :records, size = :size WHERE key = :key",
            **{name: getattr(held, name) for name in ("arrived_at", "time", "records", "key")},
            tried=bool(held.tried),
            size=sum(map(len, bodies)),
        )

    def _histories(self, namespace: str, held: dict[int, LoggedTurn]) -> list[LoggedTurn]:
        """What a thread or a response had come to, as an entry that is only there to be followed."""
        found = []
        for key, body in self.rows(
            "SELECT key, body FROM recent_turns WHERE lane = :lane", lane=namespace
        ):
            segments = msgspec.json.decode(decompressed(body))
            messages = [Message.model_validate(m) for each in segments for m in each["messages"]]
            time = datetime.fromisoformat(segments[-1]["timestamp"]).timestamp() + 1e-3
            details = {"id": key.hex(), "conversation_id": segments[-1].get("conversation_id")}
            details["timestamp"] = datetime.fromtimestamp(time, UTC)
            name = int.from_bytes(key[:8]) >> 1
            if any(m.role == "user" for m in messages) and messages[-1].tool_calls:
                call = self._packed(
                    namespace, last_turn(Transcript(messages, details), TurnRules())
                )
                waiting = held.get(call.entry.call_key)
                if waiting and waiting.segment.size == call.segment.size:
                    waiting.entry.known_as += (name,)
                    continue
            logged = self._packed(namespace, Turn(messages, [], details))
            logged.entry.known_as = (name,)
            found.append(logged)
        return found

    def _describe(self, key: bytes, x: Exchange) -> None:
        gist = gist_of(x)._asdict()
        self.rows(
            "UPDATE kept_exchanges SET tool = :tool, words = :words WHERE key = :key",
            key=key,
            **gist,
        )
        id = storable(x.id)
        self.rows("UPDATE audit_labels SET exchange_id = :id WHERE key = :key", key=key, id=id)

    def _packed(self, namespace: str, turn: Turn) -> LoggedTurn:
        logged = Packer(namespace).packed(turn, 0)
        self._shared |= {a: logged.texts[a] for a in (logged.entry.system, logged.entry.tools) if a}
        return logged

    def _open(self, key: bytes, *, is_named: bool) -> OpenConversation:
        if stored := self._shelf.conversations([key]).get(key):
            held, shared = unpacked_addresses(stored.addresses)
            return OpenConversation(key, decode_outline(stored.outline), held, shared)
        rows = [
            (k, time, msgspec.msgpack.decode(grading)[2])
            for k, time, grading in self.rows(_ROWS, key=key)
        ]
        outline = outline_of_rows(rows) if rows else Outline(is_named)
        return OpenConversation(key, outline, set(), set())

    def _save(
        self, conversation: OpenConversation, source: str, kept_from: float, held_from: float
    ) -> None:
        key, shelf = conversation.key, self._shelf
        uses = Counter(conversation.shared)
        if old := shelf.conversations([key]).get(key):
            uses.subtract(unpacked_addresses(old.addresses)[1])
        addresses = packed_addresses(conversation.held, conversation.shared)
        outline = conversation.outline.encoded()
        shelf.put(
            [StoredConversation(key, source, None, 0, self._now, held_from, outline, addresses)]
        )
        shelf.add_texts({key: conversation.new_texts}, kept_from)
        shelf.count_uses(uses, self._shared)

    def _wait(self, conversation: OpenConversation, lane: str, **since: Any) -> None:
        outline = conversation.outline
        last_time = max(entry.time for entry in outline.entries)
        self._position += 1
        waiting = Waiting(lane, conversation.key, self._position, outline.size, last_time, **since)
        records = sum(entry.uncounted for entry in outline.entries)
        self._shelf.put([waiting._replace(held_records=records)], only=(*since, "held_records"))


def _turn_of(x: Exchange) -> Turn:
    given = x.model_fields_set - {"history", "messages", "tool_calls"}
    details = {name: getattr(x, name) for name in given}
    details["id"], details["timestamp"] = x.id, x.timestamp or clock.utcnow()
    return Turn(x.history, x.messages, details)


def _turns_in(pieces: list[Piece]) -> Iterator[Turn]:
    """The furthest call of a turn, and any end record that has come."""
    if pieces[0].format != "unfinished":
        stored = {name: value for name, value in pieces[0].data.items() if name != "thread"}
        transcripts = [msgspec.convert(stored, Transcript)]
        transcripts[0].details = {
            "id": pieces[0].turn,
            "timestamp": pieces[0].timestamp,
        } | transcripts[0].details
    else:
        by_kind = {
            p.data["messages"][0]["role"] == "user": p
            for p in sorted(pieces, key=lambda p: len(p.data["messages"]))
        }
        transcripts = []
        for has_prompt, piece in by_kind.items():
            details = {"timestamp": piece.timestamp} | piece.data
            if has_prompt:
                del details["error"]
            logged = details.pop("history", []) + details.pop("messages")
            transcript = Transcript(
                [Message.model_validate(m) for m in logged], details, may_get_an_end=True
            )
            transcript.follows = None if has_prompt else started_as(details.get("id"))
            transcripts.append(transcript)
    for transcript in transcripts:
        with suppress(PassedOver):
            turn = last_turn(transcript, TurnRules())
            if turn.call_key and pieces[0].format == "unfinished":
                turn.call_key = pieces[0].turn
            yield turn
