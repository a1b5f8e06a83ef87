"""The spans and log records inside an OTLP export request, whether it is protobuf or JSON."""

import base64
import re
from collections.abc import Iterator
from typing import Any

from evaltap import jsontext
from evaltap.formats.base import PassedOver, Record
from evaltap.formats.details import first
from evaltap.formats.traces.log_records import LogRecord, as_spans
from evaltap.formats.traces.logged import LoggedSpan

_SPAN_KEYS = ("resourceSpans", "resource_spans", "batches")
_LOG_KEYS = ("resourceLogs", "resource_logs")
JSON_KEYS = (*_SPAN_KEYS, *_LOG_KEYS)
_SCOPE_KEYS = ("scopeSpans", "scope_spans", "instrumentationLibrarySpans")


def spans_in(record: Record) -> Iterator[LoggedSpan]:
    if "otlp_protobuf" in record:
        return _from_protobuf(record["otlp_protobuf"])
    if logs := jsontext.parsed(first(record, *_LOG_KEYS)):
        return as_spans(_logs_from_json(logs))
    return _from_json(jsontext.parsed(first(record, *_SPAN_KEYS)) or [])


def _from_json(groups: list[Record]) -> Iterator[LoggedSpan]:
    for group in groups:
        resource = _json_attributes((group.get("resource") or {}).get("attributes"))
        for span in (
            s for scope in _list_in(group, *_SCOPE_KEYS) for s in _list_in(scope, "spans")
        ):
            status, events = span.get("status") or {}, span.get("events") or ()
            failed = status.get("code") in (2, "STATUS_CODE_ERROR")
            yield LoggedSpan(
                _json_id(first(span, "traceId", "trace_id")),
                _json_id(first(span, "spanId", "span_id")),
                _json_id(first(span, "parentSpanId", "parent_span_id")),
                span.get("name") or "",
                int(first(span, "startTimeUnixNano", "start_time_unix_nano") or 0),
                int(first(span, "endTimeUnixNano", "end_time_unix_nano") or 0),
                _json_attributes(_list_in(span, "attributes")),
                [(e.get("name", ""), _json_attributes(e.get("attributes"))) for e in events],
                status.get("message", "") if failed else None,
                bool(first(span, "droppedAttributesCount", "dropped_attributes_count")),
                resource,
            )


def _logs_from_json(groups: list[Record]) -> Iterator[LogRecord]:
    for group in groups:
        resource = _json_attributes((group.get("resource") or {}).get("attributes"))
        for scope in _list_in(group, "scopeLogs", "scope_logs"):
            for log in _list_in(scope, "logRecords", "log_records"):
                logged = int(first(log, "timeUnixNano", "time_unix_nano") or 0)
                seen = int(first(log, "observedTimeUnixNano", "observed_time_unix_nano") or 0)
                yield LogRecord(
                    _json_id(first(log, "traceId", "trace_id")),
                    _json_id(first(log, "spanId", "span_id")),
                    first(log, "eventName", "event_name") or "",
                    logged or seen,
                    _json_value(log.get("body")),
                    _json_attributes(log.get("attributes")),
                    resource,
                )


def _list_in(holder: Record, *names: str) -> list[Record]:
    """OTLP leaves out a list that is empty, so only another in its place shows a loss."""
    if (found := first(holder, *names)) is None:
        for key, value in holder.items():
            if value and isinstance(value, list) and key not in ("events", "links"):
                raise PassedOver(f"it has `{key}` where OTLP has `{names[0]}`")
    return found or []


def _json_id(text: str | None) -> str:
    """OTLP asks for hex, but a stock protobuf library writes base64. All zeros means none."""
    if not text or not text.strip("0"):
        return ""
    return text.lower() if re.fullmatch("[0-9a-fA-F]+", text) else base64.b64decode(text).hex()


def _json_attributes(pairs: list[Record] | None) -> Record:
    pair = next((pair for pair in pairs or () if "value" not in pair and len(pair) > 1), None)
    if pair is not None:
        raise PassedOver(f"the attribute `{pair.get('key')}` has no `value`")
    return {pair["key"]: _json_value(pair.get("value")) for pair in pairs or ()}


def _json_value(value: Record | None) -> Any:
    for kind, held in (value or {}).items():
        if kind.startswith("array"):
            return [_json_value(item) for item in held.get("values") or ()]
        if kind.startswith("kvlist"):
            return _json_attributes(held.get("values"))
        if isinstance(held, dict):
            raise PassedOver(f"an attribute's value is an object under `{kind}`, which OTLP lacks")
        return int(held) if kind.startswith("int") else held
    return None


def _from_protobuf(message: bytes) -> Iterator[LoggedSpan]:
    from google.protobuf.message import DecodeError
    from opentelemetry.proto.trace.v1.trace_pb2 import Status, TracesData

    try:
        groups = TracesData.FromString(message).resource_spans  # an export request has its layout
    except DecodeError:
        groups = None
    # Logs are nested under the same field numbers, so they may parse as spans with no ids.
    scopes = (scope for group in groups or () for scope in group.scope_spans)
    if groups is None or not all(span.trace_id for scope in scopes for span in scope.spans):
        yield from as_spans(_logs_from_protobuf(message))
        return
    for group in groups:
        resource = _attributes(group.resource.attributes)
        for span in (span for scope in group.scope_spans for span in scope.spans):
            yield LoggedSpan(
                span.trace_id.hex(),
                span.span_id.hex(),
                span.parent_span_id.hex() if any(span.parent_span_id) else "",
                span.name,
                span.start_time_unix_nano,
                span.end_time_unix_nano,
                _attributes(span.attributes),
                [(event.name, _attributes(event.attributes)) for event in span.events],
                span.status.message if span.status.code == Status.STATUS_CODE_ERROR else None,
                bool(span.dropped_attributes_count),
                resource,
            )


def _logs_from_protobuf(message: bytes) -> Iterator[LogRecord]:
    from google.protobuf.message import DecodeError
    from opentelemetry.proto.logs.v1.logs_pb2 import LogsData

    try:
        groups = LogsData.FromString(message).resource_logs
    except DecodeError:
        raise PassedOver("it is neither JSON nor an OTLP message of traces or logs") from None
    for group in groups:
        resource = _attributes(group.resource.attributes)
        for log in (log for scope in group.scope_logs for log in scope.log_records):
            yield LogRecord(
                log.trace_id.hex() if any(log.trace_id) else "",
                log.span_id.hex(),
                log.event_name,
                log.time_unix_nano or log.observed_time_unix_nano,
                _value(log.body),
                _attributes(log.attributes),
                resource,
            )


def _attributes(pairs: Any) -> Record:
    return {pair.key: _value(pair.value) for pair in pairs}


def _value(value: Any) -> Any:
    match kind := value.WhichOneof("value"):
        case "array_value":
            return [_value(item) for item in value.array_value.values]
        case "kvlist_value":
            return _attributes(value.kvlist_value.values)
        case None | "bytes_value":
            return None
    return getattr(value, kind)
