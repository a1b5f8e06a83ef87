"""Transactions, and topics that go missing, are made again or are cut back."""

import os
import threading

import pytest

from evaltap_service.base import clock
from servers.kafka_fixtures import IMPATIENT, failure, login, problems
from servers.kafka_topic import COMPACTED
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
def test_only_committed_records_are_read_and_no_marker_holds_a_sweep_up(team, topic, client):
    team.configure(topic.source(client=client))
    for records, commit in ((chats(2), True), (chats(3, start=2), False)):
        with topic.transaction(records, commit=commit):
            pass
    with topic.transaction([chat("open")]):
        assert outcomes(team.json("sweep")) == {"used": 2}
    assert outcomes(team.json("sweep")) == {"used": 3}
    assert team.sql(f"SELECT value FROM positions WHERE name = '{topic.name}/0'") == [("9",)]
    assert problems(team) == {}


def test_a_marker_that_compaction_has_emptied_holds_no_sweep_up(team, topic):
    topic.make_again([], configs=COMPACTED)
    with topic.broker.producer(transactional_id=topic.name) as crashed:
        crashed.init_transactions()
        crashed.begin_transaction()
        crashed.send(topic.name, b"{}", b"a").get(60)
        with topic.broker.producer(transactional_id=topic.name) as successor:
            successor.init_transactions()  # which aborts what the other left open
    topic.add([chat("kept")], b"a")
    topic.compact_until(
        lambda found: any(b.is_control_batch and not b.records_count for b in found)
    )
    team.configure(topic.source())
    assert outcomes(team.json("sweep"))["used"] == 1


@WITH_AND_WITHOUT_TOPIC_IDS
@pytest.mark.parametrize("size", [4, 10, 15], ids=["shorter", "as long", "longer"])
def test_a_topic_made_again_is_read_from_its_start(team, topic, client, size):
    topic.make_again(nameless(10, "old"))
    team.configure(topic.source(client=client))
    sweep(team)
    topic.make_again(nameless(size, "new"))
    assert sweep(team) == (10 + size, 0)
    assert "was deleted and made again" in problems(team)["records_lost"]
    topic.add(nameless(1, "later"))
    assert outcomes(team.json("sweep")) == {"used": 11 + size}


def test_a_topic_made_again_that_grew_past_the_position_in_one_partition_of_two(team, topic):
    topic.make_again(nameless(5, "a"), nameless(5, "b"))
    team.configure(topic.source())
    sweep(team)
    topic.make_again(nameless(2, "c"), nameless(8, "d"))
    assert sweep(team) == (20, 0)


def test_what_was_seen_and_never_read_is_counted_and_reported_for_a_time(team, topic):
    topic.make_again(chats(2), chats(3, start=2))
    topic.allow("guest", "DESCRIBE")
    topic.allow("guest", "READ", group=True)
    team.configure(topic.source(listener="sasl", client=login("guest"), group_id=topic.name))
    failure(team)
    topic.allow("guest", "READ")
    topic.make_again(chats(10, start=5))
    topic.expire(4)
    assert sweep(team) == (6, 2 + 3 + 4)
    assert "9 records known to be lost" in problems(team)["records_lost"]
    clock.advance(8 * clock.DAY)
    assert sweep(team) == (6, 9)
    assert "records_lost" not in problems(team)


@WITH_AND_WITHOUT_TOPIC_IDS
def test_a_topic_made_again_while_serving(team, topic, client):
    topic.make_again(nameless(3, "a"), nameless(3, "b"))
    team.configure(topic.source(every="200ms", client=client))
    with team.serving() as served:
        eventually(lambda: served.value("exchanges_total") == 6)
        topic.make_again(*(nameless(5, reply) for reply in "cde"))
        eventually(lambda: served.value("exchanges_total") == 21)
        eventually(lambda: served.value("problem", kind="records_lost") == 1)
        assert served.value("records_total") == 21


