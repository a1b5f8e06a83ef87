"""One connection to a topic. Whatever works around kafka-python, or reaches into it, is here."""

import logging
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any

from kafka import (
    ConsumerRebalanceListener,
    KafkaConsumer,
    OffsetAndMetadata,
    TopicPartition,
    errors,
)
from kafka.consumer.fetcher import Fetcher
from kafka.net.compat import KafkaNetClient
from kafka.net.transport import KafkaTCPTransport
from kafka.util import ensure_valid_topic_name

from evaltap.errors import EvaltapError, suggest
from evaltap_service.base.errors import SourceMissing, Unavailable
from evaltap_service.sources.base import BATCH_RECORDS
from evaltap_service.sources.kafka.errors import LastComplaint, TopicHidden, explain
from evaltap_service.sources.kafka.options import TOKENS

DELIVERY_SECONDS = 20
_JOIN_SECONDS = 90
_POLL_MS = 200


@dataclass(frozen=True)
class Extent:
    """What a topic holds at one moment. Here and elsewhere, a partition is its number."""

    topic_id: str | None
    """Brokers give one from Kafka 2.8 on."""
    first: dict[int, int]
    end: dict[int, int]
    epochs: dict[int, int | None]
    """Each counts its partition's leaders. A log is cut back only as that changes."""


class _Assignments(ConsumerRebalanceListener):  # type: ignore[misc]
    """Runs on the client's I/O thread, so it only takes note."""

    def __init__(self) -> None:
        self.settled = threading.Event()
        self.count = 0

    def on_partitions_revoked(self, revoked: Any) -> None:
        self.settled.clear()

    def on_partitions_assigned(self, assigned: Any) -> None:
        self.count += 1
        self.settled.set()


class _PartitionRecords(Fetcher.PartitionRecords):  # type: ignore[misc]
    def _contains_abort_marker(self, batch: Any) -> bool:
        # Compaction leaves the marker of an emptied transaction as a batch with no record in it.
        # kafka-python 3.0 raises on that, at every try.
        return bool(batch.records_count and super()._contains_abort_marker(batch))


_receive = KafkaTCPTransport._sock_recv


def _receive_last_words(transport: Any) -> tuple[bytes, Exception | None]:
    """A broker says why it refuses a login, and hangs up. kafka-python 3.0 drops the answer if it
    reads both at once; here the hang-up is left for the next read."""
    data, error = _receive(transport)
    return data, None if data else error


KafkaTCPTransport._sock_recv = _receive_last_words


