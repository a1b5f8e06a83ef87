"""One span, in any of the conventions, boiled down to what a turn needs of it."""

import re
from collections import defaultdict
from collections.abc import Iterable
from typing import Any, Literal

import msgspec

from evaltap import jsontext
from evaltap.formats import notes
from evaltap.formats.base import PassedOver, Record
from evaltap.formats.bodies import trouble_in
from evaltap.formats.details import filled, first
from evaltap.formats.traces import contents
from evaltap.formats.traces.conventions import translated
from evaltap.formats.traces.log_records import DETAILS_EVENT
from evaltap.formats.traces.logged import FEEDBACK, KIND, OMITTED, RETURNED, LoggedSpan
from evaltap.formats.usage import read_usage
from evaltap.messages import Message, as_text

Role = Literal["agent", "workflow", "model", "tool", "guard", "other"]

_ROLES: dict[str, Role] = {
    **dict.fromkeys(("invoke_agent", "agent"), "agent"),
    **dict.fromkeys(("invoke_workflow", "workflow", "chain", "invocation"), "workflow"),
    **dict.fromkeys(("chat", "generate_content", "text_completion", "completion"), "model"),
    **dict.fromkeys(("llm", "call_llm"), "model"),
    **dict.fromkeys(("execute_tool", "tool", "retrieval", "retriever"), "tool"),
    **dict.fromkeys(("guardrail", "apply_guardrail", "evaluator"), "guard"),
}
_UNGRADED_KINDS = (*("unknown", "embedding", "reranker", "prompt", "parser"),)
_HOLDS_MESSAGES = re.compile(
    r"llm\.(in|out)put_messages|ai\.(prompt|response\.text)|mlflow\.spanIn"
)
_TOKEN_COUNT = re.compile(r"(?:gen_ai\.usage|llm\.token_count|llm\.usage)\.([\w.]+)")
_TOOL_NAME_KEYS = ("gen_ai.tool.name", "tool.name")
_ROLE_KEYS = (
    KIND,
    "gen_ai.operation.name",
    "traceloop.span.kind",
    "llm.request.type",
)
_CONVERSATION_KEYS = (
    "gen_ai.conversation.id",
    "session.id",
    "gcp.vertex.agent.session_id",
    "traceloop.association.properties.session_id",
    "ai.settings.context.sessionId",
)
_LABEL_KEYS = {
    "model": ("gen_ai.response.model", "gen_ai.request.model", "llm.model_name"),
    "agent": ("gen_ai.agent.name", "agent.name"),
    "agent_version": ("gen_ai.agent.version",),
    "service_name": ("service.name",),
    "service_version": ("service.version",),
    "environment": ("deployment.environment.name", "deployment.environment"),
}
_HIDDEN = {
    "__REDACTED__": "OpenInference hid the content: unset the OPENINFERENCE_HIDE_* variables",
    "[REDACTED]": "Strands redacted the content: take `gen_ai_unredacted_attributes` out of "
    "OTEL_SEMCONV_STABILITY_OPT_IN",
}


class Span(msgspec.Struct, omit_defaults=True, eq=False):
    id: str
    parent: str
    start: int
    end: int
    role: Role = "other"
    name: str = ""
    """A tool's or an agent's."""
    inputs: list[Message] = []
    outputs: list[Message] = []
    """For a tool, its result."""
    arguments: Any = None
    call_id: str | None = None
    """A tool call's id, or a model's response's."""
    error: str | None = None
    omitted: str | None = None
    usage: Record | None = None
    labels: Record = {}
    conversation: str | None = None
    feedback: float | None = None
    returned: Any = None
    """The output in a record that ends a span, and does not say what kind of span that is."""
    is_running: bool = False
    is_fragment: bool = False
    with_whole_trace: bool = False


def read_span(logged: LoggedSpan) -> Span:
    """Never raises: a record holds many traces, and one odd span must not cost the others."""
    span = Span(logged.id, logged.parent, logged.start, logged.end, is_running=logged.is_running)
    span.is_fragment, span.with_whole_trace = bool(logged.fragment), logged.with_whole_trace
    with notes.Notes() as noted:
        try:
            _fill(span, logged)
        except (PassedOver, LookupError, TypeError, AttributeError, ValueError) as error:
            span.omitted = span.omitted or f"the span `{logged.name}` cannot be read: {error}"
    span.omitted = span.omitted or noted.omission
    return span


def merged(fragments: Iterable[Span]) -> list[Span]:
    """One span for each id. Its own record, if that has come, says where it lies in the trace."""
    by_id: dict[str, list[Span]] = defaultdict(list)
    for fragment in sorted(fragments, key=lambda each: (each.is_fragment, each.start)):
        by_id[fragment.id].append(fragment)
    for span, *rest in by_id.values():
        if span.is_fragment or not span.inputs:
            span.inputs = [message for each in (span, *rest) for message in each.inputs]
        for other in rest:
            span.end, span.labels = max(span.end, other.end), other.labels | span.labels
            for name in ("outputs", "arguments", "error", "omitted", "usage", "conversation"):
                setattr(span, name, getattr(span, name) or getattr(other, name))
            if span.is_running and other.role == "other":
                _end_with(span, other.returned)
    return [span for span, *_ in by_id.values()]


