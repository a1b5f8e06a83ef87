"""`evaltap verdicts`, and the lines that it shares with `grade`."""

import csv
import json

import pyarrow.parquet
import pytest

from evaltap_service.sinks import verdict_lines
from support.team import ago, chat, chats

ECHO = """
from evaltap import Verdict, metric

@metric
def echo(x):
    return Verdict(passed=False, score=0.25, reason=x.reply)
"""


def read(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def exported(team, *arguments):
    team.run("verdicts", "--out", "out.jsonl", *arguments)
    return read(team.folder / "out.jsonl")


@pytest.mark.usefixtures("on_each_database")
def test_the_lines_are_those_of_grade(team, monkeypatch):
    monkeypatch.setattr(verdict_lines, "ROWS_AT_ONCE", 3)
    team.write("metrics.py", ECHO)
    log = team.log(chats(10, conversation_id="c1", labels={"plan": "pro"}))
    team.run("sweep")
    team.run("grade", log, "--verdicts", "graded.jsonl")

    graded, stored = read(team.folder / "graded.jsonl"), exported(team)
    assert [{name: line[name] for name in graded[0]} for line in stored] == graded
    assert (graded[0]["conversation_id"], graded[0]["labels"]) == ("c1", {"plan": "pro"})
    assert len({line["key"] for line in stored}) == 10


def test_since_goes_by_the_time_of_the_exchange(team):
    team.log([chat("new"), chat("old", timestamp=ago(days=3))])
    team.run("sweep")
    assert [line["exchange_id"] for line in exported(team, "--since", "1d")] == ["new"]
    assert team.json("verdicts", "--out", "all.csv") == {"verdicts": 2, "out": "all.csv"}


def test_logged_text_stays_text_in_a_spreadsheet(team):
    team.write("metrics.py", ECHO)
    team.log([chat("007", '=SUM(1,"é")\nmore', conversation_id="@home")])
    team.run("sweep")
    team.run("verdicts", "--out", "out.csv")
    with (team.folder / "out.csv").open(encoding="utf-8-sig", newline="") as file:
        (row,) = csv.DictReader(file)
    cells = [row[name] for name in ("exchange_id", "conversation_id", "reason", "score")]
    assert cells == ["'007", "'@home", '\'=SUM(1,"é")\nmore', "0.25"]


@pytest.mark.parametrize("since", ["1d", "1s"])
def test_parquet_holds_the_same(team, monkeypatch, since):
    monkeypatch.setattr(verdict_lines, "ROWS_AT_ONCE", 3)
    team.log(chats(10, labels={"plan": "pro"}))
    team.run("sweep")
    team.run("verdicts", "--out", "out.parquet", "--since", since)
    rows = pyarrow.parquet.read_table(team.folder / "out.parquet").to_pylist()
    assert [
        row | {"timestamp": row["timestamp"].isoformat(), "labels": json.loads(row["labels"])}
        for row in rows
    ] == exported(team, "--since", since)


def test_mistakes_are_explained(team):
    assert ".jsonl, .csv, .parquet" in team.refusal("verdicts", "--out", "out.xlsx")
    assert "cannot write" in team.refusal("verdicts", "--out", "absent/out.parquet")
    assert "is not a time" in team.refusal("verdicts", "--out", "out.csv", "--since", "lately")


def test_outcomes_are_not_verdicts(team):
    team.configure(outcomes=[{"name": "ratings", "kind": "file", "path": "ratings.csv"}])
    team.write("ratings.csv", "conversation_id,value\nc1,down\n")
    team.log([chat(1, conversation_id="c1")])
    team.run("sweep")
    assert team.json("outcomes")["outcomes"]["ratings"]["bad"] == 1
    assert [line["metric"] for line in exported(team)] == ["polite"]
