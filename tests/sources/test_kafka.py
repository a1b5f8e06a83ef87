"""A Kafka source against Apache Kafka."""

import json
import subprocess
from pathlib import Path

import pytest
from kafka import KafkaConsumer, TopicPartition

from evaltap_service.base import clock
from servers.kafka_broker import kafka_cluster
from servers.kafka_fixtures import IMPATIENT, failure
from servers.kafka_node import java
from support.processes import eventually, free_port
from support.team import LOGS, ago, chat, chats, counts, outcomes


def test_java_s_producer_is_read_under_each_codec_and_a_broken_record_blocks_nothing(team, topic):
    source = Path(__file__).parents[1] / "servers/Produce.java"
    values = [json.dumps(chat("CODEC", "rude " * 200)), "{", ""]
    subprocess.run([*java(), source, topic.broker.address, topic.name, *values], check=True)
    assert [batch.compression_type for batch in topic.batches()] == [1, 2, 3, 4]
    team.configure(topic.source())
    swept = team.json("sweep")
    assert (outcomes(swept), counts(swept)) == ({"used": 4, "rejected": 8}, (0, 4, 0, 0))


@pytest.mark.parametrize(("newer", "read"), [(2, {"used": 2}), (0, {})])
def test_what_is_older_than_since_is_not_even_fetched(team, topic, newer, read):
    topic.add(
        chats(5, timestamp=ago(days=3)), timestamp_ms=int(1000 * (clock.now() - 3 * clock.DAY))
    )
    topic.add(chats(newer, start=5))
    team.configure(topic.source(since="1d"))
    assert outcomes(team.json("sweep")) == read


def test_partitions_that_are_added_are_read(team, topic):
    topic.add(chats(2))
    team.configure(topic.source(every="200ms"))
    with team.serving() as served:
        eventually(lambda: served.value("exchanges_total") == 2)
        with topic.broker.admin() as admin:
            admin.create_partitions({topic.name: 3})
        topic.add(chats(3, start=2), partition=2)
        eventually(lambda: served.value("exchanges_total") == 5)


@pytest.mark.process
@pytest.mark.usefixtures("on_postgresql")
def test_a_replica_that_is_idle_between_sweeps_holds_no_other_up(team, topic):
    topic.add(chats(2))
    team.configure(topic.source(every="10m"))
    with team.serving() as idle:
        eventually(lambda: idle.value("exchanges_total") == 2 and idle.value("source_up"))
        topic.add(chats(3, start=2))
        assert team.json("sweep")["exchanges"] == 5


def test_the_store_s_position_rules_and_the_group_s_follows_it(team, broker):
    topic = broker.topic(partitions=2)
    team.configure(broker.source(topic, group_id=topic))
    without_ids = [{"prompt": "Hi", "reply": "Ho"}] * 6
    broker.send(topic, without_ids)
    assert outcomes(team.json("sweep")) == {"used": 6}
    broker.send(topic, without_ids)
    assert outcomes(team.json("sweep")) == {"used": 12}

    watcher = KafkaConsumer(bootstrap_servers=broker.address, group_id=topic)
    assert [watcher.committed(TopicPartition(topic, number)) for number in (0, 1)] == [6, 6]
    watcher.close()
    team.configure(broker.source(topic, group_id=topic), store="sqlite:///new.db")
    assert outcomes(team.json("sweep")) == {"used": 12}


def test_records_that_retention_dropped_unread_are_counted_as_lost(team, topic):
    team.configure(topic.source())
    topic.add([chat(0)])
    team.json("sweep")
    topic.add(chats(9, start=1))
    topic.expire(7)
    source = team.json("sweep")["sources"]["chats"]
    assert (source["exchanges"], source["lost_records"]) == (4, 6)


def test_so_are_those_of_a_partition_that_was_added(team, topic):
    team.configure(topic.source())
    team.run("sweep")
    with topic.broker.admin() as admin:
        admin.create_partitions({topic.name: 2})
    topic.add(chats(10), partition=1)
    topic.broker.expire(topic.name, 6, partition=1)
    source = team.json("sweep")["sources"]["chats"]
    assert (source["exchanges"], source["lost_records"]) == (4, 6)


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


@pytest.mark.slow
def test_in_a_cluster_a_leader_may_die_and_a_partition_with_none_is_named(team):
    """Its groups wait for more members, as by default, so a join outlasts a poll."""
    with kafka_cluster(3, join_delay_ms=3000) as cluster:
        copied, lone = cluster.topic(3), cluster.topic(3, copies=1)
        cluster.send(copied, chats(30))
        team.configure(cluster.source(copied))
        assert outcomes(team.json("sweep")) == {"used": 30}
        cluster.nodes[0].kill()
        cluster.send(copied, chats(30, start=30))
        assert outcomes(team.json("sweep")) == {"used": 60}
        team.configure(cluster.source(lone, name="lone"))
        assert "has no leader" in failure(team)
