"""The paths by which `fields` and `where` point into a record of any shape.

`a.b.0`, `a.*.b`   a value, or the values from each item of a list
`a + b`            the values as one text, as for an id
`a | b`            the first that has a value
`kind=x ? a`       `a`, in a record whose `kind` is `x`; also `kind!=x ? a`, and `kind ? a` for any
`kind ? 'text'`    that text itself

"""

import json
import re
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

from evaltap import jsontext
from evaltap.messages import as_text

MISSING: Any = object()
_CONDITION = re.compile(r"([^\s=!]+)(!=|=|)(\S*) \? ")


def value_at(record: Any, path: str) -> Any:
    """As `lookup`, for a path that may have alternatives, conditions or several parts."""
    if " " not in path:
        return record if path == "." else lookup(record, path)
    found = MISSING
    for condition, parts in _alternatives(path):
        if condition and not _holds(record, *condition):
            continue
        values = [part[1:-1] if part[:1] == "'" else lookup(record, part) for part in parts]
        if any(value is MISSING for value in values):
            continue
        found = values[0] if len(values) == 1 else "/".join(map(as_text, values))
        if found is not False and found not in (None, "", []):
            break
    return found


def holders(record: Any, path: str) -> Iterator[tuple[list[str], dict[str, Any]]]:
    """Each object that a path goes through, with the keys that lead to it, the innermost first."""
    for taken in _paths_taken(record, path):
        keys = taken.partition(".*")[0].split(".")
        for depth in reversed(range(len(keys))):
            holder = jsontext.parsed(lookup(record, ".".join(keys[:depth]))) if depth else record
            if isinstance(holder, dict):
                yield keys[:depth], holder


def _paths_taken(record: Any, path: str) -> list[str]:
    """Of a choice, the one with a value. If none has, a failure beside any may be the reason."""
    allowed = [parts for test, parts in _alternatives(path) if not test or _holds(record, *test)]
    with_value = [
        parts
        for parts in allowed
        if value_at(record, " + ".join(parts)) not in (MISSING, None, "", [])
    ]
    taken = (part for parts in with_value[:1] or allowed for part in parts)
    return [part for part in taken if part not in ("", ".") and part[0] != "'"]


def top_keys(path: str) -> list[str]:
    """The record's own keys that a path goes into, which for a table are columns."""
    return [
        part.partition(".")[0]
        for condition, parts in _alternatives(path)
        for part in (*(condition or ())[:1], *parts)
        if part != "." and part[:1] != "'"
    ]


@lru_cache(512)
def _alternatives(path: str) -> list[tuple[tuple[str, ...] | None, list[str]]]:
    found = []
    for alternative in path.split(" | "):
        test = _CONDITION.match(alternative)
        rest = alternative[test.end() :] if test else alternative
        found.append((test.groups() if test else None, rest.split(" + ")))
    return found


def _holds(record: Any, path: str, sign: str, wanted: str) -> bool:
    value = lookup(record, path)
    text = "" if value is MISSING else as_text(value)
    return (text == wanted) == (sign == "=")


def lookup(value: Any, path: str) -> Any:
    """Follow a dotted path through objects, lists (`0`, `-1`, `*`) and JSON held in strings."""
    value = jsontext.parsed(value)
    head, dot, rest = path.partition(".")
    if isinstance(value, dict) and head == "*":
        value = list(value.values())
    if isinstance(value, list) and head == "*":
        found = [lookup(item, rest) for item in value] if dot else value
        items = [item for item in found if item is not MISSING]
        is_nested = "*" in rest.split(".")
        return [inner for item in items for inner in item] if is_nested else items
    if isinstance(value, list):
        try:
            item = value[int(head)]
        except (ValueError, IndexError):
            return MISSING
        return lookup(item, rest) if dot else item
    if not isinstance(value, dict):
        return MISSING
    if path in value:
        return value[path]
    if dot and head in value and (found := lookup(value[head], rest)) is not MISSING:
        return found
    # Keys may hold dots themselves, as OpenTelemetry's do, and headers come in any case.
    wanted = plain_name(path)
    for key, item in value.items():
        name = plain_name(key)
        if wanted == name:
            return item
        if wanted.startswith(f"{name}."):
            found = lookup(item, path.split(".", name.count(".") + 1)[-1])
            if found is not MISSING:
                return found
    return MISSING


def plain_name(name: str) -> str:
    """`conversation_id` for a header such as `Conversation ID`."""
    return name.strip().lower().replace(" ", "_").replace("-", "_")


def is_same(found: Any, wanted: Any) -> bool:
    # In a CSV file, or in a label, a number or a boolean is text.
    as_text = isinstance(found, str) and not isinstance(wanted, str)
    return bool(found == wanted) or (as_text and found.lower() == json.dumps(wanted))
