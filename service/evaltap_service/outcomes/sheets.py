"""Keep the outcomes of a source of files equal to what its files say now.

A file's outcomes are its present rows, and one that is rotated away keeps them. So the work is to
tell which sheet a changed file is: the same one edited or renamed, or a new one.
"""

import socket
from collections.abc import Callable, Iterator
from pathlib import Path

from evaltap.hashing import digest
from evaltap_service.base.config.sources.outcomes import FileOutcomes
from evaltap_service.base.errors import WriteConflict
from evaltap_service.db.queries import Connection
from evaltap_service.db.store import Store
from evaltap_service.outcomes import readings, stored_outcomes
from evaltap_service.outcomes.outcome_records import Parsed
from evaltap_service.outcomes.readings import Sheet
from evaltap_service.outcomes.sheet_files import Content, Rotated, SheetFile, sheet_files
from evaltap_service.record.metric_versions import outcome_ids
from evaltap_service.sources.files.listing import live_name, origins
from evaltap_service.sources.records import SourceProblem

_LONG_ENTRIES = 1000
"""Of a sheet this long, only the new rows are parsed when it grows."""


class Sheets:
    """One reading of a source of files."""

    def __init__(
        self,
        store: Store,
        config: FileOutcomes,
        root: Path,
        lane: str,
        admit: Callable[[Parsed], None],
        after_saving: Callable[[Connection], None],
    ) -> None:
        self._store, self._config, self._lane = store, config, lane
        self._admit, self._after_saving = admit, after_saving
        with store.reading() as connection:
            self._known = readings.sheets(connection, config.name)
        self._files = sheet_files(config, root, (s.path for s in self._known if s.is_there))
        self._unclaimed = {each.id: each for each in self._known}
        self._expected = dict(self._unclaimed)

    def read(self) -> list[SourceProblem]:
        problems = []
        if not any(each.is_matched for each in self._files):
            problems.append(SourceProblem("source_missing", f"No file matches {self._config.path}"))
        try:
            changed = [file for file in self._files if not self._claim_as_unchanged(file)]
            continued = self._claim_by_start(changed)
            # A rotated copy first, so that it takes the sheet before the new file of its old name.
            for file in sorted(changed, key=lambda each: live_name(each.path) == each.path):
                if problem := self._take(file, continued.get(file.path)):
                    problems.append(SourceProblem("file_unreadable", problem))
        except Rotated:
            return problems  # the next reading lists the folder again
        return [*problems, *self._account_for_the_gone()]

    def _claim_as_unchanged(self, file: SheetFile) -> bool:
        for sheet in self._unclaimed.values():
            if (sheet.path, sheet.stamp, sheet.lane) == (file.path, file.stamp, self._lane):
                del self._unclaimed[sheet.id]
                if not sheet.is_there:
                    self._save_sheet(sheet._replace(is_there=True))
                return True
        return False

    def _claim_by_start(self, changed: list[SheetFile]) -> dict[str, Sheet]:
        """By path, the sheet that each file goes on from, if any."""
        fits = [
            (file, sheet)
            for file in changed
            for sheet in file.starts_with(self._unclaimed.values())
            if sheet.is_there or sheet.path in (file.path, *origins(file.path))
        ]
        fits.sort(key=lambda fit: (-fit[1].entries, fit[0].path != fit[1].path))
        continued: dict[str, Sheet] = {}
        for file, sheet in fits:
            if file.path not in continued and sheet.id in self._unclaimed:
                continued[file.path] = self._unclaimed.pop(sheet.id)
        return continued

    def _claim_as_edited(self, file: SheetFile, content: Content) -> Sheet | None:
        """The sheet that had this name, or the name that it was rotated from, if they are alike."""
        ours = {each.subject for each in content.parsed.outcomes}
        likeness = {}
        for sheet in self._unclaimed.values():
            was_renamed = sheet.is_there and live_name(sheet.path) in origins(file.path)
            if sheet.path == file.path or was_renamed:
                with self._store.reading() as connection:
                    its = stored_outcomes.subjects_of_giver(connection, sheet.id)
                    has_matched = stored_outcomes.has_matched_any(connection, sheet.id)
                is_same_file = (sheet.path, sheet.inode) == (file.path, str(file.stat.st_ino))
                # Where none of its ids was in a log, other ids in the same file are their correction.
                if (is_same_file and sheet.is_there and not has_matched) or _is_an_edit(
                    file, ours, sheet, its
                ):
                    likeness[sheet.id] = len(ours & its), sheet.is_there, sheet.path == file.path
        return self._unclaimed.pop(max(likeness, key=likeness.__getitem__)) if likeness else None

    def _take(self, file: SheetFile, earlier: Sheet | None) -> str:
        """Returns why the file cannot be read, if so."""
        was_ours = any(sheet.path == file.path for sheet in self._known)
        if not (earlier or file.is_certain or was_ours):
            return ""
        is_long = earlier and earlier.lane == self._lane and earlier.entries >= _LONG_ENTRIES
        grown = (
            earlier if is_long and not self._config.bad else None
        )  # blanks depend on all the rows
        content = file.read(grown.entries if grown else 0)
        earlier = earlier or self._claim_as_edited(file, content)
        parsed = content.parsed
        parsed.settle_blanks(is_all=not grown)
        with self._store.reading() as connection:
            is_kinds = parsed.names_are_kinds(outcome_ids(connection), is_all=not grown)
        ignores_names = not is_kinds or bool(grown and grown.ignores_names)
        if not ignores_names:
            parsed.take_names()
        self._admit(parsed)

        id = earlier.id if earlier else digest("sheet", self._lane, file.path, file.stamp).hex()
        before = grown or Sheet(id, self._config.name, file.path)
        # Half a file does not show which rows were deleted, so it is read from its start again.
        is_settled = content.is_whole or bool(grown)
        sheet = before._replace(
            path=file.path,
            lane=self._lane,
            stamp=file.stamp if content.is_whole else "",
            inode=str(file.stat.st_ino),
            host=socket.gethostname(),
            modified=file.stat.st_mtime,
            entries=content.entries if is_settled else 0,
            hash=content.hash,
            used=before.used + len(parsed.outcomes),
            rejected=before.rejected + len(parsed.rejections),
            last_rejection=next(reversed(parsed.rejections), before.last_rejection),
            is_there=True,
            has_changed=bool(earlier and (earlier.has_changed or earlier.hash != content.hash)),
            ignores_names=ignores_names,
        )
        # Nor does one of which no row can be read, as when its header was changed.
        is_all = content.is_whole and not grown and bool(parsed.outcomes or not parsed.rejections)
        save = stored_outcomes.replace if is_all else stored_outcomes.add
        with self._store.writing(stored_outcomes.LOCK) as connection:
            self._save_unless_overtaken(connection, sheet)
            save(connection, id, parsed.outcomes)
            # What the source gave before it had this sheet, as a topic or in an earlier release.
            stored_outcomes.withdraw_from(
                connection, self._config.name, {each.subject for each in parsed.outcomes}
            )
            self._after_saving(connection)
        return content.problem

    def _account_for_the_gone(self) -> Iterator[SourceProblem]:
        paths = {each.path for each in self._files}
        for sheet in (each for each in self._unclaimed.values() if each.is_there):
            self._save_sheet(sheet._replace(is_there=False))
            is_live = live_name(sheet.path) == sheet.path
            was_being_written = sheet.has_changed and sheet == self._known[-1]
            may_have_had_more = is_live and (was_being_written or sheet.path in paths)
            # Another replica's file may be on its own disk.
            if sheet.host == socket.gethostname() and (may_have_had_more or not sheet.stamp):
                yield SourceProblem(
                    "records_lost",
                    f"{sheet.path} was removed or replaced, and no rotated copy of it was found. "
                    f"The {sheet.used:,} outcomes that were read from it still count, and any "
                    "others are lost; keep rotated files beside it",
                )

    def _save_sheet(self, sheet: Sheet) -> None:
        with self._store.writing(stored_outcomes.LOCK) as connection:
            self._save_unless_overtaken(connection, sheet)

    def _save_unless_overtaken(self, connection: Connection, sheet: Sheet) -> None:
        """Every sheet is compared: another replica may have made one of the same file at another size."""
        stored = {each.id: each for each in readings.sheets(connection, self._config.name)}
        if stored != self._expected:
            raise WriteConflict
        readings.save_sheet(connection, sheet)
        self._expected[sheet.id] = sheet


def _is_an_edit(file: SheetFile, ours: set[bytes], sheet: Sheet, its: set[bytes]) -> bool:
    """`ours` and `its` are the subjects of the file and of the sheet."""
    shared = len(ours & its)
    if not sheet.is_there:
        return 2 * shared >= len(its)
    if sheet.path == file.path and live_name(file.path) == file.path:
        # Only the rows can tell: an editor may save under a new inode, and a new file get the old.
        # A list of what went badly is often short or empty, when it is the next day's too.
        is_cleared_or_tiny = (not ours or len(its) <= 1) and not file.config.listed
        if is_cleared_or_tiny and (file.stat.st_size or sheet.inode == str(file.stat.st_ino)):
            return True
    elif sheet.inode == str(file.stat.st_ino) and (shared or sheet.path != file.path or not ours):
        return True
    return shared > 0 and 2 * shared >= min(len(ours), len(its))
