"""`init --from` writes a project that reads a team's log and gives a first score."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from support.reading import previewed
from support.team import chat, chats, counts

SAMPLES = Path(__file__).parents[1] / "samples"
EXPECTED = json.loads((SAMPLES / "expected.json").read_text())


@pytest.fixture
def new(team):
    return team.without_a_project()


def sources(team, folder="."):
    return yaml.safe_load((team.folder / folder / "evaltap.yaml").read_text())["sources"]


def turn(prompt, reply, *calls):
    messages = [{"role": "user", "content": prompt}]
    for number, (name, result) in enumerate(calls):
        request = {"id": f"c{number}", "function": {"name": name, "arguments": '{"n": 1}'}}
        messages.append({"role": "assistant", "tool_calls": [request]})
        messages.append({"role": "tool", "tool_call_id": f"c{number}", "content": result})
    return messages + ([{"role": "assistant", "content": reply}] if reply else [])


def assert_passes_ruff(team):
    for command in (["check", "--select", "B,E,F,I,RUF"], ["format", "--check"]):
        ruff = [sys.executable, "-m", "ruff", *command, "--isolated", "--no-cache", "metrics.py"]
        result = subprocess.run(ruff, cwd=team.folder, capture_output=True, text=True)
        assert result.returncode == 0, result.stdout


@pytest.mark.slow
@pytest.mark.parametrize("name", [name for name in EXPECTED if not name.endswith(".bin")])
def test_each_format_gets_a_first_score(new, name):
    new.run("init", "--from", SAMPLES / name)
    status = new.json("sweep")
    assert counts(status, "finishes")[0] == status["exchanges"] >= EXPECTED[name]["exchanges"]
    assert status["rejected"] == 0


@pytest.mark.slow
def test_a_log_with_names_of_its_own_is_mapped(new):
    new.log(
        {
            "request_id": f"r{n}",
            "session_id": f"s{n // 2}",
            "created_at": "2026-03-02T09:00:00Z",
            "question": f"Where is parcel {n}?",
            "answer": "On its way.",
            "duration_s": 1 + n % 2,
            "channel": ("web", "app")[n % 2],
            "user": f"u{n % 3}",
        }
        for n in range(12)
    )
    new.run("init", "--from", "logs")
    (source,) = sources(new)
    assert (source["path"], source["labels"]) == ("logs/*", ["channel"])
    status = new.json("sweep")
    assert (counts(status, "fast"), status["activity"]["conversations"]) == ((12, 0, 0, 0), 6)
    assert "max_latency(4)" in (new.folder / "metrics.py").read_text()
    assert_passes_ruff(new)


def test_an_id_that_all_records_share_loses_no_turn(new):
    new.log({"uuid": "same", "prompt": f"Hi {n}", "reply": "Ho"} for n in range(5))
    new.run("init", "--from", "logs")
    assert new.json("sweep")["exchanges"] == 5


@pytest.mark.slow
def test_whole_conversations_with_tool_names_that_look_like_code(new):
    lookup, action, final = 'get_"\n${HOME}\\', "cancel_'''\u2028😀", 'x"]\n${HOME}: #'
    new.log(
        {
            "messages": turn(f"Hi {n}", "Hello.", (lookup, "fine"))
            + turn("Cancel it", "Done.", (action, "Error: no" if n == 0 else "ok"))
            + turn("A person, please", None, (final, "ok"))
        }
        for n in range(6)
    )
    new.run("init", "--from", "logs")
    status = new.json("sweep")
    assert counts(status, "finishes") == (18, 0, 0, 0)
    assert counts(status, "tools_work") == (17, 1, 0, 0)
    assert counts(status, "looks_before_cancel") == (6, 0, 12, 0)
    assert_passes_ruff(new)


def test_a_log_that_repeats_its_history_is_not_taken_for_whole_conversations(new):
    first, second = turn("Hi", "Hello."), turn("Bye", "Goodbye.")
    new.log([{"messages": first}, {"messages": first + second}])
    new.run("init", "--from", "logs")
    assert "turns" not in sources(new)[0]


def test_files_from_a_shell_become_one_glob_from_the_project_s_folder(new):
    names = [f"my [logs]/{day}.jsonl" for day in (1, 2)]
    for name in names:
        new.log([chat(name)], name)
    new.run("init", "--from", *names, "evals")
    assert len(sources(new, "evals")) == 1
    new.log([chat(3)], "my [logs]/3.jsonl")
    assert new.json("sweep", "--config", "evals")["exchanges"] == 3


@pytest.mark.slow
def test_other_files_in_the_folder_are_named_and_left_out(new):
    new.log(chats(3))
    new.write("logs/ratings.csv", "conversation,stars\nc1,5\n")
    assert "Left out logs/*.csv" in new.run("init", "--from", "logs").stdout
    assert [source["path"] for source in sources(new)] == ["logs/*.jsonl"]


@pytest.mark.slow
def test_only_a_sample_of_a_long_log_is_read(new):
    new.log(chats(2600))
    assert "a sample of 2,000 records" in new.run("init", "--from", "logs").stdout


@pytest.mark.parametrize(
    ("content", "cause"),
    [(None, "there is no file"), ("", "holds no record"), ('{"n": 1}\n', "no known format")],
)
def test_a_log_that_cannot_be_read_writes_nothing(new, content, cause):
    new.log([chat(1)])
    if content is not None:
        new.write("bad.jsonl", content)
    assert cause in new.refusal("init", "evals", "--from", "logs", "--from", "bad.jsonl")
    assert not (new.folder / "evals").exists()


def test_nothing_is_overwritten(new):
    new.log([chat(1)])
    mine = new.write("metrics.py", "# mine")
    assert "overwrite metrics.py" in new.refusal("init", "--from", "logs")
    assert mine.read_text() == "# mine" and not (new.folder / "evaltap.yaml").exists()


@pytest.mark.parametrize(
    "ids", [lambda n: {"session_id": f"s{n}"}, lambda n: {"task_id": n // 2, "trial": n % 2}]
)
def test_a_column_of_rewards_becomes_an_outcome(team, ids):
    records = [ids(n) | {"prompt": f"q{n}", "reply": "a", "reward": float(n > 2)} for n in range(8)]
    team.without_a_project().run("init", "--from", team.log(records))
    team.run("sweep")
    outcome = team.json("outcomes")["outcomes"]["logged_reward"]
    assert (outcome["rated"], outcome["bad"]) == (8, 3)


def test_an_envelopes_session_error_time_and_feedback_are_kept(new):
    new.log(
        {"timestamp": f"2026-03-02T09:00:0{n}Z", "session_id": "s", "status": status}
        | {"feedback": "down", "payload": {"prompt": f"q{n}", "reply": "Sorry"}}
        for n, status in enumerate((502, 200))
    )
    new.run("init", "--from", "logs")
    found = previewed(new, "logs")
    assert [
        (x["conversation_id"], x["timestamp"], bool(x["error"]), x["feedback"]) for x in found
    ] == [
        ("s", "2026-03-02T09:00:00Z", True, -1),
        ("s", "2026-03-02T09:00:01Z", False, -1),
    ]


def test_the_final_answer_is_the_reply(new):
    working = {"rewritten_query": "order status", "draft_answer": "It may be lost"}
    new.log([{"user_query": "Where is it?", **working, "final_answer": "It ships today"}])
    new.run("init", "--from", "logs")
    assert sources(new)[0]["fields"] == {"prompt": "user_query", "reply": "final_answer"}


def test_fields_that_differ_in_any_record_are_left_to_the_team(new):
    new.log({"question": "Where?", "answer": "Here", "response": r} for r in ("Here", "There"))
    refusal = new.refusal("init", "--from", "logs")
    assert "`answer` and `response` could each be the reply" in refusal
    assert not (new.folder / "evaltap.yaml").exists()
