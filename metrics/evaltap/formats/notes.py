"""Collect notes on what a reader did not understand in a record. Readers at any depth add to them.

Notes are stored with a source's problems, which erasure does not reach. So they quote no prose.
"""

import re
from collections.abc import Collection, Iterable
from contextvars import ContextVar
from typing import Any, Literal, Self

from evaltap.messages import as_text

_UNREAD = "evaltap cannot read "
_MOST_NAMED = 5
# Only ASCII, since some scripts write a whole sentence with no space in it.
_IDENTIFIER = re.compile(r"[A-Za-z_$@][\w.:/-]{0,59}", re.ASCII)
_SMALL_NUMBER = re.compile(r"-?[\d.,]{1,8}", re.ASCII)

_current: ContextVar["Notes | None"] = ContextVar("notes", default=None)


class Notes:
    """Gathers what is noted within its `with`. An inner one keeps its own from the outer."""

    __slots__ = ("_token", "ambiguous", "dropped", "ignored", "unread")

    def __init__(self, ignored: Collection[str] | None = None) -> None:
        outer = _current.get() if ignored is None else None
        self.ignored: Collection[str] = outer.ignored if outer else ignored or ()
        self.unread: list[str] = []
        """Content, without which a verdict could be wrong."""
        self.dropped: list[str] = []
        """Optional values, which the exchange can do without."""
        self.ambiguous: list[str] = []
        """What had to be guessed, each with the line of config that settles it."""

    def __enter__(self) -> Self:
        self._token = _current.set(self)
        return self

    def __exit__(self, *_: object) -> None:
        _current.reset(self._token)

    @property
    def omission(self) -> str | None:
        """For `Exchange.omitted`."""
        if not self.unread:
            return None
        named = ", ".join(list(dict.fromkeys(self.unread))[:_MOST_NAMED])
        return (
            f"{_UNREAD}{named}, which may hold text or tool calls: map it with `fields`, "
            "or list it under the source's `ignore`"
        )


def is_identifier(text: str) -> bool:
    return _IDENTIFIER.fullmatch(text) is not None


def is_quotable(text: str) -> bool:
    return is_identifier(text) or _SMALL_NUMBER.fullmatch(text) is not None


def unread(kind: Literal["key", "role", "part type", "span type"], name: Any) -> None:
    if (notes := _current.get()) and not is_ignored(name):
        text = as_text(name)
        named = f"the {kind} `{text}`" if is_quotable(text) else f"a {kind} that is free text"
        notes.unread.append(named)


def unread_path(path: str) -> None:
    """For a path from the config, which may be quoted whatever it looks like."""
    if (notes := _current.get()) and not is_ignored(path):
        notes.unread.append(f"the key `{path}`")


def dropped(name: str, value: Any) -> None:
    if notes := _current.get():
        text = as_text(value)
        what = f"`{name}`" if is_identifier(name) else "a field"
        shown = repr(text) if is_quotable(text) else "a value of another kind"
        notes.dropped.append(f"{what} is {shown}, which was left out")


def left_out(what: str) -> None:
    """`what` is in our own words."""
    if notes := _current.get():
        notes.dropped.append(f"{what} was left out")


def ambiguous(cause: str) -> None:
    if notes := _current.get():
        notes.ambiguous.append(cause)


def ignores_any(names: Iterable[object]) -> bool:
    notes = _current.get()
    return notes is not None and bool(notes.ignored) and any(map(is_ignored, names))


def is_ignored(name: Any) -> bool:
    notes = _current.get()
    return notes is not None and bool(notes.ignored) and as_text(name) in notes.ignored


def are_taken() -> bool:
    return _current.get() is not None


def is_unread(omitted: str | None) -> bool:
    """Whether the log has the content that an exchange lacks, so that the reader is at fault."""
    return omitted is not None and omitted.startswith(_UNREAD)
