"""`kill -9`, again and again, changes no total.

A check sends the signal at a seeded random exchange. So every kill lands in the middle of a batch,
while the service is reading the next one or saving the one before.
"""

import random
import signal

import pytest

from faults.workload import COLUMNS, totals, traffic, undisturbed
from servers.bigquery_relay import BilledWarehouse
from servers.scripted_model import in_background
from support.conversation import LOGGERS
from support.team import LOGS


def moments(seed, kills=20, latest=3000):
    return random.Random(seed).sample(range(1, latest), kills)


def assert_unharmed_by_kills(team, at):
    saved = set()
    for moment in at:
        # A new group need not wait out the dead member's session. test_replicas.py does that.
        team.environment = {"KILL_AT": str(moment), "GROUP": f"{team.folder.parent.name}-{moment}"}
        team.run("sweep", code=-signal.SIGKILL)
        saved.add(team.sql("SELECT COUNT(*) FROM exchanges")[0])
    team.environment = {}
    assert len(saved) >= len(at) / 4, "the kills should fall at many stages of the work"
    assert totals(team.json("sweep")) == undisturbed(team)


def test_files(wired):
    at = moments("files")
    records = traffic(sum(at))
    for number, record in enumerate(records):
        record["conversation_id"] = number // 3
    for part in range(3):
        wired.log(records[part::3], f"logs/{part}.jsonl")
    assert_unharmed_by_kills(wired, at)


@pytest.mark.usefixtures("on_postgresql")
def test_kafka(wired, broker):
    at = moments("kafka")
    broker.send(topic := broker.topic(), traffic(sum(at)))
    wired.configure(broker.source(topic, group_id="${GROUP:-}"))
    assert_unharmed_by_kills(wired, at)


def test_bigquery(wired, warehouse):
    # More is graded before the first save ends on PostgreSQL, and the emulator is slow with rows.
    at = moments("bigquery", latest=3000 if wired.postgresql else 1900)
    rows = traffic(sum(moment // 500 * 500 for moment in at) + 1500)  # it saves whole pages
    warehouse.insert(table := warehouse.table(COLUMNS), rows)
    wired.configure(warehouse.source(table))
    assert_unharmed_by_kills(wired, at)


def test_bigquery_with_appends(wired, warehouse):
    # Its rows are already on disk, so a few batches may be graded before the first is saved.
    at = moments("appends", kills=6, latest=4000)
    with in_background(BilledWarehouse(warehouse)) as bigquery:
        wired.configure(bigquery.source(table := bigquery.table()))
        wired.run("sweep")
        bigquery.jobs.clear()
        bigquery.insert(table, traffic(sum(moment // 500 * 500 for moment in at) + 1500))
        assert_unharmed_by_kills(wired, at)
        assert all("APPENDS" in job.sql for job in list(bigquery.jobs.values())[: len(at)])


@pytest.mark.usefixtures("on_postgresql")
def test_turns_that_are_logged_in_pieces(wired):
    at = moments("pieces", kills=5, latest=1800)
    ids = ("event_id", "session_id", "invocation_id")
    wired.log(
        row | {name: f"{row[name]}-{copy}" for name in ids}
        for copy in range(sum(at) // 3)
        for row in LOGGERS["adk-events"]
    )
    wired.configure(LOGS | {"grace": 0})
    assert_unharmed_by_kills(wired, at)
