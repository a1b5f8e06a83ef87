"""The optional fields that any record may carry beside its text."""

from collections.abc import Callable
from typing import Any

from evaltap import jsontext
from evaltap.formats import notes
from evaltap.formats.amounts import read_number
from evaltap.formats.base import Record
from evaltap.formats.failure_flags import FINISH_KEYS, failure_flagged_in
from evaltap.formats.thumbs import read_thumb
from evaltap.formats.times import read_time
from evaltap.formats.trace_ids import TRACE_KEYS, read_trace_key
from evaltap.formats.usage import read_usage
from evaltap.formats.usual_names import under_usual_names
from evaltap.messages import as_text

DETAILS = (
    "id",
    "conversation_id",
    "timestamp",
    "labels",
    "metadata",
    "system",
    "latency_seconds",
    "usage",
    "feedback",
    "error",
)

_DETAILS = frozenset((*DETAILS, *TRACE_KEYS))


def read_details(record: Record) -> dict[str, Any]:
    """A value that cannot be read is noted and left out."""
    details = {}
    for name, value in record.items():
        if name in _DETAILS and value is not None and value != "":
            try:
                if (read := _READERS[name](value)) is not None:
                    details[name] = read
            except (ValueError, TypeError, KeyError):
                notes.dropped(name, value)
    if "error" not in details and (failure := failure_flagged_in(record)):
        details["error"] = failure
    if "id" in record and "conversation_id" in record and "timestamp" in record:
        return details
    return under_usual_names(record) | details


def _feedback(value: Any) -> float:
    if isinstance(value, str | bool) and (thumb := read_thumb(value)):
        return thumb
    return read_number(value, -1, 1)


def _name(value: Any) -> Any:
    if type(value) is not str and isinstance(value, dict | list | bool):
        raise TypeError
    is_whole = type(value) is float and value.is_integer()  # as pandas writes a column with gaps
    return int(value) if is_whole else value


def _object(value: Any) -> Record:
    if not isinstance(value := jsontext.parsed(value), dict):
        raise TypeError
    return value


def _system(value: Any) -> str:
    """Anthropic and Bedrock take it as a list of blocks."""
    blocks = value if isinstance(value, list) else [value]
    return "\n".join(as_text(b.get("text", b) if isinstance(b, dict) else b) for b in blocks)


def read_labels(value: Any) -> Record:
    """From an object, or from the list of key and value that tables use for one."""
    if not isinstance(value, dict):
        if isinstance(value := jsontext.parsed(value), list):
            value = {item["key"]: item.get("value") for item in value}
        value = _object(value)
    return {name: text for name, text in value.items() if text is not None and text != ""}


def read_error(value: Any) -> str | None:
    if not value or (isinstance(value, str) and value.lower() in ("false", "null", "none", "{}")):
        return None
    if isinstance(value, dict) and not any(value.values()):
        return None
    message = value.get("message") if isinstance(value, dict) else value
    return message if isinstance(message, str) else jsontext.dumps(value)


def failure_of_a_tool(result: Record) -> str | bool:
    """The error in a message, part or call that holds a tool's result; True if it is only flagged."""
    if error := read_error(result.get("error")):
        return error
    is_flagged = result.get("success") is False or result.get("ok") is False
    if (
        is_flagged
        or result.get("is_error")
        or result.get("isError")
        or result.get("status") == "error"
    ):
        return True
    return failure_flagged_in({k: v for k, v in result.items() if k not in FINISH_KEYS}) or False


def first(values: dict[str, Any], *names: str) -> Any:
    """The value under the first of these names that has one."""
    for name in names:
        if (value := values.get(name)) is not None and value != "":
            return value
    return None


def filled(**values: Any) -> dict[str, Any]:
    """The values that say something."""
    return {name: v for name, v in values.items() if v is not False and v not in (None, "", [], {})}


_READERS: dict[str, Callable[[Any], Any]] = {
    "id": _name,
    "conversation_id": _name,
    "timestamp": read_time,
    "labels": read_labels,
    "metadata": _object,
    "system": _system,
    "latency_seconds": read_number,
    "usage": read_usage,
    "feedback": _feedback,
    "error": read_error,
    **dict.fromkeys(TRACE_KEYS, read_trace_key),
}
