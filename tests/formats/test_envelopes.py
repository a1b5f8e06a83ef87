"""What lies around a record, or beside its mapped text, belongs to its turn."""

import pytest
import yaml

from support.conversation import at
from support.reading import previewed, through_the_pipeline, tools
from support.shapes import said
from support.team import LOGS

TURN = {"prompt": "Hi", "reply": "Sorry"}
CALLS = [{"name": "delete_account", "arguments": {}}]
ABOUT = {"timestamp": at(0).isoformat(), "session_id": "s", "status": 502, "feedback": "down"}
TRACE = {"id": "t", "timestamp": at(0).isoformat(), "input": "Hi", "output": "Ho"} | {
    "observations": []
}


def read(*records, ignore=(), **fields):
    return through_the_pipeline(records, fields=fields, ignore=list(ignore))[0]


def as_advised(team, *records):
    team.log(records)
    advice = team.refusal("preview", "logs")
    team.configure(LOGS | yaml.safe_load(advice[advice.rindex("fields:\n") :]))
    return previewed(team, "logs")


@pytest.mark.parametrize(
    "inner",
    [
        TURN,
        {"messages": said("Hi", "Sorry")},
        {"request": {"messages": said("Hi")}, "response": "Sorry"},
        {
            "schemaType": "ModelInvocationLog",
            "input": {"inputBodyJson": {"prompt": "Hi"}},
            "output": {"outputBodyJson": {"generation": "Sorry"}},
        },
    ],
)
def test_an_envelope_gives_any_format_what_it_lacks(inner):
    (x,) = read(ABOUT | {"tool_calls": CALLS, "payload": inner}, record="payload")
    assert (x.conversation_id, x.timestamp, x.feedback) == ("s", at(0), -1)
    assert "502" in x.error
    assert [call.name for call in x.tool_calls] == ["delete_account"]
    assert x.omitted is None


@pytest.mark.parametrize("inner", [{"prompt": "Hi"}, {"request": {"messages": said("Hi")}}])
def test_a_failed_call_may_have_no_reply_and_its_error_outside(inner):
    (x,) = read({"error": "Timeout", "payload": inner}, record="payload")
    assert (x.prompt, x.reply, x.error) == ("Hi", "", "Timeout")


def test_the_record_wins_and_then_the_nearest_envelope():
    inner = TURN | {"thread_id": "own", "ts": at(1).isoformat()}
    record = ABOUT | {"timestamp": "1/2/26", "a": {"feedback": "up", "b": inner}}
    (x,) = read(record, record="a.b")
    assert (x.conversation_id, x.timestamp, x.feedback) == ("own", at(1), 1)
    assert "502" in x.error


def test_an_envelopes_key_can_be_ignored_or_mapped():
    record = ABOUT | {"thumb": None, "payload": TURN}
    (x,) = read(record, ignore=["status"], record="payload", feedback="thumb")
    assert (x.error, x.feedback) == (None, None)


@pytest.mark.parametrize("fields", [{"record": "items.*"}, {}])
def test_an_envelope_of_many_gives_its_end_to_the_last(fields):
    items = [{"prompt": prompt, "reply": "Ho"} for prompt in ("One", "Two")]
    first, last = read(ABOUT | {"id": "e", "items": items}, **fields)
    assert (first.conversation_id, first.timestamp) == ("s", at(0))
    assert (first.error, first.feedback) == (None, None)
    assert (last.prompt, len(last.history), last.feedback, bool(last.error)) == ("Two", 2, -1, True)


def test_an_exports_status_is_no_turns():
    assert read({"status": "error", "items": [TURN]})[0].error is None


def test_an_envelope_names_a_traces_conversation_and_what_is_lost_is_said(team):
    team.log([ABOUT | {"payload": TRACE}])
    team.configure(LOGS | {"fields": {"record": "payload"}})
    assert [x["conversation_id"] for x in previewed(team, "logs")] == ["s"]
    assert "the `error` of an envelope" in team.run("preview", "logs").stderr


def test_an_envelope_keeps_the_events_of_two_conversations_apart():
    records = [
        {
            "session_id": name,
            "events": [{"who": m["role"], "text": m["content"]} for m in said(name, "Ho")],
        }
        for name in ("a", "b")
    ]
    found = read(*records, record="events.*", role="who", text="text")
    assert {(x.conversation_id, x.prompt) for x in found} == {("a", "a"), ("b", "b")}


@pytest.mark.parametrize("content", [{"steps": CALLS}, {"history": said("One", "Two")}])
def test_content_in_an_envelope_is_reported_and_advised(team, content):
    record = content | {"payload": TURN}
    assert f"`{next(iter(content))}`" in read(record, record="payload")[0].omitted
    (x,) = (x for x in as_advised(team, record) if x["prompt"] == "Hi")
    assert x["omitted"] is None
    assert tools(x) == ["delete_account"] or len(x["history"]) == 2


def test_an_error_beside_the_mapped_reply_is_the_turns(team):
    outputs = [
        {"text": "It ships today", "error": None, "tool_calls": CALLS, "id": "m"},
        {"text": "It ships today", "error": "timeout", "tool_calls": CALLS, "id": "m"},
        {"error": "crashed"},
    ]
    found = as_advised(team, *({"input": {"text": "Where?"}, "output": each} for each in outputs))
    assert [x["error"] for x in found] == [None, "timeout", "crashed"]
    assert [tools(x) for x in found] == [["delete_account"], ["delete_account"], []]


def test_the_error_of_an_alternative_that_was_not_taken_is_not_the_turns():
    record = {"q": "Hi", "first": {"error": "timeout"}, "second": {"text": "Ho"}}
    (x,) = read(record, prompt="q", reply="first.text | second.text")
    assert (x.reply, x.error) == ("Ho", None)
