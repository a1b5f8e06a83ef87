"""What 0.1.0 computed and wrote. A new version would cut a metric off from its history."""

from hashlib import sha256

import pytest

from evaltap import Exchange, ToolCall, checks, judge
from evaltap.case import Case
from evaltap.golden.runs import case_hash, read_run
from evaltap.interop.agents_cli.template import template_judge
from evaltap.interop.scale import Scale
from releases.promises import RELEASES

# The arguments, and the released versions for a turn and for a conversation.
CHECKS = {
    "required_tools": (["a"], "2adedcb7", "dfe85fff"),
    "forbidden_tools": (["a"], "0217f4a5", "3c07ec29"),
    "tool_order": (["a", "b"], "e204b987", "82d49261"),
    "max_steps": ([3], "1d63ea33", "fa84cb81"),
    "no_repeated_calls": ([], "550ab787", "77ae607f"),
    "no_tool_errors": ([], "dd1f8cf9", "6f43ca06"),
    "no_error": ([], "3fb27c45", "4998bd8a"),
    "cites_source": ([], "1e03cceb", "4751ceae"),
    "contains": (["a"], "02067384", "5eba23a3"),
    "excludes": (["a"], "b544f51f", "7c534560"),
    "matches": (["a"], "7a17ca65", "7c05e64e"),
    "json_schema": ([{"type": "object"}], "22202627", "72982139"),
    "max_latency": ([2], "ecfd8868", "4339ac77"),
    "max_tokens": ([10], "8c45c0fd", "0c5cc314"),
    "no_personal_data": ([], "f608d299", "a6a6abd0"),
}
HISTORY = Exchange(prompt="Before", tool_calls=[ToolCall("look")], reply="Then").messages


def tone(**options):
    return judge("tone", rubric="It is courteous.", model="openai/m", **options)


def template(text="Rate {response}", **options):
    return template_judge(text, Scale.of((1, 5), 4), None, options)


def hashed(text):
    return sha256(text.encode()).hexdigest()[:8]


@pytest.mark.parametrize("name", CHECKS)
def test_a_check_has_a_new_version_only_where_it_missed_earlier_turns(name):
    arguments, turn, conversation = CHECKS[name]
    make = getattr(checks, name)
    now_passes_business_numbers = name == "no_personal_data"
    assert (make(*arguments).version != turn) == now_passes_business_numbers
    kept = make(*arguments, scope="conversation").version == conversation
    assert kept == (name == "required_tools")


@pytest.mark.parametrize(
    ("make", "turn", "conversation"),
    [(tone, "e675fd6e", "bcbf78b9"), (template, "d5fdb523", "5d2705b9")],
)
def test_a_judge_has_a_new_version_only_for_conversations(make, turn, conversation):
    assert make().version == turn
    assert make(scope="conversation").version != conversation


def test_a_judge_of_one_turn_is_asked_in_the_same_words():
    x = Exchange(
        system="Be kind",
        history=HISTORY,
        earlier_turns=[{"error": "crashed"}],
        prompt="Hi",
        error="blocked",
        expected={"reply": "Hello"},
    )
    judges = (tone(), template("Rate {response} {agent_data} {history}"))
    questions = [each.function.question(x) for each in judges]
    assert [hashed(q.instructions + q.transcript) for q in questions] == ["08eda9d5", "e2ce1703"]


def test_cases_and_runs_are_written_the_same():
    case = Case(id="a", prompt="Hi", history=HISTORY, recorded_tools=[ToolCall("look")])
    assert (case_hash(case), hashed(case.to_yaml())) == ("190ace871870c8e2", "b9c5f703")
    run = RELEASES / "0.1.0/run.json"
    assert read_run(run).to_json() == run.read_text()
