"""Which files a source may have to read: those of its glob, and what rotation made of them."""

import glob
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from stat import S_ISREG

Stats = dict[str, os.stat_result]

_PACKED = re.compile(r"(?<=.)\.(gz|bz2|xz|zst)$|(?<=\.\d{8}-\d{6})\.tmp$")
"""The kubelet compresses `0.log.20260131-120000` into a `.tmp` file, and then renames that."""
_NUMBER_LAST = re.compile(r"(?<=[^/])[._-]\d[\dT:._-]*$")
_NUMBER_INSIDE = re.compile(r"(?<=[^/])[._-]\d[\dT:._-]*(?=\.\w+$)")


def unpacked_name(path: str) -> str:
    return _PACKED.sub("", path)


def live_name(path: str) -> str:
    """`a.jsonl` for `a.jsonl`, `a.jsonl.2.gz` and `a.jsonl-20260131`."""
    return _NUMBER_LAST.sub("", unpacked_name(path))


def family(path: str) -> str:
    """As `live_name`, and also for `a.2.jsonl`, which may or may not come from rotation."""
    return _NUMBER_INSIDE.sub("", live_name(path))


def origins(path: str) -> list[str]:
    """The paths that rotation may have made this file from, here or in the folder above."""
    here = [live_name(path), family(path)]
    above = [str(Path(each).parent.parent / Path(each).name) for each in here]
    return [each for each in dict.fromkeys((unpacked_name(path), *here, *above)) if each != path]


def matching(root: Path, pattern: str) -> Stats:
    found = _glob(root, _expanded(root, pattern))
    return _stats(root, sorted(found, key=lambda path: ((root / path).is_symlink(), path)), {})


def closed_folders(root: Path, pattern: str) -> list[str]:
    """The folders that the pattern must look into and may not, which a glob passes over in silence."""
    whole = Path(_expanded(root, pattern))
    return sorted(
        {
            folder
            for part in (whole, *whole.parents)
            for needed in [os.X_OK | (os.R_OK if glob.has_magic(part.name) else 0)]
            for folder in _glob(root, f"{part if part.name == '**' else part.parent}/")
            if Path(folder).name != "lost+found" and not os.access(root / folder, needed)
            if (root / folder).exists()
        }
    )


def beside(root: Path, paths: set[str], matched: Stats) -> Stats:
    """Other files whose names start like one of these, in its folder or one below (an `olddir`)."""
    stems: dict[Path, set[str]] = {}
    for path in map(Path, paths):
        stems.setdefault(path.parent, set()).add(family(path.name).partition(".")[0])
    found = (
        str(parent / name)
        for folder, names in stems.items()
        for lengths in [{*map(len, names)}]
        for parent, name in _names_in(root, folder)
        if any(name[:length] in names for length in lengths)
    )
    return _stats(root, (path for path in found if path not in matched), matched)


def _expanded(root: Path, pattern: str) -> str:
    pattern = str(Path(pattern).expanduser())
    return f"{glob.escape(pattern)}/*" if os.path.isdir(root / pattern) else pattern  # noqa: PTH112 (never raises)


def _glob(root: Path, pattern: str) -> list[str]:
    return glob.glob(pattern, root_dir=root, recursive=True)  # noqa: PTH207 (may be absolute)


def _stats(root: Path, paths: Iterable[str], listed: Stats) -> Stats:
    """The status of each regular file. One that links give several names goes by the first."""
    found, seen = {}, {(stat.st_dev, stat.st_ino) for stat in listed.values()}
    for path in paths:
        with suppress(OSError):  # rotated this very moment; the next sweep finds it
            stat = (root / path).stat()
            if S_ISREG(stat.st_mode) and not (stat.st_ino and (stat.st_dev, stat.st_ino) in seen):
                found[path] = stat
                seen.add((stat.st_dev, stat.st_ino))
    return found


def _names_in(root: Path, folder: Path, depth: int = 1) -> Iterator[tuple[Path, str]]:
    with suppress(OSError), os.scandir(root / folder) as listing:
        for entry in listing:
            if not entry.is_dir():
                yield folder, entry.name
            elif depth:
                yield from _names_in(root, folder / entry.name, depth - 1)