def _end_with(span: Span, returned: Any) -> None:
    span.is_running = False
    if span.role != "other":
        _, span.outputs = (
            contents.of_tool({"output.value": returned}, [], span.error)
            if span.role == "tool"
            else contents.of_conversation({"output.value": returned}, [], span.role == "model")
        )


def _fill(span: Span, logged: LoggedSpan) -> None:
    attributes = translated(logged.attributes)
    for name, more in logged.events:
        if name == DETAILS_EVENT:
            attributes = attributes | more
    span.role = _role(logged.name, attributes)
    span.conversation = as_text(first(attributes, *_CONVERSATION_KEYS)) or None
    span.feedback = attributes.get(FEEDBACK)
    if span.role in ("other", "guard"):
        span.returned = attributes.get(RETURNED)
        return
    attributes = attributes | contents.decoded(attributes)
    known = logged.resource | attributes
    span.labels = filled(**{label: first(known, *keys) for label, keys in _LABEL_KEYS.items()})
    name_keys = _TOOL_NAME_KEYS if span.role == "tool" else _LABEL_KEYS["agent"]
    span.name = as_text(first(attributes, *name_keys) or logged.name.split(" ", 1)[-1])
    if span.role == "tool" and not span.name:
        raise PassedOver("it is a tool's, and has no name")
    span.error = _failure(logged, attributes)
    span.omitted = _omission(logged, attributes)
    _add_content(span, attributes, logged.events)


def _role(name: str, attributes: Record) -> Role:
    if "(merged" in name + as_text(attributes.get("gen_ai.tool.name")):
        return "other"  # ADK's summary of parallel calls, each of which has its own span
    kinds = [as_text(attributes[key]).lower() for key in _ROLE_KEYS if attributes.get(key)]
    if not kinds and any(
        key.startswith(("gen_ai.prompt.", "gen_ai.input.mess")) for key in attributes
    ):
        return "model"
    adk_name = name.split(" ")[0] if name.startswith(("call_llm", "invocation")) else ""
    if role := next((_ROLES[kind] for kind in (*kinds, adk_name) if kind in _ROLES), None):
        return role
    if (kind := attributes.get(KIND)) and as_text(kind).lower() not in _UNGRADED_KINDS:
        notes.unread("span type", kind)
    if not kinds:
        for key in filter(_HOLDS_MESSAGES.match, attributes):
            notes.unread("key", key)
    return "tool" if first(attributes, *_TOOL_NAME_KEYS) else "other"


def _add_content(span: Span, attributes: Record, events: list[tuple[str, Record]]) -> None:
    if span.role == "tool":
        span.call_id = as_text(first(attributes, "gen_ai.tool.call.id", "tool.id")) or None
        span.arguments, span.outputs = contents.of_tool(attributes, events, span.error)
        return
    span.inputs, span.outputs = contents.of_conversation(attributes, events, span.role == "model")
    if span.role != "model":
        return
    span.call_id = as_text(attributes.get("gen_ai.response.id")) or None
    reasons = first(
        attributes, "gen_ai.response.finish_reasons", "gen_ai.completion.0.finish_reason"
    )
    span.error = span.error or trouble_in(as_text(reasons).strip('["]').lower(), span.outputs)
    counts = {
        m[1]: count for key, count in attributes.items() if (m := _TOKEN_COUNT.fullmatch(key))
    }
    span.usage = read_usage(counts, includes_cache=True)


def _failure(logged: LoggedSpan, attributes: Record) -> str | None:
    flagged = attributes.get("error.type") or attributes.get("gen_ai.tool.status") == "error"
    if logged.failure is None and not flagged:
        return None
    raised = (more.get("exception.message") for name, more in logged.events if name == "exception")
    return as_text(
        logged.failure or next(raised, None) or attributes.get("error.type") or contents.FAILED
    )


def _omission(logged: LoggedSpan, attributes: Record) -> str | None:
    if OMITTED in attributes:
        return str(attributes[OMITTED])
    everything = [
        *attributes.items(),
        *(item for _, more in logged.events for item in more.items()),
    ]
    for key, value in everything:
        if isinstance(value, str) and value in _HIDDEN and re.search("content|mess|put\\.val", key):
            return _HIDDEN[value]
        if key in contents.JSON_KEYS and isinstance(value, str) and jsontext.parsed(value) is value:
            return f"`{key}` was cut short: raise OTEL_ATTRIBUTE_VALUE_LENGTH_LIMIT"
        if key.endswith(".messages_ref") and key.removesuffix("_ref") not in attributes:
            return (
                "the messages were offloaded to storage: read `completions_view`, or set "
                f"{contents.CAPTURE_SETTING}"
            )
    if logged.dropped_attributes and any(re.search(r"\.\d+\.", key) for key in attributes):
        return "some of the span's attributes were dropped: raise OTEL_SPAN_ATTRIBUTE_COUNT_LIMIT"
    return None
