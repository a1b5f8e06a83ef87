"""Messages that are logged as pairs: LangChain's role and text, or Gradio's prompt and reply."""

from collections.abc import Container
from typing import Any

from evaltap.formats.notes import is_identifier

# A user may well type `agent` or `human` to reach a person, but hardly one of these.
_SURE_ROLES = ("user", "assistant", "system", "ai", "customer")


def without_pairs(logged: list[Any], roles: Container[str]) -> list[Any]:
    """The list with messages for its pairs. One pair can look like either kind, so all decide."""
    if logged and all(map(_is_pair, logged)) and not _are_roles([p[0] for p in logged], roles):
        return [
            {"role": role, "content": content}
            for pair in logged
            for role, content in zip(("user", "assistant"), pair, strict=True)
            if content not in (None, "")
        ]
    return [
        {"role": item[0], "content": item[1]}
        if _is_pair(item) and isinstance(item[0], str)
        else item
        for item in logged
    ]


def _is_pair(item: Any) -> bool:
    """A list of two whole messages is none."""
    return isinstance(item, list) and len(item) == 2 and isinstance(item[0], str | None)


def _are_roles(firsts: list[str | None], roles: Container[str]) -> bool:
    names = [first.lower() for first in firsts if first and is_identifier(first)]
    if any(name in _SURE_ROLES for name in names):
        return True
    return len(names) == len(firsts) and names[0] in roles
