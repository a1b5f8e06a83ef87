"""The logs of known tools, each as the mapping that a team could have written for it."""

from evaltap.formats.base import Record
from evaltap.formats.details import DETAILS
from evaltap.formats.events.reading import event_format
from evaltap.formats.paths import MISSING, value_at
from evaltap.formats.usual_names import under_usual_names

_CODEX_LINES = ("session_meta", "response_item", "event_msg", "turn_context", "compacted")
_CLAUDE_BOOKKEEPING = ("summary", "file-history-snapshot", "queue-operation", "custom-title")


def _is_claude_code(record: Record) -> bool:
    is_bookkeeping = record.get("type") in _CLAUDE_BOOKKEEPING
    return "parentUuid" in record or (
        is_bookkeeping and bool(record.keys() & {"leafUuid", "snapshot", "sessionId"})
    )


def _first_message_has(record: Record, key: str) -> bool:
    messages = record.get("messages")
    first = messages[0] if isinstance(messages, list) and messages else None
    return isinstance(first, dict) and key in first


def is_message_with_conversation(record: Record) -> bool:
    is_message = "role" in record and bool(record.keys() & {"content", "text", "tool_calls"})
    return is_message and bool(
        record.get("conversation_id") or under_usual_names(record).get("conversation_id")
    )


CLAUDE_CODE = event_format(
    "claude_code",
    {
        "id": "uuid",
        "parent": "parentUuid | logicalParentUuid",
        "conversation_id": "sessionId",
        "role": "isApiErrorMessage=true ? type | message.model=<synthetic> ? 'system' | type",
        "role.skip": "system, *",
        "message": "message",
        "skip_if": "isSidechain | isMeta | isCompactSummary",
        "error": "isApiErrorMessage",
        "response_id": "message.id",
        "usage": "message.usage",
        "labels.model": "message.model!=<synthetic> ? message.model",
    },
    _is_claude_code,
    columns=(
        *("parentUuid", "uuid", "sessionId", "type", "message", "timestamp", "isSidechain"),
        *("isMeta", "isCompactSummary", "isApiErrorMessage", "logicalParentUuid"),
    ),
)
CODEX = event_format(
    "codex",
    {
        "conversation_id": "type=session_meta ? payload.id",
        "role": "type",
        "role.assistant": "response_item",
        "role.skip": "*",
        "message": "payload",
        "response_id": "payload.info.total_token_usage.total_tokens",
        "usage": "payload.info.last_token_usage",
        "labels.model": "payload.model",
        "error": "payload.type=error ? payload.message",
    },
    lambda record: record.get("type") in _CODEX_LINES and isinstance(record.get("payload"), dict),
    columns=("payload", "type", "timestamp"),
    is_by_log=True,
)
OPENHANDS = event_format(
    "openhands",
    {
        "role": "action=message ? source | source=user ? 'null' "
        "| action=system ? action | action=recall ? action "
        "| action=change_agent_state ? action | action=condensation ? action "
        "| action ? 'assistant' | observation",
        "role.tool": "*",
        "role.skip": "recall, null, agent_state_changed, change_agent_state, condensation",
        "text": "action=message ? args.content | action=system ? args.content "
        "| args.final_thought | action=finish ? message | action=message ? message",
        "call": "action!=finish ? tool_call_metadata.function_name | args.command ? action "
        "| args.path ? action | args.code ? action | args.url ? action",
        "arguments": "args",
        "call_id": "tool_call_metadata.tool_call_id",
        "result": "content",
        "error": "observation=error ? content",
        "response_id": "tool_call_metadata.model_response.id",
        "usage": "tool_call_metadata.model_response.usage",
    },
    lambda record: (
        "source" in record and bool(record.keys() & {"action", "observation"}) and "id" in record
    ),
    columns=(
        *("tool_call_metadata", "id", "timestamp", "source", "action", "observation"),
        *("args", "content", "message"),
    ),
)
ATIF = event_format(
    "atif",
    {
        "events": "steps",
        "role": "source",
        "text": "message",
        "call": "tool_calls",
        "result": "observation.results",
        "usage": "metrics",
        "labels.model": "model_name | agent.model_name",
    },
    lambda record: str(record.get("schema_version")).startswith("ATIF"),
    columns=("schema_version", "session_id", "steps", "agent"),
)
AUTOGEN = event_format(
    "autogen",
    {
        "events": "agent_states.*.message_thread.* | messages",
        "role": "source=user ? source | source=user_proxy ? source | type",
        "role.user": "user_proxy",
        "role.assistant": "TextMessage, MultiModalMessage, StructuredMessage, HandoffMessage, "
        "ToolCallSummaryMessage, ToolCallRequestEvent",
        "role.tool": "ToolCallExecutionEvent",
        "role.skip": "ThoughtEvent, StopMessage, SelectSpeakerEvent, SelectorEvent, "
        "MemoryQueryEvent, UserInputRequestedEvent, ModelClientStreamingChunkEvent",
        "text": "type!=ToolCallRequestEvent ? content",
        "call": "type=ToolCallRequestEvent ? content",
        "result": "type=ToolCallExecutionEvent ? content",
        "usage": "models_usage",
    },
    lambda record: record.get("type") == "TeamState" or _first_message_has(record, "models_usage"),
    columns=("agent_states", "type"),
)
LIBRECHAT = event_format(
    "librechat",
    {
        "events": "messages",
        "conversation_id": "conversationId",
        "id": "messageId",
        "parent": "parentMessageId",
        "role": "isCreatedByUser",
        "role.user": "true",
        "role.assistant": "false",
        "text": "content | text",
        "error": "error",
        "feedback": "feedback.rating",
        "labels.model": "model",
    },
    lambda record: _first_message_has(record, "isCreatedByUser"),
    columns=("conversationId", "messages"),
)
OPEN_WEBUI = event_format(
    "open_webui",
    {
        "events": "chat.history.messages",
        "leaf": "chat.history.currentId",
        "parent": "parentId",
        "role": "role",
        "text": "content",
        "feedback": "annotation.rating",
        "error": "error.content | error",
        "usage": "usage",
        "labels.model": "model",
    },
    lambda record: "chat" in record and value_at(record, "chat.history.messages") is not MISSING,
    columns=("chat", "id", "created_at"),
)
MESSAGE_LINES = event_format(
    "message_lines",
    {"message": ".", "usage": "usage", "labels": "labels", "labels.model": "model"},
    is_message_with_conversation,
    columns=("role", "content", "text", "tool_calls", "tool_call_id", "name", "model", *DETAILS),
)
