import asyncio
import sys

import numpy as np
import pytest

from evaltap import EvaltapError, Exchange, ToolCall, Verdict, checks, grade, judge, metric

X = Exchange(prompt="Cancel my plan", reply="Done.")


@pytest.mark.parametrize(
    ("returned", "outcome", "score"),
    [
        (True, "pass", 1),
        (False, "fail", 0),
        (None, "skip", None),
        (0.5, "pass", 0.5),
        (0.49, "fail", 0.49),
        (np.bool_(False), "fail", 0),
        (np.float32(0.75), "pass", 0.75),
        (Verdict(passed=False, score=0.9), "fail", 0.9),
        (Verdict(score=0.2), "fail", 0.2),
        (Verdict.skip(), "skip", None),
        (7, "error", None),
        (float("nan"), "error", None),
        ("yes", "error", None),
        ([], "error", None),
        (Verdict(), "error", None),
    ],
)
def test_what_a_metric_returns_becomes_a_verdict(returned, outcome, score):
    verdict = grade(metric(lambda x: returned), X)
    assert (verdict.outcome, verdict.score) == (outcome, score)


def test_pass_score_moves_the_line():
    assert grade(metric(lambda x: 0.7, pass_score=0.8), X).outcome == "fail"


def test_an_async_metric_is_graded_and_stays_callable():
    @metric
    async def done(x):
        await asyncio.sleep(0)
        return x.reply == "Done."

    assert grade(done, X).outcome == "pass"
    assert asyncio.run(done(X)) is True


@pytest.mark.parametrize(
    ("function", "cause"),
    [(lambda x: 1 / 0, "ZeroDivisionError"), (lambda x: sys.exit(1), "SystemExit")],
)
def test_a_crash_is_an_error_that_names_the_line(function, cause):
    verdict = grade(metric(function), X)
    assert verdict.outcome == "error"
    assert cause in verdict.reason
    assert "test_grading.py, line" in verdict.reason


def test_when_decides_where_a_metric_applies():
    assert grade(metric(lambda x: False, when=lambda x: "refund" in x.prompt), X).outcome == "skip"
    assert grade(metric(lambda x: True, when=lambda x: x.nothing), X).outcome == "error"


def test_a_metric_that_needs_expectations_skips_without_them():
    same = metric(lambda x: x.reply == x.expected.reply)
    assert grade(same, X).outcome == "skip"
    assert grade(same, Exchange(reply="Done.", expected={"reply": "Done."})).outcome == "pass"
    assert grade(metric(lambda x: x.usage.input_tokens < 5), X).outcome == "error"


def test_a_crash_on_a_local_variable_called_expected_is_an_error():
    def matches_the_template(x):
        expected = {}.get(x.prompt)
        return x.reply == expected.reply

    assert grade(metric(matches_the_template), X).outcome == "error"


def test_expectations_may_be_read_through_a_variable_of_any_name():
    def is_as_wanted(x):
        wanted = x.expected
        return x.reply == wanted.reply

    assert grade(metric(is_as_wanted), X).outcome == "skip"


@pytest.mark.parametrize(
    ("define", "message"),
    [
        (lambda: checks.max_steps(3, treshold=1), "did you mean `threshold`"),
        (lambda: checks.max_steps(3, threshold=95), "a fraction from 0 to 1"),
        (lambda: checks.max_steps(3, scope="session"), '"turn" or "conversation"'),
        (lambda: metric("polite"), "by keyword"),
        (lambda: judge("tone"), "needs a rubric"),
        (lambda: checks.json_schema({"type": "thing"}), "not a JSON schema"),
    ],
)
def test_a_mistake_in_a_definition_names_the_fix(define, message):
    with pytest.raises(EvaltapError, match=message):
        define()


def test_an_exchange_derives_one_form_from_the_other():
    call = ToolCall("get_offer", {"plan": "pro"}, '{"off": 20}')
    flat = Exchange(prompt="Cancel", tool_calls=[call], reply="20% off?")
    again = Exchange(messages=[message.model_dump() for message in flat.messages])
    assert again.prompt == "Cancel"
    assert again.tool_calls == [call]
    assert again.reply == "20% off?"
    assert again.tool_calls[0].data == {"off": 20}
    assert Exchange.model_validate_json(flat.model_dump_json()) == flat


def test_repeated_call_ids_are_paired_in_order():
    def step(name, result):
        request = {"id": "call_1", "function": {"name": name, "arguments": "{}"}}
        return [
            {"role": "assistant", "content": None, "tool_calls": [request]},
            {"role": "tool", "tool_call_id": "call_1", "content": result},
        ]

    ask = {"role": "user", "content": "Go"}
    x = Exchange(history=[ask, *step("a", "1")], messages=[ask, *step("b", "2"), *step("b", "3")])
    assert [(c.name, c.result) for c in x.all_tool_calls] == [("a", "1"), ("b", "2"), ("b", "3")]
    assert (x.called("a"), x.called("b")) == (False, True)
