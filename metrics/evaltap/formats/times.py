"""Timestamps as logs spell them."""

import re
from datetime import UTC, datetime
from typing import Any

from evaltap.formats import notes
from evaltap.formats.base import PassedOver
from evaltap.zones import with_zone

_EPOCH = re.compile(r"\d{9,19}(\.\d+)?|\d\.\d+[eE]\+?\d+")
_YEAR_FIRST = re.compile(r"(\d{4})[/.](\d\d)[/.](\d\d)")
# The error below can end in a note, which must not quote the words around a date.
_ONLY_A_TIME = re.compile(
    r"(?i)(?:[\d .,:/+TZ-]|[AP]M|UTC|GMT|Mon|Tue|Wed|Thu|Fri|Sat|Sun"
    r"|Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec){1,40}"
)
_ENDS = "0123456789Z"
# In seconds this is the year 5138 and in milliseconds 1973, so no real time is ambiguous.
_LARGEST_EPOCH_SECONDS = 1e11


def read_time(value: Any) -> datetime | None:
    """ISO 8601, BigQuery's spelling, or epoch seconds down to nanoseconds."""
    if value is None or value == "":
        return None
    try:
        return with_zone(_parsed(value)).astimezone(UTC)
    except (ValueError, TypeError, OverflowError, OSError):
        if not re.search(r"\d", str(value)):  # `n/a` or `NaT`: no time, rather than a wrong one
            notes.dropped("timestamp", value)
            return None
        shown = f" {str(value)!r}" if _ONLY_A_TIME.fullmatch(str(value)) else ""
        raise PassedOver(
            f"the timestamp{shown} is ambiguous or not a time: write it as "
            "2026-03-02T09:00:00Z, or as epoch seconds or milliseconds"
        ) from None


def _parsed(value: Any) -> datetime:
    if isinstance(value, datetime):
        return value
    if isinstance(value, str) and value[4:5] == "-" and value[10:11] == "T" and value[-1] in _ENDS:
        return datetime.fromisoformat(value)
    if isinstance(value, str) and not _EPOCH.fullmatch(value := value.strip()):
        if dated := _YEAR_FIRST.match(value):
            value = "-".join(dated.groups()) + value[dated.end() :]
        time = datetime.fromisoformat(value.upper().removesuffix(" UTC"))
        return time.replace(tzinfo=time.tzinfo or UTC) if value.upper().endswith(" UTC") else time
    seconds = float(value)
    for _ in ("milli", "micro", "nano"):
        seconds = seconds / 1000 if seconds >= _LARGEST_EPOCH_SECONDS else seconds
    return datetime.fromtimestamp(seconds, UTC)
