"""Values that are lines of a container's log: take off the envelopes, and join split lines.

A position names only the offsets at which the waiting lines start. Their text is fetched again
after a restart, since it can be far too long for a position.
"""

from dataclasses import dataclass
from typing import Any

from msgspec.structs import replace

from evaltap.formats.options import ReadOptions
from evaltap_service.base import clock
from evaltap_service.sources.container_output import Envelope, OutputLine, envelope_of, is_object
from evaltap_service.sources.file_entry import ABANDONED_SECONDS, FileEntry
from evaltap_service.sources.files.kinds.containers import OTHER_OUTPUT, join_piece, team_unwraps
from evaltap_service.sources.records import RawRecord

_NO_END = (
    "the container's runtime split this line, and its end is missing: the container stopped, "
    "or the pieces went to different partitions; key the messages by container"
)

_Writer = tuple[bytes, str]
"""A message's key, which tells the containers apart, and a stream."""


@dataclass(frozen=True)
class _Waiting:
    line: OutputLine
    place: str
    since: float


class SplitLines:
    """The lines of one partition that wait for their other pieces."""

    def __init__(self, options: ReadOptions) -> None:
        self._options = options
        self._waiting: dict[_Writer, _Waiting] = {}

    @property
    def begun(self) -> dict[int, float]:
        return {each.line.first.cursor: each.since for each in self._waiting.values()}

    def add(self, message: Any, record: RawRecord) -> RawRecord | None:
        """What to grade for this message: nothing, if it leaves a line unfinished."""
        if envelope := self._envelope(message, record):
            return self._join(message, record, envelope, clock.now())
        return record

    def add_again(self, message: Any, record: RawRecord, begun: dict[int, float]) -> None:
        """For a message that has been read. It matters only as a piece of a line in `begun`."""
        envelope = self._envelope(message, record)
        if envelope and (
            message.offset in begun or (_key(message), envelope.stream) in self._waiting
        ):
            self._join(message, record, envelope, begun.get(message.offset, 0))

    def abandoned(self) -> list[RawRecord]:
        """Stop waiting for the overdue lines. Only at the partition's end, or theirs may follow."""
        records = []
        for writer, each in list(self._waiting.items()):
            if clock.now() - each.since >= ABANDONED_SECONDS:
                line = self._waiting.pop(writer).line
                problem = (line.problem or _NO_END) if line.starts_as_object() else None
                filtered = None if problem else OTHER_OUTPUT
                records.append(
                    RawRecord(bytes(line.text), each.place, line.time, problem, filtered)
                )
        return records

    def _envelope(self, message: Any, record: RawRecord) -> Envelope | None:
        value = record.data
        if record.filtered or not isinstance(value, bytes):
            return None
        if envelope := envelope_of(value):
            return None if team_unwraps(self._options, value) else envelope
        for (key, _), each in self._waiting.items():
            if key == _key(message) and not is_object(value):
                each.line.problem = f"{record.place}, which may be a piece of it, is damaged"
        return None

    def _join(
        self, message: Any, record: RawRecord, envelope: Envelope, now: float
    ) -> RawRecord | None:
        writer = _key(message), envelope.stream
        waiting = self._waiting.get(writer)
        # Containers may share a key, or have none. A whole object is never another line's end.
        if waiting and envelope.ends_line and is_object(envelope.text):
            waiting = None
        begun = {envelope.stream: waiting.line} if waiting else {}
        join_piece(entry := FileEntry(b"", message.offset, message.offset), envelope, begun)
        if begun:
            self._waiting[writer] = waiting or _Waiting(begun[envelope.stream], record.place, now)
            return None
        if waiting:
            del self._waiting[writer]
        if not entry.record:
            return None
        time = entry.time or record.time
        return replace(
            record, data=entry.record, time=time, problem=entry.problem, filtered=entry.filtered
        )


def _key(message: Any) -> bytes:
    return bytes(message.key or b"")
