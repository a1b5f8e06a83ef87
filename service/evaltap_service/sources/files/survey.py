"""One look at a source's files: which have something to read, and which logs are in none."""

import os
from pathlib import Path

from evaltap_service.base import clock
from evaltap_service.base.config.sources import FileSource
from evaltap_service.sources.files.listing import (
    Stats,
    beside,
    closed_folders,
    family,
    live_name,
    matching,
    origins,
)
from evaltap_service.sources.files.log_matching import Matching
from evaltap_service.sources.files.progress import Progress

Copies = set[tuple[str, int, float, int]]
"""Files that need not be compared again while they stay as they are."""


class Survey:
    def __init__(
        self, root: Path, config: FileSource, ours: dict[str, Progress], named: dict[str, Progress]
    ) -> None:
        """`ours` are the logs that this lane has read, and `named` those that another has."""
        self._root, self._pattern, self.ours = root, config.path, ours
        self.found = Matching(root, config, named | ours)
        self._literal = str(Path(config.path).expanduser())
        """The one file that the pattern names, if it has no wildcard. It may be rotated away."""
        self.matched, self.files = self._listing()
        self.history_ends = 0.0
        """Rotated files outside the glob are read only if they were written after this."""
        self._wanted: Stats = {}

    def run(self, history_ends: str | None, copies: Copies) -> Copies:
        found, outside = self.found, self.files.keys() - self.matched.keys()
        for identity, log in self.ours.items():
            if log.file in self.files and log.is_all_of(self.files[log.file]):
                found.hold(identity, log.file)
        if history_ends:
            self.history_ends = float(history_ends)
        elif found.logs:
            self.history_ends = max(log.modified for log in found.logs.values())
        else:
            newest = max((self.files[path].st_mtime for path in outside), default=0.0)
            self.history_ends = min(newest, clock.now())

        if any(log.is_expired for log in found.logs.values()):
            copies = set()  # a log is not forgotten while a copy of its start is left
        wanted = self._wanted = self.matched | self._rotated(outside)
        found.recognise({p: s for p, s in wanted.items() if _signature(p, s) not in copies})
        if any(log.gone is None and i not in found.holders for i, log in found.logs.items()):
            found.recognise(self.files)
            wanted |= self._rotated(outside)
            copies = set()  # what they were copies of may be gone
        kept = {p for p, stat in wanted.items() if _signature(p, stat) in copies}
        kept.update(found.sort_out({p: stat for p, stat in wanted.items() if p not in kept}))
        for identity, path in found.remnants.items():
            if identity not in self.ours:
                found.hold(identity, path)
        kept -= found.unreadable.keys()
        return set() if found.changing else {_signature(path, wanted[path]) for path in kept}

    def unread(self) -> list[tuple[str, str]]:
        """The logs that have grown or moved, with their files, oldest first."""
        changed = [
            (identity, path)
            for identity, path in self.found.holders.items()
            if not (log := self.ours.get(identity))
            or (log.gone or log.file != path or not log.is_all_of(self.files[path]))
        ]
        return sorted(changed, key=lambda each: (self.files[each[1]].st_mtime, each[1]))

    def emptiness(self) -> list[str]:
        """What to say if the source has nothing at all to read."""
        if self.matched and (self.found.logs or any(s.st_size for s in self.matched.values())):
            return []
        return [
            f"{self._pattern} matches {'only empty files' if self.matched else 'no file'}; "
            "check the source's `path`, and that the agent writes there"
        ]

    def unreadable(self) -> list[str]:
        return [
            f"cannot look into {folder}; check that evaltap's user may read it"
            for folder in closed_folders(self._root, self._pattern)
        ] + [self.found.unreadable[path] for path in sorted(self._unreadable_files())]

    def missing(self) -> list[tuple[str, Progress]]:
        """The logs that are in no file, but for those that a file we could not see may hold."""
        missing = {i: log for i, log in self.found.logs.items() if i not in self.found.holders}
        unseen = self._unreadable_files() | self.found.unfinished
        if any(log.gone is None for log in missing.values()):
            if self.found.changing:
                return []
            unseen |= self._moved_since_listed()
        hidden = {each for path in unseen for each in (path, *origins(path))}
        return [
            (identity, log)
            for identity, log in missing.items()
            if hidden.isdisjoint((log.file, self.rotated_from(log.file)))
        ]

    def rotated_from(self, path: str) -> str | None:
        """The live file of which this one has a rotated name."""
        for origin in origins(path):
            if origin in self.matched or origin == self._literal:
                if origin == live_name(origin) and Path(origin).name != Path(path).name:
                    return origin
            elif origin == family(path) and origin in self.files:
                break  # it comes from a log in another folder, which is not ours
        return None

    def _moved_since_listed(self) -> set[str]:
        """The files that have since been renamed, or written to as a copy is."""
        return {
            path
            for path, stat in self._listing()[1].items()
            if not (listed := self.files.get(path))
            or listed.st_ino != stat.st_ino
            or (listed.st_size != stat.st_size and path not in self.found.held)
        }

    def _unreadable_files(self) -> set[str]:
        """Without the neighbours that were opened only in search of a log."""
        ours = self._wanted.keys() | self.found.held.keys() | {x.file for x in self.ours.values()}
        return self.found.unreadable.keys() & ours

    def _listing(self) -> tuple[Stats, Stats]:
        """The files of the glob; and those, with all that may have been rotated from them."""
        matched = matching(self._root, self._pattern)
        followed = {log.file for log in self.ours.values() if log.gone is None}
        return matched, matched | beside(self._root, {self._literal, *matched, *followed}, matched)

    def _rotated(self, outside: set[str]) -> Stats:
        """The files outside the glob that were once in it, if only between two sweeps."""
        # `a.2.jsonl` may be another program's log, unless one of ours has had such a name.
        numbered = {family(path) for path in outside & self.found.held.keys()}
        return {
            path: self.files[path]
            for path in outside
            if (origin := self.rotated_from(path))
            and (Path(live_name(path)).name == Path(origin).name or family(path) in numbered)
            and self.files[path].st_mtime > self.history_ends
        }


def _signature(path: str, stat: os.stat_result) -> tuple[str, int, float, int]:
    return path, stat.st_ino, stat.st_mtime, stat.st_size
