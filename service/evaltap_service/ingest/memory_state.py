"""The pipeline's state for commands that store nothing."""

from collections import defaultdict, deque
from collections.abc import Iterable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from itertools import islice

from evaltap.errors import EvaltapError
from evaltap.formats.assembly import Memory
from evaltap_service.ingest.spool import Place, Spool
from evaltap_service.model.accounts import Accounted, Known, KnownTurn, TurnState
from evaltap_service.model.codec import pack_segments, unpack_piece, unpack_segments
from evaltap_service.model.key_set import KeySet
from evaltap_service.model.records import Batch
from evaltap_service.model.tasks import GradedExchange, RecordResult
from evaltap_service.model.waiting import Conversation, Cutoffs, HeldTurn, PastTurn

MAX_PENDING_TURNS = 200_000
_TURNS_AT_ONCE = 200
_CONVERSATIONS_AT_ONCE = 2000


@dataclass(slots=True)
class _SpooledTurn:
    time: float = float("inf")
    """That of its earliest piece."""
    records: int = 0
    pieces: list[Place] = field(default_factory=list)


@dataclass(slots=True)
class _SpooledConversation:
    """A Conversation, with places in the spool for its text."""

    time: float
    depth: int
    latest: Place
    turns: list[tuple[float, int, bytes, Place]]


class MemoryState:
    def __init__(self) -> None:
        self.held: dict[bytes, _SpooledTurn] = defaultdict(_SpooledTurn)
        self._spool = Spool()
        self._untried: deque[bytes] | None = None
        """In order of time, from when the reading is over."""
        self._known = Known()
        self._closed_turns = KeySet()
        """Those that had no pieces, of which nothing else need be known."""
        self._histories: dict[str, Place] = {}
        self._conversations: dict[bytes, _SpooledConversation] = {}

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
            pieces = [unpack_piece(self._spool.get(place)) for place in turn.pieces]
            due.append(HeldTurn(key, turn.time, 0, turn.records, pieces))
        return due

    def histories(self, names: Iterable[str]) -> Memory:
        places = {name: self._histories[name] for name in names if name in self._histories}
        return {name: unpack_segments(self._spool.get(place)) for name, place in places.items()}

    def quiet_conversations(self, since: float) -> list[Conversation]:
        quiet = (key for key, each in self._conversations.items() if each.time <= since)
        return [self._conversation(key) for key in islice(quiet, _CONVERSATIONS_AT_ONCE)]

    def _conversation(self, key: bytes) -> Conversation:
        each, text = self._conversations[key], self._spool.get
        turns = [PastTurn(time, depth, turn, text(at)) for time, depth, turn, at in each.turns]
        return Conversation(key, each.time, each.depth, text(each.latest), turns)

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
        for key, pieces in accounted.pieces.items():
            turn = self.held[key]
            turn.time = min(turn.time, *(piece.time or 0 for piece in pieces.values()))
            turn.records += accounted.waiting_records[key]
            turn.pieces += (self._spool.put(piece.body) for piece in pieces.values())
        if len(self.held) > MAX_PENDING_TURNS:
            raise EvaltapError(
                f"more than the limit of {MAX_PENDING_TURNS:,} turns are waiting for their "
                "pieces; take fewer files at a time, or use `sweep`, which holds any number"
            )
        for x in accounted.fresh:
            if x.conversation and x.depth is not None and x.body and x.body_without_history:
                first = _SpooledConversation(x.time, x.depth, 0, [])
                each = self._conversations.setdefault(x.conversation, first)
                each.turns.append((x.time, x.depth, x.key, self._spool.put(x.body_without_history)))
                if (x.time, x.depth) >= (each.time, each.depth):
                    each.time, each.depth, each.latest = x.time, x.depth, self._spool.put(x.body)

    def save_conversations(self, quiet: list[Conversation], last: list[GradedExchange]) -> None:
        for conversation in quiet:
            del self._conversations[conversation.key]

    def release(
        self, due: list[HeldTurn], released: Mapping[bytes, TurnState], histories: Memory
    ) -> None:
        for key, state in released.items():
            self._known.turns[key].state = state
            del self.held[key]
        for name, segments in histories.items():
            self._histories[name] = self._spool.put(pack_segments(segments))
