"""What may lie around a record: a logger's prefix before it, or an exporter's batch of many."""

import re
from typing import Any

from evaltap import jsontext
from evaltap.formats.base import Record
from evaltap.formats.cells import structured
from evaltap.formats.chat import is_message
from evaltap.formats.events.tools import is_message_with_conversation
from evaltap.formats.registry import FORMATS
from evaltap.formats.usual_names import under_usual_names

_BATCH_KEYS = (
    *("data", "post", "patch", "records", "items", "results", "rows", "runs", "spans", "traces"),
    *("samples", "events", "logs", "entries"),
)
_TIME = re.compile(r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d(?:[.,]\d+)?(?:Z|[+-]\d\d:?\d\d)?")
_LOG_LINE = re.compile(
    rb"""[^{"\n]{0,300}?(?:\d\d:\d\d:\d\d|\b(?:DEBUG|INFO|WARN(?:ING)?|ERROR|CRITICAL|TRACE)\b)"""
    rb"""(?![^{\n]*"\s*:\s*\{)"""  # the end of a torn line of JSON
)


def is_a_loggers_line(raw: bytes) -> bool:
    """Whether it starts as `logging` and its like start a line, with a time or a level."""
    return _LOG_LINE.match(raw) is not None


def after_the_prefix(raw: bytes) -> Record | None:
    """The object with which a logger's line ends. It gets the line's time, if it has none."""
    text = raw.decode(errors="replace").rstrip()
    prefix, brace, rest = text.partition("{")
    if not isinstance(record := structured(brace + rest), dict):
        return None
    is_dated = "timestamp" in record or "timestamp" in under_usual_names(record)
    if not is_dated and (time := _TIME.search(prefix)):
        record["timestamp"] = time[0].replace(",", ".")
    return record


def is_one_conversation(start: list[Any]) -> bool:
    """Whether a list that starts so is a conversation's messages, and not a table of many's."""
    first = next(iter(start), None)
    if not (first and is_message(first)):
        return False
    return not (isinstance(first, dict) and is_message_with_conversation(first))


def records_in(batch: Any) -> list[Record]:
    """The records of a list, or of an exporter's batch, if they are of a format that is known."""
    lists = [batch]
    if isinstance(batch, dict):
        lists = [jsontext.parsed(batch.get(key)) for key in _BATCH_KEYS]
    lists = [each for each in lists if isinstance(each, list) and each and _is_known(each[0])]
    return [record for each in lists for record in each]


def envelopes_of_a_conversation(batch: Record) -> list[Record]:
    """The rest of a batch, if it names a conversation. An export's time and status are no turn's."""
    rest = {key: value for key, value in batch.items() if key not in _BATCH_KEYS}
    return (
        [rest]
        if rest.get("conversation_id") or "conversation_id" in under_usual_names(rest)
        else []
    )


def _is_known(record: Any) -> bool:
    return isinstance(record, dict) and any(each.recognises(record) for each in FORMATS.values())
