"""Build the exchanges of a conversation from its outline and its texts."""

from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from typing import Any

import msgspec

from evaltap.exchange import Exchange, TurnDetails
from evaltap.formats.meaning import masking_in
from evaltap.formats.trace_ids import TraceIds
from evaltap.formats.turns import NEVER_FINISHED
from evaltap.messages import Message
from evaltap_service.conversations.call_costs import with_earlier_calls
from evaltap_service.conversations.logged_turn import decode_fields, decode_trace
from evaltap_service.conversations.outline import MAX_BYTES, MAX_TURNS, CallCost, Entry, Outline
from evaltap_service.conversations.texts import Texts, decode_messages
from evaltap_service.conversations.turn_tree import Node, place
from evaltap_service.record.keys import chained, hash_of

TOO_LONG = (
    f"its conversation is past the limit of {MAX_TURNS:,} turns or {MAX_BYTES >> 20} MiB, "
    "so its history is not whole"
)
NO_LONGER_HELD = (
    "earlier turns of its conversation are no longer held: raise `retention.history`; "
    "`evaltap backfill --since 7d` reads them again"
)
ERASED = "earlier turns of its conversation have been erased"
SHORTENED = (
    "its history leaves out earlier turns or tool calls; log a conversation id with each record"
)
NOT_IN_THE_LOG = "it continues a call that is not in the log, so its history is not whole"

_OF_THE_RECORD = (
    "conversation_id",
    "timestamp",
    "labels",
    "metadata",
    "omitted",
    "history_omitted",
)
"""The fields that hold for every turn that a record tells of, and not just for its last."""


def basis_of(path: int, entry: Entry) -> int:
    """A hash of all that a turn is graded on. Never 0, which stands for a basis that is unknown."""
    if entry.step_costs:
        path = hash_of(repr(entry.step_costs), path)
    return chained(path, entry.fields ^ 2 * entry.has_short_history) | 1


