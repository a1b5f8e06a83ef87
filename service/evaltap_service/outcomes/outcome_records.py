"""Read outcomes, such as ratings, from the records of a source of outcomes."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from evaltap import jsontext
from evaltap.errors import EvaltapError
from evaltap.formats.base import Filtered, PassedOver, Record
from evaltap.formats.details import first
from evaltap.formats.mapping import leaves, require_match
from evaltap.formats.options import ReadOptions
from evaltap.formats.paths import MISSING, value_at
from evaltap.formats.reader import Reader
from evaltap.formats.times import read_time
from evaltap.messages import as_text
from evaltap_service.base import clock
from evaltap_service.base.config.sources.outcomes import OUTCOME_FIELDS, BadValues, OutcomeSource
from evaltap_service.outcomes.good_or_bad import LISTED, is_bad
from evaltap_service.outcomes.outcome import LONGEST_COMMENT, Outcome, checked_name
from evaltap_service.redaction.personal_labels import is_personal_value
from evaltap_service.sources.records import RawRecord

_LONGEST_ID = 1000
_LONGEST_VALUE = 200
_SCORE_TYPE = "data_type", "dataType", "datatype"

_USUAL_TIMES = "created_at", "createdAt", "submitted_at", "rated_at", "Timestamp", "date", "Date"
_MOST_KINDS = 10
_FEWEST_OF_A_KIND = 3
_SHARE_LIKE_KINDS = 0.8
_IDENTIFIER = re.compile(r"[a-z][a-z0-9_.-]*")
_OF_A_CUSTOMER = re.compile(r"(?i)^(anonym\w*|anon|guest|unknown|n/?a)$|[a-z]\d\d+$")
_NO_KIND = "its `name` may be a person's; if it is an outcome's, add `fields: {name: name}`"


@dataclass
class Parsed:
    """What some records of one source gave."""

    outcomes: list[Outcome] = field(default_factory=list)
    name_cells: list[str] = field(default_factory=list)
    """For each outcome, what its `name` holds, where that may be a customer's name."""
    rejections: list[str] = field(default_factory=list)
    _kinds: set[str] = field(default_factory=set)

    def add(self, records: Iterable[RawRecord], config: OutcomeSource) -> "Parsed":
        reader = Reader(ReadOptions(timezone=config.timezone))
        for raw in records:
            try:
                outcome, name_cell = _read(raw, config, reader)
            except Filtered:
                continue
            except (EvaltapError, PassedOver, jsontext.TooDeep) as error:
                self.rejections.append(f"{raw.place}: {error}")
            else:
                self.outcomes.append(outcome)
                self.name_cells.append(name_cell)
        return self

    def settle_blanks(self, *, is_all: bool) -> None:
        """A blank is good in a column that is filled in only where it is bad, and otherwise nothing."""
        filled = [each for each in self.outcomes if each.value]
        if not (is_all and filled and all(each.is_bad for each in filled)):
            cells = zip(self.name_cells, self.outcomes, strict=True)
            self.name_cells, self.outcomes = [name for name, each in cells if each.value], filled

    def names_are_kinds(self, known: Collection[str], *, is_all: bool) -> bool:
        """Whether `name` says which outcome each is. `is_all` means that these are a whole file."""
        counts = Counter(filter(None, self.name_cells))
        self._kinds = {name for name, n in counts.items() if name in known or _is_kind(name, n)}
        like_kinds = sum(counts[name] for name in self._kinds)
        if len(counts) > _MOST_KINDS or like_kinds < _SHARE_LIKE_KINDS * counts.total():
            return False
        repeats = counts.total() >= 2 * len(counts) or counts.keys() <= set(known)
        return not is_all or repeats or _has_an_id_with_two(self.outcomes, self.name_cells)

    def take_names(self) -> None:
        named = []
        for outcome, name in zip(self.outcomes, self.name_cells, strict=True):
            try:
                if name and name not in self._kinds:
                    raise EvaltapError(_NO_KIND)
                named.append(outcome._replace(name=checked_name(name or outcome.name)))
            except EvaltapError as error:
                self.rejections.append(f"{outcome.id}: {error}")
        self.outcomes, self.name_cells = named, [""] * len(named)


def _is_kind(name: str, count: int) -> bool:
    if _OF_A_CUSTOMER.search(name) or is_personal_value("kind", name):
        return False
    is_like_a_person = sum(word[0].isupper() for word in name.split()) > 1
    return bool(_IDENTIFIER.fullmatch(name)) or (
        count >= _FEWEST_OF_A_KIND and not is_like_a_person
    )


