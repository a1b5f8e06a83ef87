"""Each kind of fault, made when a replica is seen to be at work."""

import random
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import psycopg

from benchmarks.soaking.replica import Replica
from benchmarks.soaking.traffic import Traffic
from servers.kafka_broker import Broker
from servers.postgresql import PostgreSQL
from servers.relay import Relay

METRICS = """
import os, signal, time
from contextlib import suppress
from pathlib import Path

from evaltap import metric

@metric
def polite(x):
    Path(f"grading-{os.environ['REPLICA']}").touch()
    with suppress(FileNotFoundError):
        if int(x.id[1:]) >= int(Path("kill-a-worker").read_text()):
            Path("kill-a-worker").unlink()
            os.kill(os.getpid(), signal.SIGKILL)
    time.sleep(0.001)
    return "rude" not in x.reply

@metric(scope="conversation")
def ends_well(x):
    return "sorry" not in x.reply
"""
SHARES = {
    "service killed": 25,
    "worker killed": 25,
    "database cut off": 28,
    "database crashed": 2,
    "broker killed": 10,
}
_WRITERS = "SELECT application_name FROM pg_stat_activity WHERE backend_xid IS NOT NULL"
_STALL_SECONDS = 60


@dataclass
class Faults:
    draw: random.Random
    folder: Path
    traffic: Traffic
    replicas: list[Replica]
    postgres: PostgreSQL
    relay: Relay
    broker: Broker
    made: Counter[tuple[str, str]] = field(default_factory=Counter)
    """By kind, and by what a replica was doing."""

    def make_one(self) -> None:
        kind = self.draw.choices(list(SHARES), list(SHARES.values()))[0]
        moment = self.draw.choice(["grading", "writing"])
        delay, length = self.draw.uniform(0, 0.01), self.draw.uniform(0.05, 0.4)
        if kind == "worker killed":
            self._kill_a_worker()
            self.made[kind, "grading"] += 1
            return
        replica = self._one_that_grades() if moment == "grading" else self._one_that_writes()
        time.sleep(delay)
        if kind == "service killed":
            replica.kill()
            replica.start()
        else:
            outages = {
                "database cut off": self.relay.down,
                "database crashed": self.postgres.down,
                # Each of them leads some partitions.
                "broker killed": partial(self.broker.down, self.draw.choice(self.broker.nodes)),
            }
            with outages[kind]():
                time.sleep(length)
        self.made[kind, moment] += 1

    def _kill_a_worker(self) -> None:
        """On a new exchange: a second death on the same one is rightly the check's error."""
        draft, order = self.folder / "draft", self.folder / "kill-a-worker"
        draft.write_text(str(len(self.traffic.turns)))
        draft.rename(order)
        self._wait_for(lambda replica: not order.exists())

    def _one_that_grades(self) -> Replica:
        for mark in self.folder.glob("grading-*"):
            mark.unlink()
        return self._wait_for(lambda replica: (self.folder / f"grading-{replica.name}").exists())

    def _one_that_writes(self) -> Replica:
        with psycopg.connect(self.postgres.url, autocommit=True) as database:
            return self._wait_for(lambda r: (r.name,) in database.execute(_WRITERS).fetchall())

    def _wait_for(self, is_at_work: Callable[[Replica], bool]) -> Replica:
        deadline = time.monotonic() + _STALL_SECONDS
        while time.monotonic() < deadline:
            self.restart_those_that_could_not_start()
            for replica in filter(is_at_work, self.replicas):
                return replica
            time.sleep(0.005)
        raise SystemExit(f"no replica has worked for {_STALL_SECONDS} s")

    def restart_those_that_could_not_start(self) -> None:
        """`serve` exits with 3 if the database is away as it starts."""
        for replica in self.replicas:
            if (code := replica.process.exitcode) == 3:
                replica.start()
            elif code is not None:
                raise SystemExit(f"replica {replica.name} ended by itself, with {code}")
