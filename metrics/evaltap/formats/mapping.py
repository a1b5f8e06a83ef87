"""Apply `fields` and `where` to a record."""

from collections.abc import Iterator, Mapping
from typing import Any

from evaltap import jsontext
from evaltap.formats import envelopes, notes
from evaltap.formats.base import Filtered, PassedOver, Record
from evaltap.formats.details import DETAILS, filled, first
from evaltap.formats.paths import MISSING, is_same, lookup, value_at
from evaltap.formats.plain import is_half_a_turn
from evaltap.formats.trace_ids import TRACE_KEYS

CONTENT_FIELDS = ("prompt", "reply", "messages", "request", "response")
FIELD_NAMES = (*CONTENT_FIELDS, "history", "tool_calls", *DETAILS, *TRACE_KEYS, "record")
_CONTENT = (*CONTENT_FIELDS, "history", "tool_calls")
NESTED_FIELDS = ("labels", "metadata", "usage")


def require_match(record: Record, where: Mapping[str, Any]) -> None:
    """Each path must hold the value given, or one of them if a list is given."""
    for path, wanted in where.items():
        found = lookup(record, path)
        found = None if found is MISSING else found
        options = wanted if isinstance(wanted, list) else [wanted]
        if not any(is_same(found, option) for option in options):
            shown = repr(str(found)) if notes.is_quotable(str(found)) else "something else"
            raise Filtered(f"`where` wants {path} to be {wanted!r}, and it is {shown}")


def holds_many(fields: Mapping[str, str]) -> bool:
    return "*" in fields.get("record", "").split(".")


def wrapped_records(wrapper: Record, path: str) -> list[Any]:
    items: list[Any] = _required(wrapper, "record", path)
    if not items:
        raise Filtered(f"`{path}` holds no record")
    return items


def mapped(record: Record, fields: Mapping[str, str], inner: Any = MISSING) -> Record:
    """The record with our names for the values that `fields` points to.

    `inner` is one of the many records that it wraps.
    """
    if "record" in fields:
        inner = _required(record, "record", fields["record"]) if inner is MISSING else inner
        result = dict(as_record(inner, fields["record"]))
    else:
        result = dict(record)
    for name, path in fields.items():
        # What has been mapped is not left over under its old name.
        if name in _CONTENT and path.partition(".")[0] not in FIELD_NAMES:
            for alternative in path.split(" | "):
                result = _without(result, alternative.rpartition(" ? ")[2])
    if fields.keys() & {"prompt", "messages", "request"}:
        # The mapping has chosen the shape; a field that only happens to have our name has not.
        for name in {"prompt", "messages", "request"} - fields.keys():
            result.pop(name, None)
    missing = []
    for name, path in sorted(fields.items()):
        group, dot, key = name.partition(".")
        if (value := MISSING if name == "record" else value_at(record, path)) is MISSING:
            missing += [name] if name in CONTENT_FIELDS else []
            value = None
        if dot:
            held = jsontext.parsed(result.get(group))
            result[group] = {**(held if isinstance(held, dict) else {}), key: value}
        elif name != "record":
            result[name] = value
    if result.get("messages") is None and first(result, "reply", "response", "error") is None:
        # A turn with no reply is known for one only by its error, so that cannot wait.
        result |= filled(error=envelopes.failure_around(record, fields))
    if missing and not _is_excused(missing, result):
        _required(record, missing[0], fields[missing[0]])
    return result


def as_record(inner: Any, path: str) -> Record:
    if isinstance(inner := jsontext.parsed(inner), bytes):
        inner = jsontext.loads(inner) if inner.startswith(b"{") else {"otlp_protobuf": inner}
    if not isinstance(inner, dict):
        raise PassedOver(f"`fields.record` is `{path}`, which holds no object")
    return inner


def _without(value: Any, path: str) -> Any:
    head, _, rest = path.partition(".")
    if not isinstance(value := jsontext.parsed(value), dict):
        return None  # a list that the path goes into has been looked at
    kept = {key: item for key, item in value.items() if key != path}
    return kept | {head: _without(kept[head], rest)} if rest and head in kept else kept


def _is_excused(missing: list[str], record: Record) -> bool:
    """A failed call has no reply, and a start record or an end record only its own half."""
    if record.get("error") and set(missing) <= {"reply", "response"}:
        return True
    other_half = record.get("prompt") or record.get("reply")
    return missing in (["prompt"], ["reply"]) and bool(other_half) and is_half_a_turn(record)


def _required(record: Record, name: str, path: str) -> Any:
    if (value := value_at(record, path)) is MISSING:
        found = ", ".join(dict(leaves(record)))
        raise PassedOver(f"`fields.{name}` is `{path}`, which the record lacks; it has: {found}")
    return value


def leaves(record: Record, prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in list(record.items())[:30]:
        value = jsontext.parsed(value)
        if isinstance(value, dict) and value and prefix.count(".") < 2:
            yield from leaves(value, f"{prefix}{key[:60]}.")
        else:
            yield f"{prefix}{key[:60]}", value
