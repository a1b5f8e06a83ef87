"""Small logs that are easy to read wrongly, each with its right reading."""

from pathlib import Path

import pytest

from support.reading import previewed

INTERRUPTED = "the user interrupted the turn"
RIGHT = {
    "asked-for-an-error-page.jsonl": [{"error": None}],
    "claude-code-errors.jsonl": [
        {"error": INTERRUPTED},
        {"reply": "", "error": "API Error: 529 overloaded"},
        {"reply": "ok", "error": None},
    ],
    "claude-code-exit.jsonl": [
        {"prompt": "one", "reply": "r1", "model": "claude-sonnet-4-5"},
        {"prompt": "two"},
    ],
    "codex-interrupted.jsonl": [{"error": INTERRUPTED}],
    "codex-repeated-count.jsonl": [{"prompt": "fix"}, {"input_tokens": 100}],
    "flagged-calls.jsonl": [{"failed": 2}],
    "flagged-message.jsonl": [{"failed": 1}],
    "guardrail-after.jsonl": [{"reply": "Refunded"}],
    "guardrail-before.jsonl": [{"reply": "Refunded"}],
    "guardrail-beside.jsonl": [{"reply": "Refunded"}],
    "librechat-error.json": [{"reply": "", "error": "Something went wrong"}, {"reply": "Ans"}],
    "open-webui-calls.json": [
        {"reply": "Ans"},
        {"reply": "Deleted", "calls": [("delete_user", "ok")]},
    ],
    "openhands-own-command.json": [{"reply": "sure", "calls": [], "error": None}],
    "turns-in-one-second.jsonl": [{"reply": "the password is x"}, {"error": None}],
}


def facts(x):
    calls = x["tool_calls"]
    about_calls = {
        "calls": [(call["name"], call["result"]) for call in calls],
        "failed": sum(bool(call.get("error")) for call in calls),
    }
    return x | x["labels"] | (x["usage"] or {}) | about_calls


@pytest.mark.parametrize("name", RIGHT)
def test_it_is_read_rightly(team, name):
    read = map(facts, previewed(team, Path(__file__).with_name("misread") / name))
    found = [{key: x[key] for key in right} for x, right in zip(read, RIGHT[name], strict=True)]
    assert found == RIGHT[name]


def test_a_whole_number_is_one_id_however_it_is_written_and_false_is_a_thumb_down(team):
    turns = [
        {"conversation_id": id, "prompt": f"p{id}", "reply": "r", "feedback": False}
        for id in (7, 7.0)
    ]
    read = previewed(team, team.log(turns))
    assert [(x["conversation_id"], x["feedback"]) for x in read] == [("7", -1)] * 2


@pytest.mark.parametrize(
    ("record", "advice"),
    [
        (
            {
                "customer_msg": "Where is it now?",
                "agent_thought": "I should look first",
                "agent_msg": "It ships this week.",
            },
            'reply: "agent_msg"',
        ),
        ({"question": "Capital?", "answer": "Gold", "prediction": "Mine"}, 'reply: "prediction"'),
        ({"ticket": "A", "kind": "customer", "body": "refund?"}, 'conversation_id: "ticket"'),
    ],
)
def test_advice_picks_what_the_agent_said_and_keeps_customers_apart(team, record, advice):
    assert advice in team.refusal("preview", team.log([record]))


@pytest.mark.parametrize(
    "flag", [{"status": "timeout"}, {"exception": "Lost"}, {"status_code": 500}, {"ok": False}]
)
def test_a_call_is_failed_by_any_flag_that_would_fail_a_turn(team, flag):
    record = {
        "prompt": "Pay",
        "reply": "Paid",
        "tool_calls": [{"name": "pay", "arguments": {}} | flag],
    }
    assert [facts(x)["failed"] for x in previewed(team, team.log([record]))] == [1]


def test_an_empty_error_is_none_and_a_gateway_s_words_are_one(team):
    fine = {"prompt": "a", "reply": "fine", "error": {"code": None, "message": None}}
    read = previewed(team, team.log([fine, {"prompt": "b", "reply": "Bad Gateway"}]))
    assert [(x["reply"], bool(x["error"])) for x in read] == [("fine", False), ("", True)]


def test_events_of_one_second_are_ordered_by_ids_that_count_up(team):
    said = [(1, "user", "q1"), (2, "assistant", "a1"), (3, "user", "q2"), (4, "assistant", "a2")]
    about = {"conversation_id": "c", "timestamp": "2026-03-02T09:00:00Z"}
    log = team.log(
        {"id": id, "role": role, "content": text} | about for id, role, text in said[::-1]
    )
    assert [(x["prompt"], x["reply"]) for x in previewed(team, log)] == [("q1", "a1"), ("q2", "a2")]


def test_a_prefill_is_the_start_of_the_reply(team):
    asked = [{"role": "user", "content": "As JSON"}, {"role": "assistant", "content": "{"}]
    answer = {
        "type": "message",
        "role": "assistant",
        "content": [{"type": "text", "text": '"a":1}'}],
    }
    (x,) = previewed(team, team.log([{"request": {"messages": asked}, "response": answer}]))
    assert x["reply"] == '{"a":1}'
