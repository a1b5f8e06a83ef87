"""The baseline for Kafka: parse so many records. It joins no group and stores nothing."""

import json
import sys
from itertools import islice

from kafka import KafkaConsumer

if __name__ == "__main__":
    topic, count, address = sys.argv[1], int(sys.argv[2]), sys.argv[3]
    consumer = KafkaConsumer(
        topic,
        auto_offset_reset="earliest",
        enable_auto_commit=False,
        bootstrap_servers=address,
    )
    for message in islice(consumer, count):
        json.loads(message.value)
