"""Read an outcome, such as a rating, from one record of an outcome source."""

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
from evaltap_service.base.config.sources.outcomes import OUTCOME_FIELDS, OutcomeSource
from evaltap_service.outcomes.outcome import LONGEST_COMMENT, Outcome, checked_name, is_bad
from evaltap_service.sources.records import RawRecord

_LONGEST_ID = 1000


def read_outcome(raw: RawRecord, config: OutcomeSource) -> Outcome:
    """Raises Filtered for a record that holds no outcome, and EvaltapError for an unreadable one."""
    reader = Reader(ReadOptions(timezone=config.timezone))
    if raw.filtered:
        raise Filtered(raw.filtered)
    try:
        if raw.problem:
            raise PassedOver(raw.problem)
        record = reader.decoded(raw.data)
        require_match(record, config.where)
        fields = {name: value_at(record, config.fields.get(name, name)) for name in OUTCOME_FIELDS}
        _require_fields(fields, record, config)
        if config.fields.get("value", "value") == "value":
            fields["value"] = _value_by_its_type(record, fields["value"])
        if fields["value"] in (None, ""):
            raise Filtered("it has no value")
        given = {name: value for name, value in fields.items() if value is not MISSING}
        with reader.in_its_zone():
            return outcome_from(
                given, config.name, config.bad_below, raw.time, arrived_live=config.kind != "file"
            )
    except Filtered:
        raise
    except (PassedOver, jsontext.TooDeep) as error:
        raise EvaltapError(str(error)) from None


def outcome_from(
    given: Record,
    origin: str,
    bad_below: float | None,
    arrival: datetime,
    arrived_live: bool = True,
) -> Outcome:
    """`arrived_live` means that `arrival` is about when it was given, which a file cannot promise."""
    conversation, exchange = (_id(given.get(name)) for name in ("conversation_id", "exchange_id"))
    if not (conversation or exchange):
        raise EvaltapError("it has neither a `conversation_id` nor an `exchange_id`")
    try:
        time = read_time(given.get("timestamp"))
    except PassedOver as error:
        raise EvaltapError(str(error)) from None
    return Outcome(
        id=conversation or exchange,
        is_exchange=not conversation,
        name=checked_name(as_text(given.get("name")).strip() or origin),
        is_bad=is_bad(given.get("value"), bad_below),
        time=time.timestamp() if time else min(arrival.timestamp(), clock.now()),
        is_dated=bool(time) or arrived_live,
        comment=jsontext.storable(as_text(given.get("comment"))[:LONGEST_COMMENT]),
        origin=origin,
    )


def _value_by_its_type(score: Record, value: Any) -> Any:
    """Langfuse gives a score that is text, or a category, the `value` 0."""
    kind = str(first(score, "data_type", "dataType", "datatype")).upper()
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
    )
