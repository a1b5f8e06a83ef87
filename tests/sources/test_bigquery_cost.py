"""What a table costs: the estimate, the bill, and the cap."""

import re
import uuid

import pytest

from evaltap_service.base import clock
from evaltap_service.base.clock import DAY, HOUR
from evaltap_service.base.config.sources import BigQuerySource
from evaltap_service.sources.bigquery.client import Client
from servers.bigquery_relay import GIB, MIB, at_noon
from support.team import ago, chat, outcomes


@pytest.fixture
def bigquery(warehouse):
    with at_noon(warehouse) as relay:
        yield relay


def hourly(hours):
    """A row in each of so many hours up to now."""
    return [chat(uuid.uuid4(), timestamp=ago(hours=n, minutes=30)) for n in range(hours)]


def validated(team):
    return team.json("validate")["checks"][-1]["detail"]


def test_a_sweep_pays_for_new_rows_only_and_the_bill_is_reported(team, bigquery):
    bigquery.row_bytes, table = 100 * MIB, bigquery.table()
    bigquery.insert(table, hourly(48), on_time=True)
    team.configure(bigquery.source(table))
    team.run("sweep")
    for rows, cost in ([chat(1)], 100 * MIB), ([], 10 * MIB):
        before = bigquery.billed
        bigquery.insert(table, rows)
        clock.advance(300)
        team.run("sweep")
        assert bigquery.billed - before == cost
    team.run("backfill", "--since", "2d")
    assert team.json("status")["sources"]["table"]["bytes_billed"] == bigquery.billed
    assert f"has billed {bigquery.billed / GIB:.4g} GiB" in team.run("status").stdout
    before = bigquery.billed
    with team.serving() as served:
        assert (
            before <= served.value("source_billed_bytes_total", source="table") <= bigquery.billed
        )


@pytest.mark.parametrize(
    ("partitioned_on", "unit", "use_appends"),
    [
        ("timestamp", "DAY", True),
        ("timestamp", "DAY", False),
        ("timestamp", "HOUR", False),
        ("_PARTITIONTIME", "DAY", False),
    ],
)
def test_the_estimate_is_near_what_a_day_of_sweeps_is_billed(
    team, bigquery, partitioned_on, unit, use_appends
):
    bigquery.row_bytes, table = 100 * MIB, bigquery.table(partitioned_on, unit)
    bigquery.insert(table, hourly(48), on_time=True)
    team.configure(bigquery.source(table, use_appends=use_appends, every="4h"))
    month = float(re.search(r"([\d.]+) GiB per month", validated(team))[1]) * GIB
    assert not bigquery.jobs
    team.run("sweep")
    before = bigquery.billed
    for _ in range(6):
        clock.advance(4 * HOUR)
        bigquery.insert(table, hourly(4), on_time=True)
        team.run("sweep")
    assert month / 30 == pytest.approx(bigquery.billed - before, rel=0.2)


def test_the_estimate_knows_the_minimum_and_a_table_with_no_partitions(team, bigquery):
    table = bigquery.table(None)
    bigquery.insert(table, hourly(48), on_time=True)
    team.configure(bigquery.source(table))
    assert "10 MiB per sweep and 84.38 GiB per month, or $0.51" in validated(team)
    team.configure(bigquery.source(table, use_appends=False))
    assert "20 MiB per sweep" in validated(team)
    bigquery.row_bytes = 10 * MIB
    assert "490 MiB per sweep" in validated(team)


def test_a_partition_that_outgrows_the_cap_is_foretold_and_loses_nothing(team, bigquery):
    bigquery.row_bytes, table = GIB // 2, bigquery.table()
    bigquery.insert(table, hourly(48), on_time=True)
    source = bigquery.source(table, use_appends=False, since="6h")
    team.configure(source)
    assert "warning: a partition will grow to about 12 GiB" in validated(team)
    team.run("sweep")
    clock.advance(11 * HOUR)
    bigquery.insert(table, hourly(11), on_time=True)
    stopped = team.json("sweep", code=3)
    (problem,) = [p["message"] for p in stopped["problems"] if p["kind"] == "source_failing"]
    assert stopped["sources"]["table"]["bytes_billed"] == bigquery.billed
    assert "a sweep would scan 11.5 GiB, over" in team.run("validate", code=3).stderr
    needed = int(re.search(r"Raise it to at least (\d+)", problem)[1])
    team.configure(source | {"maximum_bytes_billed": needed})
    assert outcomes(team.json("sweep")) == {"used": 17}


@pytest.mark.parametrize(("unit", "use_appends"), [("DAY", True), ("HOUR", False)])
def test_a_day_that_is_over_the_cap_is_read_in_parts(team, bigquery, unit, use_appends):
    bigquery.row_bytes, table = 2 * GIB, bigquery.table(unit=unit)
    bigquery.insert(table, hourly(48), on_time=True)
    team.configure(bigquery.source(table, use_appends=use_appends))
    for _ in range(2):
        assert outcomes(team.json("sweep")) == {"used": 24}


def test_rows_that_were_scanned_before_the_cap_was_met_are_not_read_again(team, bigquery):
    bigquery.row_bytes, table = GIB, bigquery.table()
    yesterday = [chat(n, timestamp=ago(hours=13, minutes=n)) for n in range(5)]
    bigquery.insert(table, [*yesterday, *hourly(12)], on_time=True)
    team.configure(bigquery.source(table))
    for _ in range(2):
        assert outcomes(team.json("sweep")) == {"used": 17}
    assert team.json("status")["sources"]["table"]["bytes_billed"] == bigquery.billed


