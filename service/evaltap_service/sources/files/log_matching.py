"""Work out which log each file holds, so that every log is read from one file only."""

import os
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from itertools import islice, takewhile
from pathlib import Path

from evaltap.formats.options import ReadOptions
from evaltap_service.base import clock
from evaltap_service.sources.file_entry import ABANDONED_SECONDS, FileEntry, UnreadableFile, cut_off
from evaltap_service.sources.files.content import open_file, surplus
from evaltap_service.sources.files.kinds.registry import entries
from evaltap_service.sources.files.listing import Stats, family, live_name, origins, unpacked_name
from evaltap_service.sources.files.progress import (
    OPENING_RECORDS,
    Anchor,
    Progress,
    identities_for,
    is_an_edit,
)


class Matching:
    def __init__(self, root: Path, options: ReadOptions, logs: dict[str, Progress]) -> None:
        self._root, self._options = root, options
        self.logs: dict[str, Progress] = {}
        self.holders: dict[str, str] = {}
        """By log, the file to read it from."""
        self.held: dict[str, str] = {}
        """The reverse of `holders`."""
        self.remnants: dict[str, str] = {}
        """For logs that no file holds up to their position, a copy of their start."""
        self.unreadable: dict[str, str] = {}
        self.unfinished: set[str] = set()
        """Files that are being written, and cannot yet show which log they hold."""
        self.changing = False
        """Whether files were seen to move while they were being compared."""
        self.opening = cache(self._opening)
        self._index: defaultdict[object, list[str]] = defaultdict(list)
        for identity, progress in logs.items():
            self._add(identity, progress)

    def hold(self, identity: str, path: str) -> None:
        self.held.pop(self.holders.get(identity, ""), None)
        self.holders[identity], self.held[path] = path, identity

    def failed(self, path: str, error: UnreadableFile) -> None:
        if isinstance(error.__cause__, FileNotFoundError):
            self.changing = True
        else:
            self.unreadable[path] = str(error)

    def recognise(self, files: Stats) -> None:
        """Find the files that hold a known log, up to its position at least."""

        def strength(claim: tuple[str, str]) -> tuple[bool, bool, bool, int, int]:
            # An original comes before its copy, and a rotated file before the one in its place.
            path, log = claim[0], self.logs[claim[1]]
            is_own = log.inode == files[path].st_ino or (log.file == path and log.first != log.last)
            rank = not is_own, path == live_name(path)
            return *rank, *_fullest_first(path, files), -log.last.cursor

        free = sorted(files.keys() - self.held.keys())
        claims = [(path, identity) for path in free for identity in self._alike(path)]
        for path, identity in sorted(claims, key=strength):
            is_open = path not in self.held and identity not in self.holders
            if is_open and self._continues(path, files[path], self.logs[identity]):
                self.hold(identity, path)

    def sort_out(self, files: Stats) -> Iterator[str]:
        """Make a new log of each other file, unless it is a copy. Gives the copies."""
        rest = files.keys() - self.held.keys()
        for path in sorted(rest, key=lambda p: (p != family(p), *_fullest_first(p, files), p)):
            if not self.opening(path):
                continue
            if not self._is_copy(path):
                first, *following = self.opening(path)
                identity = next(i for i in identities_for(path, first) if i not in self.logs)
                spelt, stat = os.fsencode(path), files[path]
                new = Progress(
                    spelt, stat.st_ino, stat.st_mtime, first, first, None, tuple(following)
                )
                new.edit_of = self._edited_into(path)
                self._add(identity, new)
                self.hold(identity, path)
            elif path not in self.held:
                yield path

    def _edited_into(self, path: str) -> str:
        """The first name of the log that was in this file, if the file still has most of it."""
        gone = [name for name in self._index.get(path, ()) if name not in self.holders]
        if not gone:
            return ""
        name = max(gone, key=lambda each: self.logs[each].modified)
        with suppress(UnreadableFile), open_file(self._root / path) as file:
            if is_an_edit(self.logs[name], self.opening(path), entries(file, path, self._options)):
                return self.logs[name].edit_of or name
        return ""

    def _add(self, identity: str, log: Progress) -> None:
        self.logs[identity] = log
        for key in (log.opening[:2], (log.first, log.file), log.file):
            self._index[key].append(identity)

    def _alike(self, path: str) -> list[str]:
        """The logs that may start as this file does. Trying them all would take quadratic time."""
        if not (opening := self.opening(path)):
            return []
        keys: list[object] = [opening[:2], opening[:1], path]  # a line may have grown
        if len(opening) < 3:  # its last record may be half-copied
            keys += [(opening[0], origin) for origin in origins(path)]
        return list(dict.fromkeys(each for key in keys for each in self._index.get(key, ())))

    def _continues(self, path: str, stat: os.stat_result, log: Progress) -> bool:
        shared = _shared(self.opening(path), log.opening)
        if shared == len(log.opening) and log.is_all_of(stat):
            return True
        if shared < len(log.opening) - 1:  # only the last of them can have grown
            return False
        is_related = stat.st_ino == log.inode or path == log.file or _made_from(path, log.file)
        if log.first == log.last and len(self.opening(path)) > 1 and not is_related:
            return False  # many logs may start with one line
        anchors = (log.last,) if shared == len(log.opening) else (log.opening[-1], log.last)
        return all(any(map(each.matches, self._entries(path, 1, each))) for each in anchors)

    def _is_copy(self, path: str) -> bool:
        opening = self.opening(path)
        sources = [self.held[origin] for origin in origins(path) if origin in self.held]
        for identity in dict.fromkeys(sources + self._alike(path)):
            log, holder = self.logs[identity], self.holders.get(identity)
            other = holder or log.file
            was_here = path in origins(other) and not (holder and path == unpacked_name(holder))
            if path == live_name(path) and (path == other or was_here):
                continue  # what takes a rotated file's place is new, however alike
            shared = _shared(opening, log.opening)
            if holder:
                shared = max(shared, _shared(opening, self.opening(holder)))
            if shared < 2 and not _made_from(path, other):
                continue
            if holder:
                if self._overlaps(path, identity, may_replace=shared > 1):
                    return True
            elif shared == min(len(opening), len(log.opening)) and self._ends_before(path, log):
                self.remnants.setdefault(identity, path)
                return True
        return False

    def _overlaps(self, path: str, identity: str, may_replace: bool) -> bool:
        """Whether one of this file and the log's is the start of the other. The longer is kept."""
        holder = self.holders[identity]
        longer = surplus(self._root / path, self._root / holder)
        known = self.logs[identity].opening[:2]
        starts = {
            holder: (*known, *self.opening(holder)[len(known) : 2]),
            path: self.opening(path)[:2],
        }
        if not all(self._starts_with(file, start) for file, start in starts.items()):
            self.changing = True
            return True  # it was rotated just now, so the next survey decides
        if longer and may_replace:
            self.hold(identity, path)
        return longer is not None and (may_replace or not longer)

    def _starts_with(self, path: str, start: tuple[Anchor, ...]) -> bool:
        found = self._entries(path, len(start))
        return len(found) == len(start) and all(map(Anchor.matches, start, found))

    def _ends_before(self, path: str, log: Progress) -> bool:
        found = self._entries(path, 1, log.last)
        has_caught_up = any(map(log.last.matches, found))  # since `recognise` looked at it
        self.changing |= has_caught_up
        return has_caught_up or all(entry.unfinished for entry in found)

    def _opening(self, path: str) -> tuple[Anchor, ...]:
        """The first records, but for one that is still being written."""
        found = self._entries(path, OPENING_RECORDS)
        whole = [entry for entry in found if not entry.unfinished]
        return tuple(map(Anchor.of, whole))

    def _entries(self, path: str, most: int, start: Anchor | None = None) -> list[FileEntry]:
        found: list[FileEntry] = []
        cursor, line = (start.cursor, start.line) if start else (0, 1)
        try:
            with open_file(self._root / path) as file:
                age = clock.now() - os.fstat(file.fileno()).st_mtime
                for entry in islice(entries(file, path, self._options, cursor, line), most):
                    if entry.is_remainder:
                        break
                    if entry.unfinished and age >= ABANDONED_SECONDS:
                        if not entry.text:
                            raise cut_off(path)
                        entry.unfinished = False
                    if not (entry.text or cursor or found):
                        self.unfinished.add(path)
                    found.append(entry)
        except UnreadableFile as error:
            self.failed(path, error)
        return found


def _fullest_first(path: str, files: Stats) -> tuple[bool, int]:
    return path != unpacked_name(path), -files[path].st_size


def _made_from(path: str, other: str) -> bool:
    """Whether rotation could have given `other`, or its original, this name."""
    return path != family(path) and family(other) in origins(path)


def _shared(one: tuple[Anchor, ...], other: tuple[Anchor, ...]) -> int:
    return sum(takewhile(bool, (a == b for a, b in zip(one, other, strict=False))))
