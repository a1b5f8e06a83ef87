"""The project's files that a metric reads, whose contents decide its verdicts as its code does.

A version is needed before anything is graded, so files that are opened only while grading are told
from the text in the metric's code. Those that are opened on import are seen as that happens.
"""

import ast
import codecs
import os
import re
from collections.abc import Iterable, Iterator
from functools import lru_cache
from hashlib import blake2b
from pathlib import Path

from evaltap.errors import is_project_file
from evaltap.versioning import syntax
from evaltap.versioning.import_time import Startup
from evaltap.versioning.references import Module, Trail

_READS = re.compile(
    r"open|read(_\w+)?|load(txt|_\w+)?|from_(file|path)|r?glob|iterdir|listdir|connect"
)
_WRITES = re.compile(r"write_(text|bytes)|touch|unlink|to_csv|\w*FileHandler")
_WRITING_MODE = re.compile(r"[wax][bt+]*")
_PATH = re.compile(r"[^\0\n]{1,200}")
_PLACEHOLDER = re.compile(r"\{[^{}]*\}|%s")
_CODE = (".py", ".pyc")
_LARGEST_HASHED = 256 * 1024 * 1024


def describe_files(trail: Trail, startup: Startup) -> list[str]:
    """A hash of each file, in an order that does not depend on where the project lies."""
    folders = {Path(module.filename).parent for module, _ in trail.nodes}
    folders = {folder for folder in (*folders, startup.root) if folder and folder.is_dir()}
    paths = {*_opened_on_import(trail, startup), *_named_in(trail, folders)}
    return sorted(f"{path.name} {_hash_of(path, path.stat().st_mtime_ns)}" for path in paths)


def _opened_on_import(trail: Trail, startup: Startup) -> Iterator[Path]:
    for filename, line, path in startup.opened:
        is_by_the_trail = any(
            module.filename == filename
            and isinstance(node, ast.stmt)
            and node.lineno <= line <= (node.end_lineno or 0)
            for module, node in trail.nodes
        )
        if is_by_the_trail and startup.root and _is_data(path, startup.root):
            yield path


def _named_in(trail: Trail, folders: set[Path]) -> Iterator[Path]:
    """A name with a suffix counts anywhere. A stem, a folder or a pattern counts if files are read."""
    calls = [
        (module, node)
        for module, reached in trail.nodes
        for node in syntax.walk([reached])
        if isinstance(node, ast.Call)
    ]
    reads = any(_READS.fullmatch(syntax.last_name(c.func)) and not _writes(c) for _, c in calls)
    # A log that the metric keeps would give it a new version at every start.
    written = {t for module, c in calls if _writes(c) for t in _target_of(c, module, trail)}
    texts = {*trail.texts, *_texts_in(node for _, node in trail.nodes)} if calls else set()
    names = {text for text in texts - written if _PATH.fullmatch(text)}
    for folder in folders:
        stems = {entry.partition(".")[0] for entry in os.listdir(folder)}  # noqa: PTH208
        for name in names:
            found = [folder / name] if "." in name else []
            if reads and (re.search(r"^\.|[*{%]", name) or re.split(r"[./]", name)[0] in stems):
                found += _files_like(name, folder)
            yield from (Path(os.path.normpath(p)) for p in found if _is_data(p, folder))


def _files_like(name: str, folder: Path) -> Iterable[Path]:
    """The file of that name or stem, all in the folder of that name, or all with that suffix."""
    pattern = _PLACEHOLDER.sub("*", name)
    if not re.fullmatch(r"[\w.*][\w ./*-]*", pattern) or not re.search(r"\w", pattern):
        return []
    if re.fullmatch(r"\.\w+", pattern):
        return folder.glob(f"*{pattern}")
    pattern = re.sub(r"\*+", "*", pattern).rstrip("/")
    return [*folder.glob(pattern), *folder.glob(f"{pattern}.*"), *folder.glob(f"{pattern}/**/*")]


def _texts_in(code: Iterable[ast.AST]) -> Iterator[str]:
    for node in syntax.walk(code):
        if isinstance(node, ast.Constant) and isinstance(node.value, str):
            yield node.value
        elif isinstance(node, ast.JoinedStr):
            yield "".join(str(p.value) if isinstance(p, ast.Constant) else "*" for p in node.values)


def _writes(call: ast.Call) -> bool:
    name = syntax.last_name(call.func)
    arguments = [*call.args, *(keyword.value for keyword in call.keywords)]
    modes = [str(each.value) for each in arguments if isinstance(each, ast.Constant)]
    return bool(
        _WRITES.fullmatch(name) or (name == "open" and any(map(_WRITING_MODE.fullmatch, modes)))
    )


def _target_of(call: ast.Call, module: Module, trail: Trail) -> Iterator[str]:
    """The texts from which the path of a call that writes is made."""
    target = Trail(trail.own_package)
    is_of_a_path = syntax.last_name(call.func).startswith("write_")
    for node in (call.func, *([] if is_of_a_path else call.args[:1])):
        target.add(module, node)
    return _texts_in(node for _, node in target.nodes)


def _is_data(path: Path, folder: Path) -> bool:
    """Hidden files, such as `.env` and the store, differ between a laptop and a server."""
    is_hidden = any(re.match(r"\.[^.]", part) for part in Path(os.path.relpath(path, folder)).parts)
    is_file = not is_hidden and os.path.isfile(path)  # noqa: PTH113
    return is_file and path.suffix not in _CODE and is_project_file(str(path))


@lru_cache(256)
def _hash_of(path: Path, _changed_at: int) -> str:
    """A file as Windows saves it, or as git checks it out there, has the same hash."""
    if (size := path.stat().st_size) > _LARGEST_HASHED:
        return str(size)
    content = path.read_bytes().removeprefix(codecs.BOM_UTF8).replace(b"\r\n", b"\n")
    return blake2b(content, digest_size=16).hexdigest()
