"""Log files that are named directly, and the options for reading them."""

import glob
import io
import shutil
import sys
import tempfile
from collections.abc import Generator
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from evaltap.errors import EvaltapError
from evaltap.formats.options import ReadOptions
from evaltap_service.base.config.sources import FileSource, SourceConfig
from evaltap_service.project import Project
from evaltap_service.sources.file_entry import UnreadableFile
from evaltap_service.sources.files.content import BUFFER_BYTES, open_file
from evaltap_service.sources.files.source import read_once
from evaltap_service.sources.records import Batch


def read_options(
    base: ReadOptions | None,
    format: str | None,
    fields: list[str] | None,
    turns: str | None,
    final_tools: list[str] | None,
) -> ReadOptions:
    """A source's options, with the flags on top."""
    values: dict[str, Any] = {
        name: getattr(base, name) for name in ReadOptions.model_fields if base
    }
    for field in fields or ():
        name, equals, path = field.partition("=")
        if not equals:
            raise EvaltapError(f"--field takes NAME=PATH, such as prompt={field}")
        values["fields"] = values.get("fields", {}) | {name: path}
    values |= {
        name: v
        for name, v in (("format", format), ("turns", turns), ("final_tools", final_tools))
        if v
    }
    try:
        return ReadOptions(**values)
    except ValidationError as error:
        problem = error.errors()[0]
        raise EvaltapError(
            f"{problem['loc'][0]}: {problem['msg'].removeprefix('Value error, ')}"
        ) from None


def expand(names: list[str]) -> list[str]:
    """Folders and globs that the shell left alone, as files. `-` is standard input."""
    files = []
    for name in names:
        if name == "-" or (Path(name).exists() and not Path(name).is_dir()):
            files.append(name)
            continue
        pattern = f"{glob.escape(name)}/*" if Path(name).is_dir() else name
        found = sorted(p for p in glob.glob(pattern, recursive=True) if Path(p).is_file())  # noqa: PTH207 (may be absolute)
        if not found:
            raise EvaltapError(f"there is no file {pattern}")
        files += found
    return list(dict.fromkeys(files))


def source_for(project: Project, files: list[str], name: str | None) -> SourceConfig | None:
    """The source named, or else the file source that these files belong to, if there is one."""
    if name:
        return project.source(name)
    wanted = {Path(file).resolve() for file in files}
    for source in project.settings.sources:
        if isinstance(source, FileSource):
            found = glob.glob(str(project.config.root / source.path), recursive=True)  # noqa: PTH207
            if wanted <= {Path(path).resolve() for path in found}:
                return source
    return None


def batches(files: list[str], options: ReadOptions) -> Generator[Batch]:
    try:
        for name in files:
            file = open_file(Path(name)) if Path(name).is_file() and name != "-" else _spooled(name)
            yield from map(Batch, read_once(file, "stdin" if name == "-" else name, options))
    except UnreadableFile as error:
        raise EvaltapError(str(error)) from error


def _spooled(name: str) -> io.BufferedReader:
    """A pipe's content in a file, since telling its kind takes more than a pipe shows at once."""
    spool = tempfile.TemporaryFile()  # noqa: SIM115 (the caller closes it)
    shutil.copyfileobj(sys.stdin.buffer if name == "-" else open_file(Path(name)), spool)
    spool.seek(0)
    return io.BufferedReader(spool.detach(), BUFFER_BYTES)
