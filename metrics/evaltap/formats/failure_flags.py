"""The ways in which a record, a response or a message says that its call failed, besides `error`."""

from typing import Any

from evaltap.formats import notes
from evaltap.formats.base import Record

BLOCKED = "the provider blocked the reply"
FINISH_KEYS = ("finish_reason", "finishReason", "stop_reason", "stopReason")

_BLOCKED = ("filter", "safety", "recitation", "block", "prohibited", "spii", "refusal", "guardrail")
_BROKEN = ("malformed", "unexpected", "failed", "cancelled", "error")
_STATUS_KEYS = ("status", "status_code", "statusCode", "http_status", "response_status")
_FAILED_STATUSES = ("error", "failed", "failure", "timeout", "timed_out")
_TRUE_KEYS = ("is_error", "isError", "has_error", "timed_out")
_MESSAGE_KEYS = ("error_message", "errorMessage", "error_msg", "error_type", "exception")
_KEYS = frozenset((*FINISH_KEYS, *_STATUS_KEYS, *_TRUE_KEYS, *_MESSAGE_KEYS, "success"))


def failure_in(finish_reason: Any) -> str | None:
    reason = str(finish_reason or "").lower()
    if any(word in reason for word in _BLOCKED):
        return f"{BLOCKED} ({reason})"
    if any(word in reason for word in _BROKEN):
        return f"the model call failed ({reason})"
    return None


def failure_flagged_in(record: Record) -> str | None:
    if _KEYS.isdisjoint(record):
        return None
    for key in (*_MESSAGE_KEYS, *_STATUS_KEYS, *_TRUE_KEYS, *FINISH_KEYS):
        if (
            record.get(key)
            and not notes.is_ignored(key)
            and (failure := _failure(key, record[key]))
        ):
            return failure
    if record.get("success") is False and not notes.is_ignored("success"):
        notes.dropped("success", False)  # of the call, or of the task? Only the team knows
    return None


def _failure(key: str, value: Any) -> str | None:
    text = str(value).strip()
    if key in FINISH_KEYS:
        return failure_in(text)
    if key in _STATUS_KEYS and len(text) == 3 and text.isdecimal():
        return f"the call was answered with HTTP {text}" if "400" <= text < "600" else None
    if key in _STATUS_KEYS:
        return f"its `{key}` is {text}" if text.lower() in _FAILED_STATUSES else None
    if key in _TRUE_KEYS:
        return f"its `{key}` is true" if text.lower() in ("true", "1") else None
    return None if text.lower() in ("false", "null", "none", "n/a", "-") else text[:2000]
