"""Which of the statements that run on import could change a variable.

Nothing is worked out of what a statement does. If it runs any code, it could change whatever it can
reach by names. That errs towards a new version, which only has a check graded again.
"""

import ast
import builtins
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator

from evaltap.versioning import syntax
from evaltap.versioning.imports import body_of, modules_run_by
from evaltap.versioning.references import (
    Module,
    Trail,
    bindings_of,
    names_from_evaltap,
)

Variable = tuple[Module | None, str]
"""A name in one of the project's modules, or with None a library."""


_ANY_NAME, _CALL_OF = object(), object()


_REACH_ANY_NAME = {"__globals__", "f_globals", "getmodule", "globals"}


# Of Python's own functions, the ones with which constants are usually built.
_HARMLESS_METHODS = {
    *("compile", "escape", "format", "get", "items", "join", "keys", "lower", "split", "values"),
    *("Path", "cache", "dataclass", "getLogger", "lru_cache"),
}


_HARMLESS_FUNCTIONS = _HARMLESS_METHODS | {
    *("bool", "dict", "float", "frozenset", "int", "len", "list", "max", "min", "print", "range"),
    *("classmethod", "property", "set", "sorted", "staticmethod", "str", "sum", "tuple", "zip"),
}


class Sharing:
    """Which statements reach each variable, through any number of calls."""

    def __init__(self, first: tuple[Module, ...], own_package: str) -> None:
        modules = modules_run_by(first, Trail(own_package))
        self.statements = [(module, node) for module in modules for node in body_of(module)]
        """In the order in which they run."""
        self._running = {(module, n) for module, n in self.statements if runs_code(n, module)}
        self._users: dict[object, list[tuple[Module, ast.AST]]] = defaultdict(list)
        """By a variable or a statement, the statements that name it."""
        todo: list[tuple[Module, ast.AST]] = list(self._running)
        seen = set(todo)
        for user in todo:
            trail = Trail(own_package)
            reached = set(trail.step(*user))
            code = list(syntax.walk([user[1]]))
            for variable in variables_in(trail):
                self._users[_CALL_OF, variable].append(user)
            for used in (*reached, *_within_reach(trail, code, user in self._running)):
                self._users[used].append(user)
            if reaching := {node for node in code if reaches_any_name(node)}:
                is_within = reaching <= _that_only_set_globals(code)
                self._users[(_ANY_NAME, user[0]) if is_within else _ANY_NAME].append(user)
            todo += reached - seen
            seen |= reached

    def that_may_change(
        self,
        variables: Iterable[Variable],
        factories: Iterable[Variable],
        modules: Iterable[Module],
    ) -> list[tuple[Module, ast.stmt]]:
        """The running statements that may change the variables or those modules, or call the factories."""
        todo: list[object] = [*variables, *((_CALL_OF, each) for each in factories), _ANY_NAME]
        todo += ((_ANY_NAME, module) for module in modules)
        reaching: set[object] = set()
        for used in todo:
            todo += (new := set(self._users.get(used, ())) - reaching)
            reaching |= new
        return [each for each in self.statements if each in reaching and each in self._running]


def runs_code(statement: ast.stmt, module: Module) -> bool:
    """False for one that only binds names: to constants, functions, classes or evaltap's metrics."""
    ours, defined = names_from_evaltap(module), bindings_of(module)

    def is_harmless(function: ast.expr) -> bool:
        function = function.func if isinstance(function, ast.Call) else function
        first, *rest = syntax.dotted_name(function) or ("", "")
        is_own = not rest and any(isinstance(n, syntax.Function) for n in defined.get(first, ()))
        harmless = _HARMLESS_METHODS if rest else _HARMLESS_FUNCTIONS
        return first in ours or (syntax.last_name(function) in harmless and not is_own)

    for node in syntax.executed(statement):
        called = [node.func] if isinstance(node, ast.Call) else getattr(node, "decorator_list", [])
        is_subclass = isinstance(node, ast.ClassDef) and bool(node.bases or node.keywords)
        changes_in_place = isinstance(node, ast.AugAssign | ast.With | ast.Match)
        if _is_store(node) or is_subclass or changes_in_place or not all(map(is_harmless, called)):
            return True
    return False


def _within_reach(trail: Trail, code: list[ast.AST], is_running: bool) -> Iterator[Variable]:
    """The variables that one statement could change. Calling a function does not change it."""
    stores = [node for node in code if _is_store(node)]
    assigned = {syntax.last_name(part) for part in syntax.walk(stores)}
    assigned.update(name for node in code if isinstance(node, ast.Global) for name in node.names)
    for module, name in variables_in(trail):
        if module is None:  # as in `os.environ["MODE"] = "lax"`, or `random.seed(0)`
            if is_running and (stores or isinstance(code[0], ast.Expr)):
                yield module, name
        elif name in assigned or module in trail.held_modules or not _is_immutable(module, name):
            yield module, name


def _is_immutable(module: Module, name: str) -> bool:
    match bindings_of(module).get(name):
        case [ast.FunctionDef(decorator_list=[]) | ast.AsyncFunctionDef(decorator_list=[])]:
            return True
        case [ast.Assign(value=value) | ast.AnnAssign(value=value)] if value:
            is_pattern = isinstance(value, ast.Call) and syntax.last_name(value.func) == "compile"
            return is_pattern or all(
                isinstance(node, ast.Constant | ast.Tuple) for node in syntax.walk([value])
            )
    return False


def _is_store(node: ast.AST) -> bool:
    return isinstance(node, ast.Attribute | ast.Subscript) and not isinstance(node.ctx, ast.Load)


def variables_in(trail: Trail) -> frozenset[Variable]:
    found: set[Variable] = {(None, library) for library in trail.libraries}
    for module, (name, *_) in trail.names:
        if name in names_from_evaltap(module):
            continue
        statements = bindings_of(module).get(name, [])
        # An imported name is in the trail once more, as the variable that it stands for.
        is_assigned = not all(isinstance(n, ast.Import | ast.ImportFrom) for n in statements)
        is_made_elsewhere = not (statements or hasattr(builtins, name) or name.startswith("__"))
        if is_assigned or (is_made_elsewhere and "*" not in bindings_of(module)):
            found.add((module, name))
    return frozenset(found)


def reaches_any_name(node: ast.AST) -> bool:
    match node:
        case ast.Call(ast.Name("eval" | "exec")) | ast.Attribute(ast.Name("sys"), "modules"):
            return True
        case ast.Call(function, [ast.Constant(str(target)), *_]):  # as `mock.patch("rules.LIMIT")`
            return syntax.last_name(function) == "patch" and bool(re.match(r"\w+\.", target))
    return syntax.last_name(node) in _REACH_ANY_NAME


def _that_only_set_globals(code: Iterable[ast.AST]) -> set[ast.AST]:
    """`globals()[name] = ...` binds a name in its own module, and touches no other."""
    stores = (
        n.value for n in code if isinstance(n, ast.Subscript) and isinstance(n.ctx, ast.Store)
    )
    calls = [n for n in stores if isinstance(n, ast.Call) and syntax.last_name(n.func) == "globals"]
    return {*calls, *(call.func for call in calls)}
