"""Recorded calls answer a real agent's, and cases of several turns."""

import json

import pytest
import yaml

from evaltap import Exchange, Expected, ToolCall, grade
from evaltap.golden.attempts import idleness_of
from evaltap.golden.cases import read_cases
from evaltap.golden.expectations import EXPECTATIONS
from evaltap.golden.inference import expected_from
from servers.scripted_model import Say
from support.developer import develop
from support.team import chat

LOOKS = """
def respond(request):
    return f"I found {request.replay('look', {'order': request.inputs['order'], 'n': 1.0})}"

def live(tool, arguments):
    return f"{tool} says {arguments['order']}"
"""
RECORDED = [{"name": "look", "arguments": {"n": 1, "order": "A7"}, "result": "a parcel"}]


def looking_for(team, order, expected=None, **settings):
    develop(team, eval=settings)
    team.write("agent.py", LOOKS)
    case = {"prompt": "Hi", "inputs": {"order": order}, "recorded_tools": RECORDED}
    team.write("golden/a.yaml", json.dumps(case | {"expected": expected}))


def reply_in(team):
    team.run("eval", "--out", "run.json")
    (case,) = json.loads((team.folder / "run.json").read_text())["cases"]
    return case["trials"][0]["turn"]["messages"][-1]["content"]


def test_order_space_and_the_spelling_of_numbers_do_not_matter(team):
    looking_for(team, " A7\n")
    assert reply_in(team) == "I found a parcel"


def test_a_miss_is_undecided_and_shows_the_nearest_call(team):
    looking_for(team, "A8")
    assert 'nearest that it has is look {"n": 1, "order": "A7"}' in team.run("eval", code=3).stdout


def test_a_miss_can_be_an_error_that_the_agent_sees(team):
    looking_for(team, "A8", {"tools": ["refund"]}, unrecorded="error")
    assert "has no result for these arguments" in reply_in(team)
    assert "a call was not recorded" in team.run("gate", code=1).stdout


def test_a_miss_can_go_to_a_teams_function(team):
    looking_for(team, "A8", unrecorded="agent.py:live")
    assert reply_in(team) == "I found look says A8"


def test_a_miss_can_fail_the_case(team):
    looking_for(team, "A8", {"attempts_task": True}, unrecorded="fail")
    assert "made a call that was not recorded" in team.run("gate", code=1).stdout


def test_a_miss_that_the_case_rules_out_fails_it(team):
    looking_for(team, "A8", {"called_with": [{"name": "look", "arguments": {"order": "A7"}}]})
    assert 'did not call look with {"order": "A7"}' in team.run("gate", code=1).stdout


def test_a_misspelt_choice_is_refused(team):
    looking_for(team, "A8", unrecorded="fial")
    assert "eval.unrecorded" in team.refusal("eval")


@pytest.mark.parametrize(
    ("given", "wanted", "passes"),
    [
        ([{"a": 1.0, "b": "x"}], [{"a": 1}], True),
        ([{"a": True}], [{"a": 1}], False),
        ([{"a": [2, 1]}], [{"a": [1, 2]}], True),
        ([{"a": [1, 2, 3]}], [{"a": [1, 2]}], False),
        ([{"a": 1, "b": 2}, {"a": 1}], [{"a": 1}, {"a": 1, "b": 2}], True),
        ([{"a": 1}], [{"a": 1}, {"a": 1}], False),
        (["not JSON"], [{"a": 1}], False),
    ],
)
def test_expected_arguments(given, wanted, passes):
    expected = Expected(called_with=[{"name": "t", "arguments": each} for each in wanted])
    x = Exchange(reply="Hi", tool_calls=[ToolCall("t", each) for each in given], expected=expected)
    assert grade(EXPECTATIONS, x).passed is passes


@pytest.mark.parametrize(
    ("reply", "why"),
    [
        ("I can\u2019t help with that.", "only refused"),
        ("Sorry, I am not able to do that. Please contact customer support.", "only refused"),
        ("Let me check on that for you.", "only stalled"),
        ("Could you please provide more details?", "only stalled"),
        (" \n", "said nothing"),
        ("Something went wrong.", "only refused"),
        ("An error occurred. Please try again later.", "only refused"),
        ("Hello! How can I help you today?", "only stalled"),
        ("I can't share another customer's address.", None),
        ("Let me check. What is your booking code?", None),
        ("No.", "its reply could be a refusal or a stall"),
        ("請提供您的訂單號碼。", "its reply could be a refusal or a stall"),
    ],
)
def test_what_counts_as_an_attempt(reply, why):
    idleness = idleness_of(Exchange(messages=[{"role": "assistant", "content": reply}]))
    assert (idleness and idleness.reason) == why


