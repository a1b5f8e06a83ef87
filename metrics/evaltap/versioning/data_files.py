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
    r"open|read(_\w+)?|load(txt|_\w+)?|from_(file|path)|r?glob|iterdir|listdir|scandir|walk|connect"
    r"|\w+Loader|get_template"
)
_WRITES = re.compile(r"write_(text|bytes)|unlink|to_csv|\w*FileHandler")
_ADDS = re.compile(r"write\w*|\w*dump\w*|print|save\w*|to_\w+|\w*[Ww]riter")
_WRITING_MODE = re.compile(r"[wax][bt+]*|r[bt]?\+[bt]?")
_CHANGES_A_DATABASE = re.compile(r"(?i)\s*(insert|update|replace|delete|create)\s")
_PATH = re.compile(r"[^\0\n]{1,200}")
_PLACEHOLDER = re.compile(r"\{[^{}]*\}|%s")
_CODE = (".py", ".pyc")
_SETTINGS = (".json", ".yaml", ".yml", ".toml", ".ini", ".cfg", ".j2", ".jinja", ".jinja2")
"""Files that may name others."""
_DATA_SUFFIXES = "txt|csv|tsv|json|ya?ml|toml|md|j2|jinja2?|pkl|joblib|npy"
_NAMED_IN_SETTINGS = re.compile(rf"[\w./-]+\.(?:{_DATA_SUFFIXES})\b")
"""Settings also name logs and databases, which change by themselves."""
_LOCAL = re.compile(r"\.(.*env.*|evaltap|git.*|.*cache.*|tox|secrets?\b.*|DS_Store|netrc|.*\.sw.)")
"""Hidden files and folders that differ between a laptop and a server."""
_LARGEST_HASHED = 256 * 1024 * 1024


def describe_files(trail: Trail, startup: Startup) -> list[str]:
    """A hash of each file, in an order that does not depend on where the project lies."""
    code = _Code(trail)
    modules = {Path(module.filename) for module, _ in trail.nodes}
    folders = {module.parent for module in modules}
    folders = {folder for folder in (*folders, startup.root) if folder and folder.is_dir()}
    if code.climbs:
        folders |= {above for folder in folders for above in folder.parents[:2] if above.name}
    paths = {*_opened_on_import(trail, startup, folders), *_named(code.texts, folders, code)}
    if code.lists:
        packages = {module.parent for module in modules} - {startup.root}
        paths.update(p for each in packages for p in each.iterdir() if _is_data(p, each))
    unread = paths.copy() if code.reads else set()
    while unread:
        if (path := unread.pop()).suffix in _SETTINGS:
            names = set(_NAMED_IN_SETTINGS.findall(path.read_text("utf-8", "replace")))
            unread |= set(_named(names, folders | {path.parent}, code)) - paths
            paths |= unread
    # A log or a cache that the metric keeps would give it a new version at every start.
    read = [path for path in paths - modules if not code.may_write(path)]
    return sorted(f"{path.name} {_hash_of(path, path.stat().st_mtime_ns)}" for path in read)


class _Code:
    """What the source in a trail says of files."""

    def __init__(self, trail: Trail) -> None:
        nodes = [(module, n) for module, reached in trail.nodes for n in syntax.walk([reached])]
        calls = [(module, node) for module, node in nodes if isinstance(node, ast.Call)]
        texts = {*trail.texts, *_texts_in(node for _, node in trail.nodes)} if calls else set()
        self.texts = {text for text in texts if _PATH.fullmatch(text)}
        changes_a_database = any(map(_CHANGES_A_DATABASE.match, texts))
        creating = {n for _, node in nodes if _asks_if_missing(node) for n in ast.walk(node)}
        adds_to_a_file = any(_ADDS.fullmatch(syntax.last_name(call.func)) for _, call in calls)
        writing = [
            (module, call)
            for module, call in calls
            if call not in creating and _writes(call, changes_a_database, adds_to_a_file)
        ]
        self.written = {Path(t).name for module, c in writing for t in _target_of(c, module, trail)}
        called = {
            syntax.last_name(call.func) for module, call in calls if (module, call) not in writing
        }
        self.reads = any(map(_READS.fullmatch, called))
        self.lists = not called.isdisjoint(("listdir", "iterdir", "scandir"))
        if self.lists:
            self.texts |= {f".{text}" for text in self.texts if re.fullmatch(_DATA_SUFFIXES, text)}
        self.recurses = not called.isdisjoint(("rglob", "walk"))
        self.climbs = (
            any(text.partition("/")[0] == ".." for text in self.texts)
            or any(_goes_above(node) for _, node in nodes)
            or sum(syntax.last_name(node) in ("parent", "dirname") for _, node in nodes) > 1
        )
        if "-m" in self.texts:  # a module that it runs in another process
            modules = [text.replace(".", "/") for text in self.texts]
            self.texts |= {f"{each}{end}.py" for each in modules for end in ("", "/__main__")}
        if any(syntax.dotted_name(node) == ("sys", "path") for _, node in nodes):
            # What is imported once the path has changed is taken for a library.
            self.texts |= {f"{text}/{name}.py" for text in self.texts for name in trail.libraries}

    def may_write(self, path: Path) -> bool:
        if not self.written.isdisjoint((path.name, path.stem)):
            return True
        patterns = (name for name in self.written if "*" in name)
        return path.parent.name in self.written and any(map(path.match, patterns))


def _asks_if_missing(node: ast.AST) -> bool:
    """A file that is written only to give it a default is still the team's to edit."""
    match node:
        case ast.If(ast.UnaryOp(ast.Not(), ast.Call(function)), orelse=[]):
            return syntax.last_name(function) in ("exists", "is_file", "isfile")
    return False


