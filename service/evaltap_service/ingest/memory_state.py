"""The pipeline's state for commands that store nothing."""

from collections import defaultdict, deque
from collections.abc import Iterable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from itertools import islice

from evaltap.errors import EvaltapError
from evaltap.formats.assembly import Memory
from evaltap_service.ingest.piece_spool import PieceSpool, SpooledTurn
from evaltap_service.model.accounts import Accounted, Known, KnownTurn, TurnState
from evaltap_service.model.key_set import KeySet
from evaltap_service.model.records import Batch
from evaltap_service.model.tasks import GradedExchange, RecordResult
from evaltap_service.model.waiting import Conversation, Cutoffs, HeldTurn, PastTurn

MAX_PENDING_TURNS = 200_000
_TURNS_AT_ONCE = 400
_CONVERSATIONS_AT_ONCE = 2000


class MemoryState:
    def __init__(self) -> None:
        self.held: dict[bytes, SpooledTurn] = defaultdict(SpooledTurn)
        self._spool = PieceSpool()
        self._untried: deque[bytes] | None = None
        """In order of time, from when the reading is over."""
        self._known = Known()
        self._closed_turns = KeySet()
        """Those that had no pieces, of which nothing else need be known."""
        self._histories: Memory = {}
        self._conversations: dict[bytes, Conversation] = {}

    def due_turns(self, cutoffs: Cutoffs) -> list[HeldTurn]:
        if self._untried is None:
            self._untried = deque(sorted(self.held, key=lambda key: (self.held[key].time, key)))
        due: list[HeldTurn] = []
        while self._untried:
            key = self._untried.popleft()
            if not (turn := self.held.get(key)):
                continue
            # Turns of one instant stay together, as any of them may continue another.
            if len(due) >= _TURNS_AT_ONCE and turn.time > due[-1].time:
                self._untried.appendleft(key)
                break
            due.append(HeldTurn(key, turn.time, 0, turn.records, self._spool.pieces_of(turn)))
        return due

    def histories(self, names: Iterable[str]) -> Memory:
        return self._histories

    def quiet_conversations(self, since: float) -> list[Conversation]:
        quiet = (each for each in self._conversations.values() if each.time <= since)
        return list(islice(quiet, _CONVERSATIONS_AT_ONCE))

    def transaction(self) -> AbstractContextManager[object]:
        return nullcontext()

    def known(self, results: list[RecordResult]) -> Known:
        for piece in (piece for result in results for piece in result.pieces):
            if (key := self._known.turn_key(piece.turn)) in self._closed_turns:
                self._known.turns.setdefault(key, KnownTurn("closed"))
        return self._known

    def save(self, batches: Sequence[Batch], known: Known, accounted: Accounted) -> None:
        for key in accounted.closed:
            self.held.pop(key, None)
            if not known.turns[key].piece_ids:
                del known.turns[key]
                self._closed_turns.add(key)
        new = accounted.pieces
        self._spool.add((self.held[key], piece) for key in new for piece in new[key].values())
        for key in new:
            self.held[key].records += accounted.waiting_records[key]
        if len(self.held) > MAX_PENDING_TURNS:
            raise EvaltapError(
                f"more than the limit of {MAX_PENDING_TURNS:,} turns are waiting for their "
                "pieces; take fewer files at a time, or use `sweep`, which holds any number"
            )
        for x in accounted.fresh:
            if x.conversation and x.depth is not None and x.body and x.body_without_history:
                first = Conversation(x.conversation, x.time, x.depth, x.body, [])
                each = self._conversations.setdefault(x.conversation, first)
                each.turns.append(PastTurn(x.time, x.depth, x.key, x.body_without_history))
                if (x.time, x.depth) >= (each.time, each.depth):
                    each.time, each.depth, each.body = x.time, x.depth, x.body

    def save_conversations(self, quiet: list[Conversation], last: list[GradedExchange]) -> None:
        for conversation in quiet:
            del self._conversations[conversation.key]

    def release(
        self, due: list[HeldTurn], released: Mapping[bytes, TurnState], histories: Memory
    ) -> None:
        for key, state in released.items():
            self._known.turns[key].state = state
            del self.held[key]
