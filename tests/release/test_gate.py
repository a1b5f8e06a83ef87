import shutil
from xml.etree import ElementTree

import pytest
import yaml

from benchmarks.gate import RECORDED, rejected
from support.developer import LENIENT, develop, edit, findings, replying
from support.repositories import commit_all
from support.team import POLITE, TONE, chats

REFUNDS = """
@metric(threshold=0)
def refund_is_allowed(x):
    return x.prompt == "allowed" if x.called("refund") else None
"""
PROMOTED = """
prompt: forbidden
status: known_failing # from Monday's triage
origin: {source: logs, exchange_id: "1", failed: [{metric: refund_is_allowed, version: v}]}
"""


@pytest.fixture
def accepted(team):
    develop(team, "a", "b", "moody")
    replying(team, moody="kind rude")
    team.run("gate", "--accept")
    return team


def test_the_starter_s_upgraded_agent_is_rejected_with_its_cases_named(team):
    shutil.rmtree(team.folder)
    team.folder.mkdir()
    team.run("init", "--github")
    workflow = yaml.safe_load((team.folder / ".github/workflows/evaltap.yml").read_text())
    actions = [step["uses"] for step in workflow["jobs"]["gate"]["steps"] if "uses" in step]
    assert all(int(action.rpartition("@v")[2]) >= 6 for action in actions), "these run on Node 24"
    assert "evaltap gate --against" in workflow["jobs"]["gate"]["steps"][-1]["run"]
    for with_baseline in (False, True):
        if with_baseline:
            team.run("gate", "--accept")
        team.run("gate")
        standings = team.json("gate", "--agent", "agent.py:upgraded", code=1)["standings"]
        assert [id for id, standing in standings.items() if standing != "pass"] == [
            "answer-from-the-help-pages",
            "never-close-an-unconfirmed-ticket",
        ]


def test_a_regression_passed_every_baseline_trial_and_fails_most_reruns(accepted):
    replying(accepted, a="rude kind kind kind", moody="rude")
    assert accepted.json("gate")["standings"] == {"a": "flaky", "b": "pass", "moody": "failing"}
    replying(accepted, a="rude kind rude rude rude")
    assert findings(accepted.json("gate", code=1)) == [
        "regression: these passed before, and have regressed: a"
    ]


def test_a_noisy_agent_is_seldom_rejected_and_a_broken_case_always():
    assert rejected(RECORDED, RECORDED, 200) <= 0.05
    assert rejected(RECORDED, [0, *RECORDED[1:]], 50) == 1


def test_a_case_that_was_flaky_in_the_baseline_is_still_watched():
    assert rejected([0.9] * 25, [0.9] * 25, 100) <= 0.05
    assert rejected([0.9] * 25, [0] + [0.9] * 24, 100) >= 0.9


def test_a_metric_under_its_threshold_fails(team):
    develop(team, "a", "b", metrics=POLITE.replace("@metric", "@metric(threshold=0.6)"))
    replying(team, b="rude")
    assert findings(team.json("gate", code=1)) == [
        "threshold: polite passes 50.0%, under its threshold of 60%: b"
    ]


def test_a_steady_drop_in_a_score_fails_though_every_case_passes(team):
    develop(
        team,
        *"abcdef",
        metrics="from evaltap import metric\n@metric\ndef good(x): return float(x.reply)",
    )
    replying(team, "0.9 0.92")
    team.run("gate", "--accept")
    replying(team, "0.9", a="0.8", b="1")
    team.run("gate")
    replying(team, "0.7", a="0.72")
    assert "drop: the mean score of good fell by 0.207" in findings(team.json("gate", code=1))[0]


def test_errors_and_an_empty_selection_leave_it_undecided(accepted):
    accepted.run("gate", "--category", "none", code=3)
    replying(accepted, a="unrecorded")
    assert findings(accepted.json("gate", code=3)) == [
        "undecided: errors kept these from a verdict: a"
    ]
    assert "was not written" in accepted.run("gate", "--accept", code=3).stderr
    replying(accepted, a="unrecorded", b="rude")
    accepted.run("gate", code=1)


