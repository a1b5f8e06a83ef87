"""Follow the files of a glob as they grow, rotate and end in half-written lines.

A log is known by its content: its first records, and the last one that was read. So it is
still known after a rename, a copy, compression or a new mount, and is new after truncation.
"""

import io
import os
import socket
from collections.abc import Generator, Iterable, Iterator
from contextlib import closing
from itertools import chain, islice
from pathlib import Path

import msgspec
from msgspec.structs import replace

from evaltap.formats.options import ReadOptions
from evaltap.jsontext import encodable
from evaltap_service.base import clock
from evaltap_service.base.config.sources import FileSource
from evaltap_service.sources.base import BATCH_BYTES, BATCH_RECORDS, Bookmarks, Positions
from evaltap_service.sources.file_entry import ABANDONED_SECONDS, FileEntry, UnreadableFile, cut_off
from evaltap_service.sources.files.content import open_file
from evaltap_service.sources.files.kinds.registry import entries
from evaltap_service.sources.files.listing import matching
from evaltap_service.sources.files.losses import account_for_missing, recent_losses
from evaltap_service.sources.files.progress import (
    CLOSING_RECORDS,
    NAMED,
    READ,
    Anchor,
    Progress,
    identities_for,
    stored,
)
from evaltap_service.sources.files.survey import Copies, Survey
from evaltap_service.sources.records import Batch, Checkpoint, Range, RawRecord, SourceProblem

_MOST_SURVEYS = 3
_Resume = tuple[Anchor, tuple[int, int] | None]


class Files:
    def __init__(self, config: FileSource, root: Path) -> None:
        self._config, self._root = config, root
        self._problems: list[SourceProblem] = []
        self._copies: Copies = set()

    def check(self) -> str:
        found = len(matching(self._root, self._config.path))
        return f"{found or 'no'} file{'s match' if found > 1 else ' matches'} {self._config.path}"

    def read(self, bookmarks: Bookmarks, within: Range) -> Generator[Batch]:
        self._problems = []
        positions = Positions(bookmarks)
        # A backfill has no next sweep to find a file that was rotated while it was reading.
        for _ in range(_MOST_SURVEYS):
            survey = yield from self._read_surveyed(positions, bookmarks.live_positions(), within)
            if not survey.found.changing:
                break
        self._problems = [
            *(SourceProblem("source_missing", cause) for cause in survey.emptiness()),
            *(SourceProblem("file_unreadable", encodable(cause)) for cause in survey.unreadable()),
            *(SourceProblem("records_lost", encodable(loss)) for loss in recent_losses(positions)),
        ]

    def problems(self) -> list[SourceProblem]:
        return self._problems

    def saved(self, bookmarks: Bookmarks) -> None:
        pass

    def close(self) -> None:
        pass

    def _read_surveyed(
        self, positions: Positions, live: dict[str, str] | None, within: Range
    ) -> Generator[Batch, None, Survey]:
        """`live` are the live lane's positions, if this is a backfill."""
        ours, shared = stored(positions.current, READ), live or positions.current
        # Every lane must call a log the same, as a record with no id is known by its place.
        named = stored(shared, NAMED) | stored(live or {}, READ)
        history = f"history {self._config.path}"
        survey = Survey(self._root, self._config, ours, named)
        self._copies = survey.run(shared.get(history), self._copies)
        if survey.files:
            yield positions.move(Batch(), history, str(survey.history_ends))
        if live is None:  # before the reading, after which a gap between files no longer shows
            yield from account_for_missing(survey, positions)
        for identity, path in survey.unread():
            if within.logs is not None and identity not in within.logs:
                continue
            try:
                for batch, progress in self._follow(
                    survey, identity, path, within.resume.get(identity)
                ):
                    if live is not None and READ + identity not in live:
                        batch.shared[NAMED + identity] = progress.encoded()
                    yield positions.move(batch, READ + identity, progress.encoded())
            except _Rotated:
                survey.found.changing = True
            except UnreadableFile as error:
                survey.found.failed(path, error)
        return survey

    def _follow(
        self, survey: Survey, identity: str, path: str, resume: str | None
    ) -> Iterator[tuple[Batch, Progress]]:
        """`resume` is a checkpoint from which to read a log that this lane has not begun."""
        log, is_begun = survey.found.logs[identity], identity in survey.ours
        here = replace(log, path=os.fsencode(path), host=socket.gethostname(), gone=None, loss=None)
        opening = survey.found.opening(path)
        with open_file(self._root / path) as file:
            stat, head = os.fstat(file.fileno()), file.peek()
            if is_begun and log.is_all_of(stat):
                yield Batch(), here
                return
            if not opening or stat.st_ino != survey.files[path].st_ino:
                raise _Rotated
            start = log.last if is_begun else opening[0]
            if not is_begun:
                here = replace(here, rewind=None, remainder=-1)  # those were another lane's
            if resume and not is_begun:
                start, rewind = msgspec.json.decode(resume, type=_Resume)
                here, is_begun = replace(here, last=start, rewind=rewind), True
            is_first = not is_begun
            found = self._entries_from(start, file, path, here)
            expected = [start, *(each for each in opening if each.cursor > start.cursor)]
            taken = list(islice(found, len(expected)))
            if len(taken) < len(expected) or not all(map(Anchor.matches, expected, taken)):
                raise _Rotated
            grows = log.inode == stat.st_ino and (log.grows or log.modified < stat.st_mtime)
            here = replace(
                here, inode=stat.st_ino, modified=stat.st_mtime, grows=is_begun and grows
            )
            is_abandoned = clock.now() - stat.st_mtime >= ABANDONED_SECONDS
            reading = _Finished(chain(taken[1:] if is_begun else taken, found), is_abandoned)
            # The empty chunk at the end records that all of the file has been read.
            for chunk in chain(chunks(reading), [[]]):
                if os.pread(file.fileno(), len(head), 0) != head:
                    raise _Rotated  # these may be the records of the log that came after
                here = _after(chunk, here, opening)
                size = stat.st_size if reading.is_complete else None
                resume = msgspec.json.encode((here.last, here.rewind)).decode()
                checkpoint, is_first = Checkpoint(identity, here.last.line, resume, is_first), False
                batch = Batch(records_of(chunk, identity, here.edit_of), checkpoint=checkpoint)
                yield batch, replace(here, read_to_size=size)
            if reading.error:
                raise reading.error
            if reading.is_cut_off and (is_abandoned or not here.grows):
                raise cut_off(path)

    def _entries_from(
        self, start: Anchor, file: io.BufferedReader, path: str, log: Progress
    ) -> Iterator[FileEntry]:
        cursor, line = log.rewind or (start.cursor, start.line)
        for entry in entries(file, path, self._config, cursor, line):
            if entry.cursor > log.remainder if entry.is_remainder else entry.cursor >= start.cursor:
                yield entry


