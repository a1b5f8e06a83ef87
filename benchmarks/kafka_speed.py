"""`sweep` from Kafka, beside a bare kafka-python loop that parses the same records.

source .ci/environment
PYTHONPATH=tests python -m benchmarks.kafka_speed
"""

import json
import sys
from pathlib import Path

from benchmarks.measuring import peak_megabytes, side_by_side
from benchmarks.workload import workload
from servers.kafka_broker import kafka_cluster

RECORDS, ROUNDS = 50_000, 5
PARTITIONS = 12

if __name__ == "__main__":
    with kafka_cluster() as broker, workload(RECORDS) as work:
        topic = broker.topic(PARTITIONS)
        with work.log.open("rb") as log:
            broker.send(topic, log, batch_size=256 * 1024, linger_ms=2000)
        work.configure(broker.source(topic))
        loop = (
            sys.executable,
            Path(__file__).with_name("kafka_loop.py"),
            topic,
            str(RECORDS),
            broker.address,
        )
        results = side_by_side(
            ROUNDS,
            {
                "bare loop": lambda: work.timed(loop),
                "sweep": lambda: work.timed(work.first_sweep()),
            },
        )
        megabytes = peak_megabytes(work.first_sweep(), work.folder)
    if (swept := json.loads(results["sweep"].output)["exchanges"]) != RECORDS:
        raise SystemExit(f"the sweep graded {swept:,} of {RECORDS:,} records")
    for name, run in results.items():
        share = results["bare loop"].seconds / run.seconds
        print(
            f"{name}: {RECORDS / run.seconds:,.0f} a second, {share:.0%}, CPU {run.cpu_seconds:.1f} s"
        )
    print(f"sweep: {megabytes:.0f} MB")
