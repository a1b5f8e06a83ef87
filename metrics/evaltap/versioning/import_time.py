"""Add import side effects, conditional imports and dynamically read modules to a metric's version."""

import ast
from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from pathlib import Path

from evaltap.versioning import syntax
from evaltap.versioning.imports import body_of, imported_by_name, modules_beside
from evaltap.versioning.references import (
    Module,
    Name,
    Trail,
    bindings_of,
    imports,
    without_undeciding_options,
)
from evaltap.versioning.sharing import Sharing, reaches_any_name, variables_in

_ENFORCING = {"attrs", "beartype", "cattrs", "dacite", "msgspec", "pydantic", "typeguard"}


class Startup:
    """What loading a project's metrics runs and reads. It is worked out once for all of them."""

    def __init__(
        self,
        root: Path | None = None,
        metric_files: Iterable[Module] = (),
        opened: Iterable[tuple[str, int, Path]] = (),
    ) -> None:
        self.root, self.metric_files = root, tuple(metric_files)
        self.opened = list(opened)
        """The files that were read on import, each after the module and the line that read it."""
        self.sharing = cache(Sharing)


def add_import_time_code(trail: Trail, startup: Startup) -> None:
    """A metric that shares no name with any such statement gets nothing added."""
    direct, size = len(trail.parts), -1
    statements: list[tuple[Module, ast.stmt]] = []
    inspected: set[ast.AST] = set()
    while size < len(trail.nodes):  # what is added may reach further
        size = len(trail.nodes)
        _add_modules_read_by_name(trail)
        _add_conditional_imports(trail)
        _add_inspected_text(trail, inspected)
        if (read := variables_in(trail)) or trail.makers:
            first = startup.metric_files or tuple({module: None for module, _ in trail.nodes})
            sharing = startup.sharing(first, trail.own_package)
            statements, added = sharing.statements, set(trail.nodes)
            modules = {module for module, _ in (*trail.nodes, *trail.names)}
            for module, statement in sharing.that_may_change(read, trail.makers, modules):
                if (module, statement) not in added:
                    _add(trail, module, statement)
    if len(trail.parts) > direct:  # of two statements that set one variable, the later wins
        added = set(trail.nodes)
        trail.parts += [
            syntax.canonical(without_undeciding_options(node, module))
            for module, node in statements
            if (module, node) in added
        ]


def _add(trail: Trail, module: Module, statement: ast.stmt) -> None:
    trail.add(module, statement)
    # `@function.register` goes by an annotation, and a trail leaves annotations out.
    if isinstance(statement, ast.FunctionDef) and "register" in map(
        syntax.last_name, statement.decorator_list
    ):
        for parameter in statement.args.args[:1]:
            trail.add(module, parameter.annotation or ast.Constant(None))


def _add_inspected_text(trail: Trail, done: set[ast.AST]) -> None:
    """Annotations count where a library enforces them, and docstrings where code reads any."""
    names = {syntax.last_name(n) for _, node in trail.nodes for n in syntax.walk([node])}
    reads_docstrings = not names.isdisjoint(("__doc__", "getdoc"))
    reads_annotations = bool(
        trail.libraries & _ENFORCING or names & {"__annotations__", "get_type_hints"}
    )
    for module, reached in list(trail.nodes):
        if reads_docstrings:
            trail.parts += _new_docstrings(
                (syntax.tree_of(module.filename), *ast.walk(reached)), done
            )
        for node in ast.walk(reached) if reads_annotations else ():
            annotation = getattr(node, "annotation", None) or getattr(node, "returns", None)
            if annotation and annotation not in done:
                done.add(annotation)
                trail.add(module, _unquoted(annotation))


def _new_docstrings(nodes: Iterable[ast.AST], done: set[ast.AST]) -> list[str]:
    kinds = ast.Module, ast.ClassDef, ast.FunctionDef, ast.AsyncFunctionDef
    new = [node for node in nodes if isinstance(node, kinds) and node not in done]
    done.update(new)
    return [ast.get_docstring(node) or "" for node in new]


def _unquoted(annotation: ast.expr) -> ast.AST:
    if isinstance(annotation, ast.Constant) and isinstance(annotation.value, str):
        with suppress(SyntaxError):
            return ast.parse(annotation.value, mode="eval").body
    return annotation


def _add_conditional_imports(trail: Trail) -> None:
    """Follow the names that are imported inside a `try` or an `if`, or that a `*` may override."""
    for module, name in list(trail.names):
        bindings = bindings_of(module)
        for statement in (*bindings.get(name[0], ()), *bindings.get("*", ())):
            for node in syntax.executed(statement):
                if isinstance(node, ast.Import | ast.ImportFrom):
                    _add_imported(trail, name, imports(node, module))


def _add_imported(trail: Trail, name: Name, imported: Iterable[tuple[str, Name]]) -> None:
    for local_name, target in imported:
        if local_name == name[0]:
            trail.add_project_name(target + name[1:])
        elif local_name == "*":
            source = trail.module(target[:-1])
            if source and name[0] in bindings_of(source):
                trail.add_project_name(target[:-1] + name)


def _add_modules_read_by_name(trail: Trail) -> None:
    """Where code looks names up as it runs, all of the module counts."""
    whole: list[Module] = []
    for module, reached in trail.nodes:
        nodes = list(syntax.walk([reached]))
        whole += imported_by_name(module, nodes, trail)
        if any(map(reaches_any_name, nodes)):
            whole.append(module)
    for module in trail.held_modules:
        is_package = Path(module.filename).stem == "__init__"
        whole += modules_beside(module) if is_package else [module]
    for module in dict.fromkeys(whole):
        for name in sorted(bindings_of(module).keys() - _thresholds(module)):
            trail.add_definition(module, name)


def _thresholds(module: Module) -> set[str]:
    """The names that only options such as `threshold=STRICT` read."""
    body = body_of(module)
    deciding = [without_undeciding_options(statement, module) for statement in body]
    return syntax.names_read(body) - syntax.names_read(deciding)
