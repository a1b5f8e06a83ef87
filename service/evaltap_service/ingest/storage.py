"""What the pipeline needs of the place where it keeps things: the store, or a temporary file."""

import math
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from typing import NamedTuple

from evaltap_service.conversations.logged_turn import LoggedTurn
from evaltap_service.conversations.outline import Outline
from evaltap_service.conversations.shelf import Shelf
from evaltap_service.ingest.scratch_shelf import Scratch
from evaltap_service.ingest.transaction_report import TransactionReport
from evaltap_service.sources.records import Batch
from evaltap_service.workers.tasks import PlacedTurns


class EarlierRow(NamedTuple):
    """The row that a record got when it was read under another config, or by an older release."""

    key: bytes
    conversation: bytes
    time: float
    is_swept: bool
    has_outline: bool
    is_erased: bool = False


@dataclass
class Changes:
    """What a transaction has done to conversations, besides grading their exchanges."""

    placed: dict[bytes, PlacedTurns] = field(default_factory=dict)
    moved: dict[bytes, tuple[bytes, bytes]] = field(default_factory=dict)
    """By the key of a row: the conversation that it was in, and the one that it is in now."""


class Storage:
    """For a command that stores nothing. The store adds rows, and what they say of the past."""

    source = lane = ""
    expired_before = -math.inf
    """A record from before this may be a repeat of one that has been forgotten."""

    def __init__(self, scratch: Scratch) -> None:
        self._scratch = scratch

    def reading(self) -> AbstractContextManager[Shelf]:
        return self._scratch.shelf()

    def writing(self) -> AbstractContextManager[Shelf]:
        """The methods below are called inside this, and take effect together or not at all."""
        return self._scratch.shelf()

    def outlines_from_rows(self, keys: Collection[bytes]) -> Mapping[bytes, Outline]:
        return {}

    def earlier_rows(self, turns: Sequence[LoggedTurn]) -> Sequence[EarlierRow | None]:
        return [None] * len(turns)

    def may_have_counted_the_history_of(self, turn: LoggedTurn) -> bool:
        """Whether an older release may have rows for its earlier turns, under no conversation."""
        return False

    def erased_among(self, turns: Sequence[LoggedTurn]) -> set[bytes]:
        """The keys of the conversations that they name, or may be given, and that are erased."""
        return set()

    def mark_as_erased(self, conversation: bytes) -> None:
        """The next pruning erases whatever else the store has of it."""

    def note_erased_text(self) -> None:
        """A record has brought more of what was erased, and whatever holds records must drop it."""

    def drop_erased_pieces(self, turns: Iterable[bytes]) -> None:
        """Delete the pieces of these joined turns, where they are of an erased conversation."""

    def save(
        self, batches: Sequence[Batch], report: TransactionReport, changes: Changes
    ) -> set[bytes]:
        """Return the conversations whose text is to be kept."""
        return set()
