"""A Kafka source against the mock cluster, or a broker of your own."""

import pytest
from kafka import KafkaConsumer, TopicPartition

from servers.kafka_broker import Broker
from servers.kafka_fixtures import IMPATIENT, problems
from support.processes import eventually, free_port
from support.team import LOGS, chat, chats, counts, outcomes


def test_all_four_codecs_are_read_and_a_broken_record_blocks_nothing(team, broker):
    topic = broker.topic(partitions=1)
    for codec in ("gzip", "snappy", "lz4", "zstd"):
        broker.send(topic, [chat(codec, "rude " * 200), b"\xff", b""], compression_type=codec)
    team.configure(broker.source(topic))
    swept = team.json("sweep")
    assert (outcomes(swept), counts(swept)) == ({"used": 4, "rejected": 8}, (0, 4, 0, 0))


def test_the_store_s_position_rules_and_the_group_s_follows_it(team, broker):
    topic = broker.topic(partitions=2)
    team.configure(broker.source(topic, group_id=topic))
    without_ids = [{"prompt": "Hi", "reply": "Ho"}] * 6
    broker.send(topic, without_ids)
    assert outcomes(team.json("sweep")) == {"used": 6}
    broker.send(topic, without_ids)
    assert outcomes(team.json("sweep")) == {"used": 12}

    watcher = KafkaConsumer(bootstrap_servers=broker.address, group_id=topic, **broker.client)
    assert [watcher.committed(TopicPartition(topic, number)) for number in (0, 1)] == [6, 6]
    watcher.close()
    team.configure(broker.source(topic, group_id=topic), store="sqlite:///new.db")
    assert outcomes(team.json("sweep")) == {"used": 12}


def test_a_join_that_outlasts_a_poll_still_gets_its_partitions(team, broker):
    broker.send(topic := broker.topic(), [chat(number) for number in range(40)])
    team.configure(broker.source(topic))
    with broker.slow_joins(1000):
        assert outcomes(team.json("sweep")) == {"used": 40}


def test_records_that_expired_unread_are_counted_as_lost(team, broker):
    broker.require_mock()
    topic = broker.topic(partitions=1)
    team.configure(broker.source(topic))
    broker.send(topic, [chat(0)])
    team.json("sweep")
    broker.send(topic, [chat(number, "x" * 500_000) for number in range(1, 20)])
    source = team.json("sweep")["sources"]["chats"]
    assert source["lost_records"] > 0
    assert source["lost_records"] + source["exchanges"] == 20


def test_a_dead_broker_is_an_error_and_stops_no_other_source(team, broker):
    dead = broker.source("chats", bootstrap_servers=f"127.0.0.1:{free_port()}", client=IMPATIENT)
    team.configure(dead, LOGS)
    team.log([chat(1)])
    swept = team.json("sweep", code=3)
    assert swept["exchanges"] == 1
    assert f"Kafka at {dead['bootstrap_servers']}" in swept["sources"]["chats"]["error"]
    team.run("validate", code=3)


@pytest.mark.process
def test_a_broker_that_dies_while_serving_shows_and_is_caught_up_with(team, broker):
    topic = broker.topic()
    team.configure(broker.source(topic, every="200ms", client=IMPATIENT))
    broker.send(topic, [chat(1)])
    with team.serving() as served:
        eventually(lambda: served.value("source_up") == 1)
        with broker.down():
            eventually(lambda: served.value("source_up") == 0)
        broker.send(topic, [chat(2), chat(3)])
        eventually(lambda: served.value("exchanges_total") == 3 and served.value("source_up") == 1)
        assert served.value("records_total") == 3
        assert served.stop() == 0


def test_a_topic_of_the_same_name_with_other_records_is_read_from_its_start(team, broker):
    broker.require_mock()
    successor = Broker()  # the mock cannot delete a topic
    broker.send(topic := broker.topic(partitions=2), chats(100))
    successor.send(successor.topic(partitions=2, name=topic), chats(150, start=100))
    for each in (broker, successor):
        team.configure(each.source(topic))
        swept = team.json("sweep")
    assert outcomes(swept) == {"used": 250}
    assert "made again" in problems(team)["records_lost"]
