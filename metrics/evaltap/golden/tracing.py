"""An agent whose turn is read from its OpenTelemetry spans, as production's is."""

import os
from collections import defaultdict
from collections.abc import Callable
from datetime import UTC, datetime

from opentelemetry import trace
from opentelemetry.context import Context
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.sdk.trace import ReadableSpan, SpanProcessor, TracerProvider

from evaltap import jsontext
from evaltap.awaiting import resolved
from evaltap.errors import Unreachable
from evaltap.formats.assembly import transcripts_of
from evaltap.formats.base import PassedOver
from evaltap.formats.options import ReadOptions
from evaltap.formats.reader import Reader
from evaltap.golden.agents import Agent
from evaltap.golden.request import Request
from evaltap.messages import Message


class _ByTrace(SpanProcessor):
    def __init__(self) -> None:
        self.spans: dict[int, list[ReadableSpan]] = defaultdict(list)

    def on_end(self, span: ReadableSpan) -> None:
        if span.context:
            self.spans[span.context.trace_id].append(span)


def traced(load: Callable[[], Agent]) -> Agent:
    """`load` imports the agent, which may set up a tracer provider of its own."""
    os.environ.setdefault("OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT", "SPAN_ONLY")
    agent = load()
    ended = _ByTrace()
    if not isinstance(provider := trace.get_tracer_provider(), TracerProvider):
        trace.set_tracer_provider(provider := TracerProvider())
    provider.add_span_processor(ended)
    tracer = provider.get_tracer("evaltap")

    def respond(request: Request) -> list[Message]:
        # Our own span gives each trial a trace, and a prompt and reply if no other span has them.
        attributes = {
            "gen_ai.operation.name": "invoke_agent",
            "gen_ai.input.messages": _said("user", request.prompt),
        }
        with tracer.start_as_current_span(
            "invoke_agent evaltap", Context(), attributes=attributes
        ) as span:
            if isinstance(reply := resolved(agent(request)), str):
                span.set_attribute("gen_ai.output.messages", _said("assistant", reply))
        return _messages(ended.spans.pop(span.get_span_context().trace_id, []))

    return respond


def _said(role: str, text: str) -> str:
    return jsontext.dumps([{"role": role, "parts": [{"type": "text", "content": text}]}])


def _messages(spans: list[ReadableSpan]) -> list[Message]:
    if len(spans) < 2:
        raise Unreachable("`eval.spans` is set, but the agent emitted no span; instrument it")
    record = encode_spans(spans).SerializeToString()
    reading = Reader(ReadOptions(format="otlp")).read(record, "", datetime.now(UTC))
    try:
        transcripts = transcripts_of(reading.pieces) if reading.pieces else []
    except PassedOver as error:
        transcripts, reading.reason = [], str(error)
    if not transcripts:
        raise Unreachable(f"the agent's spans cannot be read: {reading.reason}")
    return transcripts[-1].messages
