"""The format that an event mapping makes. Lines wait as pieces; a record with all is read at once."""

import re
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any

import msgspec

from evaltap import jsontext
from evaltap.formats.base import Filtered, Format, PassedOver, Piece, Record, Transcript
from evaltap.formats.details import filled
from evaltap.formats.events.mapping import Event, EventMapping
from evaltap.formats.events.turns import each_turn, whole_conversation
from evaltap.formats.times import read_time
from evaltap.formats.trace_ids import TRACE_KEYS
from evaltap.hashing import digest
from evaltap.messages import as_text


def event_format(
    name: str,
    fields: Mapping[str, str],
    recognises: Callable[[Record], bool] = lambda _: True,
    columns: tuple[str, ...] = ("role",),
    is_by_log: bool = False,
) -> Format:
    """`is_by_log` is for a tool that writes a file a session, and names the session only once."""
    mapping = EventMapping(fields, is_by_log)
    read = _read_all if mapping.has("events") else _read_line
    return Format(name, recognises, partial(read, mapping), columns, _assemble)


def _read_all(mapping: EventMapping, record: Record) -> Iterator[Transcript]:
    logged = jsontext.parsed(mapping.value(record, "events"))
    listed = list(logged.values()) if isinstance(logged, dict) else logged
    if not isinstance(listed, list) or not all(isinstance(each, dict) for each in listed):
        raise PassedOver("`fields.events` leads to no list of objects")
    if not listed:
        raise Filtered("it has no events")
    events = list(map(mapping.event, listed))
    *failed, transcript = whole_conversation(events, as_text(mapping.value(record, "leaf")))
    own = mapping.details(record)
    own.pop("usage", None)  # of all the turns
    transcript.details = own | transcript.details
    if id := own.get("conversation_id") or own.get("id"):
        transcript.details |= {"id": id, "conversation_id": id}
    for number, each in enumerate(failed, start=1):
        each.details = (
            own | each.details | filled(id=id and f"{id}:failed-{number}", conversation_id=id)
        )
    yield from (*failed, transcript)


def _read_line(mapping: EventMapping, record: Record) -> Iterator[Piece]:
    event = mapping.event(record)
    conversation, time = (
        as_text(event.details.get("conversation_id")),
        event.details.get("timestamp"),
    )
    # A repeat is the same event whether or not its trace was read.
    trace = {key: event.details.pop(key) for key in TRACE_KEYS if key in event.details}
    data = msgspec.to_builtins(event)
    # With neither an id nor a time, equal events may both have happened.
    id = digest("event", jsontext.dumps(data)).hex() if event.id or time else ""
    if trace:
        data["details"] = data.get("details", {}) | trace
    group = "" if mapping.is_by_log else conversation
    yield Piece(group, id, data, time, conversation or None, is_of_a_conversation=True)


def _assemble(pieces: list[Piece]) -> list[Transcript]:
    events = [_event_in(piece) for piece in sorted(pieces, key=_order)]
    if not any(event.messages for event in events):
        raise Filtered("its events have no message")
    named = (event.details.get("conversation_id") for event in events)
    return each_turn(events, as_text(next(filter(None, named), pieces[0].turn)))


def _order(piece: Piece) -> tuple[Any, int, list[int]]:
    id = piece.data.get("id", "")
    return (
        piece.timestamp,
        int(id) if id.isdecimal() and len(id) < 19 else 0,
        [int(n) for n in re.findall(r"\d+", piece.place.rpartition(":")[2])],
    )


def _event_in(piece: Piece) -> Event:
    event = msgspec.convert(piece.data, Event)
    event.details = event.details | filled(timestamp=read_time(event.details.get("timestamp")))
    return event


EVENTS = event_format("events", {"message": "."}, recognises=lambda _: False)
"""Stands for a team's own mapping when its pieces are joined."""