def test_a_backfill_finds_the_same_records_in_the_new_topic_as_a_sweep(team, topic):
    topic.make_again(nameless(3, "old"))
    team.configure(topic.source())
    sweep(team)
    topic.make_again(nameless(5, "new"))
    team.run("backfill", "--since", "1h")
    assert sweep(team) == (8, 0)
    team.run("backfill", "--since", "2h")
    assert sweep(team) == (8, 0)


def test_a_copy_that_keeps_the_offsets_is_read_on(team, topic):
    written = {"timestamp_ms": int(1000 * clock.now())}
    topic.add(nameless(3, "old"), **written)
    team.configure(topic.source())
    sweep(team)
    topic.make_again(nameless(3, "old"), **written)
    topic.add(nameless(2, "new"))
    assert outcomes(team.json("sweep")) == {"used": 5}
    assert problems(team) == {}


def test_a_last_record_that_was_compacted_away_is_no_sign_of_a_new_topic(team, topic):
    topic.make_again([], configs=COMPACTED)
    for record in chats(3):
        topic.add([record], record["id"].encode())
    team.configure(topic.source(client={"api_version": "2.3"}))
    sweep(team)
    topic.add([chat("next")], b"2")
    topic.compact_until(
        lambda found: not any(b.base_offset == 2 and b.records_count for b in found)
    )
    assert outcomes(team.json("sweep"))["used"] == 4
    assert problems(team) == {}


@pytest.mark.parametrize("refilled", [0, 1, 4])
def test_a_partition_that_was_cut_back_is_reported_and_read_on(team, topic, refilled):
    topic.add(chats(3))
    (segment,) = topic.segments()
    flushed = segment.stat().st_size
    topic.add(chats(2, start=3))
    team.configure(topic.source())
    sweep(team)
    with topic.broker.down():
        os.truncate(segment, flushed)  # as when a broker's machine loses power
    topic.add(chats(refilled, start=10))
    sweep(team)
    topic.add([chat("next")])
    assert outcomes(team.json("sweep")) == {"used": 6 + refilled}
    assert "lost its newest records" in problems(team)["records_lost"]


def test_a_position_that_is_only_an_offset_is_read_on_from(team, topic):
    """As 0.1.0 stored it."""
    topic.make_again(nameless(3, "old"))
    team.configure(topic.source())
    sweep(team)
    team.sql(f"DELETE FROM positions WHERE name != '{topic.name}/0'")
    topic.add(nameless(2, "new"))
    assert outcomes(team.json("sweep")) == {"used": 5}
    assert problems(team) == {}


@pytest.mark.parametrize(
    ("ending", "message"), [("x", "did you mean `evaltap-test"), (" x", "can have no topic")]
)
def test_a_missing_topic_is_a_missing_source_and_is_not_created(team, topic, ending, message):
    topic.name += ending
    team.configure(topic.source())
    failure(team)
    assert message in problems(team)["source_missing"]
    assert not topic.exists()


def test_a_topic_deleted_while_serving_is_a_missing_source(team, topic):
    topic.make_again(chats(1))
    team.configure(topic.source(every="200ms", client=IMPATIENT))
    with team.serving() as served:
        eventually(lambda: served.value("exchanges_total") == 1)
        topic.delete()
        eventually(lambda: served.value("problem", kind="source_missing") == 1)
    assert not topic.exists()


@WITH_AND_WITHOUT_TOPIC_IDS
def test_a_connection_that_fails_leaves_no_thread_behind(team, topic, client):
    def clients():
        return {thread for thread in threading.enumerate() if thread.name.startswith("kafka")}

    before = clients()
    nobody = f"127.0.0.1:{free_port()}"
    team.configure(
        topic.source(bootstrap_servers=nobody, client=client | {"bootstrap_timeout_ms": 200})
    )
    assert "no answer" in failure(team)
    assert clients() <= before
