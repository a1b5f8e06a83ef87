"""The project's modules that importing some of them would run, going by their source alone.

Nothing here asks what has been imported so far, since that differs from command to command.
"""

import ast
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from evaltap.errors import is_project_file
from evaltap.versioning import syntax
from evaltap.versioning.references import Module, Name, Trail, imports

_IMPORTERS = {"__import__", "import_module", "resolve_name", "run_module", "run_path"}
_IMPORTERS |= {"spec_from_file_location", "find_spec", "SourceFileLoader"}


def body_of(module: Module) -> list[ast.stmt]:
    return syntax.tree_of(module.filename).body


def modules_run_by(first: Iterable[Module], trail: Trail) -> list[Module]:
    """Each module after those that it imports, which is the order in which their statements run."""
    ordered: list[Module] = []
    seen: set[Module] = set()

    def visit(module: Module) -> None:
        if module not in seen:
            seen.add(module)
            nodes = list(syntax.walk(body_of(module)))
            for name in _imported_names(module, nodes):
                for length in range(1, len(name) + 1):
                    if found := trail.module(name[:length]):
                        visit(found)
            for found in imported_by_name(module, nodes, trail):
                visit(found)
            ordered.append(module)

    for module in first:
        visit(module)
    return ordered


def imported_by_name(module: Module, nodes: Iterable[ast.AST], trail: Trail) -> Iterator[Module]:
    """What `importlib` and its like may load. A computed name may be any module in the folder."""
    for node in nodes:
        if not (isinstance(node, ast.Call) and syntax.last_name(node.func) in _IMPORTERS):
            continue
        match node.args:
            case [ast.Constant(str(name))] if re.fullmatch(r"\w+(\.\w+)*(?<!\.py)", name):
                if found := trail.module(tuple(name.split("."))):
                    yield found
            case _:
                yield from modules_beside(module)


def modules_beside(module: Module) -> Iterator[Module]:
    """Every module in its folder and below."""
    folder = Path(module.filename).parent
    for path in sorted(folder.rglob("*.py")):
        packages = path.relative_to(folder).parts[:-1]
        if all(map(str.isidentifier, packages)) and is_project_file(str(path)):
            yield Module(str(path), ".".join(filter(None, (module.package, *packages))))


def _imported_names(module: Module, nodes: list[ast.AST]) -> Iterator[Name]:
    if module.package:
        yield tuple(module.package.split("."))
    for node in nodes:
        if isinstance(node, ast.Import):
            yield from (tuple(alias.name.split(".")) for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.level <= module.package.count(".") + 1:
            yield from (target for _, target in imports(node, module))
