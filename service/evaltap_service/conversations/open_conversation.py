"""A conversation while records are added to it: its outline, and the texts that come and go."""

from collections.abc import Container, Sequence

from msgspec.structs import replace

from evaltap.formats.turns import ends_on_one_of
from evaltap_service.conversations.logged_turn import LoggedTurn
from evaltap_service.conversations.outline import MAX_TURNS, Entry, Graded, Outline, Segment
from evaltap_service.conversations.texts import Texts, decode_messages
from evaltap_service.conversations.turn_tree import place
from evaltap_service.record.keys import chained, hash_of, key_within


class OpenConversation:
    def __init__(self, key: bytes, outline: Outline, held: set[int], shared: set[int]) -> None:
        self.key, self.outline = key, outline
        self.held = held
        """The addresses of the texts that it has, with the new ones."""
        self.shared = shared
        """The addresses of its system prompts and tools' definitions, which are stored apart."""
        self.new_texts: Texts = {}
        self.dropped: set[int] = set()
        """Stored texts that nothing needs any more."""
        self._by_identity = {entry.identity: entry for entry in outline.entries}
        self._ids = {entry.id for entry in outline.entries}
        self._call_keys = {entry.call_key for entry in outline.entries}

    def with_identity(self, identity: int) -> Entry | None:
        return self._by_identity.get(identity)

    def with_row(self, key: bytes) -> Entry | None:
        graded = self.outline.graded
        heirs = {node for node, each in graded.items() if each.row == key} or {key}
        return next((entry for entry in self.outline.entries if entry.key in heirs), None)

    def versions_of(self, entry: Entry) -> list[Entry]:
        """The entries that may be the same turn, as far as it had got at another time."""
        has_id = entry.id and entry.id in self._ids
        has_key = entry.call_key and entry.call_key in self._call_keys
        if not (has_id or has_key):
            return []
        return [
            other
            for other in self.outline.entries
            if (has_id and other.id == entry.id) or (has_key and other.call_key == entry.call_key)
        ]

    def add(
        self, turn: LoggedTurn, final_tools: Container[str], *, keeps_key: bool = False
    ) -> None:
        entry, outline = turn.entry, self.outline
        if entry.key == self.key and (outline.entries or outline.graded) and not keeps_key:
            entry.key = key_within(self.key, entry.identity)
        outline.opening = outline.opening or turn.opening
        outline.entries.append(entry)
        self._index(entry)
        self.hold(turn, entry, final_tools)

    def replace(self, old: Entry, turn: LoggedTurn, final_tools: Container[str]) -> None:
        """Put a better reading of a record in the place of the old one."""
        entry, entries = turn.entry, self.outline.entries
        entry.key, entry.is_swept = old.key, old.is_swept
        entries[next(at for at, each in enumerate(entries) if each is old)] = entry
        self._by_identity.pop(old.identity, None)
        self._index(entry)
        self.hold(turn, entry, final_tools)
        self._drop_texts_of(old)

    def remove(self, entry: Entry) -> None:
        self.outline.entries = [each for each in self.outline.entries if each is not entry]
        self._by_identity.pop(entry.identity, None)
        self._drop_texts_of(entry)

    def hold(self, turn: LoggedTurn, entry: Entry, final_tools: Container[str]) -> None:
        """Have all the text of a record, whose entry is this one or one from an earlier reading."""
        read, outline, held = turn.entry, self.outline, self.held
        if entry is not read:
            entry.text, entry.before = read.text, read.before
            entry.system, entry.tools = read.system, read.tools
            entry.fields = entry.fields or read.fields
            turn.texts[entry.fields] = turn.texts[read.fields]
        outline.segments.setdefault(entry.text, turn.segment)
        if entry.before and entry.before not in outline.told:
            self._add_history(turn, final_tools)
        for address in (entry.text, entry.fields, *turn.history):
            if address not in held:
                self.new_texts[address] = text = turn.texts[address]
                held.add(address)
                outline.size += len(text)
        if entry.system:
            self.shared.add(entry.system)
        if entry.tools:
            self.shared.add(entry.tools)

    def absorb(self, other: "OpenConversation", texts: Texts) -> None:
        """Take over all of another conversation, whose stored texts these are."""
        ours, theirs = self.outline, other.outline
        for entry in theirs.entries:
            ours.entries.append(entry)
            self._index(entry)
        ours.segments |= theirs.segments
        ours.told |= theirs.told
        ours.graded |= theirs.graded
        ours.covered |= theirs.covered
        ours.size += theirs.size
        every = texts | other.new_texts
        self.new_texts |= {address: every[address] for address in other.held - self.held}
        self.held |= other.held
        self.shared |= other.shared
        other.outline, other._by_identity = Outline(), {}
        other.drop_all_texts()

    def drop_all_texts(self) -> None:
        self.dropped |= self.held - self.new_texts.keys()
        self.held, self.shared, self.new_texts = set(), set(), {}

    def forget_histories(self) -> None:
        """For an exchange that is graded, and whose text is not kept: its history is of no use."""
        outline = self.outline
        outline.told, outline.covered, outline.wants = {}, set(), {}
        outline.segments = {each.text: outline.segments[each.text] for each in outline.entries}
        for entry in outline.entries:
            entry.before = 0

    def forget_unknown_turns(self) -> None:
        """Drop the placeholders of turns that have no rows, since their own records are now being read."""
        graded = self.outline.graded
        self.outline.entries = [e for e in self.outline.entries if e.text or e.key in graded]

    def _index(self, entry: Entry) -> None:
        self._by_identity[entry.identity] = entry
        self._ids.add(entry.id)
        self._call_keys.add(entry.call_key)

    def _add_history(self, turn: LoggedTurn, final_tools: Container[str]) -> None:
        told, segments, chain = self.outline.told, self.outline.segments, 0
        for address in turn.history:
            before, chain = chain, chained(chain, address)
            if chain not in told:
                told[chain] = before, address
                if address not in segments:
                    segments[address] = _told_segment(turn.texts[address], final_tools)

    def _drop_texts_of(self, old: Entry) -> None:
        outline = self.outline
        needed = {address for each in outline.entries for address in (each.text, each.fields)}
        needed.update(address for _, address in outline.told.values())
        for address in {old.text, old.fields} - needed:
            outline.segments.pop(address, None)
            if address in self.held:
                self.held.remove(address)
                if (text := self.new_texts.pop(address, None)) is None:
                    self.dropped.add(address)
                else:
                    outline.size -= len(text)


