"""A Pydantic AI agent that exports its traces with OpenTelemetry's SDK. It runs in `loggers`.

Its arguments are a folder, the endpoint and the token. It holds a conversation for each line of input.
"""

import os
import sys

import short_story as story
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor
from opentelemetry.trace import set_tracer_provider
from pydantic_ai import Agent, Tool, ToolFailed
from pydantic_ai.models.openai import OpenAIChatModel

os.environ |= {
    "OTEL_EXPORTER_OTLP_ENDPOINT": sys.argv[2],
    "OTEL_EXPORTER_OTLP_HEADERS": f"Authorization=Bearer%20{sys.argv[3]}",
    "OTEL_EXPORTER_OTLP_COMPRESSION": "gzip",
    "OTEL_EXPORTER_OTLP_TIMEOUT": "120",
}
set_tracer_provider(provider := TracerProvider())
provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter(), max_export_batch_size=3))
Agent.instrument_all()


def cancel_plan(plan: str) -> dict:
    """Cancel a plan."""
    raise ToolFailed(story.FAILURE)


agent = Agent(OpenAIChatModel(story.MODEL), tools=[Tool(story.get_offer), Tool(cancel_plan)])
for line in sys.stdin:
    messages = []
    for prompt in story.PROMPTS:
        result = agent.run_sync(prompt, message_history=messages, conversation_id=line.strip())
        messages = result.all_messages()
    print("held", flush=True)
provider.force_flush(200_000)
