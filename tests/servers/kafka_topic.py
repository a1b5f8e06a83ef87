"""One test's topic, and the things that befall topics."""

import time
import uuid
from contextlib import contextmanager

from kafka.admin import ACL, ACLOperation, ACLPermissionType, ResourcePattern, ResourceType
from kafka.record import MemoryRecords

from servers.kafka_broker import as_value
from support.processes import eventually

COMPACTED = {
    "cleanup.policy": "compact",
    "segment.ms": "50",
    "min.cleanable.dirty.ratio": "0",
    "delete.retention.ms": "0",
}


class Topic:
    def __init__(self, broker):
        self.broker, self.name = broker, broker.topic(1)

    def source(self, **more):
        return self.broker.source(more.pop("topic", self.name), **more)

    def add(self, records, key=None, partition=0, **details):
        """Each in a batch of its own."""
        with self.broker.producer() as producer:
            for record in records:
                producer.send(self.name, as_value(record), key, partition=partition, **details).get(
                    60
                )

    @contextmanager
    def transaction(self, records, *, commit=True, key=None):
        """It is open within the block."""
        with self.broker.producer(transactional_id=uuid.uuid4().hex) as producer:
            producer.init_transactions()
            producer.begin_transaction()
            for record in records:
                producer.send(self.name, as_value(record), key, partition=0).get(60)
            yield
            (producer.commit_transaction if commit else producer.abort_transaction)()
        eventually(lambda: self.batches()[-1].is_control_batch)

    def delete(self):
        with self.broker.admin() as admin:
            admin.delete_topics([self.name])

    def make_again(self, *partitions, configs=None, **details):
        """With these records in each partition."""
        self.delete()
        self.broker.topic(len(partitions), self.name, configs=configs)
        for number, records in enumerate(partitions):
            self.add(records, partition=number, **details)

    def exists(self):
        with self.broker.admin() as admin:
            return self.name in admin.list_topics()

    def expire(self, first):
        self.broker.expire(self.name, first)

    def allow(self, user, operation, *, group=False):
        kind = ResourceType.GROUP if group else ResourceType.TOPIC
        pattern = ResourcePattern(kind, self.name)
        acl = ACL(f"User:{user}", "*", ACLOperation[operation], ACLPermissionType.ALLOW, pattern)
        with self.broker.admin() as admin:
            admin.create_acls([acl])
        time.sleep(0.5)  # brokers hear of it from the controller

    def segments(self):
        """The files of its first partition."""
        return sorted((self.broker.nodes[0].folder / f"logs/{self.name}-0").glob("*.log"))

    def batches(self):
        found = []
        for segment in self.segments():
            records = MemoryRecords(segment.read_bytes() if segment.exists() else b"")
            found += iter(records.next_batch, None)
        return found

    def compact_until(self, is_done):
        """Only closed segments are compacted, so tombstones are sent to close them."""

        def has_been():
            self.add([None], b"filler")
            return is_done(self.batches())

        eventually(has_been)
