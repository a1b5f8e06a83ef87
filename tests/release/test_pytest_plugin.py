import re
import tomllib
from importlib import import_module
from pathlib import Path

import pytest

import evaltap
from support.developer import develop, edit, replying
from support.suites import run_pytest
from support.team import TONE


@pytest.mark.slow
def test_each_case_is_a_test_and_a_holdout_case_shows_nothing(team):
    develop(team, "good", "bad", "open")
    team.write("golden/known.yaml", "{prompt: Hi, status: known_failing}")
    team.write("golden/fixed.yaml", "{prompt: Hi, status: known_failing}")
    team.write("golden/zebra.yaml", "{prompt: About a zebra, split: holdout}")
    edit(team, "agent.py", "    return reply", "    print(request.prompt)\n    return reply")
    edit(team, "metrics.py", "    return", "    print(x.reply, flush=True)\n    return")
    replying(team, bad="rude", open="unrecorded", known="rude", zebra="rude-zebra")
    output = run_pytest(team, "--evaltap", "-v", "--showlocals", "--junitxml=out.xml", code=1)
    assert dict(re.findall(r"(?m)^evaltap.yaml::(\S+) ([A-Z]+)", output)) == {
        "good": "PASSED",
        "bad": "FAILED",
        "open": "FAILED",
        "holdout#1": "FAILED",
        "known": "XFAIL",
        "fixed": "XPASS",
    }
    assert "polite: it said rude" in output and "undecided: polite: NotRecorded" in output
    assert "About bad" in output
    assert "zebra" not in output + (team.folder / "out.xml").read_text()


@pytest.mark.slow
def test_a_suite_that_does_not_ask_gets_no_cases_and_no_imports(team):
    develop(team, "good")
    team.write("test_own.py", "import sys\ndef test_own(): assert 'evaltap' not in sys.modules")
    assert "1 passed" in run_pytest(team)


@pytest.mark.slow
def test_cases_join_the_suite_s_own_paths_unless_others_are_given(team):
    develop(team, "good")
    team.write("tests/test_own.py", "def test_own(): pass")
    team.write("pytest.ini", "[pytest]\ntestpaths = tests\nevaltap_config = evaltap.yaml")
    assert "2 tests collected" in run_pytest(team, "--collect-only")
    assert "1 test collected" in run_pytest(team, "--collect-only", "tests")


@pytest.mark.slow
def test_a_broken_project_is_no_expected_failure(team):
    develop(team).write("golden/known.yaml", "{prompt: Hi, status: known_failing}")
    team.write("agent.py", "def (")
    assert "cannot load agent.py" in run_pytest(team, "--evaltap", code=1)


@pytest.mark.slow
def test_the_cases_share_one_cap(team, model):
    judge = model.settings(price={"input": 0, "output": 1000}, max_tokens=100)
    develop(team, "a", "b", "c", metrics=TONE, judge=judge)
    output = run_pytest(team, "--evaltap", "--evaltap-judge-budget=0.25", code=1)
    assert "1 failed, 2 passed" in output and "raise it with --evaltap-judge-budget" in output
    assert "Judges cost $0.20 in 2 calls" in output and len(model.requests) == 2


def test_the_entry_point_names_the_plugin():
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]
    assert import_module(project["entry-points"]["pytest11"]["evaltap"]).pytest_addoption


def test_the_loader_never_gives_an_empty_list_or_drops_a_file_in_silence(team):
    golden = team.folder / "golden"
    with pytest.raises(evaltap.EvaltapError, match="there is no folder or file"):
        evaltap.load_cases(golden)
    team.write("golden/notes.txt", "prompt: Hi")
    with pytest.raises(evaltap.EvaltapError, match="there are no cases"):
        evaltap.load_cases(golden)
    team.write("golden/a.yaml", "prompt: Hi")
    with pytest.warns(UserWarning, match="notes.txt"):
        assert evaltap.load_cases(str(golden)) == [evaltap.Case(id="a", prompt="Hi")]
