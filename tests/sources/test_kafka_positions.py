"""Transactions, and topics that go missing, are made again or are cut back."""

import threading

import pytest

from evaltap_service.base import clock
from servers.kafka_fixtures import IMPATIENT, failure, problems
from servers.kafka_log import Log
from support.processes import eventually, free_port
from support.team import chat, chats, outcomes

WITH_AND_WITHOUT_TOPIC_IDS = pytest.mark.parametrize(
    "client", [{}, {"api_version": "2.3"}], ids=["ids", "no ids"]
)


def nameless(count, reply):
    """Records with no id, which are known by their place."""
    return [{"prompt": "Hi", "reply": f"{reply} {number}"} for number in range(count)]


def sweep(team):
    """The exchanges so far, and the records lost."""
    source = team.json("sweep")["sources"]["chats"]
    return source["exchanges"], source["lost_records"]


@WITH_AND_WITHOUT_TOPIC_IDS
def test_only_committed_records_are_read_and_no_marker_holds_a_sweep_up(team, scripted, client):
    log = scripted.logs[0]
    team.configure(scripted.source(client=client))
    for records, commit in ((chats(2), True), (chats(3, start=2), False), ([], True), ([], False)):
        log.begin(records)
        log.finish(commit=commit)
    log.begin([chat("open")])
    assert outcomes(team.json("sweep")) == {"used": 2}
    log.finish()
    log.begin([])
    log.finish(compacted=True)
    assert outcomes(team.json("sweep")) == {"used": 3}
    log.begin([])
    log.finish()
    assert outcomes(team.json("sweep")) == {"used": 3}
    assert team.sql("SELECT value FROM positions WHERE name = 'chats/0'") == [(str(log.end),)]
    assert problems(team) == {}


@WITH_AND_WITHOUT_TOPIC_IDS
@pytest.mark.parametrize("size", [4, 10, 15], ids=["shorter", "as long", "longer"])
def test_a_topic_made_again_is_read_from_its_start(team, scripted, client, size):
    scripted.create(Log(nameless(10, "old")))
    team.configure(scripted.source(client=client))
    sweep(team)
    scripted.create(Log(nameless(size, "new")))
    assert sweep(team) == (10 + size, 0)
    assert "was deleted and made again" in problems(team)["records_lost"]
    scripted.logs[0].add(nameless(1, "later"))
    assert outcomes(team.json("sweep")) == {"used": 11 + size}


def test_a_topic_made_again_that_grew_past_the_position_in_one_partition_of_two(team, scripted):
    scripted.create(Log(nameless(5, "a")), Log(nameless(5, "b")))
    team.configure(scripted.source())
    sweep(team)
    scripted.create(Log(nameless(2, "c")), Log(nameless(8, "d")))
    assert sweep(team) == (20, 0)


def test_what_was_seen_and_never_read_is_counted_and_reported_for_a_time(team, scripted):
    scripted.create(Log(chats(2)), Log(chats(3, start=2)))
    team.configure(scripted.source())
    scripted.denied = {"read"}
    failure(team)
    scripted.denied = set()
    scripted.create(successor := Log(chats(10, start=5)))
    successor.first = 4
    assert sweep(team) == (6, 2 + 3 + 4)
    assert "9 records known to be lost" in problems(team)["records_lost"]
    clock.advance(8 * clock.DAY)
    assert sweep(team) == (6, 9)
    assert "records_lost" not in problems(team)


@WITH_AND_WITHOUT_TOPIC_IDS
def test_a_topic_made_again_while_serving(team, scripted, client):
    scripted.create(Log(nameless(3, "a")), Log(nameless(3, "b")))
    team.configure(scripted.source(every="200ms", client=client))
    with team.serving() as served:
        eventually(lambda: served.value("exchanges_total") == 6)
        scripted.create(*(Log(nameless(5, reply)) for reply in "cde"))
        eventually(lambda: served.value("exchanges_total") == 21)
        eventually(lambda: served.value("problem", kind="records_lost") == 1)
        assert served.value("records_total") == 21


def test_a_backfill_finds_the_same_records_in_the_new_topic_as_a_sweep(team, scripted):
    scripted.create(Log(nameless(3, "old")))
    team.configure(scripted.source())
    sweep(team)
    scripted.create(Log(nameless(5, "new")))
    team.run("backfill", "--since", "1h")
    assert sweep(team) == (8, 0)
    team.run("backfill", "--since", "2h")
    assert sweep(team) == (8, 0)


def test_a_copy_that_keeps_the_offsets_is_read_on(team, scripted):
    scripted.create(log := Log(nameless(3, "old")))
    team.configure(scripted.source())
    sweep(team)
    scripted.create(log)
    log.add(nameless(2, "new"))
    assert outcomes(team.json("sweep")) == {"used": 5}
    assert problems(team) == {}


def test_a_last_record_that_was_compacted_away_is_no_sign_of_a_new_topic(team, scripted):
    scripted.create(log := Log(chats(3)))
    team.configure(scripted.source(client={"api_version": "2.3"}))
    sweep(team)
    del log.batches[2]
    log.add([chat("next")])
    assert outcomes(team.json("sweep")) == {"used": 4}
    assert problems(team) == {}


def test_a_partition_that_was_cut_back_is_reported_and_read_on(team, scripted):
    scripted.create(log := Log(chats(5)))
    team.configure(scripted.source())
    sweep(team)
    log.cut(3)
    sweep(team)
    log.add([chat("next")])
    assert outcomes(team.json("sweep")) == {"used": 6}
    assert "lost its newest records" in problems(team)["records_lost"]


def test_a_position_that_is_only_an_offset_is_read_on_from(team, scripted):
    """As 0.1.0 stored it."""
    scripted.create(log := Log(nameless(3, "old")))
    team.configure(scripted.source())
    sweep(team)
    team.sql("DELETE FROM positions WHERE name != 'chats/0'")
    log.add(nameless(2, "new"))
    assert outcomes(team.json("sweep")) == {"used": 5}
    assert problems(team) == {}


@pytest.mark.parametrize(
    ("topic", "message"), [("chat", "did you mean `chats`?"), ("my chats", "can have no topic")]
)
def test_a_missing_topic_is_a_missing_source_and_is_not_created(team, scripted, topic, message):
    team.configure(scripted.source(topic=topic))
    failure(team)
    assert message in problems(team)["source_missing"]
    assert not scripted.would_create


def test_a_topic_deleted_while_serving_is_a_missing_source(team, scripted):
    scripted.create(Log(chats(1)))
    team.configure(scripted.source(every="200ms", client=IMPATIENT))
    with team.serving() as served:
        eventually(lambda: served.value("exchanges_total") == 1)
        scripted.create()
        eventually(lambda: served.value("problem", kind="source_missing") == 1)
    assert not scripted.would_create


def test_a_partition_without_a_leader_is_named(team, scripted):
    scripted.create(Log(), Log())
    scripted.leader = -1
    team.configure(scripted.source())
    assert "partition 1 has no leader" in failure(team)


@WITH_AND_WITHOUT_TOPIC_IDS
def test_a_connection_that_fails_leaves_no_thread_behind(team, scripted, client):
    def clients():
        return {thread for thread in threading.enumerate() if thread.name.startswith("kafka")}

    before = clients()
    nobody = f"127.0.0.1:{free_port()}"
    team.configure(
        scripted.source(bootstrap_servers=nobody, client=client | {"bootstrap_timeout_ms": 200})
    )
    assert "no answer" in failure(team)
    assert clients() <= before
