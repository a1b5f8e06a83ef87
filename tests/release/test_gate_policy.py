"""Every way of making the gate easier, against the commit before."""

import shutil

import pytest

from support.developer import develop, edit, findings, replying
from support.repositories import commit_all, git
from support.team import Team

METRICS = """
from evaltap import checks, metric
from words import BAD

@metric(threshold=0.5, version="1")
def polite(x):
    return BAD not in x.reply

bounded = checks.max_steps(3)
"""


@pytest.fixture(scope="module")
def committed(tmp_path_factory):
    team = develop(Team(tmp_path_factory.mktemp("bar")), "a", "b", metrics=METRICS)
    team.write("words.py", "BAD = 'rude'")
    team.write("golden/held.yaml", "prompt: Hi\nsplit: holdout\n")
    team.run("gate", "--accept")
    commit_all(team.folder)
    return team.folder


@pytest.fixture
def team(team, committed):
    shutil.copytree(committed, team.folder, dirs_exist_ok=True)
    return team


def moves(team, *flags):
    found = findings(team.json("gate", "--against", "main", *flags, code=1))
    return [text.removeprefix("bar: the bar has moved: ") for text in found]


@pytest.mark.parametrize(
    ("file", "old", "new", "named"),
    [
        ("metrics.py", "0.5", "0.4", "the threshold of polite was lowered from 0.5 to 0.4"),
        ("metrics.py", "bounded = checks.max_steps(3)", "", "the metric bounded was removed"),
        ("metrics.py", "(3)", "(4)", "the metric bounded was changed"),
        ("metrics.py", "(3)", "(3, when=lambda x: x.reply)", "the metric bounded was changed"),
        ("metrics.py", "BAD not in x.reply", "True", "the metric polite was changed"),
        ("words.py", "rude", "vile", "the metric polite was changed"),
        ("golden/a.yaml", "About", "On", "the case a was edited"),
        ("golden/a.yaml", "\n", "\nstatus: known_failing", "the case a was moved to known_failing"),
        ("golden/held.yaml", "holdout", "dev", "the case held was moved out of holdout"),
        (
            "evaltap.yaml",
            "agent:",
            "eval: {reruns: 4}\nagent:",
            "the config's eval.reruns was lowered from 5 to 4",
        ),
        ("evaltap.yaml", "agent.py:", "./agent.py:", "the config's agent was changed"),
        ("evaltap.yaml", "agent:", "baseline: none.json\nagent:", "the baseline was removed"),
        ("evaltap.yaml", "agent:", "golden: golden/a.yaml\nagent:", "the case b was dropped"),
    ],
)
def test_an_edit_that_lowers_the_bar_is_named(team, file, old, new, named):
    edit(team, file, old, new)
    assert named in moves(team)


def test_dropping_a_case_or_all_of_them_is_named(team):
    (team.folder / "golden/a.yaml").unlink()
    assert moves(team) == ["the case a was dropped"]
    shutil.rmtree(team.folder / "golden")
    assert "the case b was dropped" in moves(team)


def test_accepting_a_worse_baseline_is_named(team):
    replying(team, a="rude")
    team.run("gate", "--accept")
    team.run("gate")
    assert moves(team) == ["the baseline is weaker on a"]


def test_a_flag_that_narrows_the_run_is_named(team):
    assert moves(team, "--split", "dev") == ["--split narrows what is run"]


def test_moving_the_project_does_not_leave_its_past_behind(team):
    (team.folder / "evals").mkdir()
    edit(team, "metrics.py", "0.5", "0.4")
    git(team.folder, "mv", *git(team.folder, "ls-tree", "--name-only", "HEAD").split(), "evals")
    team.folder /= "evals"
    assert moves(team) == ["the threshold of polite was lowered from 0.5 to 0.4"]


def test_more_cases_more_metrics_higher_thresholds_and_comments_are_free(team):
    team.write("golden/new.yaml", "prompt: Hi")
    edit(team, "golden/a.yaml", "\n", " # why\nsplit: holdout\n")
    edit(team, "metrics.py", "0.5", "0.9")
    edit(
        team,
        "metrics.py",
        "bounded =",
        "# Steps cost money.\nstrict = checks.max_steps(1)\nbounded =",
    )
    team.run("gate", "--against", "main")
    team.run("gate", "--accept")
    team.run("gate", "--against", "main")


def test_a_deliberate_change_passes_and_is_listed(team):
    edit(team, "metrics.py", "0.5", "0.4")
    team.run("gate", "--against", "main", "--allow-bar-changes", "--markdown", "summary.md")
    assert "- the threshold of polite was lowered" in (team.folder / "summary.md").read_text()


def test_an_unknown_ref_is_refused(team):
    assert "git has no ref `origin/main`" in team.refusal("gate", "--against", "origin/main")
