"""The conversations and links that one transaction reads from the shelf, changes and puts back."""

from collections import Counter
from collections.abc import Collection, Iterable

from evaltap_service.base import clock
from evaltap_service.conversations.open_conversation import OpenConversation
from evaltap_service.conversations.outline import Entry, Outline, decode_outline
from evaltap_service.conversations.shelf import (
    Shelf,
    StoredConversation,
    Waiting,
    packed_addresses,
    unpacked_addresses,
)
from evaltap_service.conversations.texts import Texts, texts_in
from evaltap_service.ingest.storage import Changes, Storage


class Links:
    def __init__(self, shelf: Shelf) -> None:
        self._shelf = shelf
        self._known: dict[int, bytes | None] = {}
        self._changed: dict[int, bytes] = {}

    def load(self, names: Iterable[int]) -> None:
        wanted = set(names) - self._known.keys()
        self._known |= dict.fromkeys(wanted) | self._shelf.links(wanted)

    def get(self, name: int) -> bytes | None:
        if name not in self._known:
            self.load([name])
        return self._known[name]

    def set(self, name: int, value: bytes) -> None:
        if self._known.get(name) != value:
            self._known[name] = self._changed[name] = value

    def write(self) -> None:
        self._shelf.put_links(self._changed)


class OpenConversations:
    def __init__(self, shelf: Shelf, storage: Storage, changes: Changes) -> None:
        self._shelf, self._storage, self._changes = shelf, storage, changes
        self._stored: dict[bytes, StoredConversation] = {}
        self._open: dict[bytes, OpenConversation] = {}
        self.owners: dict[bytes, bytes] = {}
        self.with_news: dict[bytes, OpenConversation] = {}
        """In the order in which they first had some."""
        self.shared_texts: Texts = {}
        self.superseded = 0
        """How many undecided records have proved to be in the middle of their turns."""

    def load(self, keys: Iterable[bytes], named: Collection[bytes] = ()) -> None:
        """`named` are those of the keys that come from a conversation's id."""
        wanted = set(keys) - self._open.keys()
        self._stored |= (stored := self._shelf.conversations(wanted))
        for key, row in stored.items():
            held, shared = unpacked_addresses(row.addresses)
            self._open[key] = OpenConversation(key, decode_outline(row.outline), held, shared)
        new = wanted - stored.keys()
        from_rows = self._storage.outlines_from_rows(new.intersection(named))
        for key in new:
            outline = from_rows.get(key) or Outline(is_named=key in named)
            self._open[key] = OpenConversation(key, outline, set(), set())

    def get(self, key: bytes) -> OpenConversation:
        if key not in self._open:
            self.load([key])
        return self._open[key]

    def note_news(self, conversation: OpenConversation) -> None:
        self.with_news[conversation.key] = conversation

    def pool_costs(self, new: Entry, versions: list[Entry], theirs: OpenConversation) -> None:
        for old in versions:
            new.take_costs(old)
            if old.take_costs(new):
                self.note_news(theirs)

    def hand_over(self, entry: Entry, giver: OpenConversation, taker: OpenConversation) -> None:
        """Take the entry out, and give its row to the conversation that has that turn from now on."""
        giver.remove(entry)
        if giver is not taker and not giver.outline.entries:
            giver.forget_histories()
            giver.drop_all_texts()
        self.superseded += entry.uncounted
        self.note_news(giver)
        if giver is not taker and (graded := giver.outline.graded.pop(entry.key, None)):
            taker.outline.graded[entry.key] = graded
            self.move_row(graded.row or entry.key, giver.key, taker.key)

    def merge(self, giver: OpenConversation, taker: OpenConversation) -> None:
        for key, graded in giver.outline.graded.items():
            self.move_row(graded.row or key, giver.key, taker.key)
        stored = self._shelf.bodies([giver.key])[giver.key] if giver.key in self._stored else []
        taker.absorb(giver, texts_in(stored))
        self.note_news(giver)

    def move_row(self, key: bytes, old: bytes, new: bytes) -> None:
        moved = self._changes.moved
        if old != new:
            moved[key] = moved[key][0] if key in moved else old, new

    def write(self, settled: Collection[bytes], *, is_live: bool, concludes: bool) -> None:
        """The `settled` ones have been graded already. The others are to wait for that."""
        now = clock.now()
        rows, waiting, uses = [], [], Counter[int]()
        for number, (key, each) in enumerate(self.with_news.items()):
            old, outline = self._stored.get(key), each.outline
            if not (old or outline.entries or outline.moved_to):
                continue
            last_time = max([entry.time for entry in outline.entries], default=now)
            held_from = old.held_from if old else None
            if key in settled:
                held_from = (
                    held_from if held_from is not None or not old or not old.addresses else 0
                )
            elif is_live or not old:
                held_from = now
            elif held_from is None:
                held_from = 0  # it was let go before, and goes again once it has been graded
            owner = self.owners.get(key) or (old.owner if old else None)
            rows.append(
                StoredConversation(
                    key,
                    self._storage.source,
                    owner,
                    old.version + 1 if old else 0,
                    max(now, last_time),
                    held_from,
                    outline.encoded(),
                    packed_addresses(each.held, each.shared),
                )
            )
            if each.shared:
                uses.update(each.shared)
            if old and old.addresses:
                uses.subtract(unpacked_addresses(old.addresses)[1])
            if key not in settled:
                position = int(now * 1e6) + number
                news = Waiting(self._storage.lane, key, position, outline.size, last_time, now)
                waiting.append(_with_the_rest(news, outline, concludes))

        shelf, changed = self._shelf, self.with_news
        shelf.put(rows)
        shelf.drop_texts({key: each.dropped for key, each in changed.items() if each.dropped})
        shelf.add_texts({row.key: changed[row.key].new_texts for row in rows}, now)
        shelf.count_uses(uses, self.shared_texts)
        shelf.note_news(waiting)


def _with_the_rest(news: Waiting, outline: Outline, concludes: bool) -> Waiting:
    uncounted = sum([entry.uncounted for entry in outline.entries])
    if not (uncounted or (concludes and outline.is_named)):
        return news
    # Arrival counts too, or a conversation that is dated in the future would never end.
    quiet_from = min(news.last_time, news.news_at or 0) if concludes and outline.is_named else None
    return news._replace(quiet_from=quiet_from, held_records=uncounted)