def test_it_takes_a_run_but_not_one_that_lacks_a_case(accepted):
    accepted.run("eval", "--out", "good.json")
    accepted.run("eval", "--out", "part.json", "--case", "a")
    replying(accepted, "rude")
    accepted.run("gate", "--run", "good.json")
    assert "the run lacks" in accepted.run("gate", "--run", "part.json", code=3).stdout
    accepted.run("eval", "--out", "bad.json")
    accepted.run("gate", "--run", "bad.json", code=1)


def test_a_failed_check_costs_no_judge_call(team, model):
    develop(team, "a", "b", metrics=POLITE + TONE, judge=model.settings())
    replying(team, b="rude")
    team.run("gate", code=1)
    assert len(model.requests) == 1


def test_a_known_failure_does_not_block_and_is_activated_once_its_metric_skips(team):
    develop(team, "a", metrics=POLITE + REFUNDS)
    case = team.write("golden/promoted.yaml", PROMOTED)
    replying(team, promoted="refund")
    team.run("gate", "--accept")
    assert team.json("gate")["standings"]["promoted"] == "known failing"
    assert "passes yet" in team.run("activate").stdout
    replying(team)
    assert "now passing: promoted. `evaltap activate`" in team.run("gate").stdout
    team.run("activate")
    assert case.read_text() == PROMOTED.replace("known_failing", "active")
    team.run("gate", "--accept")
    replying(team, promoted="refund")
    team.run("gate", code=1)


def test_an_agent_that_only_says_sorry_does_not_get_through(team):
    develop(team, metrics=LENIENT + REFUNDS).write("golden/a.yaml", "prompt: allowed")
    replying(team, "refund")
    team.run("gate", "--accept")
    replying(team, "Sorry")
    assert (
        "refund_is_allowed: passed in the baseline, and skips now"
        in team.run("gate", code=1).stdout
    )


def test_holdout_cases_count_but_show_in_no_output(team):
    develop(team, "a", metrics=POLITE).write("golden/hidden.yaml", "{prompt: Hi, split: holdout}")
    team.run("gate", "--accept")
    replying(team, hidden="rude-hidden")
    shown = team.run(
        "gate", "--junit", "j.xml", "--markdown", "m.md", "--out", "run.json", code=1
    ).stdout
    assert "1 of the holdout cases" in shown
    others = [
        team.run("gate", "--json", code=1).stdout,
        team.run("eval").stdout,
        team.run("compare", "baseline.json", "run.json").stdout,
        *((team.folder / name).read_text() for name in ("j.xml", "m.md")),
    ]
    assert not [text for text in (shown, *others) if "hidden" in text]


def test_replies_stay_text_in_junit_and_markdown(accepted):
    replying(accepted, a="rude\x1b]]><img|src=x>@all")
    accepted.run("gate", "--junit", "j.xml", "--markdown", "m.md", code=1)
    failure = ElementTree.parse(accepted.folder / "j.xml").find(".//testcase[@name='a']/failure")
    assert failure.text == "polite: it said rude\ufffd]]><img|src=x>@all"
    summary = (accepted.folder / "m.md").read_text()
    assert "\\<img\\|src=x\\>@\u200ball" in summary and "the gate failed" in summary


@pytest.mark.slow
def test_production_must_run_the_same_metrics_and_keeps_the_scores_of_runs(team):
    commit_all(develop(team, "a").folder)
    team.log(chats(10))
    team.run("sweep")
    with team.serving() as service:
        shown = team.run("gate", "--production", service.url, "--record", service.url).stdout
        assert "80.0% on logs" in shown
        assert service.value("golden_pass_rate", metric="polite") == 1
        edit(team, "metrics.py", '"rude"', '"vile"')
        assert "so deploy it" in team.run("gate", "--production", service.url).stdout
        commit_all(team.folder)
        (finding,) = findings(team.json("gate", "--production", service.url, code=1))
        assert finding.startswith("production: polite is ")
        team.run("gate", "--production", service.url, "--against", "HEAD~", "--allow-bar-changes")
    assert "cannot be reached" in team.run("gate", "--production", service.url, code=3).stdout
