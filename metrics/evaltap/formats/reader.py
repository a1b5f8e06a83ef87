"""From one raw record to exchanges, pieces, or the reason that it gives neither."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any, Literal

from pydantic import ValidationError

from evaltap import jsontext
from evaltap.errors import describe_exception, dotted
from evaltap.exchange import Exchange
from evaltap.formats import envelopes, mapping, wrappers
from evaltap.formats.base import Filtered, Format, PassedOver, Piece, Record, Transcript
from evaltap.formats.coverage import reads_rightly
from evaltap.formats.details import DETAILS
from evaltap.formats.events.reading import EVENTS, event_format
from evaltap.formats.guessing import Fields, Trial, UnknownShape, with_advice
from evaltap.formats.model_calls import PAIR
from evaltap.formats.notes import Notes
from evaltap.formats.options import ReadOptions
from evaltap.formats.paths import MISSING, plain_name
from evaltap.formats.plain import MESSAGES
from evaltap.formats.registry import FORMATS
from evaltap.formats.shortcut import UsualRecords
from evaltap.formats.turns import Turn, TurnRules, last_turn
from evaltap.formats.usual_names import is_placeholder
from evaltap.zones import assuming

MAX_RECORD_BYTES = 32 * 1024 * 1024
TOO_LARGE = f"the record is larger than the limit of {MAX_RECORD_BYTES >> 20} MiB"
_LIST = "a list of records"
_AS_IT_IS = nullcontext()
_USUAL_KEYS = frozenset(("messages", *DETAILS))


@dataclass(slots=True)
class Reading:
    format: str = ""
    turns: list[Turn] = field(default_factory=list)
    pieces: list[Piece] = field(default_factory=list)
    passed_over: Literal["rejected", "filtered"] | None = None
    reason: str = ""
    dropped: list[str] = field(default_factory=list)
    """Optional values that could not be read."""
    ambiguous: list[str] = field(default_factory=list)


@dataclass(frozen=True, slots=True)
class _Batch:
    """What lies around one of many records."""

    envelopes: list[Record]
    ends_with_it: bool


class Reader:
    def __init__(self, options: ReadOptions, function: Callable[[Any], Any] | None = None) -> None:
        """`function` is the one that `options.own_function` names, if it names one."""
        self.options = options
        self._function = function
        may_be_plain = options.format in ("auto", MESSAGES.name, PAIR.name)
        is_mapped = options.where or options.fields
        self._plain = UsualRecords() if may_be_plain and not is_mapped else None
        self._wraps_many = mapping.holds_many(options.fields)
        self._events = event_format(EVENTS.name, options.fields) if options.maps_events else None
        self._advises = not (function or options.fields)
        patterns = (options.tool_error_pattern,) if options.tool_error_pattern else ()
        self.rules = TurnRules(options.turns == "all", frozenset(options.final_tools), patterns)

    def read(self, raw: bytes | Record, place: str, time: datetime) -> Reading:
        """Never raises. `place` and `time` stand in for an id and a timestamp that it lacks."""
        read = self._read_wrapper if self._wraps_many else self._read_one
        if not self.options.timezone:
            return read(raw, place, time)
        with self.in_its_zone():
            return read(raw, place, time)

    def trial_of(self, record: Record) -> Trial:
        def works(fields: Fields) -> bool:
            other = Reader(self.options.model_copy(update={"fields": fields}))
            other._advises = False
            reading = other.read(record, "", datetime.now(UTC))
            return reading.passed_over != "rejected" and reads_rightly(
                record, reading.turns, reading.pieces
            )

        return works

    def in_its_zone(self) -> AbstractContextManager[None]:
        return assuming(self.options.timezone) if self.options.timezone else _AS_IT_IS

    def add(
        self,
        reading: Reading,
        parts: Iterable[Transcript | Piece],
        place: str,
        time: datetime,
        rules: TurnRules,
    ) -> None:
        for number, part in enumerate(parts):
            if isinstance(part, Piece):
                part.format, part.timestamp = part.format or reading.format, part.timestamp or time
                if part.is_of_a_conversation:
                    part.turn, part.place = part.turn or _log_of(place), place
                    part.conversation_id = part.conversation_id or part.turn
                part.turn, part.id = _id(part.turn) or place, _id(part.id) or place
                part.conversation_id = _id(part.conversation_id)
                reading.pieces.append(part)
                continue
            details, own_place = part.details, f"{place}#{number}" if number else place
            for name in ("id", "conversation_id"):
                if is_placeholder(details.get(name)):
                    del details[name]
            has_id, is_dated = "id" in details, bool(details.get("timestamp"))
            if not has_id:
                details["id"] = own_place
            if not is_dated:
                details["timestamp"] = time
            turn = last_turn(part, rules)
            turn.place, turn.has_id, turn.is_dated = own_place, has_id, is_dated
            reading.turns.append(turn)
        if not (reading.turns or reading.pieces):
            raise Filtered("it holds nothing to grade")

    def _read_one(
        self,
        raw: bytes | Record,
        place: str,
        time: datetime,
        inner: Any = MISSING,
        batch: _Batch | None = None,
    ) -> Reading:
        reading = Reading()
        try:
            with Notes(self.options.ignore) as noted:
                parts = list(self._parts(raw, inner, reading))
                if batch:
                    for envelope in batch.envelopes:
                        envelopes.fill_in(parts, envelope, ends_it=batch.ends_with_it)
            if noted.unread:
                for part in parts:
                    part.omit(noted.omission)
            reading.dropped, reading.ambiguous = noted.dropped, noted.ambiguous
            self.add(reading, parts, place, time, self.rules)
        except UnknownShape as error:
            if self._advises and (
                items := wrappers.records_in(error.record.get(_LIST, error.record))
            ):
                around = wrappers.envelopes_of_a_conversation(error.record)
                return self._read_many([(item, MISSING) for item in items], around, place, time)
            advised = with_advice(error, self.trial_of(error.record)) if self._advises else error
            return passed_over("", advised)
        except KeyboardInterrupt:
            raise
        except BaseException as error:
            return passed_over(reading.format, error)
        return reading

    def _read_wrapper(self, raw: bytes | Record, place: str, time: datetime) -> Reading:
        path = self.options.fields["record"]
        try:
            wrapper = self.decoded(raw)
            items = mapping.wrapped_records(wrapper, path)
        except Exception as error:
            return passed_over("", error)
        around = envelopes.around_the_record(wrapper, self.options.fields)
        return self._read_many([(wrapper, item) for item in items], around, place, time)

    def _read_many(
        self, items: list[tuple[Record, Any]], around: list[Record], place: str, time: datetime
    ) -> Reading:
        """One of them that is rejected gives the whole that result, but costs the others nothing."""
        around = [envelope | {"id": None} for envelope in around]  # it is no one record's id
        readings = [
            self._read_one(
                record, f"{place}#{number}", time, inner, _Batch(around, number == len(items))
            )
            for number, (record, inner) in enumerate(items, start=1)
        ]
        joined = Reading(next((each.format for each in readings if each.format), ""))
        for number, each in enumerate(readings, start=1):
            joined.turns += each.turns
            joined.pieces += each.pieces
            joined.dropped += each.dropped
            joined.ambiguous += each.ambiguous
            if each.passed_over == "rejected" and not joined.passed_over:
                joined.passed_over, joined.reason = (
                    "rejected",
                    f"record {number} in it: {each.reason}",
                )
        if not (joined.turns or joined.pieces or joined.passed_over):
            joined.passed_over, joined.reason = readings[0].passed_over, readings[0].reason
        _tell_apart(joined.turns)
        return joined

    def _parts(
        self, raw: bytes | Record, inner: Any, reading: Reading
    ) -> Iterable[Transcript | Piece]:
        options = self.options
        if self._plain and isinstance(raw, bytes) and len(raw) <= MAX_RECORD_BYTES:
            plain = self._plain.decode(raw)
            if plain and (format := _format_of_plain(plain, options.format)):
                reading.format = format.name
                return format.read(plain)
            self._plain = None  # a log is mostly of one kind, and a miss costs a decoding
        if inner is MISSING:
            record = self.decoded(raw)
        else:  # paths lead into the wrapped record, or else into its wrapper
            assert isinstance(raw, dict)
            record = raw | mapping.as_record(inner, options.fields["record"])
        if options.where:
            mapping.require_match(record, options.where)
        if self._events:
            reading.format = self._events.name
            return self._events.read(record if inner is MISSING else mapping.as_record(inner, ""))
        if not options.fields:
            return self._read_record(record, reading)
        parts = list(self._read_record(mapping.mapped(record, options.fields, inner), reading))
        around = envelopes.around_the_text(record, options.fields)
        if inner is MISSING:
            around += envelopes.around_the_record(record, options.fields)
        for envelope in around:
            envelopes.fill_in(parts, envelope)
        return parts

    def _read_record(self, record: Any, reading: Reading) -> Iterable[Transcript | Piece]:
        options = self.options
        if self._function:
            reading.format = options.format
            return _from_function(self._function(record))
        format, record = _format_of(record, options.format)
        reading.format = format.name
        return format.read(record)

    def decoded(self, raw: bytes | Record) -> Any:
        if not isinstance(raw, bytes):
            jsontext.require_shallow(raw)
            return raw
        if len(raw) > MAX_RECORD_BYTES:
            raise PassedOver(TOO_LARGE)
        try:
            record = jsontext.parsed(jsontext.loads(raw))
        except jsontext.TooDeep:
            raise
        except ValueError as error:
            if self._function:
                return raw
            if raw.startswith(b"\n"):  # the tag of field 1, `resource_spans`
                return {"otlp_protobuf": raw}
            if wrappers.is_a_loggers_line(raw):
                return _after_the_prefix(raw)
            what = "UTF-8 text" if isinstance(error, UnicodeError) else "JSON"
            raise PassedOver(f"it is not {what}: {error}" if raw else "it is empty") from None
        if (
            isinstance(record, list)
            and not self._function
            and wrappers.is_one_conversation(record[:1])
        ):
            return {"messages": record}
        if isinstance(record, list) and self._advises and wrappers.records_in(record):
            return {_LIST: record}
        if not (isinstance(record, dict) or self._function):
            raise PassedOver("it is JSON, but not an object")
        return record


def _after_the_prefix(raw: bytes) -> Record:
    if (record := wrappers.after_the_prefix(raw)) is not None:
        jsontext.require_shallow(record)
        return record
    if re.search(rb"""\{\s*["']""", raw):
        raise PassedOver("it is a logger's line whose JSON is broken, or is not at its end")
    raise Filtered("it is a logger's line with no JSON in it")


def _tell_apart(turns: list[Turn]) -> None:
    """Records of one batch are no repeats of each other, though an eval's epochs share their ids."""
    seen: Counter[tuple[Any, Any]] = Counter()
    for details in (
        turn.details for turn in turns if not (turn.pending or turn.call_key or turn.follows)
    ):
        seen[key := (details["id"], details.get("conversation_id"))] += 1
        if seen[key] > 1 and key[1] is None:
            details["id"] += f"#{seen[key]}"


def _log_of(place: str) -> str:
    """The record that wraps this one, or else its file or its partition."""
    return re.sub(r"(#\d+|[:/][\d.]+)$", "", place)


def _id(logged: object) -> str | None:
    if isinstance(logged, dict | list):
        raise PassedOver(f"one of its ids is {jsontext.dumps(logged):.60}, not text or a number")
    return None if logged is None else str(logged)


def _format_of(record: Record, wanted: str) -> tuple[Format, Record]:
    formats = FORMATS.values() if wanted == "auto" else [FORMATS[wanted]]
    for format in formats:
        if format.recognises(record):
            return format, record
    respelt = {plain_name(key): value for key, value in record.items()}
    if respelt.keys() != record.keys() and any(f.recognises(respelt) for f in formats):
        return _format_of(respelt, wanted)
    if wanted != "auto":
        raise PassedOver(f"it is not in the format `{wanted}`; its fields are {', '.join(record)}")
    raise UnknownShape(record)


def _format_of_plain(record: Record, wanted: str) -> Format | None:
    """None if the record is of a format that would not expect its messages to be read already."""
    if wanted != PAIR.name and _USUAL_KEYS.issuperset(record):
        return MESSAGES
    formats = FORMATS.values() if wanted == "auto" else [FORMATS[wanted]]
    found = next((format for format in formats if format.recognises(record)), None)
    return found if found is (MESSAGES if "messages" in record else PAIR) else None


def _from_function(returned: Any) -> Iterator[Transcript | Piece]:
    if returned is None:
        raise Filtered("the format's function returned None")
    items = [returned] if isinstance(returned, dict | Exchange | str) else list(returned)
    for item in items:
        if isinstance(item, Exchange):
            details = item.model_dump(
                exclude_defaults=True, exclude={"history", "messages", "tool_calls"}
            )
            yield Transcript(item.history + item.messages, details, ended=True)
        elif isinstance(item, dict):
            format, record = _format_of(item, "auto")
            for part in format.read(record):
                if isinstance(part, Piece):
                    part.format = format.name
                yield part
        else:
            raise PassedOver(f"the format's function returned {item!r:.60}, not an Exchange")


def passed_over(format: str, error: BaseException) -> Reading:
    if isinstance(error, PassedOver):
        outcome, reason = error.outcome, str(error)
    elif isinstance(error, jsontext.TooDeep):
        outcome, reason = "rejected", str(error)
    elif isinstance(error, ValidationError):
        problem = error.errors()[0]
        outcome, reason = "rejected", f"`{dotted(problem['loc'][:2])}`: {problem['msg']}"
    else:
        outcome, reason = (
            "rejected",
            f"it cannot be read as `{format}`: {describe_exception(error)}",
        )
    return Reading(format, passed_over=outcome, reason=jsontext.encodable(reason[:2000]))
