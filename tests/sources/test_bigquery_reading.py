"""Each row is read once, with APPENDS, by scans, and across a change from one to the other."""

import json
from datetime import timedelta

import pytest

from evaltap.hashing import digest
from evaltap_service.base import clock
from evaltap_service.base.clock import DAY, HOUR
from evaltap_service.sources.bigquery import scan
from servers.bigquery_relay import at_noon
from support.team import ago, chat, chats, outcomes

BASE = {"projectId": "p", "datasetId": "d", "tableId": "t"}


@pytest.fixture
def bigquery(warehouse):
    with at_noon(warehouse) as relay:
        yield relay


def sweep(team, later=300):
    clock.advance(later)
    swept = team.json("sweep")
    assert not swept["sources"]["table"]["lost_records"]
    return outcomes(swept)


def now(*ids):
    return [chat(id, timestamp=ago(seconds=1)) for id in ids]


def last_used_appends(bigquery):
    return "APPENDS" in list(bigquery.jobs.values())[-1].sql


@pytest.mark.parametrize("clock_ahead", [0, -600, 600])
def test_appends_reads_late_repeated_future_and_undated_rows(team, bigquery, clock_ahead):
    bigquery.clock_ahead, table = clock_ahead, bigquery.table()
    first = chat("first")
    # These arrive so shortly before the scan that APPENDS gives them again.
    bigquery.insert(table, [first, chat("morning", timestamp=ago(hours=5))])
    bigquery.insert(
        table, [chat("old", timestamp=ago(days=3)), chat("ahead", timestamp=ago(days=-9))]
    )
    team.configure(bigquery.source(table))
    assert sweep(team, 1) == sweep(team, 1) == {"used": 3}
    clock.advance(1)
    late = [chat("late", timestamp=ago(days=20)), chat("far ahead", timestamp=ago(days=-400))]
    bigquery.insert(table, [first, *late])
    assert sweep(team, 1) == sweep(team, 1) == sweep(team) == {"used": 5, "duplicate": 1}
    bigquery.insert(table, [chat("undated", timestamp=None)])
    assert sweep(team) == {"used": 6, "duplicate": 1}
    assert last_used_appends(bigquery)


def test_no_row_is_lost_or_read_twice_at_a_switch_either_way(team, bigquery):
    table, copied = bigquery.table(), chat("copied", timestamp=ago(seconds=1))
    team.configure(bigquery.source(table))
    ways = [False, False, False, True, True, False, False, True, False]
    for number, has_row_policy in enumerate(ways):
        bigquery.has_row_policy = has_row_policy
        bigquery.insert(table, [*now(number), copied, copied])
        assert sweep(team, 20) == {"used": number + 2, "duplicate": 2 * number + 1}
        clock.advance(100)
    assert sweep(team) == {"used": 10, "duplicate": 17} and last_used_appends(bigquery)


def test_copies_of_a_row_across_pages_are_each_read_once(team, bigquery):
    table, copied = bigquery.table(), chat("copied")
    bigquery.insert(table, [copied] * 3)
    team.configure(bigquery.source(table))
    sweep(team)
    clock.advance(300)
    bigquery.insert(table, [copied] * 1100)
    assert sweep(team) == {"used": 1, "duplicate": 1102}
    bigquery.has_row_policy = True
    assert sweep(team) == {"used": 1, "duplicate": 1102}


def test_a_late_row_that_appends_read_is_not_taken_for_lost_by_a_scan(team, bigquery):
    table = bigquery.table()
    team.configure(bigquery.source(table))
    for rows in now(1), now(2), [chat("late", timestamp=ago(hours=5))]:
        bigquery.insert(table, rows)
        sweep(team)
    bigquery.has_row_policy = True
    assert "scanning the table, because APPENDS was refused" in team.run("sweep").stderr
    assert sweep(team) == {"used": 3}


@pytest.mark.parametrize(("days", "scans"), [(3, False), (9, True)])
def test_an_outage_is_caught_up_with_even_beyond_time_travel(team, bigquery, days, scans):
    table = bigquery.table()
    bigquery.insert(table, now("before"))
    team.configure(bigquery.source(table))
    sweep(team)
    for day in range(days):
        clock.advance(DAY)
        bigquery.insert(table, now(day))
    assert sweep(team) == {"used": days + 1}
    assert last_used_appends(bigquery) != scans
    assert sweep(team) == sweep(team) == {"used": days + 1} and last_used_appends(bigquery)


@pytest.mark.parametrize("then_scans", [False, True])
def test_a_sweep_that_ends_halfway_through_a_result_is_taken_up(
    team, bigquery, monkeypatch, then_scans
):
    table = bigquery.table()
    team.configure(bigquery.source(table))
    sweep(team)
    clock.advance(300)
    bigquery.insert(table, chats(700))
    with monkeypatch.context() as patched:
        patched.setattr("evaltap_service.sources.bigquery.appends.pages", only_the_first_page)
        assert outcomes(team.json("sweep", code=3)) == {"used": 500}
    bigquery.has_row_policy = then_scans
    assert sweep(team) == {"used": 700}


