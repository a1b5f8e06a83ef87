"""Bring together the records of a conversation that has no id to do that.

| A link is named after   | And holds                                                          |
|-------------------------|--------------------------------------------------------------------|
| A response or a start   | The conversation that has it; or those that follow it, and lack it |
| A turn's first call     | The conversation with the furthest call of it, and how far that is |
| What was said in a turn | An `_Offer` from its own record; or a conversation that tells it   |
| A record with no id     | How many equal ones its file has had                               |
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from evaltap_service.conversations.history_links import CONTEXT_TURNS
from evaltap_service.conversations.logged_turn import LoggedTurn
from evaltap_service.conversations.open_conversation import OpenConversation
from evaltap_service.conversations.outline import MAX_TURNS
from evaltap_service.ingest.open_conversations import Links, OpenConversations
from evaltap_service.record.keys import chained, key_within

_KEY_BYTES = 16
_FAMILY_BYTES = 4
_FINISHED = b"\xff" * 4


_MOST_STEPS = 0xFFFF
_LONGEST_PAUSE = 3600
"""Between a first turn that was logged with no conversation id and the second, which has one."""


class _Offer(NamedTuple):
    """What a link holds once a turn's own record has been read."""

    family: bytes
    steps: int
    """Prompts and tool calls up to the end of the turn. Of records that say the same, the fewest."""
    conversation: bytes = b""
    """Given only for a first turn that no other record has."""

    def packed(self) -> bytes:
        return self.family + min(self.steps, _MOST_STEPS).to_bytes(2) + self.conversation

    @classmethod
    def in_link(cls, value: bytes | None) -> "_Offer | None":
        if not value or len(value) == _KEY_BYTES + _FAMILY_BYTES:  # a conversation that tells it
            return None
        steps = value[_FAMILY_BYTES : _FAMILY_BYTES + 2]
        return cls(value[:_FAMILY_BYTES], int.from_bytes(steps), value[_FAMILY_BYTES + 2 :])


