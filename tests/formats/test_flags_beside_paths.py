"""A failure that is logged beside a mapped path is read."""

import pytest

from support.conversation import at
from support.reading import through_the_pipeline

FIELDS = {
    "conversation_id": "ticket",
    "role": "kind",
    "text": "body.text",
    "call": "tool.name",
    "arguments": "tool.input",
    "call_id": "tool.id",
    "result": "tool.output",
}
CALL = {"name": "refund", "input": {}, "id": "1"}
ASKED = {"kind": "user", "body": {"text": "Refund it"}}
CALLED = {"kind": "bot", "tool": CALL}
ANSWERED = {"kind": "bot", "body": {"text": "Done"}}
FAILURES = [
    {"error": "declined"},
    {"error": {"message": "declined"}},
    {"output": "declined", "status": "error"},
    {"output": "declined", "is_error": True},
    {"output": "declined", "success": False},
]


def exchange(*events, fields=FIELDS, **options):
    records = [{"ticket": "a", "ts": at(0, n).isoformat()} | each for n, each in enumerate(events)]
    (found,), _ = through_the_pipeline(records, fields=fields, **options)
    return found


def errors(*events, **options):
    found = exchange(ASKED, *events, ANSWERED, **options)
    assert (found.reply, found.error, found.omitted) == ("Done", None, None)
    return [call.error for call in found.tool_calls]


@pytest.mark.parametrize(
    "result", ["tool.output", "tool.value | tool.output", "tool ? tool.output"]
)
@pytest.mark.parametrize("failure", FAILURES)
def test_a_flag_beside_a_result_fails_the_call(failure, result):
    fields = FIELDS | {"result": result}
    assert errors(CALLED, {"kind": "tool", "tool": failure}, fields=fields) == ["declined"]
    assert errors({"kind": "bot", "tool": CALL | failure}, fields=fields) == ["declined"]


@pytest.mark.parametrize("flag", [{"ok": False}, {"error": {"message": "declined"}}])
def test_a_flag_further_out_fails_the_call(flag):
    assert errors(CALLED, {"kind": "tool", "tool": {"output": "declined"}} | flag) == ["declined"]


@pytest.mark.parametrize(
    "fine",
    [{"status": "ok"}, {"error": None}, {"is_error": False}, {"input": {"status": "error"}}],
)
def test_other_values_fail_nothing(fine):
    assert errors(CALLED, {"kind": "tool", "tool": {"output": "sent"} | fine}) == [None]
    assert errors({"kind": "bot", "tool": CALL | {"output": "sent"} | fine}) == [None]


def test_an_ignored_key_is_no_flag():
    result = {"kind": "tool", "tool": {"output": "sent", "status": "failed"}}
    assert errors(CALLED, result, ignore=["status"]) == [None]


@pytest.mark.parametrize("flag", [{"error": "timeout"}, {"status": 502}])
def test_a_flag_beside_a_reply_fails_the_turn(flag):
    assert exchange(ASKED, {"kind": "bot", "body": {"text": "Sorry"} | flag}).error


def test_a_flag_beside_a_whole_message_is_read():
    def event(role, content, flags=None, **more):
        return {"data": {"message": {"role": role, "content": content} | more} | (flags or {})}

    found = exchange(
        event("user", "Refund it"),
        event("assistant", "", tool_calls=[{"id": "1", "function": {"name": "refund"}}]),
        event("tool", "declined", {"is_error": True}, tool_call_id="1"),
        event("assistant", "Sorry", {"error": "timeout"}),
        fields={"conversation_id": "ticket", "message": "data.message"},
    )
    assert (found.tool_calls[0].error, found.error) == ("declined", "timeout")


def test_of_a_choice_of_paths_only_the_one_taken_has_a_say():
    fields = {"prompt": "q", "reply": "main.text | spare.text"}
    failed = {"q": "Hi", "main": {"error": "timeout"}}
    assert exchange(failed | {"spare": {"text": "Hello"}}, fields=fields).error is None
    assert exchange(failed, fields=fields).error == "timeout"
    assert exchange({"q": "Hi", "main": {"text": "Sorry", "status": 502}}, fields=fields).error
