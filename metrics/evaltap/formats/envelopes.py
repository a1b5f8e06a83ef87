"""What the objects around a record, or around its mapped text, say of its turn."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from evaltap.formats import notes
from evaltap.formats.base import Piece, Record, Transcript
from evaltap.formats.details import DETAILS, read_details
from evaltap.formats.leftovers import note_calls
from evaltap.formats.paths import holders, plain_name
from evaltap.formats.plain import with_calls

_TEXT_FIELDS = ("reply", "response", "prompt", "messages", "request")
_OF_EVERY_TURN = ("conversation_id", "history_omitted", "timestamp")
_OF_ONE_TURN = ("id", "error", "feedback", "usage", "latency_seconds")


def around_the_text(record: Record, fields: Mapping[str, str]) -> list[Record]:
    """The objects that mapped text lies in, such as `output` for `output.text`."""
    return [
        holder | {"id": None}  # an id there is a message's, not the turn's
        for name in _TEXT_FIELDS
        for path, holder in _holders(record, fields.get(name, ""), fields)
        if path and not f"{fields.get('record')}.".startswith(f"{path}.")
    ]


def around_the_record(record: Record, fields: Mapping[str, str]) -> list[Record]:
    return [holder for _, holder in _holders(record, fields.get("record", ""), fields)]


def failure_around(record: Record, fields: Mapping[str, str]) -> str | None:
    around = around_the_text(record, fields) + around_the_record(record, fields)
    with notes.Notes():  # `fill_in` notes what is doubtful, and once is enough
        return next(
            filter(None, (_details(_heeded(e), ["error"]).get("error") for e in around)), None
        )


def fill_in(parts: Sequence[Transcript | Piece], envelope: Record, *, ends_it: bool = True) -> None:
    """Give the parts what they lack. What is of one turn goes to the last in the envelope."""
    envelope = _heeded(envelope)
    for part in parts:
        is_last = ends_it and part is parts[-1]
        if isinstance(part, Piece):
            _fill_in_piece(part, envelope, is_last)
        else:
            _fill_in_transcript(part, envelope, is_last)


def _heeded(envelope: Record) -> Record:
    return {key: value for key, value in envelope.items() if not notes.is_ignored(key)}


def _holders(record: Record, path: str, fields: Mapping[str, str]) -> Iterator[tuple[str, Record]]:
    """Each object that a path goes through, with its own path, the innermost first."""
    for keys, holder in holders(record, path):
        if not notes.ignores_any(keys):
            outer = ".".join(keys)
            yield outer, _unmapped(holder, outer, fields)


def _unmapped(holder: Record, path: str, fields: Mapping[str, str]) -> Record:
    """Without the keys whose content is mapped, and with no value for a name that is."""
    start = plain_name(f"{path}." if path else "")
    paths = [
        plain_name(alternative.rpartition(" ? ")[2])
        for name in (*_TEXT_FIELDS, "history", "record")
        if name in fields
        for alternative in fields[name].split(" | ")
    ]
    return {
        key: value
        for key, value in holder.items()
        if not any(f"{each}.".startswith(f"{start}{plain_name(key)}.") for each in paths)
    } | dict.fromkeys(fields)


def _details(envelope: Record, wanted: Sequence[str]) -> dict[str, Any]:
    """Only these are read, so that a value which is not needed cannot cost the record."""
    unwanted = dict.fromkeys(name for name in DETAILS if name not in (*wanted, "metadata"))
    found = read_details(envelope | unwanted)
    return {name: found[name] for name in wanted if name in found}


def _fill_in_transcript(transcript: Transcript, envelope: Record, is_last: bool) -> None:
    details, names = transcript.details, _OF_EVERY_TURN + (_OF_ONE_TURN if is_last else ())
    found = _details(envelope, ["labels", *(name for name in names if name not in details)])
    if labels := found.pop("labels", None):
        details["labels"] = labels | details.get("labels", {})
    details |= found
    if not is_last:
        return
    if envelope.get("tool_calls"):
        transcript.messages = with_calls(transcript.messages, envelope["tool_calls"])
    called = {call.function.name for m in transcript.messages for call in m.tool_calls}
    note_calls(envelope, ("tool_calls",), called)
    if envelope.get("history") and sum(m.role == "user" for m in transcript.messages) < 2:
        notes.unread("key", "history")


def _fill_in_piece(piece: Piece, envelope: Record, is_last: bool) -> None:
    """A span or an event is not a turn yet, so what it cannot take is noted."""
    lacking = [name for name in ("conversation_id", "timestamp") if not getattr(piece, name)]
    found = _details(envelope, [*lacking, *(("error", "feedback") if is_last else ())])
    piece.timestamp = found.pop("timestamp", piece.timestamp)
    piece.conversation_id = found.pop("conversation_id", piece.conversation_id)
    if piece.is_of_a_conversation:
        piece.turn = piece.turn or piece.conversation_id or ""
    for name in found:
        notes.left_out(f"the `{name}` of an envelope around spans or events")
    if is_last:
        note_calls(envelope, ())
