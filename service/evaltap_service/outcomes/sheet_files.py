"""Find the files of a source of outcomes, and read one."""

import hashlib
import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from itertools import islice
from pathlib import Path

from evaltap.jsontext import encodable
from evaltap_service.base import clock
from evaltap_service.base.config.sources.outcomes import FileOutcomes
from evaltap_service.outcomes.outcome_records import Parsed
from evaltap_service.outcomes.readings import Sheet
from evaltap_service.sources.file_entry import ABANDONED_SECONDS, FileEntry, UnreadableFile
from evaltap_service.sources.files.content import open_file
from evaltap_service.sources.files.kinds.registry import entries
from evaltap_service.sources.files.listing import beside, live_name, matching, origins
from evaltap_service.sources.files.source import chunks, records_of


class Rotated(Exception):
    """The name has passed to another file since the folder was listed."""


@dataclass
class Content:
    parsed: Parsed = field(default_factory=Parsed)
    entries: int = 0
    hash: str = ""
    is_whole: bool = True
    problem: str = ""


@dataclass(frozen=True)
class SheetFile:
    config: FileOutcomes
    root: Path
    name: str
    stat: os.stat_result
    is_matched: bool
    """The source's `path` names it."""
    is_certain: bool
    """It is the source's. A name such as `ratings-2.csv` need not come from rotation."""

    @property
    def path(self) -> str:
        return encodable(self.name)

    @property
    def stamp(self) -> str:
        return f"{self.stat.st_size}-{self.stat.st_mtime_ns}"

    def starts_with(self, sheets: Iterable[Sheet]) -> list[Sheet]:
        """The sheets whose entries this file begins with."""
        sheets = [each for each in sheets if each.entries]
        counts, seen, starts = {each.entries for each in sheets}, hashlib.sha256(), set()
        with suppress(UnreadableFile):  # reading it will say so
            for count, entry in enumerate(islice(self._entries(), max(counts, default=0)), 1):
                seen.update(_identity(entry, count))
                if count in counts:
                    starts.add((count, seen.hexdigest()))
        return [each for each in sheets if (each.entries, each.hash) in starts]

    def read(self, skipped: int = 0) -> Content:
        """The outcomes are those of the entries after the first `skipped`."""
        content, seen = Content(), hashlib.sha256()
        saved_at = datetime.fromtimestamp(self.stat.st_mtime, UTC)
        is_abandoned = clock.now() - self.stat.st_mtime >= ABANDONED_SECONDS

        def wanted() -> Iterator[FileEntry]:
            try:
                for entry in self._entries():
                    if entry.unfinished and not is_abandoned:
                        content.is_whole = False
                        return
                    content.entries += 1
                    seen.update(_identity(entry, content.entries))
                    entry.time = entry.time or saved_at
                    if content.entries > skipped:
                        yield entry
            except UnreadableFile as error:
                content.is_whole, content.problem = False, encodable(str(error))

        records = (raw for chunk in chunks(wanted()) for raw in records_of(chunk, self.path))
        content.parsed.add(records, self.config)
        content.hash = seen.hexdigest()
        return content

    def _entries(self) -> Iterator[FileEntry]:
        with open_file(self.root / self.name) as file:
            if os.fstat(file.fileno()).st_ino != self.stat.st_ino:
                raise Rotated
            yield from entries(file, self.name, self.config)


def sheet_files(config: FileOutcomes, root: Path, earlier: Iterable[str]) -> list[SheetFile]:
    """Those that `path` matches, and what rotation made of them or of `earlier` ones. Oldest first."""
    matched = matching(root, config.path)
    live = {*matched, *map(live_name, earlier)}
    others = beside(root, live, matched)
    found = [SheetFile(config, root, name, stat, True, True) for name, stat in matched.items()]
    found += [
        SheetFile(config, root, name, stat, False, name != live_name(name) in live)
        for name, stat in others.items()
        if live & {name, *origins(name)}
    ]
    return sorted(found, key=lambda each: each.stat.st_mtime_ns)


def _identity(entry: FileEntry, count: int) -> bytes:
    """The first record is taken as it was parsed, so that an edit of the header shows."""
    return entry.text.rstrip() + (repr(entry.record).encode() if count == 1 else b"")