class Conversation:
    def __init__(self, key: bytes, outline: Outline, texts: Texts) -> None:
        self.key, self.outline, self.texts = key, outline, texts
        self.nodes = place(key, outline)
        self._decoded: dict[int, Any] = {}
        self._prompt_counts = {0: 0}
        self._start_afresh()

    def by_row(self) -> dict[bytes, Node]:
        """The turns that have a row, by its key."""
        graded = self.outline.graded
        return {graded[n.key].row or n.key: n for n in self.nodes if n.key in graded}

    def basis(self, node: Node) -> int:
        if self.is_finished_by_a_history(node):
            return basis_of(node.path, node.record)
        return basis_of(node.own_path, node.record)

    def is_finished_by_a_history(self, node: Node) -> bool:
        """Whether the turn's own record has no reply, but a later record tells of one."""
        is_unfinished = node.entry is not None and node.entry.is_pending
        if not (is_unfinished and node.told_text):
            return False
        told = self.outline.segment_of(node.told_text)
        return told.size > node.segment.size and told.reply != node.segment.reply

    def has_text(self, node: Node) -> bool:
        if node.entry and not (node.entry.text or node.entry.identity):
            teller = node.teller
            return bool(teller and node.told_text in self.texts and teller.fields in self.texts)
        if node.continues:
            return all(n.text in self.texts and n.record.fields in self.texts for n in _calls(node))
        return node.text in self.texts and node.record.fields in self.texts

    def exchange(self, node: Node) -> Exchange:
        """For a turn that `has_text`. It is quickest to ask for turns in their order."""
        return self.placed_exchange(node)[1]

    def placed_exchange(self, node: Node) -> tuple[str, Exchange]:
        """The place of its record in the source, and the exchange."""
        self._walk_to(node.parent)
        place, fields = self._fields(node)
        record = node.entry if node.entry and node.entry.fields else node.teller or node.record
        inherits = node.entry is not None and not (
            record.before or (node.segment.prompt and record.follows)
        )
        system = record.system or (self._system if inherits else 0)
        tools = record.tools or (self._tools if inherits else 0)
        if system:
            fields["system"] = self._shared(system)
        if tools:
            fields["tools"] = self._shared(tools) or []
        fields["messages"], fields["history"] = self._own_messages(node), self._history[:]
        if gap := self._gap or self._gap_before(node):
            fields.setdefault("history_omitted", gap)
        return place, Exchange.from_valid(fields)

    def trace_of(self, node: Node) -> TraceIds | None:
        """From the turn's own records: one that only retells it lies in another trace."""
        held = (self.texts.get(call.entry.fields) for call in _calls(node) if call.entry)
        return next(filter(None, map(decode_trace, filter(None, held))), None)

    def whole(self, last: Node) -> Exchange:
        """The exchange for conversation metrics, which also get the details of earlier turns."""
        earlier = [
            TurnDetails(**{k: v for k, v in self._fields(node)[1].items() if k in _DETAILS})
            for node in _path(last.parent)
            if node.entry and node.entry.fields and self.has_text(node)
        ]
        changes: dict[str, Any] = {"earlier_turns": earlier}
        if self.outline.is_full:
            changes["history_omitted"] = TOO_LONG
        return self.exchange(last).model_copy(update=changes)

    def last_exchange(self) -> Exchange | None:
        """The latest turn that has a row, if its text is held."""
        last = sorted(self.by_row().values(), key=lambda node: node.record.time)[-1:]
        return self.exchange(last[0]) if last and self.has_text(last[0]) else None

    def messages_between(self, start: Node | None, end: Node) -> list[Message]:
        """The history of `end` that comes after `start`, as far as its text is held."""
        between = []
        node = end.parent
        while node and node is not start:
            between.append(node)
            node = node.parent
        return [m for node in reversed(between) for m in self._as_history(node) or ()]

    def addresses_for(self, turns: Iterable[Node]) -> set[int]:
        """The addresses of the texts that these turns and their histories are built from."""
        addresses: set[int] = set()
        seen: set[Node] = set()
        for node in turns:
            while node not in seen:
                seen.add(node)
                addresses |= {node.text, node.told_text}
                for entry in filter(None, (node.entry, node.teller if not node.entry else None)):
                    addresses |= {entry.fields, entry.system, entry.tools}
                node = node.continues or node.parent or node
        return addresses

    def _start_afresh(self) -> None:
        self._tip: Node | None = None
        self._history: list[Message] = []
        self._system = self._tools = 0
        self._gap: str | None = None

    def _walk_to(self, end: Node | None) -> None:
        """Make the running history that of a child of `end`."""
        steps = []
        node = end
        while node is not self._tip:
            if node is None:
                self._start_afresh()
                break
            steps.append(node)
            node = node.parent
        for node in reversed(steps):
            self._step_past(node)
        self._tip = end

    def _step_past(self, node: Node) -> None:
        record, messages = node.record, self._as_history(node)
        self._system, self._tools = record.system or self._system, record.tools or self._tools
        if messages is None:
            self._history, self._gap = [], ERASED if self.outline.is_erased else NO_LONGER_HELD
        elif node.depth % MAX_TURNS == 0:
            self._history, self._gap = messages[:], TOO_LONG
        else:
            self._history += messages
        if node.lacks_parent or node.continues:
            self._gap = self._gap or self._gap_before(node)
        if record.is_omitted and not node.teller and record.fields in self.texts:
            self._gap = self._gap or f"an earlier turn is incomplete: {self._omission(record)}"

    def _gap_before(self, node: Node) -> str | None:
        if node.lacks_parent or (node.continues and next(_calls(node)).lacks_parent):
            return NOT_IN_THE_LOG
        if node.record.has_short_history:
            return SHORTENED
        return TOO_LONG if self.outline.is_overflow and not node.record.before else None

    def _as_history(self, node: Node) -> list[Message] | None:
        if node.told_text in self.texts:
            return self._messages(node.told_text)
        if node.continues:
            return self._own_messages(node) if self.has_text(node) else None
        if node.text in self.texts:
            return self._messages(node.text)
        # A history that leaves out the tool calls is all that its own record had to go by, too.
        shortened = self.outline.told[node.chain][1] if node.chain in self.outline.told else 0
        return self._messages(shortened) if shortened in self.texts else None

    def _own_messages(self, node: Node) -> list[Message]:
        if node.continues:
            messages: list[Message] = []
            for call in _calls(node):
                more = self._messages(call.text)
                messages += _not_among(messages, more) if call.record.first_call else more
            return messages
        if node.entry and node.text and not self.is_finished_by_a_history(node):
            return self._messages(node.text)[:]
        messages = self._messages(node.told_text or node.text)[:]
        while messages[-1].role == "system":  # it was meant for the next turn
            messages.pop()
        return messages

    def _fields(self, node: Node) -> tuple[str, dict[str, Any]]:
        entry = node.entry
        if entry is None or not entry.fields:
            return self._fields_of_told(node)
        place, fields = decode_fields(self.texts[entry.fields])
        if not entry.is_dated:  # it may have been read again since
            fields["timestamp"] = datetime.fromtimestamp(entry.time, UTC)
        if node.continues and node.continues.record.id == entry.id and entry.id:
            fields = _start_with_end(self._fields(node.continues)[1], fields)
        elif node.told_text and self.is_finished_by_a_history(node):
            del fields["error"]
        if node.continues:
            for call in _calls(node.continues):
                if call.record.is_omitted:
                    fields.setdefault("omitted", self._omission(call.record))
        if (entry.step_costs or node.continues) and (earlier := _earlier_costs(node)):
            fields = with_earlier_calls(fields, earlier)
        return place, fields

    def _omission(self, entry: Entry) -> str:
        return str(decode_fields(self.texts[entry.fields])[1]["omitted"])

    def _fields_of_told(self, node: Node) -> tuple[str, dict[str, Any]]:
        teller = node.teller
        assert teller is not None
        if teller.fields not in self._decoded:
            self._decoded[teller.fields] = decode_fields(self.texts[teller.fields])
        place, own = self._decoded[teller.fields]
        fields = {name: own[name] for name in _OF_THE_RECORD if name in own}
        if node.chain == teller.before and is_farewell(self.outline, teller):
            fields = {name: value for name, value in own.items() if name != "error"}
        if self.outline.segment_of(node.told_text or node.text).is_unfinished:
            fields["error"] = NEVER_FINISHED
        if "history_omitted" in fields and (omission := masking_in(self._own_messages(node))):
            fields.setdefault("omitted", omission)
        if not teller.is_dated:
            fields["timestamp"] = datetime.fromtimestamp(teller.time, UTC)
        stem, _, number = own["id"].rpartition(":")
        is_numbered = number == str(self._prompts_in(teller.before) + 1)
        fields["id"] = f"{stem if is_numbered else own['id']}:{self._prompts_in(node.chain)}"
        return place, fields

    def _prompts_in(self, chain: int) -> int:
        counts = self._prompt_counts
        uncounted = []
        start = chain
        while start not in counts:
            uncounted.append(start)
            start = self.outline.told[start][0]
        for each in reversed(uncounted):
            before, text = self.outline.told[each]
            counts[each] = counts[before] + bool(self.outline.segment_of(text).prompt)
        return counts[chain]

    def _messages(self, address: int) -> list[Message]:
        if address not in self._decoded:
            self._decoded[address] = decode_messages(self.texts[address])
        messages: list[Message] = self._decoded[address]
        return messages

    def _shared(self, address: int) -> Any:
        if address not in self._decoded:
            text = self.texts.get(address)
            self._decoded[address] = text and msgspec.json.decode(text)
        return self._decoded[address]