class Linker:
    def __init__(self, links: Links, conversations: OpenConversations) -> None:
        self._links, self._conversations = links, conversations
        self._finished_calls: set[int] = set()

    def load(self, turns: Sequence[LoggedTurn]) -> None:
        self._links.load(name for turn in turns for name in _names_of(turn))
        loose = [turn.entry for turn in turns if turn.is_loose]
        self._finished_calls = {each.call_key for each in loose if not each.is_pending}

    def count_copy(self, turn: LoggedTurn, namespace: str) -> None:
        """Equal records with no id and no time are told apart by their number in their file."""
        earlier = int.from_bytes(self._links.get(turn.copies) or b"")
        self._links.set(turn.copies, (earlier + 1).to_bytes(5))
        if earlier:
            turn.entry.identity = chained(turn.entry.identity, earlier)
            turn.take_keys(namespace)

    def with_its_chain(self, turn: LoggedTurn, own: OpenConversation) -> OpenConversation:
        """The conversation of the records that it follows. Those that follow it move there too."""
        entry, found = turn.entry, own
        for name in entry.known_as:
            if (other := self._named(name)) and other.with_identity(entry.identity):
                return other
        if entry.follows and (before := self._named(entry.follows)):
            if not own.outline.is_named:
                found = before
            else:
                self._merge(before, own)
        elif entry.follows:
            self._ask_for(entry.follows, own)
        for name in entry.known_as:
            self._links.set(name, found.key)
            if followers := self._links.get(_wanted(name)) or b"":
                self._links.set(_wanted(name), b"")
            for start in range(0, len(followers), _KEY_BYTES):
                follower = self._conversations.get(followers[start : start + _KEY_BYTES])
                if found.outline.is_named or not follower.outline.is_named:
                    self._merge(follower, found)
                else:
                    self._merge(found, follower)
                    self._links.set(name, follower.key)
                    found = follower
        return found

    def is_furthest_call(self, turn: LoggedTurn, own: OpenConversation) -> bool:
        """Whether no other conversation has more of its turn. One that has less gives that up."""
        entry = turn.entry
        if entry.is_pending and entry.call_key in self._finished_calls:
            return False
        size = turn.segment.size.to_bytes(4) if entry.is_pending else _FINISHED
        known = self._links.get(entry.call_key) or b""
        key, known_size = known[:_KEY_BYTES], known[_KEY_BYTES:]
        if known and key != own.key:
            is_behind = entry.is_pending and known_size >= size
            if is_behind or known_size != _FINISHED:
                other = self._conversations.get(key)
                calls = [old for old in other.versions_of(entry) if old.call_key == entry.call_key]
                self._conversations.pool_costs(entry, calls, other)
                if is_behind:
                    return False
                for old in (old for old in calls if old.is_pending):
                    self._conversations.hand_over(old, other, own)
        if size >= known_size:
            self._links.set(entry.call_key, own.key + size)
        return True

    def offer(self, turns: Sequence[LoggedTurn]) -> None:
        """Note that these turns have records of their own, so that no history need stand in for them."""
        for turn in sorted(turns, key=lambda turn: (turn.entry.time, len(turn.history))):
            before = max(turn.entry.told_steps, self._steps_before(turn))
            turn.entry.has_short_history = before > turn.entry.told_steps
            steps = _MOST_STEPS if turn.entry.is_pending else before + turn.own_steps
            is_first = not (turn.history or turn.conversation_id)
            for place, name in enumerate(turn.offers):
                conversation = turn.conversation if is_first and not place else b""
                self._offer(name, _Offer(_family(turn), steps, conversation))
        in_doubt = (t for t in turns if t.wants and not self._is_offered(t, t.wants[-1].exact))
        self._links.load(n for t in in_doubt for exact, near in t.wants for n in (exact, *near))

    def _steps_before(self, turn: LoggedTurn) -> int:
        """As the record of the last turn in its history has them, if that has been read."""
        if not turn.wants:
            return 0
        exact, near = turn.wants[-1]
        offers = (_Offer.in_link(self._links.get(name)) for name in (exact, *near) if name)
        return next((o.steps for o in offers if o and o.steps < _MOST_STEPS), 0)

    def _offer(self, name: int, offer: _Offer) -> None:
        known = self._links.get(name)
        if earlier := _Offer.in_link(known):
            conversation = earlier.conversation if earlier.family == offer.family else b""
            offer = _Offer(earlier.family, min(earlier.steps, offer.steps), conversation)
        elif known and known[_KEY_BYTES:] != offer.family:
            teller = self._conversations.get(known[:_KEY_BYTES])
            if wanted := teller.outline.wants.pop(name, None):
                teller.outline.cover(*wanted)
                for entry in teller.outline.entries:
                    if entry.before == wanted[0] and entry.told_steps < offer.steps < _MOST_STEPS:
                        entry.has_short_history = True
                self._conversations.note_news(teller)
        self._links.set(name, offer.packed())

    def adopt_first_turn(self, turn: LoggedTurn, conversation: OpenConversation) -> None:
        """A server may name a conversation only as it answers, so that its first record has no id."""
        offer = _Offer.in_link(self._links.get(turn.first_turn))
        if conversation.outline.entries or not (offer and offer.conversation):
            return
        first = self._conversations.get(offer.conversation)
        entries = first.outline.entries
        if len(entries) != 1 or first.outline.is_erased:
            return
        if 0 <= turn.entry.time - entries[0].time <= _LONGEST_PAUSE:
            self._merge(first, conversation)
            first.outline.moved_to = conversation.key

    def cover(self, turn: LoggedTurn, conversation: OpenConversation) -> None:
        """Note how much of its history has records elsewhere, and ask to be told of the rest."""
        outline, chain = conversation.outline, turn.entry.before
        for exact, near in reversed(turn.wants):
            if self._is_offered(turn, exact):
                outline.cover(chain)
                return
            if any(self._is_offered(turn, name) for name in near):
                outline.cover(chain, CONTEXT_TURNS + 1)
            elif chain not in outline.covered:
                reach = {exact: MAX_TURNS} | dict.fromkeys(near, CONTEXT_TURNS + 1)
                for name in filter(None, reach):
                    if not _Offer.in_link(self._links.get(name)):
                        outline.wants[name] = chain, reach[name]
                        self._links.set(name, conversation.key + _family(turn))
            chain = outline.told[chain][0]

    def _is_offered(self, turn: LoggedTurn, name: int) -> bool:
        offer = _Offer.in_link(self._links.get(name)) if name else None
        return offer is not None and offer.family != _family(turn)

    def _ask_for(self, name: int, follower: OpenConversation) -> None:
        followers = self._links.get(_wanted(name)) or b""
        if follower.key not in followers:
            self._links.set(_wanted(name), followers + follower.key)

    def _named(self, name: int) -> OpenConversation | None:
        key = self._links.get(name)
        return self._conversations.get(key) if key else None

    def _merge(self, giver: OpenConversation, taker: OpenConversation) -> None:
        if giver is taker or giver.outline.is_named:
            return
        for entry in giver.outline.entries:
            for name in entry.known_as:
                self._links.set(name, taker.key)
            if entry.follows and self._links.get(_wanted(entry.follows)):
                self._ask_for(entry.follows, taker)
        taker.outline.is_erased |= giver.outline.is_erased
        self._conversations.merge(giver, taker)
        self._conversations.note_news(taker)


def _family(turn: LoggedTurn) -> bytes:
    """Equal for the records that share an outline, where placing finds what they have in common."""
    return key_within(turn.conversation, turn.opening)[:_FAMILY_BYTES]


def _wanted(name: int) -> int:
    return chained(name, 1)


def _names_of(turn: LoggedTurn) -> Iterator[int]:
    entry = turn.entry
    for name in (*entry.known_as, entry.follows) if entry.follows else entry.known_as:
        yield from (name, _wanted(name))
    yield from filter(None, (turn.copies, turn.first_turn))
    if turn.is_loose:
        yield from turn.offers
        if turn.wants:
            exact, near = turn.wants[-1]
            yield from (exact, *near)
        if entry.call_key:
            yield entry.call_key
