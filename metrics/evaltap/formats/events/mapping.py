"""Read one event of a log by a mapping, which a team writes in `fields` or a known tool comes with."""

from collections.abc import Iterator, Mapping
from typing import Any

import msgspec

from evaltap import jsontext
from evaltap.formats import notes
from evaltap.formats.base import Record
from evaltap.formats.chat import read_message
from evaltap.formats.details import DETAILS, failure_of_a_tool, filled, read_details, read_error
from evaltap.formats.events.failures import failure_of_the_reply, failure_of_the_tool
from evaltap.formats.meaning import interpreted
from evaltap.formats.parts import read_call, read_result
from evaltap.formats.paths import MISSING, value_at
from evaltap.formats.trace_ids import TRACE_KEYS
from evaltap.messages import Message, ToolRequest, as_text

EVENT_FIELDS = (
    *("events", "role", "text", "message", "call", "arguments", "call_id", "result"),
    *("parent", "leaf", "skip_if", "response_id"),
)
ROLES = ("user", "assistant", "tool", "system", "skip")
"""`role.user` and its like list the log's own values for each. `*` stands for every other value."""

USUAL_ROLES = {
    **dict.fromkeys(("user", "human", "customer", "visitor"), "user"),
    **dict.fromkeys(("assistant", "ai", "agent", "bot", "model", "chatbot"), "assistant"),
    **dict.fromkeys(("tool", "function", "tool_result"), "tool"),
    **dict.fromkeys(("system", "developer"), "system"),
    **dict.fromkeys(("tool_call", "tool_use", "function_call"), "assistant"),
}


_CALL_IDS = ("call_id", "source_call_id", "tool_call_id")


class Event(msgspec.Struct, omit_defaults=True):
    messages: list[Message] = []
    id: str = ""
    parent: str | None = None
    """None if the log has no tree. Empty for a root."""
    response_id: str = ""
    """Equal for the events of one model call, each of which may repeat its usage."""
    details: Record = {}


class EventMapping:
    def __init__(self, fields: Mapping[str, str], is_by_log: bool = False) -> None:
        self._fields, self.is_by_log = fields, is_by_log
        self._roles = USUAL_ROLES | {
            value.strip().lower(): role
            for role in ROLES
            for value in fields.get(f"role.{role}", "").split(",")
            if value.strip()
        }
        names = (*DETAILS, *TRACE_KEYS)
        self._details = [(n, path) for n, path in fields.items() if n.partition(".")[0] in names]

    def has(self, name: str) -> bool:
        return name in self._fields

    def value(self, record: Any, name: str) -> Any:
        if (path := self._fields.get(name)) is None:
            return None
        return None if (value := value_at(record, path)) is MISSING else value

    def event(self, record: Record) -> Event:
        details = self.details(record)
        event = Event(id=as_text(details.pop("id", None)), details=details)
        if self.has("parent"):
            event.parent = as_text(self.value(record, "parent"))
        if self.value(record, "skip_if") not in (None, False, "", "false", "False"):
            return event
        event.response_id = as_text(self.value(record, "response_id"))
        event.messages = interpreted(list(self._messages(record, details)))
        if details.get("error") == "true" and [m.role for m in event.messages] == ["assistant"]:
            # With only a flag for the error, the message is its text, and no reply.
            details["error"] = event.messages.pop().content or "true"
        return event

    def details(self, record: Record) -> Record:
        """The mapped ones, and an id or a time under its usual name."""
        mapped: Record = {}
        for name, path in self._details:
            group, dot, key = name.partition(".")
            if (value := value_at(record, path)) is not MISSING:
                mapped[group] = mapped.get(group, {}) | {key: value} if dot else value
        unmapped = {k: v for k, v in record.items() if not isinstance(v, dict | list)}
        return read_details(unmapped | mapped)

    def _messages(self, record: Record, details: Record) -> Iterator[Message]:
        if self.has("role"):
            logged = as_text(self.value(record, "role"))
            role = self._roles.get(logged.strip().lower()) or self._roles.get("*")
            if role is None:
                notes.unread("role", logged)
            if role in (None, "skip"):
                return
        else:
            role = None
        message = jsontext.parsed(self.value(record, "message"))
        if isinstance(message, dict):
            yield from self._flagged(list(read_message(message, role)), record, details)
        elif role == "tool":
            error = read_error(details.pop("error", None))
            failure = error or failure_of_the_tool(record, self._fields, is_result=True)
            yield from self._results(record, failure, is_own=True)
        elif role:
            yield from self._said(record, role, details)

    def _flagged(self, messages: list[Message], record: Record, details: Record) -> list[Message]:
        """A whole message, with the failure that is logged beside it."""
        if [message.role for message in messages] == ["tool"] and not messages[0].error:
            if failure := failure_of_the_tool(record, self._fields, is_result=True):
                error = read_result(messages[0].content, None, None, failure).error
                return [msgspec.structs.replace(messages[0], error=error)]
        elif any(message.role == "assistant" for message in messages):
            self._add_failure_of_the_reply(record, details)
        return messages

    def _add_failure_of_the_reply(self, record: Record, details: Record) -> None:
        if "error" not in details:
            details |= filled(error=failure_of_the_reply(record, self._fields))

    def _said(self, record: Record, role: str, details: Record) -> Iterator[Message]:
        text, calls = self.value(record, "text"), self._calls(record)
        results: list[Message] = []
        if role == "assistant":
            # Beside several calls, a flag does not say which of them failed.
            failure = len(calls) == 1 and failure_of_the_tool(record, self._fields, is_result=False)
            results = list(self._results(record, failure, is_own=False))
            if not calls:
                self._add_failure_of_the_reply(record, details)
        if calls:
            said = "".join(m.content for m in read_message({"role": role, "content": text}))
            yield Message("assistant", said, calls)
        elif text not in (None, "", []):
            yield from read_message({"role": role, "content": text})
        elif text is None and not (results or details.get("error")) and role != "system":
            notes.unread_path(self._fields.get("text", "text"))
        yield from results

    def _calls(self, record: Record) -> list[ToolRequest]:
        """`call` leads to a tool's name, or to whole calls."""
        logged = jsontext.parsed(self.value(record, "call"))
        if isinstance(logged, str) and logged:
            given = {name: self.value(record, name) for name in ("arguments", "call_id")}
            logged = {"name": logged, "arguments": given["arguments"], "id": given["call_id"]}
        listed = logged if isinstance(logged, list) else [logged] if logged else []
        return [r for call in listed for r in read_call(call) if isinstance(r, ToolRequest)]

    def _results(self, record: Record, error: str | bool, *, is_own: bool) -> Iterator[Message]:
        """`is_own` says that the event is nothing but a tool's result."""
        result = self.value(record, "result")
        if _are_whole_results(result):
            for each in result:
                failed = failure_of_a_tool(each) or (len(result) == 1 and error)
                yield read_result(each.get("content"), _call_id_of(each), each.get("name"), failed)
        elif result not in (None, "", []) or is_own or error:
            result = self.value(record, "text") if is_own and result in (None, "") else result
            name = self.value(record, "call")
            named = name if isinstance(name, str) else None
            yield read_result(result, self.value(record, "call_id"), named, error)


def _are_whole_results(value: Any) -> bool:
    return bool(value and isinstance(value, list)) and all(
        isinstance(each, dict) and "content" in each and each.keys() & {*_CALL_IDS}
        for each in value
    )


def _call_id_of(result: Record) -> Any:
    return next((result[key] for key in _CALL_IDS if key in result), None)
