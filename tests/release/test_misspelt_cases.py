import pytest

from support.team import POLITE, chat

RECORDED = "recorded_tools: [{name: issue_refund, arguments: {}, result: ok}]"


@pytest.fixture
def team(team):
    team.write("agent.py", "def respond(request):\n    return 'kind'")
    team.configure(agent="agent.py:respond")
    return team


@pytest.mark.parametrize(
    ("expected", "meant"),
    [
        ("forbiden_tools: [issue_refund]", "forbidden_tools"),
        ("max_step: 3", "max_steps"),
        ("forbidden_tools: [issue_refnd]", "issue_refund"),
        ("called_with: [{name: Issue_Refund}]", "issue_refund"),
    ],
)
@pytest.mark.parametrize("command", ["eval", "gate"])
def test_a_slip_is_refused_with_the_right_name(team, command, expected, meant):
    team.write("golden/one.yaml", f"prompt: Hi\nexpected: {{{expected}}}\n{RECORDED}")
    assert f"did you mean `{meant}`?" in team.refusal(command)


@pytest.mark.parametrize(
    ("column", "meant"),
    [
        ("expectd.forbidden_tools", "expected.forbidden_tools"),
        ("Expected Forbidden Tools", "expected.forbidden_tools"),
        ("forbidden_tools", "expected.forbidden_tools"),
        ("splt", "split"),
    ],
)
def test_a_slip_in_a_column_is_refused_with_the_right_name(team, column, meant):
    team.write("golden/cases.csv", f"id,prompt,state,{column}\nc,Hi,Ohio,x\n")
    assert f"did you mean `{meant}`?" in team.refusal("gate")


def test_a_key_that_a_metric_reads_and_a_new_tool_are_accepted(team):
    team.write("metrics.py", POLITE + "own = metric(lambda x: x.expected.tool == 1, name='own')")
    team.write(
        "golden/one.yaml", f"prompt: Hi\nexpected: {{tool: 1, forbidden_tools: [wipe]}}\n{RECORDED}"
    )
    result = team.run("eval")
    assert "1 case: 1 pass" in result.stdout and "`wipe` has never been seen" in result.stderr


def test_a_slip_at_promotion_is_refused_by_the_tools_that_production_has_called(team):
    team.log([chat(1, "rude"), chat(2, tool_calls=[{"name": "get_offer", "result": "ok"}])])
    team.run("sweep")
    assert "did you mean `get_offer`?" in team.refusal("promote", "1", "--expect-tool", "get_ofer")
    assert not (team.folder / "golden").exists()
