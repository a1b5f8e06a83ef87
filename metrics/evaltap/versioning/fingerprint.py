"""Hash parameters by their values, and functions by their source and all that it reaches."""

import ast
import copy
import inspect
import os
import re
import sys
from argparse import Namespace
from collections.abc import Mapping, Sequence
from datetime import date, time, timedelta
from decimal import Decimal
from enum import Enum
from functools import partial
from numbers import Number
from pathlib import PurePath
from types import FunctionType, MethodType, ModuleType, SimpleNamespace
from typing import Any

from evaltap.hashing import digest
from evaltap.versioning import syntax
from evaltap.versioning.data_files import describe_files
from evaltap.versioning.import_time import Startup, add_import_time_code
from evaltap.versioning.references import Module, Trail
from evaltap.versioning.sharing import runs_code

_LITERALS = (
    type(None),
    bool,
    int,
    float,
    complex,
    str,
    bytes,
    Decimal,
    date,
    time,
    timedelta,
    range,
)


def fingerprint(parts: tuple[Any, ...], startup: Startup | None = None) -> str:
    startup = startup or Startup()
    trail = _described(parts)
    add_import_time_code(trail, startup)
    trail.parts += describe_files(trail, startup)
    return _hashed(trail)


def _is_absolute_path(text: str) -> bool:
    return os.path.isabs(text) and os.path.isfile(text)  # noqa: PTH113, PTH117 (these never raise)


def _sort_key(item: Any) -> str:
    return _hashed(_described((item,)))


def _hashed(trail: Trail) -> str:
    return digest("metric version", *trail.parts).hex()[:8]


def reads_attribute(parts: tuple[Any, ...], name: str) -> bool:
    """Whether any of the source that the parts reach has `something.name` in it."""
    return any(f"Attribute(attr={name!a}" in text for text in _described(parts).parts)


def _described(parts: tuple[Any, ...]) -> Trail:
    first = inspect.unwrap(parts[0]) if isinstance(parts[0], FunctionType) else None
    package = getattr(first, "__module__", None) or ""
    describer = _Describer(Trail(own_package=package.partition(".")[0]))
    describer.value(parts)
    return describer.trail