def _goes_above(node: ast.AST) -> bool:
    """Whether it leads out of the module's own folder."""
    match node:
        case ast.Attribute(attr="parents") | ast.Attribute(ast.Attribute(attr="parent"), "parent"):
            return True
        case ast.Call(outer, [ast.Call(inner)]):
            return syntax.last_name(outer) == syntax.last_name(inner) == "dirname"
    return False


def _opened_on_import(trail: Trail, startup: Startup, folders: set[Path]) -> Iterator[Path]:
    for filename, line, path in startup.opened:
        is_by_the_trail = any(
            module.filename == filename
            and isinstance(node, ast.stmt)
            and node.lineno <= line <= (node.end_lineno or 0)
            for module, node in trail.nodes
        )
        if is_by_the_trail and any(path.is_relative_to(f) and _is_data(path, f) for f in folders):
            yield path


def _named(names: set[str], folders: set[Path], code: _Code) -> Iterator[Path]:
    """A name with a suffix counts anywhere. A stem, a folder or a pattern counts if files are read."""
    for folder in folders:
        stems = {entry.name.partition(".")[0] for entry in folder.iterdir()}
        for name in names:
            found = [folder / name] if "." in name else []
            if name.endswith(".py") and found[0].is_file():  # a script that it runs or loads
                yield Path(os.path.normpath(found[0]))
            may_match = re.search(r"^\.|[*{%]", name) or re.split(r"[./]", name)[0] in stems
            if code.reads and may_match:
                found += _files_like(name, folder, code.recurses)
            yield from (Path(os.path.normpath(p)) for p in found if _is_data(p, folder))


def _files_like(name: str, folder: Path, recurses: bool) -> Iterable[Path]:
    """The file of that name or stem, all in the folder of that name, or all with that suffix."""
    pattern = _PLACEHOLDER.sub("*", name)
    if not re.fullmatch(r"[\w.*][\w ./*-]*", pattern) or not re.search(r"\w", pattern):
        return []
    if "*" in pattern and not re.search(r"/|\.\w", pattern):  # some other text, such as f"{n}s"
        return []
    recurses = recurses or "**" in pattern
    pattern = re.sub(r"\*+", "*", pattern.replace("**/", "")).rstrip("/")
    if re.fullmatch(r"\.\w+", pattern):
        pattern = f"*{pattern}"
    if recurses and "*" in pattern:
        return [path for path in _files_below(folder) if path.match(pattern)]
    inside = (path for each in folder.glob(pattern) for path in _files_below(each))
    return [*folder.glob(pattern), *folder.glob(f"{pattern}.*"), *inside]


def _files_below(folder: Path) -> Iterator[Path]:
    for parent, folders, files in os.walk(folder):
        folders[:] = [name for name in folders if not re.match(r"\.|venv$|node_modules$", name)]
        yield from (Path(parent, name) for name in files)


def _texts_in(code: Iterable[ast.AST]) -> Iterator[str]:
    for node in syntax.walk(code):
        if isinstance(node, ast.Constant) and isinstance(node.value, str):
            yield node.value
        elif isinstance(node, ast.BinOp) and isinstance(node.op, ast.Div):
            parts = (each for each in syntax.walk([node]) if isinstance(each, ast.Constant))
            yield "/".join(str(part.value) for part in parts)
        elif isinstance(node, ast.JoinedStr):
            yield "".join(str(p.value) if isinstance(p, ast.Constant) else "*" for p in node.values)


def _writes(call: ast.Call, changes_a_database: bool, adds_to_a_file: bool) -> bool:
    name = syntax.last_name(call.func)
    if name == "connect":
        return changes_a_database
    if name == "open":
        arguments = [*call.args, *(keyword.value for keyword in call.keywords)]
        modes = [str(each.value) for each in arguments if isinstance(each, ast.Constant)]
        is_shelf = syntax.dotted_name(call.func) in (("shelve", "open"), ("dbm", "open"))
        writing = [mode for mode in modes if _WRITING_MODE.fullmatch(mode)]
        return is_shelf or any(
            adds_to_a_file or not re.match(r"[ar].?\+", mode) for mode in writing
        )
    return bool(_WRITES.fullmatch(name)) or syntax.dotted_name(call.func) == ("os", "replace")


def _target_of(call: ast.Call, module: Module, trail: Trail) -> Iterator[str]:
    """The texts from which the path of a call that writes is made."""
    target = Trail(trail.own_package)
    is_of_a_path = syntax.last_name(call.func).startswith("write_")
    paths = call.args[: 2 if syntax.last_name(call.func) == "replace" else 1]
    for node in (call.func, *([] if is_of_a_path else paths)):
        target.add(module, node)
    return _texts_in(node for _, node in target.nodes)


def _is_data(path: Path, folder: Path) -> bool:
    is_local = any(map(_LOCAL.fullmatch, Path(os.path.relpath(path, folder)).parts))
    is_file = not is_local and os.path.isfile(path)  # noqa: PTH113
    return is_file and path.suffix not in _CODE and is_project_file(str(path))


@lru_cache(256)
def _hash_of(path: Path, _changed_at: int) -> str:
    """A file as Windows saves it, or as git checks it out there, has the same hash."""
    if (size := path.stat().st_size) > _LARGEST_HASHED:
        return str(size)
    content = path.read_bytes().removeprefix(codecs.BOM_UTF8).replace(b"\r\n", b"\n")
    return blake2b(content, digest_size=16).hexdigest()
