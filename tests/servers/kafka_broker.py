"""librdkafka's mock cluster, which speaks Kafka's protocol over TCP; or a broker of your own."""

import ctypes
import json
import os
import uuid
from contextlib import contextmanager
from itertools import islice

import pytest
from confluent_kafka import cimpl
from kafka import KafkaAdminClient, KafkaConsumer, KafkaProducer, TopicPartition

OWN_BROKER = "EVALTAP_TEST_KAFKA"


class Broker:
    def __init__(self):
        self.address = os.environ.get(OWN_BROKER)
        self.client = {}
        self._cluster = None
        if not self.address:
            self._start_mock()

    def _start_mock(self):
        self._c = library = ctypes.CDLL(cimpl.__file__)
        for name in ("conf_new", "new", "mock_cluster_new"):
            getattr(library, f"rd_kafka_{name}").restype = type("Handle", (ctypes.c_void_p,), {})
        library.rd_kafka_mock_cluster_bootstraps.restype = ctypes.c_char_p
        settings = library.rd_kafka_conf_new()
        library.rd_kafka_conf_set(settings, b"log_level", b"0", None, ctypes.c_size_t())
        owner = library.rd_kafka_new(0, settings, None, ctypes.c_size_t())
        self._cluster = library.rd_kafka_mock_cluster_new(owner, 1)
        library.rd_kafka_mock_group_initial_rebalance_delay_ms(self._cluster, 0)
        self.address = library.rd_kafka_mock_cluster_bootstraps(self._cluster).decode()
        self.client = {"api_version": (2, 3)}  # the mock cannot be asked for its version

    def topic(self, partitions=4, name=None):
        """The mock keeps only about 5 MiB of each partition."""
        name = name or f"evaltap-test-{uuid.uuid4().hex[:8]}"
        if self._cluster:
            self._c.rd_kafka_mock_topic_create(self._cluster, name.encode(), partitions, 1)
        else:
            layout = {"num_partitions": partitions, "replication_factor": 1}
            KafkaAdminClient(bootstrap_servers=self.address).create_topics({name: layout})
        return name

    def send(self, topic, records, **options):
        """To each partition in turn."""
        producer = KafkaProducer(bootstrap_servers=self.address, **self.client, **options)
        partitions = len(producer.partitions_for(topic))
        sent = [
            producer.send(
                topic,
                record if isinstance(record, bytes) else json.dumps(record).encode(),
                partition=number % partitions,
            )
            for number, record in enumerate(records)
        ]
        for each in sent:
            each.get(timeout=60)
        producer.close()

    def messages(self, topic, count):
        options = {"auto_offset_reset": "earliest", "consumer_timeout_ms": 30_000, **self.client}
        consumer = KafkaConsumer(bootstrap_servers=self.address, **options)
        consumer.assign([TopicPartition(topic, number) for number in range(4)])
        found = list(islice(consumer, count))
        consumer.close()
        return found

    def source(self, topic, **more):
        # The mock makes a member that rejoins wait for nearly a whole session.
        quick = {"api_version": "2.3", "session_timeout_ms": 3000, "heartbeat_interval_ms": 300}
        client = quick if self._cluster else {}
        return {
            "name": "chats",
            "kind": "kafka",
            "bootstrap_servers": self.address,
            "topic": topic,
            **more,
            "client": client | more.get("client", {}),
        }

    def require_mock(self):
        if not self._cluster:
            pytest.skip(f"needs the mock broker (unset {OWN_BROKER})")

    @contextmanager
    def slow_joins(self, milliseconds):
        """A real broker waits 3 s for more members before a group's first assignment."""
        self.require_mock()
        self._c.rd_kafka_mock_group_initial_rebalance_delay_ms(self._cluster, milliseconds)
        try:
            yield
        finally:
            self._c.rd_kafka_mock_group_initial_rebalance_delay_ms(self._cluster, 0)

    @contextmanager
    def down(self):
        self.require_mock()
        self._c.rd_kafka_mock_broker_set_down(self._cluster, 1)
        try:
            yield
        finally:
            self._c.rd_kafka_mock_broker_set_up(self._cluster, 1)