class _Describer:
    def __init__(self, trail: Trail) -> None:
        self.trail = trail
        self._open: set[int] = set()
        self._factory: tuple[Module, str] | None = None
        """While the values that a factory was given are being described."""

    def value(self, value: Any) -> None:
        if id(value) not in self._open:
            self._open.add(id(value))
            self._describe(value)
            self._open.remove(id(value))

    def _describe(self, value: Any) -> None:
        note = self.trail.parts.append
        if isinstance(value, Enum):
            self.value((type(value), value.name))
        elif self._factory and isinstance(value, str) and _is_absolute_path(value):
            self.value(PurePath(value))
        elif isinstance(value, _LITERALS):
            note(ascii(value))
            if self._factory and isinstance(value, str):
                self.trail.texts.add(value)
        elif isinstance(value, list | tuple):
            note(f"[{len(value)}")
            for item in value:
                self.value(item)
        elif isinstance(value, set | frozenset):
            self.value(sorted(value, key=_sort_key))
        elif isinstance(value, Mapping):
            self.value(sorted(value.items(), key=lambda item: _sort_key(item[0])))
            self._order_of(value)
        elif isinstance(value, re.Pattern):
            self.value((self._text_of(value), value.flags))
        elif isinstance(value, PurePath):
            note(value.name)  # the folder differs between a laptop and a server
            self.trail.texts.add(str(value))
        elif isinstance(value, partial):
            self.value((value.func, value.args, value.keywords))
        elif isinstance(value, MethodType):
            self.value((value.__func__, value.__self__))
        elif isinstance(value, FunctionType):
            self._function(value)
        elif isinstance(value, ModuleType):
            note(value.__name__)
            if module := self.trail.module(tuple(value.__name__.split("."))):
                self.trail.held_modules.append(module)
        elif isinstance(value, type):
            self._class(value)
        elif hasattr(type(value), "deciding_parts"):
            self.value(value.deciding_parts())
        elif hasattr(value, "__wrapped__"):
            self.value(value.__wrapped__)
        elif inspect.isbuiltin(value):
            owner = value.__self__
            self.value((value.__name__, None if isinstance(owner, ModuleType) else owner))
        elif self._class(type(value)):
            names = [*getattr(value, "__dict__", ()), *getattr(value, "__slots__", ())]
            self.value({n: getattr(value, n, None) for n in names if not n.startswith("__")})
        elif self._factory and not type(value).__module__.startswith("evaltap."):
            self._library_object(value, self._factory)

    def _library_object(self, value: Any, factory: tuple[Module, str]) -> None:
        """Only plain data is hashed. A client, say, holds state that differs from run to run."""
        if isinstance(value, SimpleNamespace | Namespace):
            self.value(vars(value))
        elif isinstance(value, Number):
            self.value(str(value))
        elif isinstance(value, Sequence):
            self.value(list(value))
        elif hasattr(type(value), "tolist"):  # NumPy's arrays
            self.value(value.tolist())
        else:
            self.trail.makers.add(factory)

    def _text_of(self, pattern: re.Pattern[Any]) -> Any:
        """A pattern that is joined from a set has its words in another order in each run."""
        text = pattern.pattern
        if not (self._factory and isinstance(text, str) and "|" in text):
            return text
        if text in syntax.written_texts(self._factory[0].filename):
            return text
        self.trail.makers.add(self._factory)
        return sorted(re.findall(r"\w+|\W", text))

    def _order_of(self, mapping: Mapping[Any, Any]) -> None:
        """Only a written order is hashed: a dict that is made from a set has another in each run."""
        if not self._factory or list(mapping) == sorted(mapping, key=_sort_key):
            return
        if list(mapping) in syntax.written_keys(self._factory[0].filename):
            self.value(list(mapping))
        else:
            self.trail.makers.add(self._factory)

    def _class(self, kind: type) -> bool:
        """Describe a class, and say whether it is the project's own."""
        module = sys.modules.get(kind.__module__)
        filename = getattr(module, "__file__", None)
        self.trail.parts.append(kind.__qualname__)
        if not (module and filename and self.trail.is_ours(filename, kind.__module__)):
            return False
        outermost = kind.__qualname__.partition(".")[0]
        self.trail.add_definition(Module(filename, module.__package__ or ""), outermost)
        return True

    def _function(self, function: FunctionType) -> None:
        code, namespace = function.__code__, function.__globals__
        found = syntax.locate(code)
        if found and self.trail.is_ours(code.co_filename, namespace.get("__name__", "")):
            self._source(
                function, Module(code.co_filename, namespace.get("__package__") or ""), found
            )
        elif hasattr(function, "__wrapped__"):
            self.value(function.__wrapped__)
        elif found:
            self.trail.parts.append(function.__qualname__)
        else:
            # Typed at a prompt: there is no source, so this is all that there is to go by.
            literals = [c for c in code.co_consts if isinstance(c, _LITERALS)]
            self.value((code.co_code, code.co_names, literals))

    def _source(self, function: FunctionType, module: Module, found: list[syntax.Function]) -> None:
        node, *enclosing = found
        if not isinstance(node, ast.Lambda):
            # Decorators have been applied already: a wrapper reaches this through its closure.
            node = copy.copy(node)
            node.name, node.decorator_list = "", []
        local = syntax.bindings(
            statement
            for outer in enclosing
            if not isinstance(outer, ast.Lambda)
            for statement in outer.body
        )
        arguments = {name for outer in enclosing for name in syntax.parameters(outer)}
        not_global = frozenset(arguments | local.keys())
        self.trail.add(module, node, skip=not_global)

        def origin(name: str, seen: set[str]) -> list[ast.stmt] | None:
            """The statements that make a factory's local; None if its arguments have a part."""
            if name in arguments:
                return None
            statements = list(local.get(name, []))
            for used in [n[0] for s in statements for n in syntax.free_names(s)]:
                if used in not_global and used not in seen:
                    seen.add(used)
                    if (more := origin(used, seen)) is None:
                        return None
                    statements += more
            return statements

        cells = dict(zip(function.__code__.co_freevars, function.__closure__ or (), strict=True))
        for name in sorted({n[0] for n in syntax.free_names(node)} & not_global):
            if (statements := origin(name, {name})) is not None:
                for statement in statements:
                    self.trail.add(module, statement, skip=not_global)
                self._add_changes_to(name, module, enclosing, not_global)
            elif name in cells:
                self._given_to(module, found, cells[name].cell_contents)
            else:
                self._given_to(module, found, (function.__defaults__, function.__kwdefaults__))

    def _given_to(self, module: Module, found: list[syntax.Function], value: Any) -> None:
        """`found` is a function, and the factories around it."""
        outer, self._factory = self._factory, (module, getattr(found[-1], "name", ""))
        self.value(value)
        self._factory = outer

    def _add_changes_to(
        self, name: str, module: Module, factories: list[syntax.Function], local: frozenset[str]
    ) -> None:
        """A factory may fill a registry of its own. Then all of it counts, and all who call it."""
        for factory in factories:
            if isinstance(factory, ast.Lambda):
                continue
            bindings = syntax.bindings(factory.body)
            users = {n for n, nodes in bindings.items() if name in syntax.names_read(nodes)}
            for statement in factory.body:
                if (
                    not isinstance(statement, ast.Return)
                    and (module, statement) not in self.trail.nodes
                    and not {name, *users}.isdisjoint(
                        map(syntax.last_name, syntax.executed(statement))
                    )
                    and runs_code(statement, module)
                ):
                    self.trail.add(module, factory, skip=local)
                    self.trail.makers.add((module, getattr(factories[-1], "name", "")))
                    break
