"""From one raw record to exchanges, pieces, or the reason that it gives neither."""

import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any, Literal
from zoneinfo import ZoneInfo

from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator

from evaltap import jsontext
from evaltap.errors import describe_exception, dotted, suggest
from evaltap.exchange import Exchange
from evaltap.formats import mapping
from evaltap.formats.base import Filtered, Format, PassedOver, Piece, Record, Transcript
from evaltap.formats.chat import is_message
from evaltap.formats.details import DETAILS
from evaltap.formats.guessing import Fields, Trial, UnknownShape, with_advice
from evaltap.formats.model_calls import PAIR
from evaltap.formats.notes import Notes, is_unread
from evaltap.formats.plain import MESSAGES
from evaltap.formats.registry import FORMATS
from evaltap.formats.shortcut import UsualRecords
from evaltap.formats.turns import NEVER_FINISHED, Turn, TurnRules, last_turn
from evaltap.formats.usual_names import is_placeholder
from evaltap.zones import assuming

MAX_RECORD_BYTES = 32 * 1024 * 1024
TOO_LARGE = f"the record is larger than the limit of {MAX_RECORD_BYTES >> 20} MiB"
_AS_IT_IS = nullcontext()
_USUAL_KEYS = frozenset(("messages", *DETAILS))


class ReadOptions(BaseModel):
    """The keys of a source that say how to read its records."""

    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)

    format: str = "auto"
    """`auto`, the name of a format, or your own function as `file.py:name`."""
    fields: dict[str, str] = Field(default_factory=dict)
    """Our name for a value, and the dotted path to it in the record."""
    where: dict[str, Any] = Field(default_factory=dict)
    """Dotted paths, and the value (or list of values) that each must have."""
    ignore: list[str] = Field(default_factory=list)
    """Keys, roles and types of part that evaltap cannot read, and that no metric needs."""
    turns: Literal["auto", "last", "all"] = "auto"
    """`auto` grades every turn once, whichever records bring it. `last` never grades a turn that
    is only in a history. `all` takes each record for a whole conversation, with no examples."""
    final_tools: list[str] = Field(default_factory=list)
    """Tools that end a turn with no reply, such as a transfer to a person."""
    tool_error_pattern: re.Pattern[str] | None = None
    """A regular expression that marks a tool's plain result as an error."""
    timezone: ZoneInfo | None = None
    """The zone of the times in the log that name none, such as Europe/Berlin; by default UTC."""

    @field_validator("format")
    @classmethod
    def _known_format(cls, name: str) -> str:
        if name != "auto" and name not in FORMATS and ":" not in name:
            raise ValueError(f"`{name}` is not a format; {suggest(name, ['auto', *FORMATS])}")
        return name

    @field_validator("fields")
    @classmethod
    def _known_fields(cls, fields: dict[str, str]) -> dict[str, str]:
        for name in fields:
            group, dot, _ = name.partition(".")
            if group not in (mapping.NESTED_FIELDS if dot else mapping.FIELD_NAMES):
                raise ValueError(
                    f"`{name}` is not one of our names; {suggest(name, mapping.FIELD_NAMES)}"
                )
        return fields

    @property
    def own_function(self) -> str | None:
        return self.format if ":" in self.format else None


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


class Reader:
    def __init__(self, options: ReadOptions, function: Callable[[Any], Any] | None = None) -> None:
        """`function` is the one that `options.own_function` names, if it names one."""
        self.options = options
        self._function = function
        may_be_plain = options.format in ("auto", MESSAGES.name, PAIR.name)
        is_mapped = options.where or options.fields
        self._plain = UsualRecords() if may_be_plain and not is_mapped else None
        self._wraps_many = mapping.holds_many(options.fields)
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
            found = [turn.exchange for turn in reading.turns]
            crashed = (
                t.details.get("error") == NEVER_FINISHED for t in reading.turns if not t.pending
            )
            if any(is_unread(x.omitted) for x in found) or any(crashed):
                return False
            return bool(found or reading.pieces) and reading.passed_over != "rejected"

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
        self, raw: bytes | Record, place: str, time: datetime, inner: Any = mapping.MISSING
    ) -> Reading:
        reading = Reading()
        try:
            with Notes(self.options.ignore) as noted:
                parts = list(self._parts(raw, inner, reading))
            if noted.unread:
                for part in parts:
                    part.omit(noted.omission)
            reading.dropped, reading.ambiguous = noted.dropped, noted.ambiguous
            self.add(reading, parts, place, time, self.rules)
        except UnknownShape as error:
            advised = with_advice(error, self.trial_of(error.record)) if self._advises else error
            return passed_over("", advised)
        except KeyboardInterrupt:
            raise
        except BaseException as error:
            return passed_over(reading.format, error)
        return reading

    def _read_wrapper(self, raw: bytes | Record, place: str, time: datetime) -> Reading:
        """One of its records that is rejected gives it that outcome, but costs the others nothing."""
        path = self.options.fields["record"]
        try:
            wrapper = self.decoded(raw)
            items = mapping.wrapped_records(wrapper, path)
        except Exception as error:
            return passed_over("", error)
        readings = [
            self._read_one(wrapper, f"{place}#{number}", time, item)
            for number, item in enumerate(items, start=1)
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
        if inner is mapping.MISSING:
            record = self.decoded(raw)
        else:  # paths lead into the wrapped record, or else into its wrapper
            assert isinstance(raw, dict)
            record = raw | mapping.as_record(inner, options.fields["record"])
        if options.where:
            mapping.require_match(record, options.where)
        if options.fields:
            record = mapping.mapped(record, options.fields, inner)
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
            what = "UTF-8 text" if isinstance(error, UnicodeError) else "JSON"
            raise PassedOver(f"it is not {what}: {error}" if raw else "it is empty") from None
        if isinstance(record, list) and record and is_message(record[0]) and not self._function:
            return {"messages": record}
        if not (isinstance(record, dict) or self._function):
            raise PassedOver("it is JSON, but not an object")
        return record


def _id(logged: object) -> str | None:
    if isinstance(logged, dict | list):
        raise PassedOver(f"one of its ids is {jsontext.dumps(logged):.60}, not text or a number")
    return None if logged is None else str(logged)


def _format_of(record: Record, wanted: str) -> tuple[Format, Record]:
    formats = FORMATS.values() if wanted == "auto" else [FORMATS[wanted]]
    for format in formats:
        if format.recognises(record):
            return format, record
    respelt = {mapping.plain_name(key): value for key, value in record.items()}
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
