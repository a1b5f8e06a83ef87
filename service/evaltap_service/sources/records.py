"""The raw records and batches that a source delivers, and the problems that it reports."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Literal, NamedTuple

from msgspec import Struct


class RawRecord(Struct, gc=False):
    data: bytes | dict[str, Any]
    place: str
    """Where it is in its source, which is also its id if it has none."""
    time: datetime
    problem: str | None = None
    """Set where the source already knows that the record is broken."""
    filtered: str | None = None
    """Why it holds nothing to grade, where the source already knows that."""
    log: tuple[str, str] | None = None
    """For a record in a file: the name of its log, and the name that this had before any edit."""


class Checkpoint(NamedTuple):
    """The place in a log at which a batch ends, so that a backfill can start from there."""

    log: str
    line: int
    resume: str
    is_first: bool
    """The batch began at the log's start."""


@dataclass
class Batch:
    records: list[RawRecord] = field(default_factory=list)
    moves: dict[str, tuple[str | None, str | None]] = field(default_factory=dict)
    """Positions by name: what each must be now, and what it becomes with these records."""
    shared: dict[str, str] = field(default_factory=dict)
    """From a backfill: what the live lane must know to give these records the same places."""
    checkpoint: Checkpoint | None = None
    marks: dict[bytes, float] = field(default_factory=dict)
    """For a source that reads some records again: these have been read, and this is their time."""
    forget_marks_before: float | None = None
    lost: int = 0
    """Records that the source dropped before they could be read."""
    bytes_billed: int = 0
    """What the source's queries have cost since its last batch."""
    lag: int | None = None
    """Records that are still to be read, where the source can tell."""


@dataclass(frozen=True)
class Range:
    """A hint: a source may give records from outside it, which are then filtered."""

    since: datetime | None = None
    until: datetime | None = None
    unasked: bool = False
    """Nobody asked for this reading, so all of it may cost only what one query may."""
    logs: frozenset[str] | None = None
    """Only these files are wanted, as the places of their records name them."""
    resume: Mapping[str, str] = field(default_factory=dict)
    """By log: a `Checkpoint` before which it has nothing from `since` on."""


class SourceProblem(NamedTuple):
    kind: Literal["source_missing", "file_unreadable", "records_lost"]
    message: str
    """Names the file, the cause and the next step."""


def in_one_line(problems: list[SourceProblem], kind: str) -> str | None:
    """The first few of that kind."""
    messages = [problem.message for problem in problems if problem.kind == kind]
    more = [f"and {len(messages) - 5:,} more"] if len(messages) > 5 else []
    return "; ".join(messages[:5] + more) or None


def unreadable(problems: list[SourceProblem]) -> str | None:
    return in_one_line(problems, "file_unreadable")
