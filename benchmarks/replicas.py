"""One, two and four replicas that read a topic into PostgreSQL, and what an exchange costs.

source .ci/environment
PYTHONPATH=tests python -m benchmarks.replicas [RECORDS]

The clock starts when every replica has its partitions and the topic is full.
"""

import argparse
import time
import uuid
from contextlib import ExitStack, suppress
from typing import Any

import psutil
import psycopg

from benchmarks.sizing import server_cpu
from benchmarks.workload import METRICS, Workload, passes, workload
from servers.kafka_broker import Broker, kafka_cluster
from servers.postgresql import PostgreSQL, postgresql_server
from support.processes import eventually
from support.team import Served, Team, chat

RECORDS = 40_000
PARTITIONS = 12


def evaltap_cpu(replicas: list[Served]) -> float:
    """With that of their workers."""
    total = 0.0
    for replica in replicas:
        service = psutil.Process(replica.process.pid)
        for process in (service, *service.children(recursive=True)):
            with suppress(psutil.NoSuchProcess):
                total += sum(process.cpu_times()[:4])
    return total


def wait_until_stored(database: psycopg.Connection[Any], count: int) -> None:
    query = "SELECT coalesce(sum(exchanges), 0) FROM traffic"
    eventually(lambda: database.execute(query).fetchall()[0][0] >= count, 600)


def warm_up(
    replicas: list[Served],
    broker: Broker,
    topic: str,
    database: psycopg.Connection[Any],
) -> None:
    """Send a record to each partition, until every replica gets a share of them."""

    def sweeps() -> list[int]:
        return [replica.process.output().count("new exchange") for replica in replicas]

    for sent in range(PARTITIONS, 60 * PARTITIONS, PARTITIONS):
        before = sweeps()
        broker.send(topic, [chat(uuid.uuid4()) for _ in range(PARTITIONS)])
        wait_until_stored(database, sent)
        time.sleep(1)
        if all(old < new for old, new in zip(before, sweeps(), strict=True)):
            return
    raise SystemExit("the replicas did not share out the topic")


def totals(replica: Served) -> dict[str, int]:
    status = replica.get("/api/status").json()
    passed = {name: tally["pass"] for name, tally in status["metrics"].items()}
    verdicts = sum(tally["pass"] + tally["fail"] for tally in status["metrics"].values())
    records = sum(status["records"].values())
    return passed | {"records": records, "exchanges": status["exchanges"], "verdicts": verdicts}


def measure(
    count: int, work: Workload, broker: Broker, postgres: PostgreSQL, passed: dict[str, int]
) -> None:
    records, topic = work.records, broker.topic(PARTITIONS)
    team = Team(work.folder / f"{count}-replicas")
    team.processes, team.postgresql = True, postgres.new_database()
    team.write("metrics.py", METRICS)
    team.configure(broker.source(topic, every="200ms", client={"session_timeout_ms": 6000}))
    with ExitStack() as stack:
        replicas = [stack.enter_context(team.serving()) for _ in range(count)]
        database = stack.enter_context(psycopg.connect(team.postgresql, autocommit=True))
        warm_up(replicas, broker, topic, database)
        before = totals(replicas[0])
        with database.transaction(), work.log.open("rb") as log:
            database.execute("LOCK TABLE exchanges")  # holds the replicas while the topic fills
            broker.send(topic, log, batch_size=256 * 1024, linger_ms=2000)
            start, ours, theirs = time.perf_counter(), evaltap_cpu(replicas), server_cpu()
        wait_until_stored(database, before["exchanges"] + records)
        seconds = time.perf_counter() - start
        ours, theirs = evaltap_cpu(replicas) - ours, server_cpu() - theirs
        time.sleep(1)  # for anything that would count twice
        found = {name: total - before[name] for name, total in totals(replicas[0]).items()}
    expected = passed | {"records": records, "exchanges": records}
    expected["verdicts"] = records * len(passed)
    if found != expected:
        raise SystemExit(f"with {count}: expected {expected}, found {found}")
    print(
        f"{count}: {records / seconds:,.0f} a second; CPU {1e6 * ours / records:.0f} µs, "
        f"and {1e6 * theirs / records:.0f} µs in the database ({theirs / (ours + theirs):.0%}); "
        "the totals are exact",
        flush=True,
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("records", nargs="?", type=int, default=RECORDS)
    with (
        workload(parser.parse_args().records) as traffic,
        postgresql_server() as server,
        kafka_cluster() as kafka,
    ):
        by_a_bare_loop = passes(traffic.timed(traffic.bare_loop()))
        print("Replicas, each with one worker:")
        for number in (1, 2, 4):
            measure(number, traffic, kafka, server, by_a_bare_loop)
