"""Bring together the records of a conversation that has no id to do that.

| A link is named after   | And holds                                                          |
|-------------------------|--------------------------------------------------------------------|
| A response or a start   | The conversation that has it; or those that follow it, and lack it |
| A turn's first call     | The conversation with the furthest call of it, and how far that is |
| What was said in a turn | Nothing, if it has its own record; or a conversation that tells it |
| A record with no id     | How many equal ones its file has had                               |
"""

from collections.abc import Iterator, Sequence

from evaltap_service.conversations.changing import OpenConversation
from evaltap_service.conversations.keys import chained
from evaltap_service.conversations.logged import LoggedTurn
from evaltap_service.ingest.open_conversations import Links, OpenConversations

_KEY_BYTES = 16
_HAS_ITS_RECORD = b""
_FINISHED = b"\xff" * 4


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
            if entry.is_pending and known_size >= size:
                return False
            if known_size != _FINISHED:
                other = self._conversations.get(key)
                for old in other.versions_of(entry):
                    if old.is_pending and old.call_key == entry.call_key:
                        self._conversations.hand_over(old, other, own)
        if size >= known_size:
            self._links.set(entry.call_key, own.key + size)
        return True

    def offer(self, turns: Sequence[LoggedTurn]) -> None:
        """These turns have records of their own, so no history need stand in for them."""
        for name in (name for turn in turns for name in turn.offers):
            if key := self._links.get(name):
                teller = self._conversations.get(key)
                if chain := teller.outline.wants.pop(name, 0):
                    teller.outline.cover(chain)
                    self._conversations.note_news(teller)
            self._links.set(name, _HAS_ITS_RECORD)
        in_doubt = (t for t in turns if t.wants and not self._is_offered(t, t.wants[-1]))
        self._links.load(name for turn in in_doubt for names in turn.wants for name in names)

    def cover(self, turn: LoggedTurn, conversation: OpenConversation) -> None:
        """Note how much of its history has records elsewhere, and ask to be told of the rest."""
        outline, chain = conversation.outline, turn.entry.before
        for names in reversed(turn.wants):
            if chain in outline.covered or self._is_offered(turn, names):
                break
            for name in names:
                if name not in turn.offers:
                    outline.wants[name] = chain
                    self._links.set(name, conversation.key)
            chain = outline.told[chain][0]
        outline.cover(chain)

    def _is_offered(self, turn: LoggedTurn, names: tuple[int, ...]) -> bool:
        # A turn may be just like the one before it, and is no record of that one.
        return any(self._links.get(n) == _HAS_ITS_RECORD for n in names if n not in turn.offers)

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


def _wanted(name: int) -> int:
    return chained(name, 1)


def _names_of(turn: LoggedTurn) -> Iterator[int]:
    entry = turn.entry
    for name in (*entry.known_as, entry.follows) if entry.follows else entry.known_as:
        yield from (name, _wanted(name))
    if turn.copies:
        yield turn.copies
    if turn.is_loose:
        yield from turn.offers
        yield from turn.wants[-1] if turn.wants else ()
        if entry.call_key:
            yield entry.call_key
