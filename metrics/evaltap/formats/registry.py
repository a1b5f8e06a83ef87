"""Every format, in the order in which `format: auto` tries them: the most particular first."""

from evaltap.formats.adk_events import ADK_EVENTS
from evaltap.formats.base import Format
from evaltap.formats.batches import BATCH
from evaltap.formats.clouds import APIM, BEDROCK, VERTEX_BATCH
from evaltap.formats.completions_view import COMPLETIONS_VIEW
from evaltap.formats.eval_tables import DEEPEVAL, RAGAS
from evaltap.formats.events.tools import (
    ATIF,
    AUTOGEN,
    CLAUDE_CODE,
    CODEX,
    LIBRECHAT,
    MESSAGE_LINES,
    OPEN_WEBUI,
    OPENHANDS,
)
from evaltap.formats.frameworks import AG_UI, PYDANTIC_AI, SHAREGPT
from evaltap.formats.model_calls import LITELLM, PAIR, VERTEX
from evaltap.formats.plain import FLAT, MESSAGES
from evaltap.formats.traces.jaeger import JAEGER
from evaltap.formats.traces.langfuse import LANGFUSE
from evaltap.formats.traces.langsmith import LANGSMITH
from evaltap.formats.traces.mlflow import MLFLOW
from evaltap.formats.traces.openai_agents import OPENAI_AGENTS
from evaltap.formats.traces.otlp import OTLP
from evaltap.formats.traces.phoenix import PHOENIX

FORMATS: dict[str, Format] = {
    format.name: format
    for format in (
        *(LITELLM, OTLP, ADK_EVENTS, COMPLETIONS_VIEW, VERTEX, VERTEX_BATCH, BEDROCK, MLFLOW, PAIR),
        *(CLAUDE_CODE, CODEX, AG_UI, PYDANTIC_AI, LIBRECHAT, AUTOGEN, MESSAGES, FLAT),
        # A record with `messages` or a `prompt` is ours, whatever else it has.
        *(APIM, OPENAI_AGENTS, LANGSMITH, PHOENIX, LANGFUSE, SHAREGPT, RAGAS, DEEPEVAL),
        *(JAEGER, BATCH, ATIF, OPEN_WEBUI, OPENHANDS, MESSAGE_LINES),
    )
}
