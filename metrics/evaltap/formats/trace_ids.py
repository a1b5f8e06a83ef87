"""Where a turn lies in its trace. Metrics never see it, so it has no bearing on a verdict."""

import re
from typing import Any, NamedTuple

from evaltap.formats.base import Record

TRACE_KEYS = ("trace_id", "span_id")
_ID = re.compile(r"[\w.:/+=-]{1,200}", re.ASCII)
_NO_ID = re.compile(r"(?i)(0x)?0+|none|null|nil|nan|n/a|undefined|unknown|-")
"""What loggers write outside any trace."""


class TraceIds(NamedTuple):
    trace_id: str
    span_id: str | None = None


def read_trace_key(value: Any) -> str | None:
    text = str(value) if type(value) in (str, int) else ""
    return text if _ID.fullmatch(text) and not _NO_ID.fullmatch(text) else None


def take_trace_ids(details: Record) -> TraceIds | None:
    """Remove them from a transcript's details, whose other keys are the fields of an exchange."""
    trace_id, span_id = details.pop("trace_id", None), details.pop("span_id", None)
    return TraceIds(trace_id, span_id) if trace_id else None
