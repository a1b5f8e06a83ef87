"""Follow the names that a metric uses to the statements that define them, without running any."""

import ast
import copy
import importlib.util
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from importlib.machinery import PathFinder
from pathlib import Path

from evaltap.errors import is_project_file
from evaltap.versioning import syntax

Name = tuple[str, ...]

# These options say what to do with verdicts, not how to reach them.
_UNDECIDING = {"alert_below", "critical", "name", "sample_rate", "sampled", "threshold", "version"}


@dataclass(frozen=True)
class Module:
    filename: str
    package: str


Reached = Iterator[tuple[Module, ast.AST]]


class Trail:
    """Collects, in a stable order, the canonical source of everything that is reached."""

    def __init__(self, own_package: str = "") -> None:
        self.parts: list[str] = []
        self.own_package = own_package
        """A team may install its metrics as a package; that one is still the project's code."""
        self.nodes: list[tuple[Module, ast.AST]] = []
        self.names: list[tuple[Module, Name]] = []
        self.held_modules: list[Module] = []
        """The modules that are passed around as values, so that any of their names may be read."""
        self.libraries: set[str] = set()
        self.texts: set[str] = set()
        """The strings and paths that a factory was given, any of which may name a file."""
        self.makers: set[tuple[Module, str]] = set()
        """The factories that were given something whose value cannot be hashed."""
        self._visited: set[tuple[Module, Name]] = set()

    def is_ours(self, filename: str, module_name: str) -> bool:
        return is_project_file(filename) or module_name.partition(".")[0] == self.own_package

    def add(self, module: Module, node: ast.AST, *, skip: frozenset[str] = frozenset()) -> None:
        """Add the node and all that it uses from its module, but for the names in `skip`."""
        self._add_all(self.step(module, node, skip))

    def add_definition(self, module: Module, name: str) -> None:
        self._add_all(self._follow(module, (name,)))

    def add_project_name(self, target: Name) -> None:
        if any(self.module(target[:length]) for length in range(1, len(target) + 1)):
            self._add_all(self._follow_import(target))

    def step(self, module: Module, node: ast.AST, skip: frozenset[str] = frozenset()) -> Reached:
        """Add the node alone, and yield the new statements that its names lead to."""
        self.nodes.append((module, node))
        node = without_undeciding_options(node, module)
        self.parts.append(syntax.canonical(node))
        for name in syntax.free_names(node):
            if name[0] not in skip:
                yield from self._follow(module, name)
        for inner in ast.walk(node):
            if isinstance(inner, ast.Import | ast.ImportFrom):
                for local_name, target in imports(inner, module):
                    uses = [name for name in _dotted_names(node) if name[0] == local_name]
                    for use in uses:
                        yield from self._follow_import(target + use[1:])

    def _add_all(self, reached: Reached) -> None:
        """Depth first, with a stack of its own, since a chain of calls may be of any length."""
        stack = [reached]
        while stack:
            if found := next(stack[-1], None):
                stack.append(self.step(*found))
            else:
                stack.pop()

    def _follow(self, module: Module, name: Name) -> Reached:
        if (module, name) in self._visited:
            return
        self._visited.add((module, name))
        self.names.append((module, name))
        bindings = bindings_of(module)
        imported = set()
        for statement in (
            bindings.get(name[0]) or bindings.get("*") or bindings.get("__getattr__", [])
        ):
            if isinstance(statement, ast.Import | ast.ImportFrom):
                for local_name, target in imports(statement, module):
                    if local_name == name[0]:
                        imported.add(target + name[1:])
                    elif local_name == "*" and self.module(target[:-1]):
                        imported.add(target[:-1] + name)
            elif (module, (name[0], f"line {statement.lineno}")) not in self._visited:
                self._visited.add((module, (name[0], f"line {statement.lineno}")))
                yield module, statement
        for target in sorted(imported):
            yield from self._follow_import(target)

    def _follow_import(self, target: Name) -> Reached:
        for length in range(len(target), 0, -1):
            if module := self.module(target[:length]):
                names = [target[length:]]
                if not target[length:]:  # used as a whole, so any of its names may be read
                    self.held_modules.append(module)
                    names = [(name,) for name in sorted(bindings_of(module))]
                for name in names:
                    yield from self._follow(module, name)
                return
        if target[0] != "evaltap":
            self.parts.append(".".join(target))
            self.libraries.add(target[0])

    def module(self, name: Name) -> Module | None:
        """The project's module of that name. Libraries are not looked into."""
        search_path: list[str] | None = None
        origin = None
        for depth, part in enumerate(name, start=1):
            loaded = sys.modules.get(".".join(name[:depth]))
            spec = getattr(loaded, "__spec__", None)
            if spec is None and (depth == 1 or search_path):
                spec = PathFinder.find_spec(part, search_path)
            if spec is None:
                return None
            origin, search_path = spec.origin, list(spec.submodule_search_locations or [])
        if not (origin and origin.endswith(".py") and self.is_ours(origin, name[0])):
            return None
        is_package = Path(origin).name == "__init__.py"
        return Module(origin, ".".join(name if is_package else name[:-1]))


