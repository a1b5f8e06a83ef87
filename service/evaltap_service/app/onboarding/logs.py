"""The files that a name stands for, and a bounded sample of their records."""

import glob
import os
import re
from contextlib import closing
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path

from evaltap.errors import EvaltapError
from evaltap.formats.options import ReadOptions
from evaltap_service.ingest import log_files
from evaltap_service.sources.records import RawRecord

MOST_FILES = 20
_MOST_RECORDS = 2000
_MOST_BYTES = 32 * 1024 * 1024


@dataclass(frozen=True)
class Log:
    """What one source will read."""

    base: Path
    """A file, or the folder in which `pattern` starts."""
    pattern: str = ""

    def __str__(self) -> str:
        return str(self.base / self.pattern)

    @property
    def files(self) -> list[str]:
        if not self.pattern:
            return [str(self.base)]
        return log_files.expand([f"{glob.escape(str(self.base))}/{self.pattern}"])

    @property
    def name(self) -> str:
        """One that a source may have."""
        stem = self.base.resolve().name.partition(".")[0]
        return re.sub(r"[^A-Za-z0-9]+", "-", stem)[:50].strip("-") or "logs"

    def path_from(self, folder: Path) -> str:
        """As the `path` of a source in that folder's config."""
        base, folder = self.base.parent.resolve() / self.base.name, folder.resolve()
        is_apart = self.base.is_absolute() and not base.is_relative_to(folder)
        path = str(self.base) if is_apart else os.path.relpath(base, folder)
        return str(Path(glob.escape(path), self.pattern))

    def parts(self) -> list["Log"]:
        """A log for each kind of file in it, or else for each of a few files."""
        files = [Path(file) for file in self.files]
        suffixes = sorted({file.suffix for file in files})
        if self.pattern.endswith("*") and not self.pattern.endswith("**") and len(suffixes) > 1:
            kinds = [Log(self.base, self.pattern + glob.escape(s)) for s in suffixes if s]
            return kinds + [Log(file) for file in files if not file.suffix]
        return [Log(file) for file in files] if 1 < len(files) <= MOST_FILES else []


def logs_named(names: list[str]) -> list[Log]:
    logs = list(dict.fromkeys(map(_log_named, names)))
    # A shell turns `logs/*.jsonl` into its files, and tomorrow's should be read as well.
    if len(logs) > 1 and not logs[0].pattern:
        together = Log(logs[0].base.parent, f"*{glob.escape(logs[0].base.suffix)}")
        if {Log(Path(file)) for file in together.files} == set(logs):
            return [together]
    return logs


def _log_named(name: str) -> Log:
    path = Path(name)
    if name == "-" or (path.exists() and not (path.is_file() or path.is_dir())):
        raise EvaltapError(f"a source cannot read `{name}` again; save the log in a file")
    log_files.expand([name])  # refuses a name that stands for no file
    if path.exists():
        return Log(path, "*" if path.is_dir() else "")
    base = Path(*takewhile(lambda part: not glob.has_magic(part), path.parts))
    return Log(base, str(path.relative_to(base)))


def sample_of(log: Log) -> list[list[RawRecord]]:
    """The first records of each file, or of a few that are spread evenly from the last."""
    files = log.files
    chosen = files[:: -((len(files) - 1) // MOST_FILES + 1)][::-1]
    return [_opening(f, _MOST_RECORDS // len(chosen), _MOST_BYTES // len(chosen)) for f in chosen]


def _opening(file: str, most_records: int, most_bytes: int) -> list[RawRecord]:
    records: list[RawRecord] = []
    with closing(log_files.batches([file], ReadOptions())) as batches:
        for record in (record for batch in batches for record in batch.records):
            records.append(record)
            most_bytes -= len(record.data if isinstance(record.data, bytes) else str(record.data))
            if len(records) >= most_records or most_bytes <= 0:
                break
    return records
