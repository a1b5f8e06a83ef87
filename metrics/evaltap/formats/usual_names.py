"""The id, conversation and time of a record that has them under the usual other names."""

import re
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from typing import Any

from evaltap.formats import notes
from evaltap.formats.base import PassedOver, Record
from evaltap.formats.times import read_time
from evaltap.formats.trace_ids import TRACE_KEYS

USUAL_NAMES = {
    "id": ("request_id", "message_id", "turn_id", "uuid"),
    "conversation_id": (
        *("conversation_id", "conv_id", "session_id", "thread_id", "chat_id", "dialog_id"),
        *("dialogue_id", "session"),
    ),
    "timestamp": (
        *("timestamp", "created_at", "create_time", "created", "start_time", "started_at"),
        *("event_time", "logged_at", "datetime", "time", "ts", "date"),
    ),
}
"""The likeliest first. Letter case, `_`, `-`, `@` and spaces make no difference."""
GUESSED_COLUMNS = (
    *(name for ours in ("id", "conversation_id") for name in USUAL_NAMES[ours] if name != ours),
    *TRACE_KEYS,
)
"""The columns to fetch from a table, whose source finds the time for itself."""

_SEPARATORS = re.compile(r"[-_@ ]")
_LONGEST_ID = 200
_PLACEHOLDERS = frozenset(("none", "null", "nil", "nan", "n/a", "undefined", "unknown", "-"))
_EARLIEST = datetime(2000, 1, 1, tzinfo=UTC)
"""A number under `time` that comes to an earlier date is a duration."""
_DATE = re.compile(r"\d+[-/.]\d+[-/.]\d+")
_ONE_MOMENT = timedelta(minutes=10)
"""Times this close are a turn's start and end, and either will do."""


def is_placeholder(id: object) -> bool:
    """Whether a logger wrote this where it had no id. Strangers would share it."""
    return isinstance(id, str) and id.lower() in _PLACEHOLDERS


def under_usual_names(record: Record) -> dict[str, Any]:
    """For those of our names that the record lacks. Where two keys compete, that is noted."""
    found: dict[str, Any] = {}
    ids, conversations, times = _keys_to_try(tuple(record))
    if times and (time := _time(record, times)):
        found["timestamp"] = time
    named = dict(_ids(record, conversations))
    if not named and "conversation_id" not in record:
        named = _ids_in_metadata(record.get("metadata"))
    if named:
        found["conversation_id"] = next(iter(named.values()))
    if ids and len(given := list(_ids(record, ids))) == 1:
        ((_, id),) = given
        # A turn's number says nothing without its conversation.
        has_conversation = named or record.get("conversation_id") not in (None, "")
        if has_conversation or not (id.isdecimal() and len(id) <= 3):
            found["id"] = id
    if len(set(named.values())) > 1:
        found["history_omitted"] = _note_rivals("conversation_id", "conversation", list(named))
    return found


@lru_cache(256)
def _keys_to_try(keys: tuple[str, ...]) -> tuple[tuple[str, ...], ...]:
    """For each of our names. A record that has the name itself, or a mapping for it, has spoken."""
    by_spelling = {_bare(key): key for key in keys if isinstance(key, str)}
    return tuple(
        ()
        if ours in keys
        else tuple(by_spelling[name] for name in map(_bare, usual) if name in by_spelling)
        for ours, usual in USUAL_NAMES.items()
    )


def _bare(name: str) -> str:
    return _SEPARATORS.sub("", name).lower()


def _ids(record: Record, keys: tuple[str, ...]) -> Iterator[tuple[str, str]]:
    for key in keys:
        value = record[key]
        value = int(value) if type(value) is float and value.is_integer() else value
        is_an_id = type(value) in (str, int) and 0 < len(str(value)) <= _LONGEST_ID
        if is_an_id and not (is_placeholder(value) or notes.is_ignored(key)):
            yield key, str(value)


def _ids_in_metadata(metadata: Any) -> dict[str, str]:
    if not isinstance(metadata, dict):
        return {}
    _, keys, _ = _keys_to_try(tuple(metadata))
    return {f"metadata.{key}": id for key, id in _ids(metadata, keys or _own_name(metadata))}


def _own_name(metadata: Record) -> tuple[str, ...]:
    return ("conversation_id",) if "conversation_id" in metadata else ()


def _time(record: Record, keys: tuple[str, ...]) -> datetime | None:
    times = {}
    unclear = None
    for key in (key for key in keys if not notes.is_ignored(key)):
        try:
            with notes.Notes():  # `time: n/a` was not known to be a time, so nothing is dropped
                time = read_time(record[key])
        except PassedOver as error:
            if _DATE.search(str(record[key])):
                unclear = f"in `{key}`, {error}; until then, exchanges are dated as they are read"
            continue
        if time and time >= _EARLIEST:
            times[key] = time
    if len(times) > 1:  # a day says less than a time, and does not contradict it
        times = {key: time for key, time in times.items() if _bare(key) != "date"}
    if not times:
        if unclear:
            notes.ambiguous(unclear)
        return None
    if max(times.values()) - min(times.values()) > _ONE_MOMENT:
        _note_rivals("timestamp", "time", list(times))
    return next(iter(times.values()))


def _note_rivals(ours: str, what: str, keys: list[str]) -> str:
    names = " and ".join(f"`{key}`" for key in keys)
    cause = (
        f"{names} could each be the {what}; say which in the source's config, "
        f"as in `fields: {{{ours}: {keys[0]}}}`"
    )
    notes.ambiguous(cause)
    return cause
