"""A record's turn as a worker hands it over: cut into segments, encoded and hashed."""

import re
from collections.abc import Iterable
from functools import reduce
from typing import Any

import msgspec
from msgspec import Struct

from evaltap.exchange import details_adapter
from evaltap.formats.trace_ids import TraceIds
from evaltap.formats.turns import NEVER_FINISHED, Turn
from evaltap.messages import Message
from evaltap_service.conversations.call_costs import cost_of
from evaltap_service.conversations.history_links import (
    Wanted,
    name_of_first_turn,
    offered_and_wanted,
)
from evaltap_service.conversations.outline import Entry, Segment
from evaltap_service.conversations.texts import Texts, encode
from evaltap_service.record.keys import (
    address_of,
    chained,
    conversation_key,
    hash_of,
    key_within,
    link_name,
    plain_key,
)

_LAST_NUMBER = re.compile(r"(?<!\d)\d{1,9}$")
_encode_json = msgspec.json.Encoder(enc_hook=str).encode


class LoggedTurn(Struct, array_like=True, omit_defaults=True, gc=False):
    conversation: bytes
    """The key of its conversation, as far as the record itself tells."""
    entry: Entry
    segment: Segment
    texts: Texts
    """As sent, those that no earlier turn of its task has. See `share_texts`."""
    history: list[int]
    """The address of each segment before it."""
    id: str
    conversation_id: str | None
    place: str
    opening: int = 0
    is_loose: bool = False
    """No id can be trusted to bring the other records of its conversation to the same outline."""
    offers: tuple[int, ...] = ()
    """If it is loose, the links by which a later record's history refers to it."""
    wants: list[Wanted] = []
    """For each segment of its history, the links that a record of that turn would offer."""
    copies: int = 0
    """With no id and no time, the link that counts the equal records of its file."""
    is_context: bool = False
    """The turn lies just outside the time range, and is read only for the sake of other turns."""
    first_key: bytes = b""
    """The entry's key as the worker set it."""
    own_steps: int = 0
    """If it is loose, what its turn adds to the entry's `told_steps`."""
    first_turn: int = 0
    """For a conversation's second turn, the link that the first would offer if it had no id."""

    def conversation_in(self, namespace: str) -> bytes:
        if self.conversation_id:
            return conversation_key(namespace, self.conversation_id)
        if self.entry.origin:  # the runs of one trace stay together
            return plain_key(namespace, self.id.partition("#")[0])
        # One that follows another joins that one's conversation, and its id may be anyone's.
        is_by_id = self.entry.id and not self.entry.follows
        return plain_key(namespace, self.id if is_by_id else f"\0{self.entry.identity}")

    def take_keys(self, namespace: str) -> None:
        """Set the keys that it has unless its conversation's outline gives it others."""
        self.conversation = self.conversation_in(namespace)
        is_lone = not self.conversation_id and self.conversation == plain_key(namespace, self.id)
        self.entry.key = (
            self.conversation if is_lone else key_within(self.conversation, self.entry.identity)
        )


def share_texts(turns: Iterable[LoggedTurn]) -> None:
    """Give each turn of a task the texts of all, and so all of its own."""
    texts: Texts = {}
    for turn in turns:
        texts |= turn.texts
        turn.texts = texts


