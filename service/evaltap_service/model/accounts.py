"""What is known before a batch is accounted for, and what becomes of its records."""

from collections import Counter
from collections.abc import Container
from dataclasses import dataclass, field
from typing import Literal

from evaltap.hashing import digest
from evaltap_service.model.key_set import KeySet
from evaltap_service.model.tasks import GradedExchange, PackedPiece, RecordResult

RECORD_OUTCOMES = ("used", "duplicate", "filtered", "intermediate", "late", "expired", "rejected")
PIECE_ID_BYTES = 8

TurnState = Literal["held", "closed", "timed out"]


@dataclass(slots=True)
class KnownTurn:
    state: TurnState
    piece_ids: bytes = b""
    """Hashes, end to end: a set would take ten times the memory."""


@dataclass
class Known:
    """What came before: from the store, or from earlier in the same files. `account` adds to it."""

    lane: str = ""
    repeats: set[bytes] | KeySet = field(default_factory=KeySet)
    """The exchanges that are not to be graded again."""
    stored: Container[bytes] = ()
    """Those whose ids are known, and which so cannot count twice, however old they are."""
    turns: dict[bytes, KnownTurn] = field(default_factory=dict)
    expired_before: float = float("-inf")

    def turn_key(self, turn: str) -> bytes:
        return digest("turn", self.lane, turn)


@dataclass
class Accounted:
    outcomes: Counter[str] = field(default_factory=Counter)
    fresh: list[GradedExchange] = field(default_factory=list)
    passed_over: list[RecordResult] = field(default_factory=list)
    were_rejected: list[bool] = field(default_factory=list)
    """Of each record in order, but for those that were filtered."""
    pieces: dict[bytes, dict[bytes, PackedPiece]] = field(default_factory=dict)
    """New pieces, by turn and id."""
    waiting_records: Counter[bytes] = field(default_factory=Counter)
    """By turn. These records get their outcome when the turn is released."""
    closed: set[bytes] = field(default_factory=set)
    """Turns whose last model call has come, so that the earlier ones need not be held."""
    conversations: list[GradedExchange] = field(default_factory=list)
    """The last exchanges of conversations, with the verdicts of conversation metrics."""
    dropped: Counter[str] = field(default_factory=Counter)
    """Optional values that could not be read."""
    formats: Counter[str] = field(default_factory=Counter)
    unread: int | None = None
    """Records that the source has yet to deliver, where it can tell."""

    @property
    def rejected(self) -> list[RecordResult]:
        return [result for result in self.passed_over if result.passed_over == "rejected"]
