"""`evaltap serve`, forked from a process that has its modules imported, so a restart is cheap."""

import multiprocessing
import os
import sys
from multiprocessing.process import BaseProcess
from pathlib import Path

from evaltap_service import __main__ as command
from evaltap_service.db import leases
from support.processes import free_port

LEASE_SECONDS = 2.0
"""With the real 20 s, a killed replica's lease would keep the sink idle through most faults."""

_FORKS = multiprocessing.get_context("forkserver")
_FORKS.set_forkserver_preload(
    [
        "benchmarks.soaking.faults",
        "benchmarks.soaking.totals",
        "evaltap_service.app.cli",
        "evaltap_service.app.commands.serve",
        "evaltap_service.sinks.kafka",
        "evaltap_service.sources.files.source",
        "evaltap_service.sources.kafka.topic",
        "sklearn.feature_extraction.text",
        "sqlalchemy.dialects.postgresql.psycopg",
    ]
)


class Replica:
    def __init__(self, name: str, folder: Path) -> None:
        self.name, self._folder = name, folder
        self.log = folder / f"{name}.log"
        self._starts = 0
        self.start()

    def start(self) -> None:
        """Every other start has a consumer group of its own, and races for all partitions.

        Kills come faster than a shared group forms again, so with that alone little would be read.
        """
        self._starts += 1
        group = f"{self.name}-{self._starts}" if self._starts % 2 else "shared"
        port = free_port()
        self.url = f"http://127.0.0.1:{port}"
        self.process: BaseProcess = _FORKS.Process(
            target=_serve, args=(self.name, group, self._folder, self.log, port)
        )
        self.process.start()

    def kill(self) -> None:
        self.process.kill()
        self.process.join()

    def tracebacks(self) -> int:
        """But for those of workers that were starting as their service was killed."""
        log = self.log.read_text()
        return log.count("Traceback") - log.count("reduction.pickle.load(from_parent)")


def _serve(name: str, group: str, folder: Path, log: Path, port: int) -> None:
    os.chdir(folder)
    with log.open("a") as file:
        for stream in (1, 2):
            os.dup2(file.fileno(), stream)
    os.environ.update(REPLICA=name, GROUP=group)
    leases.LEASE_SECONDS = LEASE_SECONDS
    sys.modules["__main__"] = command  # or each worker would import the soak
    sys.argv = ["evaltap", "serve", "--port", str(port)]
    command.main()