def only_the_first_page(*arguments, **options):
    yield next(scan.pages(*arguments, **options))
    raise OSError("gone")


@pytest.mark.sqlite
def test_a_position_stored_by_the_first_release_is_taken_over(team, bigquery):
    table, read = bigquery.table(), chat("read", timestamp="2026-03-02T09:00:00+00:00")
    clock.advance(1772442000 + 30 - clock.now())
    team.configure(bigquery.source(table))
    team.run("sweep")
    bigquery.insert(table, [read, read | {"id": "unread"}])
    columns = json.dumps(read | {"timestamp": "2026-03-02T09:00:00Z"}, sort_keys=True)
    content = digest("row", read["timestamp"], columns.replace(": ", ":").replace(", ", ","))
    watermark = json.dumps({"start": 1772442000 - HOUR, "counts": {1772442000 // 300: 1}})
    team.sql(f"UPDATE positions SET value = '{watermark}' WHERE name = 'watermark'")
    key = digest("row mark", content.hex(), "1").hex()
    team.sql(f"INSERT INTO marks SELECT namespace, x'{key}', 1772442000 FROM sources")
    assert sweep(team, 1) == sweep(team) == {"used": 1}
    assert last_used_appends(bigquery)


def test_a_table_that_is_made_again_is_not_read_from_its_start(team, bigquery):
    table, rows = bigquery.table(), [chat("old", timestamp=ago(days=30)), *now("new")]
    bigquery.insert(table, rows)
    team.configure(bigquery.source(table))
    assert sweep(team) == sweep(team) == {"used": 1}
    bigquery.insert(bigquery.made_again(table), [*rows, *now("newer")])
    assert sweep(team, 1) == sweep(team) == {"used": 2}


@pytest.mark.parametrize("hours", [3, 70])
def test_a_scan_reports_rows_that_came_too_late_and_a_backfill_reads_them(team, bigquery, hours):
    table = bigquery.table()
    bigquery.insert(table, [chat("early", timestamp=ago(hours=hours)), *now("new")])
    team.configure(bigquery.source(table, use_appends=False, since="5d"))
    assert sweep(team) == sweep(team) == {"used": 2}
    bigquery.insert(table, [chat(n, timestamp=ago(hours=hours, minutes=10)) for n in range(2)])
    for later in 300, DAY, 300:
        clock.advance(later)
        swept = team.json("sweep")
        if found := [p["message"] for p in swept["problems"] if p["kind"] == "records_lost"]:
            message = found[0]
    assert swept["sources"]["table"]["lost_records"] == 2
    assert "2 rows reached" in message
    assert team.json(*message.split("`")[-2].split()[1:])["exchanges"] == 4


def test_a_row_in_the_last_instant_of_a_cell_is_read(team, bigquery):
    table, instant = bigquery.table(), clock.utcnow().replace(minute=0, second=0, microsecond=0)
    bigquery.insert(table, [chat(1, timestamp=(instant - timedelta(microseconds=1)).isoformat())])
    team.configure(bigquery.source(table, use_appends=False))
    assert sweep(team) == {"used": 1}


def test_a_larger_sample_is_not_taken_for_late_rows(team, bigquery):
    table = bigquery.table()
    bigquery.insert(table, [*chats(40, timestamp=ago(hours=5)), *chats(40, start=40)])
    for rate in 0.5, 1:
        keys = {"sample_rate": rate, "fields": {"conversation_id": "id"}, "use_appends": False}
        team.configure(bigquery.source(table, **keys))
        assert 20 < sweep(team)["used"] < 80


def test_a_large_result_is_not_sorted_by_bigquery_yet_comes_in_order(team, bigquery, monkeypatch):
    monkeypatch.setattr(scan, "SORTED_ROWS", 5)
    table = bigquery.table()
    rows = [chat(n, timestamp=ago(minutes=10 * n)) for n in range(20)]
    bigquery.insert(table, [*rows, rows[0]])
    team.configure(bigquery.source(table))
    assert sweep(team) == {"used": 20, "duplicate": 1}
    fetches = [job.sql for job in bigquery.jobs.values() if "`reply`" in job.sql]
    assert ["ORDER BY" in sql for sql in fetches] == [True, False]
    times = team.sql("SELECT time FROM exchanges ORDER BY number")
    assert times == sorted(times)


@pytest.mark.parametrize(
    ("described", "reason"),
    [
        ({"type": "VIEW"}, "a view"),
        ({"type": "EXTERNAL"}, "an external table"),
        ({"type": "SNAPSHOT"}, "a snapshot"),
        ({"cloneDefinition": {"baseTableReference": BASE}}, "a clone"),
    ],
)
def test_what_appends_cannot_read_is_scanned(team, bigquery, described, reason):
    table = bigquery.table()
    bigquery.tables[table].described |= described
    bigquery.insert(table, now(1))
    team.configure(bigquery.source(table))
    assert f"APPENDS cannot read {reason}" in team.json("validate")["checks"][-1]["detail"]
    assert sweep(team) == sweep(team) == {"used": 1} and not last_used_appends(bigquery)
