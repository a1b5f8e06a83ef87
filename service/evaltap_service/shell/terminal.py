"""Results go to stdout, and all else to stderr. Logged text is shown, never interpreted."""

import json
import logging
import os
import re
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import lru_cache
from typing import TYPE_CHECKING, Any, TextIO

from evaltap_service.base.problems import Problem

if TYPE_CHECKING:  # rich is slow to import, and `--json` has no use for it
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


_results: TextIO = sys.stdout
_has_shown_json = _is_for_json_alone = False


@lru_cache(2)
def _console(stream: TextIO) -> "Console":
    from rich.console import Console

    # In a pipe nothing is folded or cut, so that grep finds whole ids.
    return Console(
        file=stream,
        markup=False,
        emoji=False,
        highlight=False,
        width=None if stream.isatty() else 400,
    )


class _SafeFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return safe(super().format(record))


def set_up() -> None:
    """Take stdout for results, so that what users' code prints lands on stderr."""
    global _results, _has_shown_json, _is_for_json_alone
    _has_shown_json = _is_for_json_alone = False
    _results, sys.stdout = sys.stdout, sys.stderr
    if _results is sys.__stdout__:  # then libraries may also write straight to the descriptor
        _results.flush()
        _results = os.fdopen(os.dup(1), "w", buffering=1, encoding="utf-8", errors="replace")
        os.dup2(2, 1)
    handler = logging.StreamHandler()
    handler.setFormatter(
        _SafeFormatter("%(asctime)s %(levelname)s %(message)s", "%Y-%m-%d %H:%M:%S")
    )
    logging.basicConfig(handlers=[handler])
    logging.getLogger("evaltap_service").setLevel(logging.INFO)
    logging.getLogger("apscheduler").setLevel(logging.ERROR)  # a sweep that overruns is normal
    for noisy in ("kafka", "LiteLLM"):  # their failures are reported once, in our own words
        logging.getLogger(noisy).addHandler(logging.NullHandler())
        logging.getLogger(noisy).propagate = False


def safe(text: str) -> str:
    """With control characters spelt out, so that a log cannot drive the terminal."""
    return _CONTROL.sub(lambda match: ascii(match[0])[1:-1], text.replace("\r\n", "\n"))


def styled(text: object, style: str = "") -> "Text":
    from rich.text import Text

    return Text(safe(str(text)), style)


def table(*headers: str, right: tuple[str, ...] = ()) -> "Table":
    from rich.table import Table

    result = Table(box=None, pad_edge=False, header_style="dim", show_header=any(headers))
    for header in headers:
        result.add_column(header, justify="right" if header in right else "left", overflow="fold")
    return result


def show(*parts: "str | Text | Table") -> None:
    """Print a result."""
    from rich.table import Table

    console = _console(_results)
    with console.capture() as captured:
        shown = [styled(part) if isinstance(part, str) else part for part in parts]
        console.print(*shown, sep="", soft_wrap=not any(isinstance(part, Table) for part in parts))
    stream = sys.stderr if _is_for_json_alone else _results
    stream.write("".join(f"{line.rstrip()}\n" for line in captured.get().splitlines()))


def keep_stdout_for_json() -> None:
    """For a command that narrates as it goes. What it shows then goes to stderr."""
    global _is_for_json_alone
    _is_for_json_alone = True


def show_json(value: Any, *, indent: int | None = 2) -> None:
    global _has_shown_json
    _has_shown_json = True
    _results.write(json.dumps(value, indent=indent, ensure_ascii=False) + "\n")


def show_error_as_json(text: str) -> None:
    """Unless a result has been printed, since the output must stay one document."""
    if not _has_shown_json:
        first_line = text.partition("\n")[0]
        *causes, step = re.split(r"; |(?<=[a-z`)])\. (?=[A-Z`])", first_line)
        step += text[len(first_line) :]
        show_json({"error": {"message": text, "next": step if causes else None}})


def note(text: str) -> None:
    _console(sys.stderr).print(styled(text, "dim"), soft_wrap=True)


def complain(text: str) -> None:
    _console(sys.stderr).print(styled("error:", "bold red"), styled(text), soft_wrap=True)


@contextmanager
def progress() -> Iterator[Callable[[str], None]]:
    """A line that is kept up to date on a terminal, and printed now and then elsewhere."""
    if sys.stderr.isatty():
        with _console(sys.stderr).status("") as status:
            yield lambda text: status.update(styled(text))
        return
    last = time.monotonic()

    def now_and_then(text: str) -> None:
        nonlocal last
        if time.monotonic() - last > 5:
            last = time.monotonic()
            note(text)

    yield now_and_then


def show_problems(problems: list[Problem]) -> None:
    for problem in problems:
        show(styled(f"problem: {problem.subject}: {problem.kind}", "bold yellow"))
        show(f"  {problem.message}")
    if problems:
        show("")