def bindings_of(module: Module) -> dict[str, list[ast.stmt]]:
    """For each of the module's names, the statements at its top that bind or change it."""
    return _bindings_in(syntax.tree_of(module.filename))


@lru_cache(maxsize=4096)
def _bindings_in(tree: ast.Module) -> dict[str, list[ast.stmt]]:
    return syntax.bindings(tree.body)


def imports(statement: ast.Import | ast.ImportFrom, module: Module) -> Iterator[tuple[str, Name]]:
    """Each name that the statement binds, with the dotted name that it stands for."""
    for alias in statement.names:
        if isinstance(statement, ast.Import):
            target = tuple(alias.name.split("."))
            yield (alias.asname, target) if alias.asname else (target[0], target[:1])
        elif module.package or not statement.level:
            relative = "." * statement.level + (statement.module or "")
            source = importlib.util.resolve_name(relative, module.package)
            yield alias.asname or alias.name, (*source.split("."), alias.name)


def _dotted_names(node: ast.AST) -> Iterator[Name]:
    if name := syntax.dotted_name(node):
        yield name
    else:
        for child in syntax.children(node):
            yield from _dotted_names(child)


def names_from_evaltap(module: Module) -> set[str]:
    return _from_evaltap(syntax.tree_of(module.filename), module)


@lru_cache(maxsize=4096)
def _from_evaltap(tree: ast.Module, module: Module) -> set[str]:
    return {
        local_name
        for statement in tree.body
        if isinstance(statement, ast.Import | ast.ImportFrom)
        for local_name, target in imports(statement, module)
        if target[0] == "evaltap"
    }


def without_undeciding_options(node: ast.AST, module: Module) -> ast.AST:
    """One metric may call another, whose threshold must not enter its version."""
    from_evaltap = names_from_evaltap(module)
    if not from_evaltap:
        return node

    def is_evaltap_call(candidate: ast.AST) -> bool:
        name = syntax.dotted_name(candidate.func) if isinstance(candidate, ast.Call) else None
        return name is not None and name[0] in from_evaltap and name[-1].islower()

    if not any(map(is_evaltap_call, ast.walk(node))):
        return node
    node = copy.deepcopy(node)
    for inner in ast.walk(node):
        if isinstance(inner, ast.Call) and is_evaltap_call(inner):
            inner.keywords = [k for k in inner.keywords if k.arg not in _UNDECIDING]
    for inner in ast.walk(node):
        if isinstance(inner, ast.FunctionDef | ast.AsyncFunctionDef):
            inner.decorator_list = [
                d.func if isinstance(d, ast.Call) and is_evaltap_call(d) and not d.keywords else d
                for d in inner.decorator_list
            ]
    return node
