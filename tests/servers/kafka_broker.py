"""A cluster of Apache Kafka, and what a team's other programs do to it."""

import json
import tempfile
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from itertools import islice
from pathlib import Path

from kafka import KafkaAdminClient, KafkaConsumer, KafkaProducer, TopicPartition
from kafka.errors import KafkaError, TopicAlreadyExistsError

from servers.kafka_node import Node, certify
from support.processes import eventually


@contextmanager
def kafka_cluster(size=1, join_delay_ms=0):
    """A broker waits 3 s by default for more members, before a group's first assignment."""
    with tempfile.TemporaryDirectory(prefix="kafka") as scratch:
        certify(folder := Path(scratch))
        nodes = [Node(id, folder) for id in range(1, size + 1)]
        delay = {"group.initial.rebalance.delay.ms": join_delay_ms}
        try:
            with ThreadPoolExecutor() as threads:
                list(threads.map(lambda node: node.format(nodes, **delay), nodes))
            for node in nodes:
                node.start()
            broker = Broker(nodes, folder)
            broker.wait_until_up()
            yield broker
        finally:
            for node in nodes:
                node.kill()


def as_value(record):
    return json.dumps(record).encode() if isinstance(record, dict | list) else record


class Broker:
    def __init__(self, nodes, folder):
        self.nodes, self.folder = nodes, folder
        self.address = ",".join(node.address() for node in nodes)

    def admin(self):
        return closing(KafkaAdminClient(bootstrap_servers=self.address))

    def producer(self, **options):
        return closing(KafkaProducer(bootstrap_servers=self.address, **options))

    def wait_until_up(self):
        def are_all_there():
            with suppress(KafkaError), self.admin() as admin:
                return len(admin.describe_cluster()["brokers"]) == len(self.nodes)

        for node in self.nodes:
            node.wait_until_up()
        eventually(are_all_there)

    def topic(self, partitions=4, name=None, copies=None, configs=None):
        name = name or f"evaltap-test-{uuid.uuid4().hex[:8]}"
        layout = {"num_partitions": partitions, "replication_factor": copies or len(self.nodes)}

        def is_made():
            with suppress(TopicAlreadyExistsError):  # its namesake is still being deleted
                return admin.create_topics({name: layout | {"configs": configs or {}}})

        with self.admin() as admin:
            eventually(is_made)
            admin.wait_for_topics([name], timeout_ms=60_000)
        return name

    def send(self, topic, records, **options):
        """To each partition in turn."""
        with self.producer(**options) as producer:
            partitions = len(producer.partitions_for(topic))
            sent = [
                producer.send(topic, as_value(record), partition=number % partitions)
                for number, record in enumerate(records)
            ]
            for each in sent:
                each.get(timeout=120)

    def messages(self, topic, count):
        options = {"auto_offset_reset": "earliest", "consumer_timeout_ms": 30_000}
        with closing(KafkaConsumer(bootstrap_servers=self.address, **options)) as consumer:
            consumer.assign(
                [TopicPartition(topic, n) for n in consumer.partitions_for_topic(topic)]
            )
            return list(islice(consumer, count))

    def expire(self, topic, first, partition=0):
        """Drop the records before that offset, as retention does."""
        with self.admin() as admin:
            admin.delete_records({TopicPartition(topic, partition): first})

    def source(self, topic, listener="open", **more):
        address = ",".join(node.address(listener) for node in self.nodes)
        return {
            "name": "chats",
            "kind": "kafka",
            "bootstrap_servers": address,
            "topic": topic,
        } | more

    @contextmanager
    def down(self, *nodes):
        """Killed, and afterwards started again. By default all of them."""
        for node in (nodes := nodes or self.nodes):
            node.kill()
        try:
            yield
        finally:
            for node in nodes:
                node.start()
            self.wait_until_up()