class Client:
    """Connects in `connected`, and closes itself if that fails. It is not to be opened again."""

    def __init__(self, topic: str, options: dict[str, Any], right: str = "Read") -> None:
        """`right` is the one on the topic that errors ask for."""
        self._topic, self._right = topic, right
        self._options = options | {TOKENS: options[TOKENS] and options[TOKENS]()}
        self._wait_ms = options["bootstrap_timeout_ms"]
        self._consumer: Any = None
        self._network: Any = None
        self._assignments = _Assignments()
        self._joined = 0

    @property
    def is_open(self) -> bool:
        return self._consumer is not None

    @contextmanager
    def connected(self) -> Iterator[None]:
        complaint = LastComplaint(self._is_our_thread)
        logging.getLogger("kafka").addHandler(complaint)
        try:
            if not self._consumer:
                self._connect()
            yield
        except SourceMissing:
            self.close()  # or it would ask for the topic ten times a second
            raise
        except (errors.KafkaError, OSError) as error:
            cause = explain(error, complaint.error, self._topic, self._options, self._right)
            self.close()
            if isinstance(error, errors.KafkaConfigurationError):
                raise EvaltapError(f"`client`: {cause}") from None
            raise Unavailable(f"Kafka at {self._options['bootstrap_servers']}: {cause}") from None
        finally:
            logging.getLogger("kafka").removeHandler(complaint)

    def close(self) -> None:
        consumer, network = self._consumer, self._network
        self._consumer = self._network = None
        with suppress(errors.KafkaError):
            if consumer:
                consumer.close(autocommit=False, timeout_ms=2000)
            elif network:  # a consumer that fails to start leaves its thread running
                network.close()

    def extent(self) -> Extent:
        numbers = self._partitions()
        topic_id = self._network.cluster.topic_id(self._topic)
        first = self._offsets(self._consumer.beginning_offsets, numbers)
        epoch_of = self._network.cluster.leader_epoch_for_partition
        epochs = {number: epoch_of(self._partition(number)) for number in numbers}
        return Extent(topic_id and str(topic_id), first, self.ends(numbers), epochs)

    def ends(self, numbers: list[int]) -> dict[int, int]:
        return self._offsets(self._consumer.end_offsets, numbers)

    def offset_at(self, number: int, time: float) -> int | None:
        wanted = {(partition := self._partition(number)): int(time * 1000)}
        found = self._consumer.offsets_for_times(wanted, timeout_ms=self._wait_ms).get(partition)
        return found.offset if found else None

    def join(self, extent: Extent) -> list[int]:
        """Our share of the partitions, which holds until `is_rebalanced`."""
        if self._options["group_id"]:
            self._await_assignment()
        else:
            self._consumer.assign([self._partition(number) for number in extent.end])
            self._assignments.settled.set()
        self._joined = self._assignments.count
        return [number for number in self.assigned() if number in extent.end]

    def assigned(self) -> list[int]:
        return sorted(partition.partition for partition in self._consumer.assignment())

    @property
    def is_rebalanced(self) -> bool:
        return self._joined != self._assignments.count or not self._assignments.settled.is_set()

    def seek(self, offsets: Mapping[int, int]) -> None:
        """Read these partitions from these offsets, and no others."""
        for partition in self._consumer.assignment():
            self._consumer.seek(partition, offsets.get(partition.partition, 0))
            wanted = partition.partition in offsets
            (self._consumer.resume if wanted else self._consumer.pause)(partition)

    def poll(self, wait_ms: int = _POLL_MS) -> dict[int, list[Any]]:
        try:
            polled = self._consumer.poll(wait_ms, max_records=BATCH_RECORDS)
        except errors.NoOffsetForPartitionError:  # new partitions have none until we seek
            return {}
        return {partition.partition: messages for partition, messages in polled.items()}

    def position(self, number: int) -> int | None:
        """The next offset. It passes transaction markers and aborted records, which `poll` never gives."""
        offset: int | None = self._consumer.position(self._partition(number), self._wait_ms)
        return offset

    def messages_at(self, offsets: Mapping[int, int]) -> dict[int, Any]:
        """The messages that are still there. The answer is incomplete if a rebalance came between."""
        found, waiting = {}, dict(offsets)
        deadline = time.monotonic() + DELIVERY_SECONDS
        self.seek(waiting)
        while waiting:
            polled = self.poll()
            if self.is_rebalanced:
                break
            for number, offset in list(waiting.items()):
                if number in polled and polled[number][0].offset == offset:
                    found[number] = polled[number][0]
                if number in polled or (not polled and (self.position(number) or 0) > offset):
                    del waiting[number]
                    self._consumer.pause(self._partition(number))
                    deadline = time.monotonic() + DELIVERY_SECONDS
            if time.monotonic() > deadline:
                raise errors.KafkaTimeoutError("the last records read were not delivered again")
        return found

    def messages_between(self, number: int, start: int, stop: int) -> Iterator[Any]:
        """The messages end early if a rebalance comes between."""
        self.seek({number: start})
        deadline = time.monotonic() + DELIVERY_SECONDS
        while start < stop:
            messages = self.poll().get(number, [])
            if self.is_rebalanced:
                return
            yield from (message for message in messages if message.offset < stop)
            if (reached := self.position(number) or 0) > start:
                start, deadline = reached, time.monotonic() + DELIVERY_SECONDS
            elif time.monotonic() > deadline:
                raise errors.KafkaTimeoutError("the start of a split line was not delivered again")

    def commit(self, offsets: Mapping[int, int]) -> None:
        committed = {self._partition(n): OffsetAndMetadata(at) for n, at in offsets.items()}
        with suppress(errors.KafkaError):
            self._consumer.commit(committed, timeout_ms=2000)

    def _connect(self) -> None:
        try:
            ensure_valid_topic_name(self._topic)
        except ValueError as error:
            raise SourceMissing(f"Kafka can have no topic `{self._topic}`: {error}") from error
        if tokens := self._options[TOKENS]:
            tokens.token()  # a failure is told at once here, and only retried inside the client
        try:
            self._consumer = KafkaConsumer(**self._options | {"kafka_client": self._new_network})
        except (TypeError, ValueError) as error:
            raise errors.KafkaConfigurationError(error) from error
        self._consumer._fetcher.PartitionRecords = _PartitionRecords
        # With `api_version` set, it connects in the background, and its own `bootstrap` would wait
        # for that without a limit.
        manager = self._network._manager
        manager.run(lambda: manager.wait_for(manager.bootstrap_async(refresh=False), self._wait_ms))
        if self._options["group_id"]:
            # Before the metadata is read: joining with older metadata causes a second rebalance.
            self._consumer.subscribe([self._topic], listener=self._assignments)

    def _new_network(self, **options: Any) -> Any:
        self._network = KafkaNetClient(**options)
        # kafka-python 3.0 does not pass this on, and so would create a topic that is missing.
        name = "allow_auto_create_topics"
        self._network.cluster.config[name] = options[name]
        return self._network

    def _is_our_thread(self, ident: int | None) -> bool:
        thread = self._network and self._network._net._io_thread
        return bool(thread) and thread.ident == ident

    def _partition(self, number: int) -> Any:
        return TopicPartition(self._topic, number)

    def _partitions(self) -> list[int]:
        cluster = self._network.cluster
        cluster.add_topic(self._topic)
        if not (numbers := self._fresh_partitions()):
            cluster.need_all_topic_metadata = True
            if not (numbers := self._fresh_partitions()):
                fix = suggest(self._topic, cluster.topics())
                raise SourceMissing(f"Kafka has no topic `{self._topic}`; {fix}")
            cluster.need_all_topic_metadata = False
        return numbers

    def _fresh_partitions(self) -> list[int]:
        """The consumer's own answer may be minutes old, and takes a forbidden topic for missing."""
        cluster, manager = self._network.cluster, self._network._manager
        deadline = time.monotonic() + self._wait_ms / 1000
        while (left := deadline - time.monotonic()) > 0:
            try:
                manager.run(manager.wait_for, cluster.request_update(), left * 1000)
            except errors.UnknownTopicOrPartitionError:
                return []
            except errors.TopicAuthorizationFailedError as error:
                raise TopicHidden from error
            except errors.RetriableError:
                continue  # the client spaces its requests
            return sorted(cluster.partitions_for_topic(self._topic) or ())
        raise errors.KafkaTimeoutError(f"waited {self._wait_ms / 1000:g} s")

    def _offsets(self, ask: Any, numbers: list[int]) -> dict[int, int]:
        try:
            found = ask([self._partition(number) for number in numbers], self._wait_ms)
        except KeyError as error:  # the client leaves such a partition out, then looks for it
            number = error.args[0].partition
            raise errors.LeaderNotAvailableError(f"partition {number} has no leader") from error
        return {partition.partition: offset for partition, offset in found.items()}

    def _await_assignment(self) -> None:
        """What is polled here is dropped: the seek to the store's position comes after."""
        deadline = time.monotonic() + _JOIN_SECONDS
        # kafka-python 3.0 loses a join that completes between two polls, and then never gets its
        # partitions. Its coordinator can wait for the whole join, which `poll` cannot.
        group = self._consumer._coordinator
        while (left := deadline - time.monotonic()) > 0:
            if not self._assignments.settled.is_set():
                group.request_rejoin()
            with suppress(errors.OffsetOutOfRangeError):
                group.ensure_active_group(timeout_ms=left * 1000)
                self.poll(wait_ms=0)
            if self._assignments.settled.is_set():
                return
        raise errors.KafkaTimeoutError(f"the group did not settle in {_JOIN_SECONDS} s")
