"""See which files a module reads while it is imported, through Python's audit events."""

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from pathlib import Path
from types import FrameType
from typing import Any

OnOpen = Callable[[str, int, Path], None]
"""Called with the module's filename, the line of its statement, and the file."""

_importing: ContextVar[tuple[str, OnOpen] | None] = ContextVar("importing", default=None)


@contextmanager
def watching_opens(module: str, on_open: OnOpen) -> Iterator[None]:
    _install_hook()
    token = _importing.set((module, on_open))
    try:
        yield
    finally:
        _importing.reset(token)


@cache  # a hook cannot be removed
def _install_hook() -> None:
    sys.addaudithook(_on_event)


def _on_event(event: str, arguments: tuple[Any, ...]) -> None:
    if event != "open" or not (importing := _importing.get()):
        return
    path, _, flags = arguments
    if isinstance(path, int) or flags & os.O_WRONLY:
        return
    module, on_open = importing
    frame: FrameType | None = sys._getframe()
    while frame and (frame.f_code.co_filename, frame.f_code.co_name) != (module, "<module>"):
        frame = frame.f_back
    if frame:
        on_open(module, frame.f_lineno, Path(os.fsdecode(path)).resolve())
