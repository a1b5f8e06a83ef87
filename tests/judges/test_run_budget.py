"""The cap on one command. Here a call reserves ten cents, and by default costs as much."""

import pytest

from servers.scripted_model import Refuse, Say, score
from support.developer import develop, edit, findings, replying
from support.repositories import commit_all
from support.team import TONE, chats, counts

pytestmark = pytest.mark.slow

ADVICE = "raise it with --judge-budget or `judge.run_budget_usd`"


@pytest.fixture
def team(team, model):
    judge = model.settings(price={"input": 0, "output": 1000}, max_tokens=100, run_budget_usd=0.35)
    return develop(team, *"abcdef", metrics=TONE, judge=judge)


def test_concurrent_calls_stop_at_the_cap_and_the_flag_raises_it(team, model):
    stopped = team.run("eval", code=3)
    assert len(model.requests) == 3 and stopped.stdout.count(ADVICE) == 3
    assert "Judges cost $0.30 in 3 calls; the cap is $0.35." in stopped.stderr
    spend = team.json("eval", "--judge-budget", 1)["judge_spend"]
    assert spend == {"usd": pytest.approx(0.6), "calls": 6, "cap_reached": False}


def test_what_a_call_reserved_and_did_not_cost_pays_for_the_next(team, model):
    model.script = lambda _: Say(score(1).text, usage=(1000, 10))
    assert counts(team.json("eval"), "tone") == (6, 0, 0, 0)


def test_retries_that_may_have_been_charged_count(team, model):
    model.script = lambda _: Refuse(408)
    assert ADVICE in team.run("eval", "--case", "a", code=3).stdout
    assert len(model.requests) == 3


def test_the_gate_is_undecided_even_if_only_a_known_failure_went_unjudged(team):
    team.write("golden/z.yaml", "{prompt: Hi, status: known_failing}")
    edit(team, "evaltap.yaml", "max_tokens: 100", "max_tokens: 100\n  concurrency: 1")
    (finding,) = findings(team.json("gate", "--judge-budget", 0.65, code=3))
    assert finding.startswith("undecided: the cap of $0.65")
    team.run("gate", "--accept", code=3)
    assert not (team.folder / "baseline.json").exists()


def test_the_other_commands_stop_too(team, model):
    team.run("eval", "--judge-budget", 1, "--out", "run.json")
    edit(team, "metrics.py", "courteous", "kind")
    team.write("golden/z.yaml", "{prompt: Hi, status: known_failing}")
    for command in (
        ("grade", team.log(chats(5)), "--judges", 5),
        ("probe", "--judges"),
        ("compare", "run.json", "run.json", "--regrade"),
        ("activate",),
    ):
        model.requests.clear()
        assert ADVICE in team.run(*command, "--judge-budget", 0.15, code=3).stderr
        assert len(model.requests) == 1


def test_the_rounds_of_improve_share_one_cap(team, model):
    replying(team, "rude")
    commit_all(team.folder)
    flags = "--with", "echo {} > replies.json", "--trials", 1, "--judge-budget", 0.85
    outcome = team.json("improve", *flags, code=3)
    assert outcome["stop"] == "judge budget"
    assert outcome["branch"] is None
    assert len(model.requests) == 8