def _has_an_id_with_two(outcomes: Sequence[Outcome], names: Sequence[str]) -> bool:
    pairs = {(each.id, name) for each, name in zip(outcomes, names, strict=True) if name}
    return len(pairs) > len({id for id, _ in pairs})


def _read(raw: RawRecord, config: OutcomeSource, reader: Reader) -> tuple[Outcome, str]:
    if raw.filtered:
        raise Filtered(raw.filtered)
    if raw.problem:
        raise PassedOver(raw.problem)
    record = reader.decoded(raw.data)
    require_match(record, config.where)
    fields = {name: value_at(record, config.fields.get(name, name)) for name in OUTCOME_FIELDS}
    if (
        fields["timestamp"] is MISSING
        and config.kind == "file"
        and "timestamp" not in config.fields
    ):
        fields["timestamp"] = first(record, *_USUAL_TIMES)
    is_only_listed = config.listed and not config.says_what_is_bad
    if is_only_listed and "value" not in config.fields:
        fields["value"] = "bad"
    _require_fields(fields, record, config)
    if config.fields.get("value", "value") == "value":
        fields["value"] = _value_by_its_type(record, fields["value"])
    given = {name: value for name, value in fields.items() if value is not MISSING}
    if is_blank := not as_text(given["value"]).strip():
        if config.kind != "file" or not config.bad or config.listed:
            raise Filtered("it has no value")
        given["value"] = "good"
    if is_only_listed:
        given["value"] = "bad"

    is_score = first(record, *_SCORE_TYPE) is not None
    is_named = ("name" in config.fields or is_score) and not config.listed
    name_cell = "" if is_named else as_text(given.pop("name", None)).strip()
    given["source"] = config.source
    with reader.in_its_zone():
        outcome = outcome_from(given, config.name, config, raw.time, config.kind != "file")
    if is_only_listed or is_blank:
        outcome = outcome._replace(value="" if is_blank else LISTED, is_bad=not is_blank)
    return outcome, "" if config.listed else name_cell


def outcome_from(
    given: Record, origin: str, rule: BadValues, arrival: datetime, arrived_live: bool = True
) -> Outcome:
    """`arrived_live` means that `arrival` is about when it was given, which a file cannot promise."""
    conversation, exchange = (_id(given.get(name)) for name in ("conversation_id", "exchange_id"))
    if not (conversation or exchange):
        raise EvaltapError("it has neither a `conversation_id` nor an `exchange_id`")
    try:
        time = read_time(given.get("timestamp"))
    except PassedOver as error:
        if arrived_live:
            raise EvaltapError(str(error)) from None
        time = None  # a spreadsheet rewrites dates as it likes, and the time is optional
    if time and time.timestamp() > clock.now() + clock.DAY:
        time = None  # a mistyped year would outrank every correction
    value = jsontext.storable(str(given.get("value")).strip().casefold()[:_LONGEST_VALUE])
    return Outcome(
        id=conversation or exchange,
        is_exchange=not conversation,
        name=checked_name(as_text(given.get("name")).strip() or origin),
        is_bad=is_bad(value, rule),
        time=time.timestamp() if time else min(arrival.timestamp(), clock.now()),
        is_dated=bool(time) or arrived_live,
        comment=jsontext.storable(as_text(given.get("comment"))[:LONGEST_COMMENT]),
        origin=origin,
        source=given.get("source") or "",
        value=value,
        is_assumed=not rule.says_what_is_bad,
    )


def _value_by_its_type(score: Record, value: Any) -> Any:
    """Langfuse gives a score that is text, or a category, the `value` 0."""
    kind = str(first(score, *_SCORE_TYPE)).upper()
    if kind in ("TEXT", "CORRECTION"):
        raise Filtered("it is a text, not a rating")
    if kind == "CATEGORICAL":
        return first(score, "string_value", "stringValue", "stringvalue") or value
    return value


def _id(logged: Any) -> str:
    text = as_text(logged).strip()
    if isinstance(logged, dict | list) or len(text) > _LONGEST_ID:
        raise EvaltapError(f"its id is {as_text(logged)[:40]}, not a short text or a number")
    return jsontext.storable(text)


def _require_fields(fields: Record, record: Record, config: OutcomeSource) -> None:
    if fields["value"] is MISSING:
        lacking = "value"
    elif fields["conversation_id"] is MISSING and fields["exchange_id"] is MISSING:
        lacking = "conversation_id"
    else:
        return
    present = ", ".join(dict(leaves(record)))
    raise EvaltapError(
        f"it has no `{config.fields.get(lacking, lacking)}`, only {present}; "
        f"say which is meant with `fields: {{{lacking}: ...}}`"
        + (", or add `listed: bad` if it lists what went badly" if lacking == "value" else "")
    )
