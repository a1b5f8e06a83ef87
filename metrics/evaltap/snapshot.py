"""Serve imports of a project's own files from their source as it was first read."""

import importlib.util
import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib.machinery import ModuleSpec, NamespaceLoader, PathFinder, SourceFileLoader
from pathlib import Path
from types import CodeType, ModuleType

from evaltap.errors import is_project_file
from evaltap.hashing import digest
from evaltap.versioning.open_watch import OnOpen, watching_opens

# `sys.modules` holds one snapshot at a time, and during a reload there are two at work.
_in_use = threading.RLock()


class Snapshot:
    """A finder for `sys.meta_path`. It adds each file that it reads to `sources`."""

    def __init__(self, root: Path, sources: dict[str, bytes]) -> None:
        self._root, self._sources = root, sources
        self.opened: list[tuple[str, int, Path]] = []
        """The project's files that its modules read on import, each after the module and the line."""

    @contextmanager
    def in_use(self) -> Iterator[None]:
        """Imports come from this snapshot, and no other can take its place until the end."""
        with _in_use:
            if self not in sys.meta_path:
                self._install()
            yield

    def _install(self) -> None:
        # Other threads may be importing, so each shared table is changed in a single step.
        _forget_earlier_snapshots()
        finders = [finder for finder in sys.meta_path if not isinstance(finder, Snapshot)]
        finders.insert(finders.index(PathFinder), self)
        sys.meta_path[:] = finders
        sys.path.insert(0, str(self._root))
        sys.path_importer_cache.clear()  # `invalidate_caches` fails if an import adds to it

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path, target)
        origin = spec.origin if spec else None
        if spec and origin and origin.endswith(".py") and is_project_file(origin):
            spec.loader = _Loader(name, origin, self._sources, self._note_opened)
        return spec

    def _note_opened(self, module: str, line: int, path: Path) -> None:
        if is_project_file(str(path)):
            self.opened.append((module, line, path))

    def import_file(self, path: Path) -> ModuleType:
        folder, name = path.parent, path.stem
        while (folder / "__init__.py").exists():
            folder, name = folder.parent, f"{folder.name}.{name}"
        for entry in (path.parent, folder):
            if str(entry) not in sys.path:
                sys.path.insert(0, str(entry))
        if name in sys.modules and getattr(sys.modules[name], "__file__", None) != str(path):
            name = f"{name}_{digest('module name', str(path)).hex()[:8]}"
        if name not in sys.modules:
            loader = _Loader(name, str(path), self._sources, self._note_opened)
            spec = importlib.util.spec_from_file_location(name, path, loader=loader)
            assert spec is not None
            sys.modules[name] = module = importlib.util.module_from_spec(spec)
            try:
                loader.exec_module(module)
            except BaseException:
                del sys.modules[name]
                raise
        return sys.modules[name]


class _Loader(SourceFileLoader):
    def __init__(self, name: str, path: str, sources: dict[str, bytes], on_open: OnOpen) -> None:
        super().__init__(name, path)
        self._sources, self._on_open = sources, on_open

    def exec_module(self, module: ModuleType) -> None:
        with watching_opens(self.path, self._on_open):
            super().exec_module(module)

    def get_code(self, fullname: str) -> CodeType:
        if self.path not in self._sources:
            self._sources[self.path] = self.get_data(self.path)
        return compile(self._sources[self.path], self.path, "exec", dont_inherit=True)


def _forget_earlier_snapshots() -> None:
    """A package holds its modules as attributes, where `from package import name` looks first."""
    modules = sys.modules.copy()
    loaders = {name: getattr(m, "__dict__", {}).get("__loader__") for name, m in modules.items()}
    stale = {name for name, loader in loaders.items() if isinstance(loader, _Loader)}
    if not stale:
        return
    # A folder without `__init__.py` goes too, unless it also holds a module that stays.
    folders = {name for name, loader in loaders.items() if isinstance(loader, NamespaceLoader)}
    staying = modules.keys() - stale - folders
    stale |= {each for each in folders if not any(name.startswith(f"{each}.") for name in staying)}
    for name in stale:
        sys.modules.pop(name, None)
        package, _, attribute = name.rpartition(".")
        if package in modules and package not in stale:
            vars(modules[package]).pop(attribute, None)
