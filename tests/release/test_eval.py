import itertools
import json

import pytest

from benchmarks.gate import RECORDED
from evaltap.golden.runs import read_run
from servers.scripted_model import against_rudeness, score, transcript
from support.developer import develop, edit, replying
from support.repositories import commit_all, git
from support.team import TONE, counts

AGENT = """
import time

def respond(request):
    print("thinking")
    if request.prompt == "crash":
        raise RuntimeError("out of tokens")
    if request.prompt == "slow":
        time.sleep(60)
    if request.prompt == "tool":
        return request.replay("look", {"id": 1})
    return "rude" if request.prompt == "moody" and request.trial == 1 else "kind"
"""


@pytest.fixture
def developer(team):
    team.configure(agent="agent.py:respond")
    team.write("agent.py", AGENT)
    return team


def test_trials_give_pass_hat_k_and_the_flaky_cases(developer):
    developer.write("golden/steady.yaml", "prompt: steady")
    developer.write("golden/more/moody.yaml", "prompt: moody")
    summary = developer.json("eval", "--trials", 2, "--out", "run.json")
    assert counts(summary) == (3, 1, 0, 0)
    assert summary["metrics"]["polite"]["pass_hat_k"] == {"1": 0.75, "2": 0.5}
    assert summary["flaky"] == ["moody"]
    assert json.loads((developer.folder / "run.json").read_text())["format_version"] == 1


def test_a_crash_a_time_out_and_an_unmet_expectation_fail_their_cases(developer):
    developer.write("golden/crash.yaml", "prompt: crash")
    developer.write("golden/slow.yaml", "prompt: slow")
    developer.write("golden/lazy.yaml", "prompt: Hi\nexpected: {tools: [look]}")
    shown = developer.run("eval", "--timeout", 1).stdout
    for reason in (
        "RuntimeError: out of tokens",
        "no answer in 1 s",
        "did not call look",
        "3 cases: 3 fail",
    ):
        assert reason in shown


def test_a_call_that_was_not_recorded_is_inconclusive(developer):
    developer.write("golden/tool.yaml", "prompt: tool")
    assert developer.json("eval", code=3)["cases"] == {"tool": "error"}


def test_an_empty_golden_set_is_inconclusive(developer):
    assert "there are no cases" in developer.run("eval", code=3).stderr


def test_cases_are_selected_by_id_category_and_split(team):
    develop(team, "plain")
    team.write("golden/bill.yaml", "{prompt: Hi, category: billing}")
    team.write("golden/held.yaml", "{prompt: Hi, category: billing, split: holdout}")
    assert team.json("eval", "--case", "plain")["cases"] == {"plain": "pass"}
    assert team.json("eval", "--category", "billing")["exchanges"] == 2
    held = team.json("eval", "--split", "holdout")
    assert (held["cases"], held["holdout"]) == ({}, {"cases": 1, "passed": 1})
    assert "did you mean `plain`" in team.refusal("eval", "--case", "plian")
    assert "none of the 3 cases" in team.run("eval", "--category", "no", code=3).stderr


def test_a_run_names_its_commit_and_is_graded_again_without_the_agent(team):
    commit_all(develop(team, "a").folder)
    team.run("eval", "--out", "run.json")
    saved = json.loads((team.folder / "run.json").read_text())
    assert saved["git_commit"] == git(team.folder, "rev-parse", "HEAD").strip()
    (team.folder / "agent.py").unlink()
    edit(team, "metrics.py", '"rude"', '"kind"')
    summary = team.json("eval", "--regrade", "run.json")
    assert counts(summary) == (0, 1, 0, 0)
    assert summary["metrics"]["polite"]["version"] != saved["metric_versions"]["polite"]


@pytest.mark.slow
def test_a_flaky_judge_is_told_from_a_flaky_agent(team, model):
    develop(team, "agent", "judge", metrics=TONE, judge=model.settings(concurrency=1))
    replying(team, agent="kind rude", judge="borderline")
    moods = itertools.cycle((0, 1))
    model.script = lambda request: (
        score(next(moods)) if "borderline" in transcript(request) else against_rudeness(request)
    )
    summary = team.json("eval", "--trials", 2)
    assert (summary["flaky"], summary["flaky_judges"]) == (["agent", "judge"], {"judge": ["tone"]})


def test_the_recorded_trials_give_the_published_pass_hat_k(team, recordings):
    team.configure(agent="agent.py:respond")
    team.environment["RECORDING"] = str(recordings / "tau-bench-airline.json")
    team.write(
        "agent.py",
        """
        import json, os
        RUNS = {(r["task_id"], r["trial"]): r for r in json.load(open(os.environ["RECORDING"]))}

        async def respond(request):
            return str(RUNS[request.inputs["task"], request.trial]["reward"])
        """,
    )
    team.write(
        "metrics.py", "from evaltap import metric\n@metric\ndef reward(x): return float(x.reply)"
    )
    for task in range(25):
        team.write(f"golden/{task}.yaml", f"inputs: {{task: {task}}}")
    summary = team.json("eval", "--trials", 4, "--out", "run.json")
    chances = summary["metrics"]["reward"]["pass_hat_k"]
    assert [round(chances[k], 4) for k in "1234"] == [0.31, 0.1933, 0.17, 0.16]
    assert len(summary["flaky"]) == 11
    shares = [case.pass_share for case in read_run(team.folder / "run.json").cases]
    assert sorted(shares, reverse=True) == RECORDED
