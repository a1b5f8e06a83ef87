import json
import re
from collections import Counter

import pytest
import requests

from evaltap_service.base.config.sources import BigQuerySource
from evaltap_service.sources.base import NoBookmarks, Range
from evaltap_service.sources.bigquery import Table
from support.processes import free_port
from support.team import LOGS, ago, chat, counts, outcomes

COLUMNS = {"id": "STRING", "timestamp": "TIMESTAMP", "prompt": "STRING", "reply": "STRING"}


def test_any_table_is_read_through_fields(team, warehouse):
    asked = {"type": "RECORD", "fields": [{"name": "text", "type": "STRING"}]}
    table = warehouse.table(
        {"at": "TIMESTAMP", "asked": asked, "payload": "JSON", "select": "STRING"}
    )
    row = {"at": ago(hours=1), "asked": {"text": "Hi"}, "select": "m1"}
    warehouse.insert(table, [row | {"payload": {"said": [said]}} for said in ("kind", "rude")])
    fields = {
        "timestamp": "at",
        "prompt": "asked.text",
        "reply": "payload.said.0",
        "labels.model": "select",
    }
    team.configure(warehouse.source(table, fields=fields))
    assert counts(team.json("sweep")) == (1, 1, 0, 0)


def test_equal_timestamps_across_page_edges_are_all_read_once(team, warehouse):
    table, instant = warehouse.table(COLUMNS), ago(minutes=5)
    warehouse.insert(table, [chat(number, timestamp=instant) for number in range(1100)])
    team.configure(warehouse.source(table))
    assert outcomes(team.json("sweep")) == {"used": 1100}
    warehouse.insert(table, [chat("one more", timestamp=instant)])
    assert outcomes(team.json("sweep")) == {"used": 1101}


def test_late_repeated_and_future_rows(team, warehouse):
    table = warehouse.table(COLUMNS, partitioned_on="timestamp")
    first = chat("first", timestamp=ago(minutes=2))
    warehouse.insert(table, [first, chat("future", timestamp=ago(days=-400))])
    team.configure(warehouse.source(table))
    assert outcomes(team.json("sweep")) == {"used": 1}
    warehouse.insert(
        table,
        [chat("late", timestamp=ago(minutes=50)), first, chat("new", timestamp=ago(seconds=1))],
    )
    assert outcomes(team.json("sweep")) == {"used": 3, "duplicate": 1}
    assert outcomes(team.json("sweep")) == {"used": 3, "duplicate": 1}


@pytest.mark.parametrize(("since", "exchanges"), [(None, 1), ("4d", 2)])
def test_a_table_is_read_from_a_day_back_or_from_since(team, warehouse, since, exchanges):
    table = warehouse.table(COLUMNS)
    warehouse.insert(table, [chat(days, timestamp=ago(days=days)) for days in (0.5, 3, 5)])
    team.configure(warehouse.source(table, since=since))
    assert team.json("sweep")["exchanges"] == exchanges


def test_a_missing_column_is_a_mistake_and_a_missing_table_is_unavailable(team, warehouse):
    table = warehouse.table(COLUMNS)
    team.configure(warehouse.source(table, fields={"reply": "replly"}))
    assert "has no column `replly`; did you mean `reply`?" in team.refusal("validate")
    team.configure(warehouse.source(table + "_gone"))
    assert table + "_gone" in team.run("sweep", code=3).stderr


def test_an_endpoint_that_is_down_stops_no_other_source_and_no_credentials_are_sought(
    team, warehouse
):
    team.environment["GOOGLE_APPLICATION_CREDENTIALS"] = "looking-here-would-fail.json"
    team.configure(warehouse.source("p.d.t", api_endpoint=f"http://127.0.0.1:{free_port()}"), LOGS)
    team.log([chat(1)])
    swept = team.json("sweep", code=3)
    assert swept["exchanges"] == 1
    assert "Connection refused" in swept["sources"]["table"]["error"]


def test_a_datetime_column_is_taken_as_utc(team, warehouse):
    table = warehouse.table(COLUMNS | {"timestamp": "DATETIME"}, partitioned_on="timestamp")
    written = ago(hours=1)
    warehouse.insert(table, [chat(1, "rude", timestamp=written.removesuffix("+00:00"))])
    team.configure(warehouse.source(table))
    team.run("sweep")
    assert team.json("candidates")["candidates"][0]["timestamp"] == written


def test_a_sample_keeps_whole_conversations(team, warehouse):
    table = warehouse.table(COLUMNS | {"conversation_id": "STRING"})
    rows = [
        chat(f"{c}-{turn}", "rude", conversation_id=str(c)) for c in range(200) for turn in "ab"
    ]
    warehouse.insert(table, rows)
    team.configure(warehouse.source(table, sample_rate=0.25))
    team.run("sweep")
    listed = team.json("candidates", "--limit", 0)["candidates"]
    turns = Counter(each["exchange_id"].partition("-")[0] for each in listed)
    assert set(turns.values()) == {2} and 30 <= len(turns) <= 70


def test_every_job_is_capped_and_labelled_and_validate_only_dry_runs(team, warehouse, monkeypatch):
    table, jobs = warehouse.table(COLUMNS), []
    warehouse.insert(table, [chat(1)])
    send = requests.Session.request

    def note(session, method, url, data=None, **options):
        if method == "POST":
            body = json.loads(data)
            job = body.get("configuration", body)
            jobs.append(job | job["query"] if "configuration" in body else job)
        return send(session, method, url, data=data, **options)

    monkeypatch.setattr(requests.Session, "request", note)
    source = Table(BigQuerySource(**warehouse.source(table, maximum_bytes_billed=10**9)))
    assert re.search("scans .* per sweep and .* per month", source.check())
    assert all(job.get("dryRun") for job in jobs)
    list(source.read(NoBookmarks(), Range()))
    assert sum(not job.get("dryRun") for job in jobs) == 2
    assert {(job["maximumBytesBilled"], job["labels"]["app"]) for job in jobs} == {
        ("1000000000", "evaltap")
    }