class Packer:
    """For the turns of one task, which mostly share their system prompt and much of their history."""

    def __init__(self, namespace: str) -> None:
        self._namespace, self._seed = namespace, hash_of(namespace)
        self._write_fields = details_adapter().serializer.to_json
        self._last_system: tuple[str | None, int] = None, 0
        self._known: set[int] = set()
        self._unsent: Texts = {}

    def packed(
        self, turn: Turn, delivered: float, log: tuple[str, str] | None = None, origin: int = 0
    ) -> LoggedTurn:
        """`log` names the record's file as it is and as it was before any edit, if it has one."""
        details, address = turn.details.copy(), self._address
        system = self._system(details.pop("system", None))
        tools = details.pop("tools", None)
        tools = address(_encode_json(tools), self._seed) if tools else 0
        told = segments_in(turn.history) if turn.history else []
        history = [address(encode(messages)) for messages in told]
        entry = Entry(
            b"",
            details["timestamp"].timestamp(),
            text=address(encode(turn.messages)),
            fields=address(self._fields(details, turn), system ^ tools, turn.trace),
            before=reduce(chained, history, 0),
            system=system,
            tools=tools,
            delivered=delivered,
            is_dated=turn.is_dated,
            origin=origin,
        )
        id, conversation_id = details["id"], details.get("conversation_id") or None
        segment = Segment.of(turn.messages)
        logged = LoggedTurn(b"", entry, segment, {}, history, id, conversation_id, turn.place)
        self._describe(entry, turn)
        if turn.pending and turn.is_one_call and any(cost := cost_of(details)):
            entry.step_costs = {segment.size: cost}
        self._identify(logged, turn, log)
        if not (conversation_id and turn.reliable_conversation_id):
            logged.is_loose = True
            logged.opening = Segment.of(told[0]).prompt if told else segment.prompt
            logged.offers, logged.wants = offered_and_wanted(
                told, history, turn.messages, self._seed
            )
            entry.told_steps, logged.own_steps = _steps_in(told), _steps_in([turn.messages])
        elif turn.call_ids:
            entry.first_call = hash_of(turn.call_ids[0])
            entry.calls = tuple(map(hash_of, turn.call_ids)) if turn.pending else ()
        if len(told) == 1 and not logged.is_loose:
            logged.first_turn = name_of_first_turn(told[0], self._seed)
        logged.take_keys(self._namespace)
        logged.texts, self._unsent = self._unsent, logged.texts
        return logged

    def _address(self, text: bytes, seed: int = 0, trace: TraceIds | None = None) -> int:
        """The trace goes on a line after the text and outside its hash, which verdicts rest on."""
        if (address := address_of(text, seed)) not in self._known:
            self._known.add(address)
            self._unsent[address] = text + b"\n" + _encode_json(trace) if trace else text
        return address

    def _fields(self, details: dict[str, Any], turn: Turn) -> bytes:
        """JSON, with the record's place on a line before it."""
        place = "" if turn.follows else turn.place  # one of several places is of no use
        return _encode_json(place) + b"\n" + self._write_fields(details, fallback=str)

    def _system(self, system: str | None) -> int:
        if system != self._last_system[0]:
            address = self._address(_encode_json(system), self._seed) if system else 0
            self._last_system = system, address
        return self._last_system[1]

    def _describe(self, entry: Entry, turn: Turn) -> None:
        details, last = turn.details, turn.messages[-1] if turn.messages else None
        if last and last.role == "assistant":
            entry.reply_length = len(last.content.strip())
        entry.has_error = (details.get("error") or NEVER_FINISHED) != NEVER_FINISHED
        entry.is_omitted = bool(details.get("omitted"))
        entry.is_pending, entry.echoes_history = turn.pending, turn.echoes_history
        entry.may_be_retried, entry.is_first_turn = turn.may_be_retried, turn.is_first_turn
        if turn.call_key:
            entry.call_key = link_name("turn", self._namespace, turn.call_key)
        if turn.follows:
            entry.follows = self._name(turn.follows)
        if turn.known_as:
            entry.known_as = tuple(map(self._name, turn.known_as))

    def _name(self, name: str) -> int:
        return link_name("recent turns", self._namespace, name)

    def _identify(self, logged: LoggedTurn, turn: Turn, log: tuple[str, str] | None) -> None:
        """A repeat has the same id and content. With no id, its time or its place must tell."""
        entry = logged.entry
        content = chained(entry.before, entry.text) ^ entry.follows
        if error := turn.details.get("error"):
            content = hash_of(error, content)
        if turn.has_id:
            entry.id = hash_of(logged.id)
            entry.identity = chained(entry.id, content)
            if number := _LAST_NUMBER.search(logged.id[-10:]):
                entry.number = int(number[0])
            return
        content = address_of(_encode_json(turn.details.get("labels")), content ^ entry.system)
        if turn.is_dated:
            entry.identity = hash_of(repr(entry.time), content)
        elif log:
            conversation = logged.conversation_id or ""
            logged.copies = link_name(
                "copies", self._namespace, f"{log[0]} {content} {conversation}"
            )
            entry.identity = hash_of(log[1], content)
        else:
            entry.identity = hash_of(turn.place, content)


def segments_in(messages: list[Message]) -> list[list[Message]]:
    segments: list[list[Message]] = []
    for message in messages:
        if message.role == "user" or not segments:
            segments.append(segment := [message])
        else:
            segment.append(message)
    return segments


def _steps_in(segments: list[list[Message]]) -> int:
    answered = sum([len(messages) > 1 and messages[0].role == "user" for messages in segments])
    return answered + sum([len(m.tool_calls) for messages in segments for m in messages])


def decode_fields(fields: bytes) -> tuple[str, dict[str, Any]]:
    """The record's place, and the fields of its exchange."""
    place, details, *_ = fields.split(b"\n")
    return msgspec.json.decode(place), details_adapter().validator.validate_json(details)


def decode_trace(fields: bytes) -> TraceIds | None:
    _, _, *trace = fields.split(b"\n")
    return TraceIds(*msgspec.json.decode(trace[0])) if trace else None
