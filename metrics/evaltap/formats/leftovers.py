"""Notice text and tool calls under keys that no reader takes."""

import re
from collections.abc import Collection, Container, Iterator
from typing import Any

from evaltap import jsontext
from evaltap.formats import notes
from evaltap.formats.base import Record
from evaltap.formats.details import first

# Keys of messages, parts and calls that are read elsewhere, or that no metric sees.
_NOT_CONTENT = re.compile(
    r"role|type|kind|part_kind|name|tool_?name|namespace|id|.*(_id|Id)|index|state|status|outcome"
    r"|is_error|error|tool_calls|function_call|.*([sS]ignature|[mM]etadata|[oO]ptions|_details)"
    r"|.*(timestamp|_at|At)|time|model|provider.*|usage|.*([rR]easoning|thinking|thought).*"
    r"|(finish|stop)_?[rR]eason|annotations|citations|logprobs|cache_control|cachePoint|caller"
    r"|modelVersion|model_version|createTime|create_time|stop_sequence|partial|turn_complete"
    r"|.*([fF]ilter|[sS]afety|[tT]oken|[lL]ogprobs|[fF]inish).*"
)
_PROSE = re.compile(r"[^\W\d]\S* +[^\W\d]|[^\W\d][.!?]$|[^\x00-\x7f]")
_HOLDS_CALLS = re.compile(
    r"(?i)(tool|function)s?[ _]?(calls?|called|used|uses|invocations?)|(used|called)[ _]?tools"
)
_TOOL_NAMES = ("tool", "tool_name", "toolName", "function_name")
_ARGUMENTS = frozenset(("arguments", "args", "tool_input", "tool_args", "input_parameters"))
_DEPTH, _ITEMS = 5, 200


def content_of(holder: Record, *names: str, only_prose: bool = False) -> Any:
    """The value under the first of these keys. If it has none of them, the rest is unread."""
    if (value := first(holder, *names)) is None and holder.keys().isdisjoint(names):
        for key, other in holder.items():
            says = has_prose(other) if only_prose else other not in (None, "", [], {})
            if says and not isinstance(other, bool) and not is_never_content(key):
                notes.unread("key", key)
    return value


def is_never_content(key: str) -> bool:
    return _NOT_CONTENT.fullmatch(key) is not None


def has_prose(value: Any) -> bool:
    """Words, as opposed to ids, times and numbers."""
    if isinstance(value, dict | list):
        return any(map(has_prose, value.values() if isinstance(value, dict) else value))
    return isinstance(value, str) and _PROSE.search(value[:200]) is not None


def note_calls(holder: Record, taken: Container[str], read: Collection[str] = ()) -> None:
    """`read` are the names of the calls that were found, which a record may well repeat."""
    for key, value in holder.items():
        if key not in taken and any(name not in read for name in calls_under(key, value)):
            notes.unread("key", key)


def calls_under(key: str, value: Any, depth: int = _DEPTH) -> Iterator[str]:
    """The names in whatever looks like tool calls. A tool's definition does not."""
    if not (value and isinstance(value, str | list | dict) and depth):
        return
    if key.startswith(("expected", "reference")):
        return
    value = jsontext.parsed(value)
    if isinstance(value, list):
        for item in value[:_ITEMS]:
            yield from calls_under(key, item, depth - 1)
    elif isinstance(value, dict) and (name := _called(value)):
        yield name
    elif isinstance(value, dict):
        inner = [name for k, v in value.items() for name in calls_under(k, v, depth - 1)]
        yield from inner or ([str(value.get("name"))] if _HOLDS_CALLS.fullmatch(key) else [])
    elif _HOLDS_CALLS.fullmatch(key) and value not in ("auto", "none") and not value.isdigit():
        yield value


def _called(call: Record) -> str | None:
    tool = first(call, *_TOOL_NAMES)
    name, given = tool or call.get("name"), first(call, "input", "params", "parameters")
    is_schema = "description" in call or (isinstance(given, dict) and "properties" in given)
    is_call = (
        not _ARGUMENTS.isdisjoint(call)
        or (isinstance(given, dict) and bool(given) and not is_schema)
        or (tool and call.keys() & {"input", "output", "result"})
    )
    return name if is_call and isinstance(name, str) else None
