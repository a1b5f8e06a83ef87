"""Tell the examples that open a source's prompts from turns that happened.

One record cannot show which its first turns are. Examples open many conversations, which then
go different ways.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import accumulate

import msgspec
from msgspec import Struct, field

from evaltap_service.conversations.logged_turn import LoggedTurn
from evaltap_service.record.keys import chained

_WINDOW = 200
"""The records that are compared at a time."""
_MOST_TURNS = 50
_MOST_KNOWN = 2000
_FEWEST = 3
_FEWEST_AFTER_ONE = 8
"""One shared turn may be a button that starts a chat, with its fixed reply."""
_NEARLY_ALL = 0.9


class Opening(Struct, array_like=True, gc=False):
    conversation: bytes
    system: int
    history: list[int]
    """The addresses of its first segments."""
    own: int


class Examples(Struct, array_like=True, gc=False):
    settled: list[int] = field(default_factory=list)
    """The chains that some whole window has shown to be examples, the latest last."""
    recent: list[Opening] = field(default_factory=list)
    unseen: int = 0
    """How many of the recent records no whole window has had."""

    @classmethod
    def decoded(cls, stored: bytes | None) -> "Examples":
        return msgspec.msgpack.decode(stored, type=cls) if stored else cls()

    def encoded(self) -> bytes:
        return msgspec.msgpack.encode(self)

    @property
    def chains(self) -> frozenset[int]:
        return frozenset((*self.settled, *_examples_in(self.recent)))

    def add(self, turns: Sequence[LoggedTurn]) -> None:
        for turn in turns:
            entry = turn.entry
            self.recent.append(
                Opening(turn.conversation, entry.system, turn.history[:_MOST_TURNS], entry.text)
            )
            self.unseen += 1
            if self.unseen == _WINDOW:
                self.recent, self.unseen = self.recent[-_WINDOW:], 0
                found = dict.fromkeys((*self.settled, *_examples_in(self.recent)))
                self.settled = list(found)[-_MOST_KNOWN:]
        del self.recent[:-_WINDOW]

    def conversations_with(self, chains: frozenset[int]) -> set[bytes]:
        """The recent conversations that open with one of the chains."""
        return {
            each.conversation
            for each in self.recent
            if chains & set(accumulate(each.history, chained))
        }


def _examples_in(window: list[Opening]) -> Iterator[int]:
    by_first: dict[int, list[Opening]] = defaultdict(list)
    for opening in window:
        if opening.history:
            by_first[opening.history[0]].append(opening)
    for group in by_first.values():
        if len(group) >= _FEWEST and len({each.conversation for each in group}) >= _FEWEST:
            yield from _shared_examples(group, window)


def _shared_examples(group: list[Opening], window: list[Opening]) -> Iterator[int]:
    """`group` are the records of the window that open with the same turn."""
    shared = 1
    while len({tuple(each.history[shared : shared + 1]) for each in group}) == 1:
        if len(group[0].history) == shared:
            break
        shared += 1
    direct = {each.own for each in group if len(each.history) == shared}
    ways = direct | {each.history[shared] for each in group if len(each.history) > shared}
    if len(ways) < (_FEWEST if shared > 1 else _FEWEST_AFTER_ONE):
        return
    # In a log of whole conversations a common greeting is followed by turns that have no record.
    opens_prompts = len(direct) >= _NEARLY_ALL * len(ways)
    systems, of_group = (Counter(each.system for each in some) for some in (window, group))
    opens_all = len(group) >= _NEARLY_ALL * len(window) or any(
        count >= max(_FEWEST, _NEARLY_ALL * systems[system]) for system, count in of_group.items()
    )
    if opens_prompts or opens_all:
        yield from accumulate(group[0].history[:shared], chained)
