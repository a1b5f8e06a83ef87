"""Join the pieces of a turn that is logged across records, such as spans or events."""

from collections.abc import Collection
from dataclasses import replace
from typing import Any

from evaltap.formats.base import Piece, Transcript
from evaltap.formats.events.reading import EVENTS
from evaltap.formats.notes import Notes
from evaltap.formats.reader import Reader, Reading, passed_over
from evaltap.formats.registry import FORMATS
from evaltap.formats.turns import is_over


def joined(pieces: list[Piece], reader: Reader, *, overdue: bool) -> Reading | None:
    """None while the turn must wait for more, which it does not once it is `overdue`.

    Never raises. Neither the order of the pieces nor repeats among them make a difference.
    """
    earliest = min(pieces, key=_in_time)
    assert earliest.timestamp is not None
    try:
        transcripts = transcripts_of(pieces, reader.options.ignore)
    except Exception as error:
        # Until the time-out, a piece that is still to come may yet make sense of the others.
        return passed_over(earliest.format, error) if overdue else None
    if not (overdue or (transcripts and all(_is_whole(t, reader) for t in transcripts))):
        return None

    reading = Reading(earliest.format)
    rules = replace(reader.rules, is_dump=False) if reader.rules.is_dump else reader.rules
    try:
        with reader.in_its_zone():
            reader.add(reading, transcripts, earliest.turn, earliest.timestamp, rules)
    except Exception as error:
        return passed_over(earliest.format, error)
    for turn in reading.turns:
        # Its pieces give it a name and a time, but lie in many places.
        turn.has_id, turn.is_dated, turn.place = True, True, ""
    return reading


def transcripts_of(pieces: list[Piece], ignored: Collection[str] = ()) -> list[Transcript]:
    """From the pieces of one turn, whether or not they are all there."""
    pieces = sorted({piece.id: piece for piece in pieces}.values(), key=_in_time)
    assemble = FORMATS.get(pieces[0].format, EVENTS).assemble
    assert assemble is not None
    with Notes(ignored) as noted:
        transcripts = assemble(pieces)
    omission = next((piece.omitted for piece in pieces if piece.omitted), noted.omission)
    for transcript in transcripts:
        transcript.omit(omission)
    return transcripts


def _in_time(piece: Piece) -> tuple[Any, str]:
    return piece.timestamp, piece.id


def _is_whole(transcript: Transcript, reader: Reader) -> bool:
    # A closed turn with no end may only be missing its last piece.
    return transcript.whole and (
        transcript.may_continue
        or not transcript.messages
        or is_over(transcript.messages, transcript.details, transcript, reader.rules)
    )