def _told_segment(text: bytes, final_tools: Container[str]) -> Segment:
    messages = decode_messages(text)
    segment = Segment.of(messages)
    said = [message for message in messages if message.role != "system"]
    if segment.is_answered_turn and (said[-1].role != "assistant" or said[-1].tool_calls):
        segment.is_unfinished = not ends_on_one_of(final_tools, said)
    return segment


def is_completed_by(outline: Outline, old: Entry, turn: LoggedTurn) -> bool:
    """Whether the record is a later state of the same turn, rather than another attempt at it."""
    new, was, now = turn.entry, outline.segment_of(old.text), turn.segment
    if not _is_same_turn(old, was, new, now) or (new.is_pending and not old.is_pending):
        return False
    if old.is_pending:
        return not new.is_pending or now.size > was.size
    if old.id != new.id or old.has_error or now.size < was.size:
        return False
    if was.reply in (0, now.reply):
        return now.size > was.size or not was.reply
    reply = decode_messages(turn.texts[new.text])[-1].content.strip()
    return hash_of(reply[: old.reply_length]) == was.reply  # a reply that was still streaming


def is_ahead_of(outline: Outline, old: Entry, turn: LoggedTurn) -> bool:
    """Whether the record is an earlier state of a turn that has come since."""
    new, was, now = turn.entry, outline.segment_of(old.text), turn.segment
    if new.identity in old.completes:
        return True
    if not _is_same_turn(old, was, new, now):
        return False
    if new.is_pending:
        return not old.is_pending or was.size >= now.size
    if old.id != new.id or old.is_pending or new.has_error or was.size < now.size:
        return False
    return (not now.reply and bool(was.reply)) or (now.reply == was.reply and was.size > now.size)


def _is_same_turn(old: Entry, was: Segment, new: Entry, now: Segment) -> bool:
    if new.call_key and new.call_key == old.call_key and (new.is_pending or old.is_pending):
        return True
    same_id = new.id and new.id == old.id
    return bool(
        same_id and now.prompt and now.prompt == was.prompt and old.before in (0, new.before)
    )


def without_trace(key: bytes, outline: Outline) -> Outline:
    """For an erased conversation: enough to count no turn twice, and no hash of what was said."""
    entries, graded = [], dict[bytes, Graded]()
    for node in place(key, outline):
        if row := outline.graded.get(node.key):
            graded[node.key] = replace(row, basis=0, prompt=0, is_partial=False)
            entry = Entry(node.key, node.record.time, is_swept=node.record.is_swept)
            if own := node.entry:
                entry.identity, entry.id, entry.is_dated = own.identity, own.id, own.is_dated
                entry.origin, entry.pieces = own.origin, own.pieces
            entries.append(entry)
    return Outline(
        outline.is_named, entries, graded=graded, opening=outline.opening, is_erased=True
    )


def outline_of_rows(rows: Sequence[tuple[bytes, float, bool]]) -> Outline:
    """For a conversation that has only its rows left: the key, time and `swept` of each."""
    latest = rows[-MAX_TURNS:]
    entries = [Entry(key, time, is_swept=swept) for key, time, swept in latest]
    return Outline(True, entries, graded={key: Graded(0, 0, swept) for key, _, swept in latest})
