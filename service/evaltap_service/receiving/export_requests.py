"""Check an OTLP export request, and word the answers, in the encoding that it came in."""

import re
from typing import Any, Literal, NamedTuple

import msgspec
from google.protobuf import json_format
from google.protobuf.message import DecodeError, Message
from google.rpc.status_pb2 import Status  # type: ignore[import-untyped]
from opentelemetry.proto.collector.logs.v1 import logs_service_pb2 as logs
from opentelemetry.proto.collector.trace.v1 import trace_service_pb2 as traces

from evaltap.errors import EvaltapError

Signal = Literal["traces", "logs"]
PROTOBUF, JSON = "application/x-protobuf", "application/json"
_JSON_NESTING = {
    "traces": ("resourceSpans", "scopeSpans", "spans"),
    "logs": ("resourceLogs", "scopeLogs", "logRecords"),
}


class Checked(NamedTuple):
    body: bytes
    """Without what was rejected; empty if that leaves nothing."""
    rejected: int
    """Spans that lack their ids, and so could never be put in a turn."""


def checked(body: bytes, signal: Signal, media_type: str) -> Checked:
    try:
        return (
            _checked_json(body, signal) if media_type == JSON else _checked_protobuf(body, signal)
        )
    except (DecodeError, msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise EvaltapError(
            f"this is no OTLP request of {signal} in {media_type}: {error}"
        ) from None


def acceptance(signal: Signal, rejected: int, media_type: str) -> bytes:
    if signal == "logs":
        return _encoded(logs.ExportLogsServiceResponse(), media_type)
    response = traces.ExportTraceServiceResponse()
    if rejected:
        response.partial_success.rejected_spans = rejected
        response.partial_success.error_message = "a span needs a trace id and a span id"
    return _encoded(response, media_type)


def refusal(message: str, media_type: str) -> bytes:
    return _encoded(Status(message=message), media_type)


def _encoded(message: Message, media_type: str) -> bytes:
    if media_type == JSON:
        return str(json_format.MessageToJson(message, indent=None)).encode()
    return bytes(message.SerializeToString())


def _checked_protobuf(body: bytes, signal: Signal) -> Checked:
    if signal == "logs":
        groups = logs.ExportLogsServiceRequest.FromString(body).resource_logs
        has_any = any(scope.log_records for group in groups for scope in group.scope_logs)
        return Checked(body if has_any else b"", 0)
    request, kept, rejected = traces.ExportTraceServiceRequest.FromString(body), 0, 0
    for scope in (scope for group in request.resource_spans for scope in group.scope_spans):
        spans = enumerate(scope.spans)
        bad = [at for at, span in spans if not (any(span.trace_id) and any(span.span_id))]
        for at in reversed(bad):
            del scope.spans[at]
        kept, rejected = kept + len(scope.spans), rejected + len(bad)
    return Checked(b"" if not kept else request.SerializeToString() if rejected else body, rejected)


def _checked_json(body: bytes, signal: Signal) -> Checked:
    request, kept, rejected = msgspec.json.decode(body, type=dict[str, Any]), 0, 0
    of_groups, of_scopes, of_items = _JSON_NESTING[signal]
    if request and not _objects_under(request, of_groups) and of_groups not in request:
        raise msgspec.DecodeError(f"it has no `{of_groups}`")
    for group in _objects_under(request, of_groups):
        for scope in _objects_under(group, of_scopes):
            items = _objects_under(scope, of_items)
            good = [each for each in items if signal == "logs" or _has_ids(each)]
            kept, rejected = kept + len(good), rejected + len(items) - len(good)
            items[:] = good
    return Checked(
        b"" if not kept else msgspec.json.encode(request) if rejected else body, rejected
    )


def _objects_under(holder: dict[str, Any], key: str) -> list[dict[str, Any]]:
    found = _value_of(holder, key) or []
    if not isinstance(found, list) or not all(isinstance(each, dict) for each in found):
        raise msgspec.DecodeError(f"`{key}` is not a list of objects")
    return found


def _has_ids(span: dict[str, Any]) -> bool:
    return all(str(_value_of(span, key) or "").strip("0") for key in ("traceId", "spanId"))


def _value_of(holder: dict[str, Any], key: str) -> Any:
    """A stock protobuf library may write the field's own name, which the readers take too."""
    return holder.get(key) or holder.get(re.sub("[A-Z]", r"_\g<0>", key).lower())
