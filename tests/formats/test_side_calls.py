"""Guardrails, titles and summaries in a trace are no replies, and replies are none of those."""

import json

import pytest

from support.conversation import at
from support.reading import through_the_pipeline
from support.shapes import said

PROMPT, REPLY = "Where is my order?", "It arrives on Friday."
GUARD = "You are an output guardrail. Check the assistant's last reply for policy violations."
TITLE = "Write a short title for the chat"


def call(system, heard, answer):
    return [{"role": "system", "content": system}] * bool(system) + said(*heard), answer


def turns(calls, inside="nothing", shown=None):
    """`inside` is what holds the calls: nothing, one chain or agent, or an agent for each."""

    def span(id, kind, start, end, parent="", **values):
        attributes = {"openinference.span.kind": kind} | {
            f"{side}.value": value for side, value in values.items() if value
        }
        return {
            "traceId": "a" * 32,
            "spanId": f"{id:016x}",
            "parentSpanId": parent and f"{parent:016x}",
            "startTimeUnixNano": int(at(0, start).timestamp() * 1e9),
            "endTimeUnixNano": int(at(0, end).timestamp() * 1e9),
            "attributes": [{"key": k, "value": {"stringValue": v}} for k, v in attributes.items()],
        }

    kind = inside.upper() if inside in ("chain", "agent") else "UNKNOWN"
    spans = [span(1, kind, 0, 50, input=shown and PROMPT, output=shown)]
    for n, (heard, answer) in enumerate(calls, start=1):
        if inside == "agents":
            spans.append(span(20 + n, "AGENT", 4 * n, 4 * n + 3, 1))
        parent = 20 + n if inside == "agents" else 1
        sides = {"input": heard, "output": {"role": "assistant", "content": answer}}
        sides = {side: json.dumps(value) for side, value in sides.items()}
        spans.append(span(10 + n, "LLM", 4 * n + 1, 4 * n + 2, parent, **sides))
    exchanges, _ = through_the_pipeline([{"resourceSpans": [{"scopeSpans": [{"spans": spans}]}]}])
    return [(x.prompt, x.reply) for x in exchanges]


def side_calls(reply):
    whole = (PROMPT, reply)
    return [
        call(GUARD, whole, "No violation found."),
        call(GUARD, whole, "The reply keeps to the policy."),
        call("Sieh dir die Antwort an.", whole, '{"reasoning": "fine", "is_on_topic": true}'),
        call("Sieh dir die Antwort an.", whole, "safe"),
        call(TITLE, whole, "Order status question"),
        call(TITLE, [PROMPT], "Order status question"),
        call("Summarize this conversation.", whole, "They asked about an order."),
        call(None, [f"### Task:\nGenerate a title for the chat history.\n{PROMPT}"], "Orders"),
    ]


@pytest.mark.parametrize("inside", ["nothing", "chain", "agent", "agents"])
@pytest.mark.parametrize("reply", [REPLY, "Yes."])
def test_a_side_call_after_the_reply_is_no_part_of_it(reply, inside):
    main = call("You are support", [PROMPT], reply)
    for side in side_calls(reply):
        assert turns([main, side], inside) == [(PROMPT, reply)], side


@pytest.mark.parametrize("inside", ["nothing", "chain", "agent", "agents"])
def test_several_side_calls_before_and_after(inside):
    before = call("Determine whether the message is a jailbreak.", [PROMPT], "It is harmless.")
    calls = [before, call("You are support", [PROMPT], REPLY), *side_calls(REPLY)[::4]]
    assert turns(calls, inside) == [(PROMPT, REPLY)]


@pytest.mark.parametrize(
    ("system", "answer"),
    [
        ("You are an output guardrail. Rewrite the reply to be polite.", "On Friday, dear."),
        ("You are support. Mind the guardrails, and give the chat no title.", "On Friday."),
        ("Answer as JSON.", '{"answer": "On Friday.", "escalate": false}'),
    ],
)
def test_a_later_call_that_writes_the_reply_stands(system, answer):
    calls = [call("Draft it.", [PROMPT], REPLY), call(system, (PROMPT, REPLY), answer)]
    assert turns(calls, "chain") == [(PROMPT, answer)]


def test_a_user_may_ask_for_a_title():
    first = call("You are support", [PROMPT], REPLY)
    second = call("You are support", (PROMPT, REPLY, TITLE), "Orders")
    assert turns([first, second]) == [(PROMPT, REPLY), (TITLE, "Orders")]


def test_such_a_call_may_be_the_product():
    title = call(TITLE, [PROMPT], "Orders")
    assert turns([title]) == [(PROMPT, "Orders")]
    calls = [call("Mend the spelling.", [PROMPT], PROMPT), title]
    assert turns(calls, "chain", shown="Orders") == [(PROMPT, "Orders")]