def _after(chunk: list[FileEntry], log: Progress, opening: tuple[Anchor, ...]) -> Progress:
    """The progress once these entries have been read."""
    if chunk and chunk[-1].is_remainder:
        log = replace(log, remainder=chunk[-1].cursor)
    if entry := next((each for each in reversed(chunk) if not each.is_remainder), None):
        following = tuple(each for each in opening[1:] if each.cursor <= entry.cursor)
        log = replace(log, last=Anchor.of(entry), following=following, rewind=entry.rewind)
        latest = [Anchor.of(each) for each in chunk[-CLOSING_RECORDS:] if not each.is_remainder]
        log.closing = (*log.closing, *latest)[-CLOSING_RECORDS:]
    return log


class _Rotated(Exception):
    """The file no longer holds the log that the survey found in it."""


class _Finished:
    """The entries of a file up to one that is still being written, or up to an error."""

    def __init__(self, found: Iterator[FileEntry], is_abandoned: bool) -> None:
        self._found, self._is_abandoned = found, is_abandoned
        self.is_complete = self.is_cut_off = False
        self.error: UnreadableFile | None = None

    def __iter__(self) -> Iterator[FileEntry]:
        try:
            for entry in self._found:
                if entry.unfinished and not (entry.text and self._is_abandoned):
                    self.is_cut_off = not entry.text
                    return
                yield entry
            self.is_complete = True
        except UnreadableFile as error:
            self.error = error


def chunks(found: Iterable[FileEntry]) -> Iterator[list[FileEntry]]:
    chunk: list[FileEntry] = []
    size = 0
    for entry in found:
        chunk.append(entry)
        size += len(entry.text)
        if len(chunk) >= BATCH_RECORDS or size >= BATCH_BYTES:
            yield chunk
            chunk, size = [], 0
    if chunk:
        yield chunk


def records_of(chunk: list[FileEntry], identity: str, edit_of: str = "") -> list[RawRecord]:
    now, log = clock.utcnow(), (identity, edit_of or identity)
    # Truncation under a writer that does not append leaves zeros before its next record.
    return [
        RawRecord(
            e.record or e.text.lstrip(b"\0"),
            f"{identity}:{e.line}.{e.cursor}" if e.shares_line else f"{identity}:{e.line}",
            e.time or now,
            e.problem,
            e.filtered,
            log,
        )
        for e in chunk
        if e.record != b""
    ]


def read_once(
    file: io.BufferedReader, name: str, options: ReadOptions
) -> Iterator[list[RawRecord]]:
    """All of a file that nobody is writing to, with the places that following it would give."""
    identity = None
    with closing(file):
        for chunk in chunks(entries(file, name, options)):
            identity = identity or next(identities_for(name, Anchor.of(chunk[0])))
            yield records_of(chunk, identity)