def test_copies_of_a_row_in_two_parts_of_a_reading_are_paid_for_once(team, bigquery):
    bigquery.row_bytes, table = 6 * GIB, bigquery.table()
    team.configure(bigquery.source(table))
    team.run("sweep")
    copied = chat("copied")
    for _ in range(4):
        clock.advance(600)
        bigquery.insert(table, [copied])
    clock.advance(600)
    swept = team.json("sweep")
    assert outcomes(swept) == {"used": 1, "duplicate": 3}
    assert swept["sources"]["table"]["bytes_billed"] == bigquery.billed < 25 * GIB


def test_a_source_that_stopped_at_the_cap_goes_on_with_appends(team, bigquery):
    bigquery.row_bytes, table = GIB // 2, bigquery.table()
    bigquery.insert(table, hourly(12), on_time=True)
    team.configure(bigquery.source(table, use_appends=False))
    team.run("sweep")
    clock.advance(11 * HOUR)
    bigquery.insert(table, hourly(11), on_time=True)
    team.run("sweep", code=3)
    team.configure(bigquery.source(table))
    assert outcomes(team.json("sweep")) == {"used": 23}


def test_a_backfill_pays_once_for_each_ingestion_partition_that_holds_its_rows(team, bigquery):
    bigquery.row_bytes, table = 100 * MIB, bigquery.table("_PARTITIONTIME")
    bigquery.insert(table, [chat(n, timestamp=ago(days=n)) for n in range(1, 10)], on_time=True)
    team.configure(bigquery.source(table))
    assert team.json("backfill", "--since", "10d", "--until", "100h")["exchanges"] == 5
    assert bigquery.billed == 510 * MIB
    bigquery.insert(table, [chat("loaded late", timestamp=ago(days=7))])
    assert team.json("backfill", "--since", "10d", "--until", "100h")["exchanges"] == 6


def test_a_table_with_no_partitions_is_scanned_once_for_many_days(team, bigquery):
    bigquery.row_bytes, table = 100 * MIB, bigquery.table(None)
    bigquery.insert(table, [chat(n, timestamp=ago(days=n)) for n in range(1, 6)])
    team.configure(bigquery.source(table))
    assert team.json("backfill", "--since", "10d")["exchanges"] == 5
    assert bigquery.billed == 510 * MIB


def test_a_wildcard_reads_new_tables_and_pays_for_no_old_one(team, bigquery):
    bigquery.row_bytes, prefix = 100 * MIB, f"p-test.logs.s{uuid.uuid4().hex[:8]}_"

    def add_table(days):
        time = ago(days=days, hours=1)
        table = bigquery.table(None, name=prefix + time[:10].replace("-", ""))
        bigquery.insert(table, [chat(time, timestamp=time)])

    team.configure(bigquery.source(prefix + "*"))
    assert "no table has such a name" in team.run("sweep", code=3).stderr
    for days in range(5):
        add_table(days)
    assert "APPENDS cannot read a wildcard table" in validated(team)
    assert outcomes(team.json("sweep")) == {"used": 1}
    clock.advance(DAY)
    add_table(0)
    assert outcomes(team.json("sweep")) == {"used": 2}
    assert bigquery.billed == 220 * MIB


def test_a_job_whose_results_cannot_be_had_is_cancelled_and_counted_as_billed(team, bigquery):
    bigquery.insert(table := bigquery.table(), hourly(3), on_time=True)
    team.configure(bigquery.source(table))
    bigquery.troubles = [(403, "quotaExceeded", "Quota exceeded")]
    assert team.json("sweep", code=3)["sources"]["table"]["bytes_billed"] == bigquery.billed > 0
    assert bigquery.cancelled == [*bigquery.jobs]
    bigquery.troubles = [(503, "backendError", "Try again")]
    assert outcomes(team.json("sweep")) == {"used": 3}


def test_a_source_of_outcomes_has_its_bill_too(team, bigquery):
    bigquery.insert(table := bigquery.table(), [chat(1, "down")], on_time=True)
    team.configure(
        outcomes=[bigquery.source(table, fields={"exchange_id": "id", "value": "reply"})]
    )
    assert team.json("sweep")["retired_sources"] == []
    billed = bigquery.billed
    with team.serving() as served:
        assert 0 < billed <= served.value("source_billed_bytes_total", source="table")


def test_text_times_with_nanoseconds_are_cut_to_what_a_timestamp_holds(team, warehouse):
    row = chat(1, timestamp=ago(minutes=20)[:19] + ".123456789Z")
    warehouse.insert(table := warehouse.table(dict.fromkeys(row, "STRING")), [row])
    team.configure(source := warehouse.source(table))
    assert outcomes(team.json("sweep")) == {"used": 1}
    instant = Client(BigQuerySource(**source)).queries().columns.instant
    # The emulator would cast them anyway, so the text is looked at before that.
    text = re.fullmatch(r"SAFE_CAST\((.*) AS TIMESTAMP\)", instant)[1]
    (cut,) = warehouse.client.query_and_wait(f"SELECT {text} AS text FROM `{table}` AS t")
    assert cut.text.endswith(".123456Z")
