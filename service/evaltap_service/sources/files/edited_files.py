"""Read files that people edit as well as add to, such as a spreadsheet of ratings."""

import hashlib
import os
from collections.abc import Generator, Iterable, Iterator
from contextlib import suppress
from datetime import UTC, datetime
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from evaltap.jsontext import encodable
from evaltap_service.base import clock
from evaltap_service.base.config.sources import FileSource
from evaltap_service.sources.base import Bookmarks, Positions
from evaltap_service.sources.file_entry import ABANDONED_SECONDS, FileEntry, UnreadableFile
from evaltap_service.sources.files.content import open_file
from evaltap_service.sources.files.kinds.registry import entries
from evaltap_service.sources.files.listing import Stats, beside, live_name, matching, origins
from evaltap_service.sources.files.source import chunks, records_of
from evaltap_service.sources.records import Batch, Range, SourceProblem


class _Position(NamedTuple):
    stamp: str
    """The file's size and time if all of it was read, and otherwise a dash."""
    entries: int
    hash: str
    """A hash of the entries that have been read, by which they are known under another name too."""

    @classmethod
    def decoded(cls, text: str) -> "_Position":
        stamp, entries, hash = text.split()
        return cls(stamp, int(entries), hash)

    def encoded(self) -> str:
        return f"{self.stamp} {self.entries} {self.hash}"


class _Rotated(Exception):
    """The name has passed to another file since the folder was listed."""


class EditedFiles:
    """A file that has grown or been rotated gives its new records; one that was edited gives all."""

    def __init__(self, config: FileSource, root: Path) -> None:
        self._config, self._root = config, root
        self._problems: list[SourceProblem] = []

    def check(self) -> str:
        found = len(matching(self._root, self._config.path))
        return f"{found or 'no'} file{'s match' if found > 1 else ' matches'} {self._config.path}"

    def read(self, bookmarks: Bookmarks, within: Range) -> Generator[Batch]:
        positions, matched = Positions(bookmarks), matching(self._root, self._config.path)
        missing = SourceProblem("source_missing", f"No file matches {self._config.path}")
        self._problems = [] if matched else [missing]
        others = beside(self._root, set(matched), matched)
        rotated = {p: stat for p, stat in (others | matched).items() if matched.keys() & origins(p)}
        changed = _changed(rotated | matched, positions)
        # The oldest first, so that a file takes over its earlier name's position while that stands.
        for path, (stat, own) in sorted(changed.items(), key=lambda item: item[1][0].st_mtime):
            earlier = [position for _, position in changed.values()] if path in rotated else [own]
            try:
                count, seen = self._start_already_read(path, stat, filter(None, earlier))
                # A name such as `ratings-2.csv` need not come from rotation.
                if count or own or path in matched or live_name(path) in matched:
                    for batch, to in self._new_in(path, stat, count, seen):
                        yield positions.move(batch, _name(path), to.encoded())
            except UnreadableFile as error:
                self._problems.append(SourceProblem("file_unreadable", encodable(str(error))))
            except _Rotated:
                return  # the next reading lists the folder again

    def problems(self) -> list[SourceProblem]:
        return self._problems

    def saved(self, bookmarks: Bookmarks) -> None:
        pass

    def close(self) -> None:
        pass

    def _start_already_read(
        self, path: str, stat: os.stat_result, known: Iterable[_Position]
    ) -> tuple[int, "hashlib._Hash"]:
        """The most entries at the file's start that one of the positions covers, and their hash."""
        starts = {(each.entries, each.hash) for each in known}
        counts, seen = {count for count, _ in starts}, hashlib.sha256()
        longest = 0, seen.copy()
        with suppress(UnreadableFile):  # reading it will say so, if it is wanted
            found = islice(self._entries(path, stat), max(counts, default=0))
            for count, entry in enumerate(found, start=1):
                seen.update(entry.text.rstrip())
                if count in counts and (count, seen.hexdigest()) in starts:
                    longest = count, seen.copy()
        return longest

    def _new_in(
        self, path: str, stat: os.stat_result, count: int, seen: "hashlib._Hash"
    ) -> Iterator[tuple[Batch, _Position]]:
        is_abandoned, is_whole = clock.now() - stat.st_mtime >= ABANDONED_SECONDS, True
        for chunk in chunks(islice(self._entries(path, stat), count, None)):
            if chunk[-1].unfinished and not is_abandoned:
                chunk, is_whole = chunk[:-1], False
            for entry in chunk:
                seen.update(entry.text.rstrip())
                # Where records have no time of their own, the file that was saved last wins.
                entry.time = entry.time or datetime.fromtimestamp(stat.st_mtime, UTC)
            count += len(chunk)
            yield Batch(records_of(chunk, encodable(path))), _Position("-", count, seen.hexdigest())
        yield Batch(), _Position(_stamp(stat) if is_whole else "-", count, seen.hexdigest())

    def _entries(self, path: str, listed: os.stat_result) -> Iterator[FileEntry]:
        with open_file(self._root / path) as file:
            if os.fstat(file.fileno()).st_ino != listed.st_ino:
                raise _Rotated
            yield from entries(file, path, self._config)


def _stamp(stat: os.stat_result) -> str:
    return f"{stat.st_size}-{stat.st_mtime_ns}"


def _name(path: str) -> str:
    return f"file {encodable(path)}"


def _changed(
    files: Stats, positions: Positions
) -> dict[str, tuple[os.stat_result, _Position | None]]:
    """The files that may hold something new, each with the position of its name if it has one."""
    changed = {}
    for path, stat in files.items():
        stored = positions.current.get(_name(path))
        position = _Position.decoded(stored) if stored else None
        if not position or position.stamp != _stamp(stat):
            changed[path] = stat, position
    return changed
