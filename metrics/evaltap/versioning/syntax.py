"""Python source reduced to what it does: no comments, layout, docstrings or annotations."""

import ast
import linecache
from collections import defaultdict
from collections.abc import Iterable, Iterator
from types import CodeType

Function = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda

_IGNORED_FIELDS = {"annotation", "ctx", "kind", "returns", "simple", "type_comment", "type_params"}
_COMPREHENSIONS = (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)


_trees: dict[str, tuple[list[str], ast.Module]] = {}


def tree_of(filename: str) -> ast.Module:
    linecache.checkcache(filename)
    lines = linecache.getlines(filename)
    if filename not in _trees or _trees[filename][0] is not lines:
        _trees[filename] = lines, _parsed("".join(lines))
    return _trees[filename][1]


def _parsed(source: str) -> ast.Module:
    try:
        return ast.parse(source)
    except SyntaxError:  # a file that lies beside the metrics, and that nothing can have imported
        return ast.parse("")


def canonical(node: object) -> str:
    """Like `ast.dump`, whose output differs between versions of Python."""
    if isinstance(node, list):
        return f"[{','.join(canonical(item) for item in node if not is_prose(item))}]"
    if isinstance(node, ast.AnnAssign) and node.value is not None:
        return canonical(ast.Assign([node.target], node.value))
    if isinstance(node, ast.JoinedStr):
        # Some releases of 3.12 leave empty strings among an f-string's parts.
        parts = [v for v in node.values if not (isinstance(v, ast.Constant) and v.value == "")]
        return f"JoinedStr{canonical(parts)}"
    if not isinstance(node, ast.AST):
        return ascii(node)
    fields = (
        f"{name}={canonical(value)}"
        for name, value in sorted(ast.iter_fields(node))
        if name not in _IGNORED_FIELDS and value is not None and value != []
    )
    return f"{type(node).__name__}({','.join(fields)})"


def is_prose(node: object) -> bool:
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)


def children(node: ast.AST) -> Iterator[ast.AST]:
    for name, value in ast.iter_fields(node):
        if name not in _IGNORED_FIELDS:
            values = value if isinstance(value, list) else [value]
            yield from (child for child in values if isinstance(child, ast.AST))


def walk(nodes: Iterable[ast.AST]) -> Iterator[ast.AST]:
    """Like `ast.walk`, but without docstrings and annotations."""
    for node in nodes:
        if not is_prose(node):
            yield node
            yield from walk(children(node))


def executed(node: ast.AST) -> Iterator[ast.AST]:
    """The node and its parts that run with it, which the bodies of functions do not."""
    yield node
    inner: Iterable[ast.AST] = children(node)
    if isinstance(node, Function):
        inner = [node.args, *getattr(node, "decorator_list", ())]
    elif isinstance(node, ast.If) and _is_never_true_on_import(node.test):
        inner = node.orelse
    for child in inner:
        yield from executed(child)


def _is_never_true_on_import(test: ast.expr) -> bool:
    text = ast.unparse(test).removeprefix("typing.")
    return text in ("TYPE_CHECKING", "__name__ == '__main__'", "'__main__' == __name__")


def dotted_name(node: ast.AST) -> tuple[str, ...] | None:
    """("a", "b") for the expression `a.b`."""
    if isinstance(node, ast.Name):
        return (node.id,)
    if isinstance(node, ast.Attribute) and (owner := dotted_name(node.value)):
        return (*owner, node.attr)
    return None


def last_name(node: ast.AST) -> str:
    """`b` for the expressions `b` and `a.b`."""
    return node.id if isinstance(node, ast.Name) else getattr(node, "attr", "")


def names_read(nodes: Iterable[ast.AST]) -> set[str]:
    return {n.id for n in walk(nodes) if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Load)}


def written_texts(filename: str) -> Iterator[object]:
    return (node.value for node in ast.walk(tree_of(filename)) if isinstance(node, ast.Constant))


def written_keys(filename: str) -> Iterator[list[object]]:
    """The keys of each dict that the file spells out, in braces or as a call's keywords."""
    for node in ast.walk(tree_of(filename)):
        if isinstance(node, ast.Dict):
            yield [getattr(key, "value", None) for key in node.keys]
        elif isinstance(node, ast.Call):
            yield [keyword.arg for keyword in node.keywords]


