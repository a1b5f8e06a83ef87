"""Import a project's own Python files: its metrics, its agent, its record readers."""

import ast
import importlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from types import ModuleType
from typing import Any

from evaltap.definition import Metric
from evaltap.errors import EvaltapError, describe_exception, suggest
from evaltap.judging.definition import Judge
from evaltap.judging.model import JudgeModel
from evaltap.snapshot import Snapshot
from evaltap.versioning.import_time import Startup
from evaltap.versioning.references import Module


class ProjectCode:
    """The project's source as it was first read.

    A worker process that starts later imports from this snapshot, so that an edit on disk
    cannot make it run other code under the same metric versions.
    """

    def __init__(self, root: Path, sources: Mapping[str, bytes] | None = None) -> None:
        self.root = root.resolve()
        self.sources = dict(sources or {})
        self.snapshot = Snapshot(self.root, self.sources)

    def metrics(self, targets: Sequence[str], model: JudgeModel | None = None) -> list[Metric]:
        """Every metric of these files, modules or agents-cli configs, named and in order."""
        found: dict[str, Metric] = {}
        seen: set[Metric] = set()
        for target in targets:
            for variable, original in self._metrics_in(target):
                if original in seen:
                    continue
                seen.add(original)
                name = original.name or variable
                if not name:
                    raise EvaltapError(f"{target}: a metric in a list has no name; give it `name=`")
                if name in found:
                    raise EvaltapError(f"{target}: two metrics are named `{name}`; rename one")
                metric = replace(original, name=name)
                found[name] = metric.using(model) if isinstance(metric, Judge) and model else metric
        modules = [self.module(target) for target in targets if not _is_config(target)]
        files = [
            Module(filename, module.__package__ or "")
            for module in modules
            if (filename := module.__file__ or "").endswith(".py")
        ]
        startup = Startup(self.root, files, self.snapshot.opened)
        return [replace(metric, startup=startup) for metric in found.values()]

    def _metrics_in(self, target: str) -> list[tuple[str, Metric]]:
        if _is_config(target):
            from evaltap.interop.agents_cli.config import read_metrics

            with self.snapshot.in_use():
                listed = read_metrics(self._path(target), self._read, self.function)
                return [("", metric) for metric in listed]
        module = self.module(target)
        source = self.sources.get(getattr(module, "__file__", None) or "")
        if (bound := _bound_metrics(module)) or (source is not None and _is_empty(source)):
            return bound
        raise EvaltapError(
            f"{target} defines no metric: decorate a function with @metric, or assign "
            "one, as in `bounded = checks.max_steps(6)`"
        )

    def _read(self, path: Path) -> bytes:
        if str(path) not in self.sources:
            self.sources[str(path)] = path.read_bytes()
        return self.sources[str(path)]

    def function(self, target: str) -> Callable[..., Any]:
        """The function that `file.py:name` or `package.module:name` points to."""
        where, colon, name = target.rpartition(":")
        if not colon:
            raise EvaltapError(f"`{target}` names no function: write it as {target}:function_name")
        found: Any = self.module(where)
        for part in name.split("."):
            if not hasattr(found, part):
                public = [n for n, v in vars(found).items() if callable(v) and n[0] != "_"]
                raise EvaltapError(f"{where} has no `{name}`; {suggest(part, public)}")
            found = getattr(found, part)
        if not callable(found):
            raise EvaltapError(f"`{target}` is not a function")
        function: Callable[..., Any] = found
        return function

    def module(self, target: str) -> ModuleType:
        try:
            with self.snapshot.in_use():
                if target.endswith(".py"):
                    return self.snapshot.import_file(self._path(target))
                return importlib.import_module(target)
        except KeyboardInterrupt:
            raise
        except BaseException as error:
            if isinstance(error, FileNotFoundError) and error.filename == str(self._path(target)):
                raise EvaltapError(f"there is no file {error.filename}") from error
            cause = describe_exception(error).removeprefix("EvaltapError: ")
            raise EvaltapError(f"cannot load {target}: {cause}") from error

    def _path(self, target: str) -> Path:
        return (self.root / target).resolve()


def _is_config(target: str) -> bool:
    return target.lower().endswith((".yaml", ".yml", ".json"))


def _is_empty(source: bytes) -> bool:
    """But for imports and a docstring. Other code suggests a metric that was written wrongly."""
    tree = ast.parse(source)
    statements = tree.body if ast.get_docstring(tree) is None else tree.body[1:]
    return all(isinstance(each, ast.Import | ast.ImportFrom) for each in statements)


def _bound_metrics(module: ModuleType) -> list[tuple[str, Metric]]:
    """The metrics in variables, and then those in lists, which have no variable to be named by."""
    values = vars(module)
    listed = [item for v in values.values() if isinstance(v, list | tuple) for item in v]
    candidates = [*values.items(), *(("", item) for item in listed)]
    return [(variable, value) for variable, value in candidates if isinstance(value, Metric)]
