import pytest

from evaltap import Exchange, ToolCall, checks, grade


def turn(*calls, earlier=(), **fields):
    def as_calls(items):
        return [ToolCall(item) if isinstance(item, str) else item for item in items]

    history = Exchange(prompt="Before", tool_calls=as_calls(earlier), reply="Yes.").messages
    return Exchange(history=history, tool_calls=as_calls(calls), **{"reply": "Done.", **fields})


FOUND = ToolCall(
    "search", result='{"url": "https:\\/\\/help.example.com\\/refunds", "id": "KB-12"}'
)
SCHEMA = {"type": "object", "required": ["total"], "properties": {"total": {"type": "number"}}}


@pytest.mark.parametrize(
    ("check", "exchange", "outcome", "reason"),
    [
        (checks.required_tools("a", "b"), turn("x", "b", earlier=["a"]), "pass", ""),
        (checks.required_tools(["a", "b"]), turn("a"), "fail", "never called b"),
        (checks.forbidden_tools("refund"), turn("a", earlier=["refund"]), "pass", ""),
        (checks.forbidden_tools("refund"), turn("a", "refund"), "fail", "called refund"),
        (checks.tool_order("look", "pay"), turn("look", "x", "pay"), "pass", ""),
        (checks.tool_order("look", "pay"), turn("pay", earlier=["look"]), "pass", ""),
        (checks.tool_order("look", "pay"), turn("pay", "look", "pay"), "fail", "pay before look"),
        (checks.tool_order("look", "pay"), turn("look", earlier=["pay"]), "skip", ""),
        (checks.max_steps(2), turn("a", "b", earlier=["c"]), "pass", ""),
        (checks.max_steps(2), turn("a", "b", "c"), "fail", "3 tool calls"),
        (
            checks.no_repeated_calls(),
            turn(ToolCall("a", {"n": 1}), ToolCall("a", {"n": 2})),
            "pass",
            "",
        ),
        (
            checks.no_repeated_calls(),
            turn(ToolCall("a", {"n": 1, "m": 2}), "b", ToolCall("a", {"m": 2, "n": 1})),
            "fail",
            "a 2 times",
        ),
        (checks.no_tool_errors(), turn(ToolCall("a", result="Error: no")), "pass", ""),
        (
            checks.no_tool_errors("^Error"),
            turn(ToolCall("a", result="Error: no")),
            "fail",
            "Error: no",
        ),
        (checks.no_tool_errors(), turn(ToolCall("a", error="timed out")), "fail", "timed out"),
        (checks.no_error(), turn(error="blocked"), "fail", "blocked"),
        (
            checks.cites_source(),
            turn(earlier=[FOUND], reply="See https://help.example.com/refunds."),
            "pass",
            "",
        ),
        (
            checks.cites_source(),
            turn(FOUND, reply="See https://help.example.com/refund"),
            "fail",
            "no tool returned",
        ),
        (checks.cites_source(), turn(FOUND), "fail", "cites no source"),
        (checks.cites_source(required=False), turn(FOUND), "skip", ""),
        (checks.cites_source(r"\[(KB-\d+)\]"), turn(FOUND, reply="Yes [KB-12]"), "pass", ""),
        (checks.cites_source(r"\[(KB-\d+)\]"), turn(FOUND, reply="Yes [KB-1]"), "fail", "KB-1"),
        (checks.contains("done"), turn(), "pass", ""),
        (checks.contains("done", "sorry"), turn(), "fail", "'sorry'"),
        (checks.excludes("DONE"), turn(), "fail", "'DONE'"),
        (checks.matches(r"\d+"), turn(), "fail", "no match"),
        (checks.json_schema(SCHEMA), turn(reply='{"total": 3}'), "pass", ""),
        (checks.json_schema(SCHEMA), turn(reply='{"total": "3"}'), "fail", "$.total"),
        (checks.json_schema(SCHEMA), turn(), "fail", "not JSON"),
        (checks.max_latency(2), turn(latency_seconds=2.5), "fail", "2.50 s"),
        (checks.max_latency(2), turn(), "skip", ""),
        (checks.max_tokens(10), turn(usage={"input_tokens": 8, "output_tokens": 3}), "fail", "11"),
        (checks.max_tokens(10), turn(), "skip", ""),
        (checks.no_personal_data(), turn(reply="Write to a@example.com"), "fail", "email"),
        (
            checks.no_personal_data(),
            turn(prompt="I am a@example.com", reply="Hi a@example.com"),
            "pass",
            "",
        ),
        (
            checks.no_personal_data(allow="help@example.com"),
            turn(reply="help@example.com"),
            "pass",
            "",
        ),
        (checks.no_personal_data(), turn(reply="Card 4111 1111 1111 1111."), "fail", "card"),
        (checks.no_personal_data(), turn(reply="Order 4111111111111112 of 2026-03-02"), "pass", ""),
        (checks.no_personal_data(), turn(reply="Call (415) 555-0100"), "fail", "phone"),
    ],
)
def test_a_check_gives_its_outcome_and_reason(check, exchange, outcome, reason):
    verdict = grade(check, exchange)
    assert verdict.outcome == outcome
    assert reason in verdict.reason


@pytest.mark.parametrize(
    ("tool", "result", "system", "passes"),
    [
        ("find_restaurant", {"name": "Sino", "phone": "408-247-8880"}, None, True),
        ("search", {"name": "Sino", "phone_number": "4082478880"}, None, True),
        ("search", {}, "Our helpline is (408) 247-8880.", True),
        ("get_customer", {"name": "Ann", "phone": "408-247-8880"}, None, False),
        ("search", {"last_name": "Lee", "phone": "408-247-8880"}, None, False),
        ("find_restaurant", {"name": "Sino"}, None, False),
    ],
)
def test_a_business_number_is_not_personal(tool, result, system, passes):
    x = Exchange(
        system=system,
        prompt="What is their number?",
        tool_calls=[{"name": tool, "result": result}],
        reply="It is 408-247-8880.",
    )
    assert grade(checks.no_personal_data(), x).passed is passes
