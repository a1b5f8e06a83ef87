"""The spans of an agent's turn, for evaltap's log and for a tracing tool alike."""

from base64 import b64encode

from google.protobuf.json_format import ParseDict
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from support.conversation import START


def trace_id(number):
    return f"a{number:031x}"


def root_id(number):
    return f"b{number:015x}"


def call_id(number):
    return f"c{number:015x}"


def turn(number, reply="Hello.", session=None):
    """A model call, and then the root span above it. Each turn is a second after the last."""
    shared = {"session.id": session} if session else {}
    call = {
        "openinference.span.kind": "LLM",
        "llm.input_messages.0.message.role": "user",
        "llm.input_messages.0.message.content": f"Question {number}",
        "llm.output_messages.0.message.role": "assistant",
        "llm.output_messages.0.message.content": reply,
    }
    root = {"openinference.span.kind": "AGENT", "input.value": f"Question {number}"}
    start = (int(START.timestamp()) + number) * 10**9
    return [
        {
            "traceId": trace_id(number),
            "spanId": id,
            "parentSpanId": parent,
            "name": attributes["openinference.span.kind"].lower(),
            "startTimeUnixNano": str(start + margin),
            "endTimeUnixNano": str(start + 10**9 - margin),
            "attributes": _pairs(attributes | shared),
        }
        for id, parent, margin, attributes in (
            (call_id(number), root_id(number), 10**8, call),
            (root_id(number), "", 0, root | {"output.value": reply}),
        )
    ]


def as_record(spans, resource=None):
    group = {"resource": {"attributes": _pairs(resource or {})}, "scopeSpans": [{"spans": spans}]}
    return {"resourceSpans": [group]}


def as_protobuf(spans, resource):
    ids = ("traceId", "spanId", "parentSpanId")
    spans = [span | {n: b64encode(bytes.fromhex(span[n])).decode() for n in ids} for span in spans]
    return ParseDict(as_record(spans, resource), ExportTraceServiceRequest()).SerializeToString()


def _pairs(attributes):
    return [{"key": key, "value": {"stringValue": value}} for key, value in attributes.items()]
