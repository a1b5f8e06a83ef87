"""A turn in a trace has one reply and the tokens of all its calls, whichever stages led to it."""

import json

import pytest

from support.conversation import at
from support.reading import through_the_pipeline

PROMPT, REPLY = "Can I get a refund for my shoes?", "Returns are open for 30 days."
AGENT, GUARD = "You are support.", "You are a safety classifier."
REWRITE = "Rewrite the user's question as a search query."
SHORT = ["Yes.", "No", "OK", "42", '{"approved": true, "reason": "within 30 days"}']
ROOTS = ["UNKNOWN", "CHAIN", "AGENT"]
PREPARATIONS = [
    (REWRITE, "shoe return window"),
    (REWRITE, "Find the return window for shoes."),
    ("Classify the intent of the message.", "refund"),
    ("You are a router. Pick the team.", '{"route": "billing"}'),
    ("Given the chat, formulate a standalone question.", "Are shoes refundable?"),
    ("Wähle das Team.", "refund"),
]
TRANSFER = {
    "role": "assistant",
    "tool_calls": [{"id": "c", "function": {"name": "transfer_to_billing", "arguments": "{}"}}],
}
TRANSFERRED = {"role": "tool", "tool_call_id": "c", "content": "done"}


def span(id, kind, start, end, parent=1, attributes=None):
    attributes = {"openinference.span.kind": kind} | (attributes or {})
    return {
        "traceId": "a" * 32,
        "spanId": f"{id:016x}",
        "parentSpanId": f"{parent:016x}" if parent else "",
        "startTimeUnixNano": int(at(0, start).timestamp() * 1e9),
        "endTimeUnixNano": int(at(0, end).timestamp() * 1e9),
        "attributes": [{"key": k, "value": {"stringValue": v}} for k, v in attributes.items()],
    }


def call(start, system, prompt, answer, *, then=(), parent=1, end=None):
    """It takes a second and 100 tokens. With no answer, it fails."""
    heard = [{"role": "system", "content": system}, {"role": "user", "content": prompt}, *then]
    said = answer if isinstance(answer, dict) else {"role": "assistant", "content": answer}
    outcome = {"output.value": json.dumps(said), "llm.token_count.prompt": "100"}
    attributes = {"input.value": json.dumps(heard)} | (outcome if answer else {"error.type": "500"})
    return span(100 + start, "LLM", start, end or start + 1, parent, attributes)


def exchanges(*spans, root="UNKNOWN"):
    spans = [span(1, root, 0, 50, parent=None), *spans]
    return through_the_pipeline([{"resourceSpans": [{"scopeSpans": [{"spans": spans}]}]}])[0]


def turns(*spans, root="UNKNOWN"):
    return [(x.prompt, x.reply, x.usage.input_tokens) for x in exchanges(*spans, root=root)]


@pytest.mark.parametrize("root", ROOTS)
@pytest.mark.parametrize("system", ["You are the billing agent.", "You are a claims evaluator."])
def test_a_short_answer_after_a_hand_off_is_the_reply(system, root):
    triage = call(1, "You are a triage agent.", PROMPT, TRANSFER)
    for reply in [*SHORT, "Safe."]:
        billing = call(2, system, PROMPT, reply, then=[TRANSFER, TRANSFERRED])
        assert turns(triage, billing, root=root) == [(PROMPT, reply, 200)]


@pytest.mark.parametrize("root", ROOTS)
def test_a_guardrail_that_sees_the_tool_steps_is_still_no_reply(root):
    steps = [TRANSFER, TRANSFERRED]
    agent = call(1, AGENT, PROMPT, TRANSFER), call(2, AGENT, PROMPT, REPLY, then=steps)
    for seen in (steps, [*steps, {"role": "assistant", "content": REPLY}]):
        guard = call(3, GUARD, PROMPT, "OK", then=seen)
        assert turns(*agent, guard, root=root) == [(PROMPT, REPLY, 300)]


@pytest.mark.parametrize("root", ROOTS)
@pytest.mark.parametrize(("system", "said"), PREPARATIONS)
def test_a_call_that_prepares_the_answer_is_part_of_its_turn(system, said, root):
    first = call(1, system, PROMPT, said)
    for reply in [REPLY, *SHORT]:
        assert turns(first, call(2, AGENT, PROMPT, reply), root=root) == [(PROMPT, reply, 200)]
    (failed,) = exchanges(first, call(2, AGENT, PROMPT, None), root=root)
    assert (failed.reply, failed.error) == ("", "500")
    (recovered,) = exchanges(
        call(1, system, PROMPT, None), call(2, AGENT, PROMPT, REPLY), root=root
    )
    assert (recovered.reply, recovered.error) == (REPLY, None)


