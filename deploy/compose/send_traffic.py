"""Send the demo's simulated traffic to Kafka: days of history, a bad release, and then live."""

import argparse
import json
import time
from collections.abc import Iterable
from datetime import UTC, datetime
from typing import Any

from kafka import KafkaConsumer, KafkaProducer, TopicPartition

from evaltap_service.app.demo.traffic import Traffic, demo_times

DAYS = 3
"""Enough for the rarest of the demo's metrics to have a baseline."""
PAUSE_SECONDS = 5


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--bootstrap-servers", required=True)
    parser.add_argument("--topic", required=True)
    parser.add_argument("--once", action="store_true", help="send the history, and exit")
    options = parser.parse_args()
    client = {"bootstrap_servers": options.bootstrap_servers}

    producer = KafkaProducer(**client)
    started = datetime.now(UTC)
    start, bad_release = demo_times(started, DAYS)
    traffic = Traffic(bad_release)
    partitions = [TopicPartition(options.topic, n) for n in producer.partitions_for(options.topic)]
    sent_until = start if _are_empty(partitions, client) else started
    while True:
        now = datetime.now(UTC)
        _send(producer, options.topic, traffic.between(sent_until, now), run=started.timestamp())
        if options.once:
            producer.close()
            return
        sent_until = now
        time.sleep(PAUSE_SECONDS)


def _are_empty(partitions: list[TopicPartition], client: dict[str, Any]) -> bool:
    """After a restart the history is there already."""
    consumer = KafkaConsumer(**client)
    ends = consumer.end_offsets(partitions)
    consumer.close()
    return not any(ends.values())


def _send(producer: KafkaProducer, topic: str, lines: Iterable[str], run: float) -> None:
    deliveries = []
    for record in map(json.loads, lines):
        # Each run counts from 1 again, and evaltap would take its records for repeats.
        record |= {key: f"{run:.0f}-{record[key]}" for key in ("id", "conversation_id")}
        key, value = record["conversation_id"].encode(), json.dumps(record).encode()
        deliveries.append(producer.send(topic, key=key, value=value))
    for delivery in deliveries:
        delivery.get(timeout=60)


if __name__ == "__main__":
    main()
