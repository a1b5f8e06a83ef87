"""What is sent to a worker process, and what comes back."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import msgspec
from msgspec import Struct

from evaltap.exchange import Exchange
from evaltap.formats.base import Piece
from evaltap.formats.options import ReadOptions
from evaltap_service.conversations.due_turns import Rules
from evaltap_service.conversations.logged_turn import LoggedTurn
from evaltap_service.conversations.texts import Texts, compressed, decompressed
from evaltap_service.record.graded import GradedExchange
from evaltap_service.sources.records import RawRecord
from evaltap_service.workers.screen import Screen


class _Sent(Struct, array_like=True, omit_defaults=True, gc=False):
    pass


class PiecesToJoin(_Sent):
    bodies: list[bytes]
    is_overdue: bool


class ConversationToGrade(_Sent):
    key: bytes
    outline: bytes
    bodies: list[bytes]
    shared: Texts
    is_quiet: bool


Item = RawRecord | PiecesToJoin | ConversationToGrade | Exchange


class Period(NamedTuple):
    since: float = -math.inf
    until: float = math.inf

    def holds(self, time: float) -> bool:
        return self.since <= time < self.until


@dataclass(frozen=True)
class Plan:
    """What to do with each exchange."""

    namespace: str = ""
    """Goes into the keys of exchanges, so that two sources may use the same ids."""
    options: ReadOptions = field(default_factory=ReadOptions)
    run: tuple[str, ...] = ()
    """The metrics to grade now."""
    sample: dict[str, float] = field(default_factory=dict)
    """The metrics to pick exchanges for, each with its rate."""
    oversample_flagged: float = 1
    oversample_labels: dict[str, dict[str, float]] = field(default_factory=dict)
    screens: dict[str, Screen] = field(default_factory=dict)
    """By the name of each metric in `sample` that has one."""
    of_conversations: frozenset[str] = frozenset()
    """The metrics that grade only the last turn of a conversation that is over."""
    slice_by: tuple[str, ...] = ()
    graded: Period = field(default_factory=Period)
    context: Period = field(default_factory=Period)
    """Turns of this wider period are read too, since those that are graded may need them."""
    rules: Rules = field(default_factory=Rules)
    for_the_store: bool = False
    """Rows are wanted, and an exchange that looks to be alone is graded as it is read."""
    with_details: bool = False


class PackedPiece(_Sent):
    """A piece as it waits. Only what files it under its turn can be read without unpacking."""

    turn: str
    id: str
    time: float | None
    conversation_id: str | None
    body: bytes
    is_of_a_conversation: bool = False

    @classmethod
    def of(cls, piece: Piece) -> "PackedPiece":
        time = piece.timestamp.timestamp() if piece.timestamp else None
        body = compressed(_encode(piece))
        return cls(
            piece.turn, piece.id, time, piece.conversation_id, body, piece.is_of_a_conversation
        )


_encode = msgspec.json.Encoder().encode
_decode_piece = msgspec.json.Decoder(Piece).decode
_decode_bodies = msgspec.msgpack.Decoder(list[bytes]).decode


def unpack_pieces(bodies: list[bytes]) -> list[Piece]:
    """Each body is a list of those of some `PackedPiece`s."""
    return [_decode_piece(decompressed(each)) for body in bodies for each in _decode_bodies(body)]


class LateOutcome(_Sent):
    """The result of records that had to wait for the rest of their conversation."""

    outcome: str
    records: int
    reason: str
    place: str


class PlacedTurns(_Sent):
    """What became of a conversation, but for the exchanges that were graded."""

    outline: bytes
    is_whole: bool
    """All of its text is held."""
    ends: list[bytes] | None = None
    """The rows that are to have the verdicts of conversation metrics, if those were run."""
    withdrawn: Sequence[bytes] = ()
    outcomes: Sequence[LateOutcome] = ()
    waiting: Sequence[tuple[float, float, int]] = ()
    """For each record that needs another: its arrival, its time, and the records uncounted."""
    has_news_for_live_lane: bool = False
    has_examples: bool = False


class Result(_Sent):
    """What became of one item."""

    format: str = ""
    turns: Sequence[LoggedTurn] = ()
    newest: float = -math.inf
    """The latest time in the record, whether or not it was wanted. Infinite for an undated one."""
    exchanges: Sequence[GradedExchange] = ()
    pieces: Sequence[PackedPiece] = ()
    size: int = 0
    """The bytes of text in the turns and the pieces."""
    placed: PlacedTurns | None = None
    passed_over: str | None = None
    reason: str = ""
    place: str = ""
    excerpt: str = ""
    """The start of a rejected record."""
    mentions: Sequence[str] = ()
    """The ids that a rejected record has anywhere in it."""
    records: int = 1
    """How many records it stands for: a turn that was held stands for all of its own."""
    dropped: Sequence[str] = ()
    ambiguous: Sequence[str] = ()
    is_waiting: bool = False
    """The pieces do not make a whole turn yet."""