_DETAILS = frozenset(TurnDetails.model_fields)


def is_farewell(outline: Outline, entry: Entry) -> bool:
    """Whether the record ends on a message that nothing answers, and names no cause for that."""
    segment = outline.segment_of(entry.text)
    return bool(entry.before and segment.prompt) and segment.size == 1 and not entry.has_error


def _start_with_end(start: dict[str, Any], end: dict[str, Any]) -> dict[str, Any]:
    if start.get("error") == NEVER_FINISHED:
        del start["error"]
    return end | start | {"labels": start.get("labels", {}) | end.get("labels", {})}


def _not_among(known: list[Message], later: list[Message]) -> list[Message]:
    """A later model call may repeat the prompt and some of the steps before its own."""
    ids = {call.id for message in known for call in message.tool_calls}
    repeats = [at for at, m in enumerate(later) if m.tool_calls and m.tool_calls[0].id in ids]
    return later[repeats[-1] + 1 :] if repeats else later


def _calls(node: Node) -> Iterator[Node]:
    """The model calls of a turn, from its first."""
    calls = [node]
    while calls[-1].continues:
        calls.append(calls[-1].continues)
    return reversed(calls)


def _earlier_costs(node: Node) -> list[CallCost]:
    return [
        cost
        for call in _calls(node)
        for size, cost in (call.record.step_costs or {}).items()
        if call is not node or size < node.segment.size
    ]


def _path(node: Node | None) -> list[Node]:
    path = []
    while node:
        path.append(node)
        node = node.parent
    return path[::-1]
