"""A small sample of each kind of log, with its right reading in samples/expected.json."""

import csv
import io
import json
from pathlib import Path

import pytest

from evaltap.golden.cases import read_cases
from support.reading import previewed, tools
from support.team import counts, lines, outcomes

SAMPLES = Path(__file__).parents[1] / "samples"
EXPECTED = json.loads((SAMPLES / "expected.json").read_text())
FILES = [name for name in EXPECTED if not name.endswith(".bin")]  # those are Kafka's values
JSON_FILES = [name for name in FILES if ".json" in name]
TABLES = [name for name in FILES if name.endswith(".csv")]
KEYS = ("exchanges", "last_input", "last_reply", "tools")


def expected(name):
    return {key: EXPECTED[name][key] for key in KEYS}


def reading(exchanges):
    assert [x["omitted"] for x in exchanges] == [None] * len(exchanges)
    last = exchanges[-1]
    return dict(
        zip(KEYS, [len(exchanges), last["prompt"], last["reply"], tools(last)], strict=True)
    )


def records_of(name):
    text = (SAMPLES / name).read_text(encoding="utf-8")
    if name.endswith(".jsonl"):
        return [line.encode() for line in text.splitlines()]
    document = json.loads(text)
    return document if isinstance(document, list) else [document]


@pytest.mark.parametrize("name", FILES)
def test_from_a_file(team, name):
    assert reading(previewed(team, SAMPLES / name)) == expected(name)


@pytest.mark.parametrize("name", JSON_FILES)
def test_from_kafka(team, broker, name):
    broker.send(topic := broker.topic(partitions=1), records_of(name))
    team.configure(broker.source(topic))
    assert reading(previewed(team, "chats")) == expected(name)


def test_a_sweep_of_them_all_grades_each_exchange_once(team):
    for name in FILES:
        team.write(f"logs/{name}", (SAMPLES / name).read_bytes())
    total = sum(EXPECTED[name]["exchanges"] for name in FILES)
    sources = [{"name": f"s{n}", "kind": "file", "path": f"logs/{f}"} for n, f in enumerate(FILES)]
    team.configure(*(source | {"grace": 0} for source in sources))
    assert counts(team.json("sweep")) == (total, 0, 0, 0)
    assert counts(team.json("sweep")) == (total, 0, 0, 0)


def test_a_batch_is_timed_by_when_it_was_processed(team):
    (x,) = previewed(team, SAMPLES / "vertex-batch.jsonl")
    assert x["timestamp"].startswith("2026-03-02T09:00:07")


def test_the_items_of_an_array_on_one_line_are_not_repeats(team):
    records = [{"prompt": "Hi", "reply": reply} for reply in ("One.", "Two.", "rude")]
    team.write("logs/chat.json", json.dumps(records))
    summary = team.json("sweep")
    assert (outcomes(summary), counts(summary)) == ({"used": 3}, (2, 1, 0, 0))


@pytest.mark.parametrize("name", JSON_FILES)
def test_json_as_windows_saves_it(team, name):
    text = (SAMPLES / name).read_text(encoding="utf-8").replace("\n", "\r\n")
    assert reading(previewed(team, team.write(name, text.encode("utf-8-sig")))) == expected(name)


@pytest.mark.parametrize("name", [*JSON_FILES[:2], *TABLES])
def test_utf_16_is_refused_by_name(team, name):
    team.write(name, (SAMPLES / name).read_text(encoding="utf-8").encode("utf-16"))
    assert "UTF-8" in team.refusal("preview", name)


def saved_by_a_spreadsheet(name, separator, ending):
    with (SAMPLES / name).open(encoding="utf-8", newline="") as file:
        rows = list(csv.reader(file))
    blank = [""] * len(rows[0])
    text = io.StringIO()
    writer = csv.writer(text, delimiter=separator, lineterminator=ending)
    writer.writerows([["March", *blank[1:]], blank, *rows, blank])
    return text.getvalue().encode("utf-8-sig")


SPREADSHEETS = [(";", "\r\n"), ("\t", "\n"), (",", "\r")]


@pytest.mark.parametrize("way", SPREADSHEETS)
@pytest.mark.parametrize("name", TABLES)
def test_a_table_as_a_spreadsheet_saves_it(team, name, way):
    saved = team.write(name, saved_by_a_spreadsheet(name, *way))
    assert reading(previewed(team, saved)) == expected(name)


def test_the_columns_that_are_not_used_are_named(team):
    assert "not used: faithfulness." in team.run("preview", SAMPLES / "eval-table.csv").stderr


@pytest.mark.parametrize(
    ("name", "reference", "context"),
    [
        ("eval-table.csv", "17:00", "Open 9 to 17."),
        ("eval-table-2.json", "Yes.", "Sundays are free."),
    ],
)
def test_a_table_is_a_golden_set(name, reference, context):
    (case,) = read_cases(SAMPLES / name)
    assert (case.prompt, case.expected.reply) == (EXPECTED[name]["last_input"], reference)
    assert case.metadata["contexts"] == [context]


@pytest.mark.parametrize("way", SPREADSHEETS)
def test_a_golden_set_as_a_spreadsheet_saves_it(team, way):
    saved = team.write("eval-table.csv", saved_by_a_spreadsheet("eval-table.csv", *way))
    assert read_cases(saved) == read_cases(SAMPLES / "eval-table.csv")


OWN_COLUMNS = """\
ID,Prompt,Split,expected.tools,expected.max_steps,labels.plan,Owner
007,"Cancel, please",Holdout,"get_offer, cancel_plan",3,pro,Billing
,[1] Hello,,,,,
"""


def test_a_table_may_have_a_cases_own_keys_as_columns(team):
    team.write("golden/sheet.csv", OWN_COLUMNS)
    team.write("golden/more.jsonl", lines([{"prompt": "Hi", "expected": {"tools": ["greet"]}}]))
    greeting, first, second = read_cases(team.folder / "golden")
    assert first.id == "007"
    assert first.prompt == "Cancel, please"
    assert first.split == "holdout"
    assert (first.expected.tools, first.expected.max_steps) == (["get_offer", "cancel_plan"], 3)
    assert (first.labels, first.metadata) == ({"plan": "pro"}, {"owner": "Billing"})
    assert second.id == "sheet-2"
    assert second.prompt == "[1] Hello"
    assert greeting.expected.tools == ["greet"]


def test_a_bad_row_of_a_golden_set_is_named(team):
    team.write("golden/sheet.csv", "prompt,split\nHi,dev\nHo,test\n")
    assert "sheet.csv, line 3: `split`" in team.refusal("eval")


def test_files_that_give_no_case_are_named(team):
    team.write("golden/hi.yaml", "prompt: Hi")
    for name in ("README.md", "cases.xlsx", "notes.csv", "old.yaml.bak", ".DS_Store"):
        team.write(f"golden/{name}", "a,b\n1,2\n")
    team.write("agent.py", "def respond(request): return 'Ho'")
    team.configure(agent="agent.py:respond")
    warning = "No cases were read from cases.xlsx, notes.csv, old.yaml.bak."
    assert warning in team.run("eval").stderr
    assert warning in team.run("validate", "--offline").stdout
