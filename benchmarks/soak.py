"""Kills and outages while three replicas read from three brokers, after which every total must be exact.

source .ci/environment
PYTHONPATH=tests python -m benchmarks.soak [FAULTS] [--seed N]

The seed fixes the traffic and the order of the faults, but not the instant at which each lands.
"""

import argparse
import random
import shutil
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

from confluent_kafka import OFFSET_BEGINNING, Consumer, Producer, TopicPartition

from benchmarks.soaking.faults import METRICS, SHARES, Faults
from benchmarks.soaking.replica import Replica
from benchmarks.soaking.reviewer import Reviewer
from benchmarks.soaking.totals import SinkReader, differences
from benchmarks.soaking.traffic import TICK_SECONDS, Traffic
from record.rebuilding import assert_the_sums_follow_from_the_rows
from servers.kafka_broker import Broker, kafka_cluster
from servers.postgresql import postgresql_server
from servers.relay import Relay
from servers.scripted_model import in_background
from support.processes import answers, eventually
from support.team import Team

PARTITIONS = 4
SETTLING_SECONDS = 90
STORED = "SELECT source, sum(exchanges)::int FROM traffic GROUP BY 1 ORDER BY 1"


def configure(team: Team, broker: Broker, store: str) -> None:
    for topic in ("chats", "surveys", "verdicts"):
        broker.topic(PARTITIONS, topic)
    client = {"reconnect_backoff_max_ms": 100}
    surveys = {"name": "surveys", "every": "1s", "group_id": "surveys-${GROUP}"}
    logs = {"name": "logs", "kind": "file", "path": "logs/log.jsonl"}
    ratings = {"name": "ratings", "kind": "file", "path": "ratings/log.jsonl", "every": "1s"}
    often = {"every": "200ms", "quiet_after": "2s"}
    team.write("metrics.py", METRICS)
    team.configure(
        logs | often,
        broker.source("chats", group_id="chats-${GROUP}", client=client, **often),
        outcomes=[ratings, broker.source("surveys", client=client, **surveys)],
        sinks=[broker.source("verdicts", name="stream", every="1s", client=client)],
        store=store + "?application_name=${REPLICA}",
    )


@contextmanager
def repeating(step: Callable[[], None], pause: float) -> Iterator[Future[None]]:
    """In a thread, whose error is raised at the end."""
    stop = threading.Event()

    def repeat() -> None:
        while not stop.wait(pause):
            step()

    with ThreadPoolExecutor(1) as thread:
        running = thread.submit(repeat)
        try:
            yield running
        finally:
            stop.set()
        running.result()


def soak(count: int, seed: int, team: Team, stack: ExitStack) -> list[str]:
    """Returns what is wrong."""
    broker, postgres = map(stack.enter_context, (kafka_cluster(3), postgresql_server()))
    relay = stack.enter_context(in_background(Relay(postgres.url)))
    team.postgresql = postgres.url
    configure(team, broker, postgres.url.replace(str(postgres.port), str(relay.server_address[1])))
    client = {"bootstrap.servers": broker.address, "reconnect.backoff.max.ms": 100, "log_level": 0}
    traffic = Traffic(seed, team.folder, Producer(client | {"enable.idempotence": True}))
    consumer = stack.enter_context(closing(Consumer(client | {"group.id": "soak"})))
    consumer.assign([TopicPartition("verdicts", n, OFFSET_BEGINNING) for n in range(PARTITIONS)])
    replicas = [Replica(name, team.folder) for name in ("one", "two", "three")]
    for replica in replicas:
        stack.callback(replica.kill)
    eventually(lambda: all(answers(f"{replica.url}/-/ready") for replica in replicas))
    sink, reviewer = SinkReader(consumer), Reviewer(seed, traffic, replicas)
    faults = Faults(random.Random(seed), team.folder, traffic, replicas, postgres, relay, broker)

    start = time.monotonic()
    with (
        repeating(traffic.tick, TICK_SECONDS) as feeding,
        repeating(sink.read, 0.5) as reading,
        repeating(reviewer.act, 0.2) as reviewing,
    ):
        for number in range(1, count + 1):
            if feeding.done() or reading.done() or reviewing.done():
                break
            faults.make_one()
            if number % 50 == 0 or number == count:
                stored = dict(team.sql(STORED))
                print(
                    f"{number:,} faults in {time.monotonic() - start:.0f} s: {len(traffic.turns):,} "
                    f"exchanges sent, {stored} stored, {sink.messages:,} messages in the sink",
                    flush=True,
                )
    traffic.finish()

    ended = time.monotonic()
    wrong, exact_in_a_row = ["the replicas did not come back"], 0
    while exact_in_a_row < 3 and time.monotonic() < ended + SETTLING_SECONDS:  # and stay exact
        time.sleep(1)
        faults.restart_those_that_could_not_start()
        sink.read()
        if all(answers(f"{replica.url}/-/ready") for replica in replicas):
            wrong = differences(team, replicas[0].url, traffic, reviewer, sink)
            exact_in_a_row = 0 if wrong else exact_in_a_row + 1
    print(f"The totals were compared until {time.monotonic() - ended:.0f} s after the last fault.")
    for replica in replicas:
        replica.kill()
        if tracebacks := replica.tracebacks():
            wrong.append(f"{replica.log.name} has {tracebacks} tracebacks")
    try:
        assert_the_sums_follow_from_the_rows(team)
    except AssertionError as table:
        wrong.append(f"the table {table} differs from the rows")
    report(faults, reviewer)
    return wrong


def report(faults: Faults, reviewer: Reviewer) -> None:
    for kind in SHARES:
        grading, writing = faults.made[kind, "grading"], faults.made[kind, "writing"]
        print(f"{kind}: {grading + writing} ({grading} on grading, {writing} on writing)")
    traffic, decisions = faults.traffic, len(reviewer.decisions)
    print(
        f"{len(traffic.turns):,} exchanges and "
        f"outcomes for {len(traffic.went_badly):,} conversations "
        f"in {traffic.sent.total():,} records; {decisions:,} decisions, "
        f"{decisions - len(reviewer.standing()):,} undone, {reviewer.retries:,} requests made again"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("faults", nargs="?", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    folder = Path(tempfile.mkdtemp(prefix="evaltap-soak-"))
    print(f"The logs are in {folder}, which is kept if anything is wrong.", flush=True)
    with ExitStack() as servers:
        mistakes = soak(arguments.faults, arguments.seed, Team(folder), servers)
    if mistakes:
        raise SystemExit("\n".join(mistakes))
    shutil.rmtree(folder)
    print("Every total is exact.")
