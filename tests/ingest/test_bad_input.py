"""Broken records and misbehaving checks cost only themselves."""

import json

import pytest

from support.team import chat, counts, lines, outcomes

UNRULY = """
import os, re, sys
from evaltap import metric

print("loading")

@metric
def unruly(x):
    print("grading")
    os.write(1, b"below Python's own output")
    if x.reply == "raise":
        raise ValueError("no good")
    if x.reply == "hang":
        re.match(r"(a+)+$", "a" * 64 + "b")  # holds the interpreter's lock
    if x.reply == "exit":
        sys.exit(3)
    if x.reply == "die":
        os._exit(9)
    return True

@metric
def calm(x):
    return True
"""


def test_a_check_that_raises_hangs_or_exits_costs_one_verdict(team):
    team.write("metrics.py", UNRULY)
    team.configure(check_timeout="1s")
    replies = ["fine", "raise", "fine", "hang", "fine", "exit", "die", "fine"]
    log = team.log(chat(number, reply) for number, reply in enumerate(replies))

    graded = team.json("grade", log, "--verdicts", "verdicts.jsonl")

    assert (counts(graded, "unruly"), counts(graded, "calm")) == ((4, 0, 0, 4), (8, 0, 0, 0))
    assert graded["metrics"]["unruly"]["pass_rate"] == 1
    verdicts = map(json.loads, (team.folder / "verdicts.jsonl").read_text().splitlines())
    assert {v["exchange_id"]: v["reason"] for v in verdicts if v["outcome"] == "error"} == {
        "1": "ValueError: no good (metrics.py, line 12)",
        "3": "it timed out: stopped after 1 s",
        "5": "SystemExit: 3 (metrics.py, line 16)",
        "6": "it ended its process with exit code 9",
    }
    assert team.json("sweep")["metrics"] == graded["metrics"]


@pytest.mark.usefixtures("on_each_database")
def test_broken_records_are_counted_kept_with_their_causes_and_passed_over(team):
    broken = {
        b"{not json": "it is not JSON",
        b"[1, 2]": "not an object",
        b'{"prompt": "\xff", "reply": ""}': "not UTF-8",
        b'{"question": "Hi", "answer": "Ho"}': "no known format has the fields question, answer",
        b'{"messages": [{"role": "robot", "content": "a"}]}': "the role `robot`",
        b'{"messages": [{"role": "assistant", "content": "a"}]}': "no message from the user",
        b'{"prompt": "a", "reply": "b", "timestamp": "01/02/2026"}': "ambiguous or not a time",
        b'{"prompt": ' + b"[" * 100_000: "the limit of 150 levels",
    }
    good = [lines([chat(number)]).encode() for number in (1, 2)]
    team.write("logs/chat.jsonl", good[0] + b"\n".join(broken) + b"\n" + good[1])

    swept = team.json("sweep")

    assert outcomes(swept) == {"used": 2, "rejected": len(broken)}
    kept = team.json("rejected")["rejected"][::-1]
    for line, (each, (record, cause)) in enumerate(zip(kept, broken.items(), strict=True), start=2):
        assert cause in each["cause"]
        assert each["place"].endswith(f":{line}")
        assert each["excerpt"].startswith(record[:5].decode())


def test_what_a_truncating_logger_leaves_is_graded_and_shown(team):
    team.log('{"prompt": "a\\u0000", "reply": "rude \\ud83d \\u001b[2J", "metadata": {"n": NaN}}\n')
    assert counts(team.json("sweep")) == (0, 1, 0, 0)
    assert "rude \ufffd \\x1b[2J" in team.run("candidates").stdout


def test_a_log_with_no_exchange_in_it_is_an_error(team):
    log = team.log([{"question": "Hi", "answer": "Ho"}])
    assert 'fields:\n  prompt: "question"\n  reply: "answer"' in team.refusal("grade", log)
    assert (
        team.json("grade", log, "--field", "prompt=question", "--field", "reply=answer")[
            "exchanges"
        ]
        == 1
    )
