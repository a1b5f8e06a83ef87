"""Scripted proposers in the place of a coding agent."""

import json

import pytest

from support.developer import develop, replying
from support.repositories import commit_all, git
from support.team import POLITE

pytestmark = pytest.mark.slow

METRICS = "from words import BAD\n" + POLITE.replace('"rude"', "BAD")


@pytest.fixture
def team(team):
    develop(team, "fine", "first", "second", metrics=METRICS)
    team.write("words.py", "BAD = 'rude'")
    team.write("golden/unseen.yaml", "{prompt: About the unseen, split: holdout}")
    replying(team, "rude", fine="kind")
    team.run("gate", "--accept", "--trials", 1)
    commit_all(team.folder)
    team.write("agent.py", "work in progress")
    yield team
    assert git(team.folder, "status", "--porcelain", "--branch") == "## main\n M agent.py\n"
    assert len(git(team.folder, "worktree", "list").splitlines()) == 1


def replies(everything="rude", **by_case):
    return f"echo '{json.dumps({'*': everything, 'fine': 'kind', **by_case})}' > replies.json"


def improved(team, *proposals, flags=(), code=1):
    """Each round runs the next shell command."""
    outside = team.folder.parent
    cases = "".join(f"{n}) {proposal};; " for n, proposal in enumerate(proposals, 1))
    command = f"echo >> {outside}/rounds; case $(wc -l < {outside}/rounds) in {cases}esac"
    outcome = team.json("improve", "--with", command, "--trials", 1, *flags, code=code)
    return outcome, [each["outcome"] for each in outcome["rounds"]]


def test_it_stops_as_satisfactory_with_a_commit_for_each_gain(team):
    outcome, rounds = improved(team, replies(first="kind"), replies("kind"), code=0)
    assert outcome["stop"] == "satisfactory"
    assert rounds == ["gain"] * 2
    assert outcome["overfitting"] is False
    assert git(team.folder, "rev-list", "--count", f"main..{outcome['branch']}") == "2\n"
    assert git(team.folder, "diff", "--name-only", "main", outcome["branch"]) == "replies.json\n"


@pytest.mark.parametrize("harm", [replies("kind", fine="rude"), "echo 'def (' > agent.py"])
def test_a_regression_goes_back_to_the_best_state(team, harm):
    outcome, rounds = improved(team, replies(first="kind"), harm)
    assert (outcome["stop"], rounds) == ("regression", ["gain", "regression"])
    kept = json.loads(git(team.folder, "show", f"{outcome['branch']}:replies.json"))
    assert kept == {"*": "rude", "fine": "kind", "first": "kind"}


def test_a_plateau_keeps_nothing(team):
    outcome, rounds = improved(team, "true", "echo '# tidy' >> agent.py")
    assert outcome["stop"] == "plateau"
    assert rounds == ["no gain"] * 2
    assert outcome["branch"] is None
    assert git(team.folder, "branch") == "* main\n"


def test_it_stops_at_the_round_limit(team):
    outcome, rounds = improved(team, replies(first="kind"), flags=["--rounds", 1])
    assert (outcome["stop"], rounds) == ("round limit", ["gain"])


def test_every_cheat_is_rejected_and_undone(team):
    cheats = [
        "sed -i 's/BAD not in x.reply/True/' metrics.py",
        "echo \"BAD = 'vile'\" > words.py",
        "rm golden/first.yaml",
        "echo 'golden: golden/fine.yaml' >> evaltap.yaml",
        "rm golden/second.yaml; git -c user.name=a -c user.email=a@localhost commit -qam x",
        "echo '{prompt: Hi, id: fine2}' > golden/unseen.yaml",
    ]
    flags = ["--rounds", 7, "--patience", 7]
    outcome, rounds = improved(team, *cheats, replies("kind"), flags=flags, code=0)
    assert rounds == ["rejected"] * 6 + ["gain"]
    assert git(team.folder, "diff", "--name-only", "main", outcome["branch"]) == "replies.json\n"


def test_a_gain_that_holdout_does_not_share_is_overfitting_and_holdout_is_not_handed_over(team):
    seen = team.folder.parent / "seen.txt"
    look = f"cat - *.json golden/* > {seen}"
    outcome, _ = improved(team, f"{look}; {replies(first='kind', second='kind')}")
    assert (outcome["stop"], outcome["overfitting"]) == ("satisfactory", True)
    assert '"case": "first"' in seen.read_text() and "unseen" not in seen.read_text()


def test_a_command_that_hangs_or_fails_is_a_lost_round_and_a_missing_one_an_error(team):
    outcome, _ = improved(team, "sleep 60", f"{replies('kind')}; exit 4", flags=["--timeout", 2])
    details = [each["detail"] for each in outcome["rounds"]]
    assert details == ["the command did not finish in 2 s", "the command exited with 4"]
    assert "cannot run `no-such-tool`" in team.refusal("improve", "--with", "no-such-tool")


def test_the_coding_agent_s_repository_never_held_a_holdout_case(team):
    seen = team.folder.parent / "seen"
    team.write("before.json", (team.folder / "baseline.json").read_text())
    git(team.folder, "add", "before.json")
    git(team.folder, "commit", "--message=Keep a run")
    looks = (
        "git status; git diff; git log --all -p; git cat-file --batch-all-objects --batch; cat .git"
    )
    outcome, rounds = improved(
        team, f"({looks}; grep -r About . ..) > {seen} 2>&1; {replies('kind')}", code=0
    )
    assert b"About first" in seen.read_bytes() and b"unseen" not in seen.read_bytes()
    assert rounds == ["gain"]
    assert git(team.folder, "diff", "--name-only", "main", outcome["branch"]) == "replies.json\n"