def free_names(node: ast.AST) -> Iterator[tuple[str, ...]]:
    """The dotted names that the node takes from the scope around it, in order."""
    if name := dotted_name(node):
        yield name
        return
    local: set[str] = set()
    if isinstance(node, Function):
        for default in (*node.args.defaults, *node.args.kw_defaults):
            yield from free_names(default) if default else ()
        shared = {
            n for g in ast.walk(node) if isinstance(g, ast.Global | ast.Nonlocal) for n in g.names
        }
        local = (parameters(node) | {n for c in children(node) for n in bound(c)}) - shared
    elif isinstance(node, _COMPREHENSIONS):
        local = {name for loop in node.generators for name in bound(loop.target)}
        # The first iterable is worked out in the scope around, before any target is bound.
        yield from (name for name in free_names(node.generators[0].iter) if name[0] in local)
    for child in children(node):
        yield from (name for name in free_names(child) if name[0] not in local)


def parameters(function: Function) -> set[str]:
    return {child.arg for child in children(function.args) if isinstance(child, ast.arg)}


def bound(node: ast.AST) -> Iterator[str]:
    """The names that the node assigns in its own scope."""
    if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
        yield node.name
    elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
        yield node.id
    elif isinstance(node, ast.alias):
        yield node.asname or node.name.partition(".")[0]
    elif not isinstance(node, (ast.Lambda, *_COMPREHENSIONS)):
        for child in children(node):
            yield from bound(child)


def _changed(node: ast.AST) -> Iterator[str]:
    """The names whose objects the node changes in place: `a[k] = v`, `a.b = v`, `a.add(v)`."""
    target: ast.AST | None = None
    if isinstance(node, ast.Subscript | ast.Attribute) and not isinstance(node.ctx, ast.Load):
        target = node.value
    elif isinstance(node, ast.Expr) and isinstance(node.value, ast.Call):
        target = node.value.func if isinstance(node.value.func, ast.Attribute) else None
    elif not isinstance(node, Function | ast.ClassDef):
        for child in children(node):
            yield from _changed(child)
    while isinstance(target, ast.Subscript | ast.Attribute):
        target = target.value
    if isinstance(target, ast.Name):
        yield target.id


def bindings(body: Iterable[ast.stmt]) -> dict[str, list[ast.stmt]]:
    """For each name in a scope, the statements that give it its value."""
    found: dict[str, list[ast.stmt]] = defaultdict(list)
    imported: set[str] = set()
    for statement in body:
        if isinstance(statement, ast.If) and "__main__" in ast.unparse(statement.test):
            continue
        names = set(bound(statement))
        if isinstance(statement, ast.Import | ast.ImportFrom):
            imported |= names
        # `sys.path.append(...)` and `logging.basicConfig()` set up a process, not a constant.
        for name in names | (set(_changed(statement)) - imported):
            found[name].append(statement)
    return dict(found)


def locate(code: CodeType) -> list[Function]:
    """The function's node, then the functions around it. Empty where there is no source."""
    spans = [
        ((line, column), (end_line, end_column))
        for line, end_line, column, end_column in code.co_positions()
        if line and end_line and column is not None and end_column
    ]

    def is_the_one(node: Function) -> bool:
        if not isinstance(node, ast.Lambda):
            first_line = min(part.lineno for part in (node, *node.decorator_list))
            return (node.name, first_line) == (code.co_name, code.co_firstlineno)
        # A line can hold several lambdas: ours has an instruction for its whole body, or a part.
        body = node.body
        start, end = (
            (body.lineno, body.col_offset),
            (body.end_lineno or 0, body.end_col_offset or 0),
        )
        inside = [start <= first and last <= end for first, last in spans]
        own = node.lineno == code.co_firstlineno and code.co_name == "<lambda>"
        return own and inside.count(True) >= inside.count(False)

    def search(node: ast.AST) -> list[Function]:
        for child in children(node):
            if path := search(child):
                return [*path, node] if isinstance(node, Function) else path
        return [node] if isinstance(node, Function) and is_the_one(node) else []

    return search(tree_of(code.co_filename))
