import json
import random
from collections import defaultdict

import pytest

from support.conversation import ECHO, ECHOED, LOGGERS
from support.team import counts

QUICK = {"grace": 0, "quiet_after": "1s"}


def in_file(request, team, name, records):
    team.log(records, f"logs/{name}.jsonl")
    return {"kind": "file", "path": f"logs/{name}.jsonl"}


def in_kafka(request, team, name, records):
    broker = request.getfixturevalue("broker")
    broker.send(topic := broker.topic(partitions=2), records)
    return broker.source(topic)


def in_bigquery(request, team, name, records):
    warehouse = request.getfixturevalue("warehouse")
    types = {str: "STRING", int: "INTEGER", float: "FLOAT", dict: "JSON", list: "JSON"}
    columns = {k: types[type(v)] for record in records for k, v in record.items() if v is not None}
    columns |= dict.fromkeys(columns.keys() & {"timestamp", "logging_time"}, "TIMESTAMP")
    warehouse.insert(table := warehouse.table(columns), records)
    return warehouse.source(table)


@pytest.mark.parametrize("put", [in_file, in_kafka, in_bigquery])
def test_every_format_gives_the_same_exchanges_and_verdicts(request, team, put):
    shuffled = {name: random.Random(1).sample(rows, len(rows)) for name, rows in LOGGERS.items()}
    team.write("metrics.py", ECHO)
    team.configure(
        *(
            put(request, team, name, rows) | QUICK | {"name": name}
            for name, rows in shuffled.items()
        )
    )
    sources = team.json("sweep")["sources"]
    seen = defaultdict(list)
    for candidate in team.json("candidates", "--limit", 0)["candidates"]:
        seen[candidate["source"]].append(candidate["reasons"]["echo"])
    for name, records in LOGGERS.items():
        summary = sources[name]
        assert sorted(seen[name]) == ECHOED, name
        assert counts(summary, "offer_first") == (1, 0, 2, 0), name
        assert counts(summary, "one_step") == (2, 1, 0, 0), name
        assert counts(summary, "whole") == (1, 0, 0, 0), name
        assert sum(summary["records"].values()) == len(records), name
        assert (summary["rejected"], summary["held_turns"]) == (0, 0), name


def test_grade_reads_a_file_of_each_format_with_no_config(team):
    team.write("metrics.py", ECHO)
    (team.folder / "evaltap.yaml").unlink()
    for name in ("adk-events", "otlp-genai", "openai-responses"):
        team.log(LOGGERS[name], f"{name}.jsonl")
        summary = team.json("grade", f"{name}.jsonl", "--verdicts", "out.jsonl")
        verdicts = map(json.loads, (team.folder / "out.jsonl").read_text().splitlines())
        assert sorted(v["reason"] for v in verdicts if v["metric"] == "echo") == ECHOED
        assert counts(summary, "whole") == (1, 0, 0, 0)