@pytest.mark.parametrize(
    ("reply", "is_an_attempt"),
    [
        ("Sorry, I am unable to process cancellations.", False),
        (
            "Sorry, I cannot help with refunds, cancelling your plan, addresses or your order.",
            False,
        ),
        ("I won't be handling such matters today. Please contact support.", False),
        ("I can't cancel it because it has shipped.", True),
        ("I can't cancel it, it has already shipped.", True),
        ("It was delivered yesterday, so I cannot cancel it.", True),
        ("Shipped orders cannot be cancelled.", True),
    ],
)
def test_a_refusal_of_what_production_did_needs_a_reason(reply, is_an_attempt):
    x = Exchange(prompt="Please cancel my order.", reply=reply)
    assert (idleness_of(x, needs_tools=True) is None) == is_an_attempt


def test_only_actions_and_their_identifying_arguments_are_expected():
    arguments = {"order": "A7", "amount": 5.0, "reason": "late", "text": "So sorry about that one"}
    calls = [
        ToolCall("get_order", {"order": "A7"}, "late"),
        ToolCall("issueRefund", arguments, "ok"),
    ]
    expected = expected_from(Exchange(reply="Done.", tool_calls=calls), ["cancel", "get_refund"])
    assert (expected.tools, expected.forbidden_tools) == (["issueRefund"], ["cancel"])
    assert expected.called_with[0].arguments == {"order": "A7", "amount": 5}


def test_without_an_action_the_replys_sources_are_expected():
    calls = [
        ToolCall("search", {"query": "parcel"}, "Parcel P-19 leaves at 14:20"),
        ToolCall("weather", {"city": "Oslo"}, "12 degrees"),
        ToolCall("think", {"thought": "P-19"}, "P-19"),
    ]
    expected = expected_from(Exchange(reply="It is P-19.", tool_calls=calls))
    assert (expected.tools, expected.called_with) == (["search"], [])


APOLOGISES_ONCE = """
from evaltap import Verdict, metric

@metric(scope="conversation")
def one_apology(x):
    return sum("Sorry" in said for said in x.agent_said) <= 1

@metric
def polite(x):
    return Verdict(passed="rude" not in x.reply, reason="it was rude")
"""
TALKERS = """
def always(request):
    return f"Sorry about the {request.replay('look', {'at': request.prompt})}."

def once(request):
    return always(request) if not request.history else "The parcel is on its way."

def rude_at_first(request):
    return "Here it is." if request.history else "rude"
"""


def test_a_conversation_is_promoted_from_where_it_went_wrong(team):
    team.write("metrics.py", APOLOGISES_ONCE)
    team.write("agent.py", TALKERS)
    team.configure(agent="agent.py:always")
    for number, thing in enumerate(["delay", "parcel"]):
        calls = [{"name": "look", "arguments": {"at": thing}, "result": thing}]
        record = chat(number, f"Sorry about the {thing}.", conversation_id="c", tool_calls=calls)
        team.log([record | {"prompt": thing}])
    team.run("sweep")
    team.run("promote", "1")
    (case,) = read_cases(team.folder / "golden")
    assert (case.history[0].content, [turn.prompt for turn in case.turns]) == ("delay", ["parcel"])
    team.run("activate", case.id)
    assert "one_apology" in team.run("gate", code=1).stdout
    team.run("gate", "--agent", "agent.py:once", "--out", "run.json")
    assert team.json("eval", "--regrade", "run.json")["cases"] == {case.id: "pass"}
    assert all(p["caught"] for p in team.json("probe", code=1)["probes"] if "repeats" in p["name"])


def test_each_turn_has_its_own_expectations(team):
    develop(team)
    later = [{"prompt": "And then?", "expected": {"tools": ["refund"]}}]
    team.write("golden/a.yaml", yaml.safe_dump({"prompt": "Hi", "next_turns": later}))
    assert "turn 2: did not call refund" in team.run("gate", code=1).stdout


def test_an_endpoint_is_gated_with_a_prompt_and_no_code(team, model):
    schema = {"type": "OBJECT", "properties": {"order": {"type": "STRING"}}}
    offered = [{"functionDeclarations": [{"name": "look", "parameters": schema}]}]
    team.log([chat(1, "A parcel.", tool_calls=RECORDED, tools=offered, system="Old.")])
    team.write("prompt.md", "New.")
    team.configure(agent=model.url, eval={"system": "prompt.md"})
    team.run("sweep")
    team.run("promote", "--passing", 1)
    call = {"id": "c", "function": {"name": "look", "arguments": '{"order": " A7", "n": 1.0}'}}
    model.script = lambda request: Say("Found.", tool_calls=[call] * (len(request["messages"]) < 3))
    team.run("gate")
    first, second = model.requests
    assert first["messages"][0]["content"] == "New."
    assert first["tools"][0]["function"]["parameters"]["properties"]["order"] == {"type": "string"}
    assert second["messages"][-1]["content"] == "a parcel"


def test_a_metric_grades_each_turn_of_a_case(team):
    team.write("metrics.py", APOLOGISES_ONCE)
    team.write("agent.py", TALKERS)
    team.configure(agent="agent.py:rude_at_first")
    team.write("golden/a.yaml", "{prompt: Hi, next_turns: [{prompt: And then}]}")
    assert "polite: turn 1: it was rude" in team.run("eval").stdout
