"""The optional fields that any record may carry beside its text."""

import math
import re
from collections import Counter
from collections.abc import Callable, Iterable
from typing import Any

from evaltap import jsontext
from evaltap.formats import notes
from evaltap.formats.base import Record
from evaltap.formats.times import read_time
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

_DETAILS = frozenset(DETAILS)

# Each count's other spellings, and the tokens that some providers leave out of it.
_TOKENS = {
    "input_tokens": (
        (
            *("prompt_tokens", "promptTokenCount", "prompt_token_count", "prompt"),
            *("inputTokens", "promptTokens", "input"),
        ),
        (
            *("cache_read_input_tokens", "cache_creation_input_tokens"),
            *("cacheReadInputTokens", "cacheWriteInputTokens"),
        ),
    ),
    "output_tokens": (
        (
            *("completion_tokens", "candidatesTokenCount", "candidates_token_count", "completion"),
            *("outputTokens", "completionTokens", "output"),
        ),
        ("thoughtsTokenCount", "thoughts_token_count"),
    ),
}
# In `1,200` the comma may as well set off thousands.
_DECIMAL_COMMA = re.compile(r"\s*-?(0,\d+|\d+,(\d{1,2}|\d{4,}))\s*")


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
    if "id" in record and "conversation_id" in record and "timestamp" in record:
        return details
    return under_usual_names(record) | details


def _number(value: Any, least: float = 0, most: float = math.inf) -> float:
    if isinstance(value, str) and _DECIMAL_COMMA.fullmatch(value):
        value = value.replace(",", ".")
    number = float(str(value))  # by way of text, which refuses a boolean
    if not (math.isfinite(number) and least <= number <= most):
        raise ValueError
    return number


def read_amount(name: str, value: Any, per: float = 1) -> float | None:
    """A count or a duration; None, with a note, for anything else."""
    try:
        return None if value in (None, "") else _number(value) / per
    except (ValueError, TypeError):
        notes.dropped(name, value)
        return None


def _feedback(value: Any) -> float:
    return _number(int(value) if isinstance(value, bool) else value, -1, 1)


def _name(value: Any) -> Any:
    if type(value) is not str and isinstance(value, dict | list | bool):
        raise TypeError
    return value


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


def read_usage(value: Any) -> Record | None:
    if not isinstance(value := jsontext.parsed(value), dict):
        if value not in (None, ""):
            notes.dropped("usage", value)
        return None
    used = {}
    for name, (spellings, counted_apart) in _TOKENS.items():
        if (count := read_amount(name, first(value, name, *spellings))) is not None:
            used[name] = int(count + sum(read_amount(k, value.get(k)) or 0 for k in counted_apart))
    return used or None


def total_usage(usages: Iterable[Record | None]) -> Record:
    total: Counter[str] = Counter()
    for usage in usages:
        total.update(usage or {})
    return dict(total)


def read_error(value: Any) -> str | None:
    if not value or (isinstance(value, str) and value.lower() in ("false", "null", "none", "{}")):
        return None
    message = value.get("message") if isinstance(value, dict) else value
    return message if isinstance(message, str) else jsontext.dumps(value)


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
    "latency_seconds": _number,
    "usage": read_usage,
    "feedback": _feedback,
    "error": read_error,
}
