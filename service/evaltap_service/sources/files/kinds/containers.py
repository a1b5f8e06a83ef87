"""Docker's and Kubernetes' logs of what a container printed.

Each line of the file is an entry, so that the file is known and followed as JSON Lines is. The
record goes with the entry that completes it.
"""

import zlib
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime, timedelta
from itertools import islice
from pathlib import Path

from evaltap.formats.options import ReadOptions
from evaltap.formats.paths import top_keys
from evaltap_service.sources.container_output import Envelope, OutputLine, envelope_of
from evaltap_service.sources.file_entry import FileEntry, UnreadableFile
from evaltap_service.sources.files.content import content_of, open_file
from evaltap_service.sources.files.kinds.base import FileKind, LogFile
from evaltap_service.sources.files.kinds.json_lines import lines
from evaltap_service.sources.files.listing import live_name

_LINES_TRIED = 3
"""An excerpt of a log may start in the middle of a line."""
OTHER_OUTPUT = "it is a line of the container's output that is no JSON object"
_NO_END = (
    "the container's runtime split this line, and its end is missing: the container stopped, "
    "or the file that followed this one in rotation is gone"
)


def team_unwraps(options: ReadOptions, head: bytes) -> bool:
    """Whether the source's own `format` or `fields` take the envelope off."""
    maps_log = any("log" in top_keys(path) for path in options.fields.values())
    return bool(options.own_function) or (maps_log and head.startswith(b"{"))


def _recognises(file: LogFile) -> bool:
    if team_unwraps(file.options, file.head):
        return False
    return any(map(envelope_of, file.head.lstrip().split(b"\n", _LINES_TRIED)[:_LINES_TRIED]))


def _read(file: LogFile, cursor: int, line: int) -> Iterator[FileEntry]:
    begun: dict[str, OutputLine] = {}
    rewind = latest = None
    for entry in lines(file.stream, cursor, line):
        entry.rewind = rewind
        if not entry.problem and (envelope := envelope_of(entry.text)):
            join_piece(entry, envelope, begun)
            latest = envelope.time
        else:
            for output in begun.values():
                output.problem = f"line {entry.line}, which may be a piece of it, is damaged"
        # The streams' pieces interleave, so reading can start only where neither is in a line.
        rewind = (rewind or (entry.cursor, entry.line)) if begun else None
        yield entry
    for stream, output in begun.items():
        if latest and output.starts_as_object():
            yield _remainder(file, stream, output, latest)


def join_piece(entry: FileEntry, envelope: Envelope, begun: dict[str, OutputLine]) -> None:
    """Add the entry's piece to its stream's line. If that completes it, the entry gets the line."""
    output = begun.get(envelope.stream) or OutputLine(entry, envelope.time)
    output.add(envelope.text)
    # A whole object is not kept waiting for its line break, which may never come.
    is_object = (envelope.ends_line or envelope.text.endswith(b"}")) and output.is_object()
    if not (is_object or envelope.ends_line):
        begun[envelope.stream], entry.record = output, b""
        return
    begun.pop(envelope.stream, None)
    entry.record, entry.time = bytes(output.text).strip(), output.time
    if is_object:
        entry.problem, entry.unfinished = output.problem, False
    elif output.starts_as_object() and (output.first is not entry or entry.unfinished):
        entry.problem = output.problem or "a piece of this line is missing, so its JSON is broken"
    else:
        entry.filtered = OTHER_OUTPUT


def _remainder(file: LogFile, stream: str, output: OutputLine, latest: datetime) -> FileEntry:
    """A line that the file does not end."""
    if file.path:
        for piece in continuation(file.path, stream, latest):
            output.add(piece)
    # If the file has grown meanwhile, pieces lie between those that were joined.
    is_whole = output.is_object() and not file.stream.peek()
    return FileEntry(
        output.first.text,
        output.first.line,
        output.first.cursor,
        record=bytes(output.text),
        time=output.time,
        problem=output.problem or (None if is_whole else _NO_END),
        unfinished=not is_whole,
        is_remainder=True,
    )


CONTAINER_LOG = FileKind(_recognises, _read)


_LONGEST_PAUSE = timedelta(seconds=5)
"""A file that starts later than this may not be the next one, and would give another line's end."""


def continuation(path: Path, stream: str, since: datetime) -> Iterator[bytes]:
    """The pieces of `stream`, up to the end of a line, in the file that started at `since`."""
    starts = [
        (first.time, other)
        for other in _rotated_with(path)
        for first in islice(_envelopes(other), 1)
        if since <= first.time <= since + _LONGEST_PAUSE
    ]
    if not starts:
        return
    for envelope in _envelopes(min(starts)[1]):
        if envelope.stream == stream:
            yield envelope.text
            if envelope.ends_line:
                return


def _rotated_with(path: Path) -> list[Path]:
    """Empty for a live file, as nothing comes after it."""
    if (live := live_name(path.name)) != path.name:
        with suppress(OSError):
            alike = (other for other in path.parent.iterdir() if live_name(other.name) == live)
            return [other for other in alike if other != path and other.is_file()]
    return []


def _envelopes(path: Path) -> Iterator[Envelope]:
    """Up to any damage, which is reported when that file itself is read."""
    with suppress(UnreadableFile, EOFError, OSError, zlib.error), open_file(path) as file:
        for entry in lines(content_of(file), 0, 1):
            if entry.problem or not (envelope := envelope_of(entry.text)):
                return
            yield envelope