@pytest.mark.parametrize("root", ROOTS)
@pytest.mark.parametrize("given", ["my shoes", f"Context: 30 days.\nQuestion: {PROMPT}"])
def test_the_prompt_is_the_users_where_the_agent_is_given_another(given, root):
    calls = call(1, REWRITE, PROMPT, "my shoes"), call(2, AGENT, given, "No.")
    assert turns(*calls, root=root) == [(PROMPT, "No.", 200)]


@pytest.mark.parametrize("root", ROOTS)
@pytest.mark.parametrize("said", ["safe", "No", '{"is_on_topic": true}', "Schuhe und Erstattung"])
def test_a_remark_on_an_answered_prompt_is_no_reply(said, root):
    calls = call(1, AGENT, PROMPT, REPLY), call(2, "Sieh dir die Frage an.", PROMPT, said)
    assert turns(*calls, root=root) == [(PROMPT, REPLY, 200)]


def test_a_verdict_that_is_made_beside_the_answer_is_no_reply():
    calls = call(1, AGENT, PROMPT, "30 days", end=3), call(2, "Prüfe das.", PROMPT, "No", end=4)
    assert turns(*calls) == [(PROMPT, "30 days", 200)]


def test_a_router_may_answer_itself():
    calls = call(1, "You are a router.", "Hi", "Hello!"), call(2, "Prüfe das.", "Hello!", "safe")
    assert turns(*calls) == [("Hi", "Hello!", 200)]


@pytest.mark.parametrize("root", ROOTS)
@pytest.mark.parametrize("system", [REWRITE, "Wähle das Team."])
def test_each_turn_of_a_session_has_its_own_side_calls(system, root):
    other = "Do you ship to Norway?"
    first = call(1, system, PROMPT, "returns"), call(2, AGENT, PROMPT, REPLY)
    second = call(3, system, other, "shipping"), call(9, AGENT, other, "We do.")
    assert turns(*first, *second, root=root) == [(PROMPT, REPLY, 200), (other, "We do.", 200)]


@pytest.mark.parametrize("system", [REWRITE, "Wähle das Team."])
def test_a_prompt_that_is_said_again_is_another_turn(system):
    first = call(1, system, PROMPT, "returns"), call(2, AGENT, PROMPT, REPLY)
    second = call(8, system, PROMPT, "returns"), call(9, AGENT, PROMPT, "As I said, yes.")
    assert turns(*first, *second) == [(PROMPT, REPLY, 200), (PROMPT, "As I said, yes.", 200)]


@pytest.mark.parametrize(("root", "seconds"), [("UNKNOWN", 7), ("CHAIN", 7), ("AGENT", 50)])
def test_guardrails_count_towards_tokens_and_latency(root, seconds):
    before = span(2, "GUARDRAIL", 1, 2), call(1, "Prüfe das.", PROMPT, "gut", parent=2)
    after = call(7, GUARD, REPLY, "safe")
    (x,) = exchanges(*before, call(3, AGENT, PROMPT, REPLY), after, root=root)
    assert (x.reply, x.usage.input_tokens, x.latency_seconds) == (REPLY, 300, seconds)


def test_a_sub_agents_calls_count():
    tool = span(2, "TOOL", 2, 5, attributes={"tool.name": "transfer_to_billing"})
    inner = call(3, "You look things up.", "returns", "30 days", parent=2)
    last = call(6, AGENT, PROMPT, REPLY, then=[TRANSFER, TRANSFERRED])
    assert turns(call(1, AGENT, PROMPT, TRANSFER), tool, inner, last) == [(PROMPT, REPLY, 300)]


def test_a_call_with_two_spans_counts_once():
    agent = call(1, AGENT, PROMPT, REPLY, end=4), call(2, AGENT, PROMPT, REPLY, parent=101)
    guard = call(5, GUARD, REPLY, "safe", end=8), call(6, GUARD, REPLY, "safe", parent=105)
    assert turns(*agent, *guard) == [(PROMPT, REPLY, 200)]


def test_a_judge_that_comes_after_the_trace_does_not_count():
    judge = span(2, "EVALUATOR", 55, 58), call(56, "Rate it.", REPLY, "good", parent=2)
    (x,) = exchanges(call(1, AGENT, PROMPT, REPLY), *judge)
    assert (x.usage.input_tokens, x.latency_seconds) == (100, 1)
