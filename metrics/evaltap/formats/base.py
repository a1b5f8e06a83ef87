"""What a format gives back, and what it must provide."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Literal

import msgspec

from evaltap.messages import Message

Record = dict[str, Any]


class PassedOver(Exception):
    """A record, or the turn that it belongs to, gives no exchange. The message says why."""

    outcome: Literal["rejected", "filtered"] = "rejected"


class Filtered(PassedOver):
    """Nothing is wrong with the record, but it is not for grading."""

    outcome = "filtered"


class Piece(msgspec.Struct):
    """A part of a turn that is logged across records, such as an event or a span."""

    turn: str
    """Empty, like `id`, for a record that is known only by its place."""
    id: str
    """Equal for repeats of the piece, and unique within the turn otherwise."""
    data: Any
    """JSON that the format's `assemble` understands."""
    timestamp: datetime | None = None
    conversation_id: str | None = None
    format: str = ""
    omitted: str | None = None
    is_of_a_conversation: bool = False
    """`turn` names a whole conversation, or is empty for the one that fills the record's log."""
    place: str = ""
    """Of its record. It is kept only where it must order a conversation's events."""

    def omit(self, why: str | None) -> None:
        self.omitted = self.omitted or why


@dataclass(slots=True)
class Transcript:
    """A conversation as far as one record, or the pieces of one turn, tell it."""

    messages: list[Message]
    details: dict[str, Any] = field(default_factory=dict)
    """Other fields of the exchange: `id`, `timestamp`, `labels`, `error` and so on."""
    whole: bool = True
    """False where more pieces are needed or likely. The turn then waits for its time-out."""
    ended: bool = False
    """The turn is over even if it has no reply: it was handed over or paused, say."""
    interrupted: bool = False
    """The model stopped in the middle of the turn, even if its last message reads like a reply."""
    may_continue: bool = True
    """A later record may carry the turn on, as in a log of model calls."""
    may_get_an_end: bool = False
    """The record has an id of its own, under which an end record may bring the reply."""
    reliable_conversation_id: bool = True
    """False where the logger makes one up for each call unless it is given one."""
    reliable_call_ids: bool = True
    """False where a later record may give this one's tool calls other ids."""
    follows: str | None = None
    """The transcript that this one continues, by one of its `known_as`."""
    known_as: tuple[str, ...] = ()
    """Names by which a later record may refer to this one, such as a response's id."""
    is_one_call: bool = False
    """It is one call to a model, which a router may try again if it failed."""
    is_first_turn: bool = False
    """Nothing came before it, whatever else its conversation has: the first prompt was edited."""
    echoes_history: bool = False
    """The history ended with this very turn, which `messages` have once. Either the logger adds each
    turn before it writes, or the turn happened twice; only the record before can tell."""

    def omit(self, why: str | None) -> None:
        if why and not self.details.get("omitted"):
            self.details["omitted"] = why


@dataclass(frozen=True)
class Format:
    name: str
    recognises: Callable[[Record], bool]
    read: Callable[[Record], Iterable[Transcript | Piece]]
    columns: tuple[str, ...]
    """The top-level fields that it reads, so that a table's other columns need not be paid for.
    The first is one that tells a table of this format."""
    assemble: Callable[[list[Piece]], list[Transcript]] | None = None
    """Joins one turn's distinct pieces, which come sorted by time and then by id."""
