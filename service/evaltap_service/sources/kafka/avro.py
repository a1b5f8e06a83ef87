"""Decode one Avro value to what the same record would be in JSON."""

import base64
import io
import json
import math
from datetime import date, time, timedelta
from decimal import Decimal
from typing import Any
from uuid import UUID

import fastavro


class Undecodable(Exception):
    """This value gives no record, however often it is tried. The message says why."""


class AvroSchema:
    def __init__(self, name: str, texts: list[str]) -> None:
        """The last text is the schema. Those before it define the types that it refers to."""
        self._name = name
        try:
            self._typed = _parsed([json.loads(text) for text in texts])
            self._untyped = _parsed([json.loads(text, object_hook=_untyped) for text in texts])
        except Exception as error:  # fastavro raises many kinds
            raise Undecodable(f"{name} is not a valid Avro schema: {error}") from error

    def decode(self, payload: bytes) -> dict[str, Any] | bytes:
        try:
            try:
                value = _plain(_read(payload, self._typed))
            except (ValueError, OverflowError):
                # One impossible time or UUID must not cost the record.
                value = _plain(_read(payload, self._untyped))
        except Exception as error:
            cause = str(error) or "it ends too soon"
            raise Undecodable(f"it is not Avro as {self._name} describes it: {cause}") from error
        if isinstance(value, dict):
            return value
        return (value if isinstance(value, str) else json.dumps(value)).encode()


def _parsed(schemas: list[Any]) -> Any:
    named: dict[str, Any] = {}
    for referred_to in schemas[:-1]:
        fastavro.parse_schema(referred_to, named)
    # Only a parsed record remembers those names. A record of one field adds nothing to the bytes.
    fields = [{"name": "value", "type": schemas[-1]}]
    return fastavro.parse_schema({"type": "record", "name": "_evaltap", "fields": fields}, named)


def _untyped(node: dict[str, Any]) -> dict[str, Any]:
    return {k: v for k, v in node.items() if k != "logicalType" or v == "decimal"}


def _read(payload: bytes, schema: Any) -> Any:
    stream = io.BytesIO(payload)
    record: Any = fastavro.schemaless_reader(stream, schema, None, handle_unicode_errors="replace")
    if left := len(payload) - stream.tell():  # the only sign of a wrong schema that happens to fit
        raise ValueError(f"{left:,} bytes are left over")
    return record["value"]


def _plain(value: Any) -> Any:
    match value:
        case str():
            return value
        case dict():
            return {key: _plain(item) for key, item in value.items()}
        case list():
            return [_plain(item) for item in value]
        case bytes():
            try:
                return value.decode()
            except UnicodeDecodeError:
                return base64.b64encode(value).decode()
        case date() | time():
            return value.isoformat()
        case timedelta():
            return value.total_seconds()
        case Decimal():
            return int(value) if value == value.to_integral_value() else float(value)
        case UUID():
            return str(value)
        case float() if not math.isfinite(value):
            return None
    return value
