"""The main loop of a worker process: load the metrics, then read and grade what it is sent."""

import fcntl
import os
import signal
import sys
import threading
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

from evaltap.definition import Metric
from evaltap.exchange import Exchange
from evaltap.formats.reader import Reader
from evaltap.project import ProjectCode
from evaltap_service.base.interpreter import collect_garbage_less_often
from evaltap_service.conversations.logged_turn import LoggedTurn
from evaltap_service.sources.records import RawRecord
from evaltap_service.workers.channel import Channel
from evaltap_service.workers.grader import ITEM, STEP, Grader
from evaltap_service.workers.memory_watch import MemoryWatch
from evaltap_service.workers.record_reader import RecordReader
from evaltap_service.workers.tasks import ConversationToGrade, Item, PiecesToJoin, Plan, Result

OVERGROWN = -2
"""In place of the item, from a worker that asks to be replaced. The step is then its size in MB."""


@dataclass(frozen=True)
class Setup:
    """What a new worker needs to load the project's code."""

    root: Path
    sources: dict[str, bytes]
    metrics: list[str]
    memory_mb: int


def die_with(lifeline: Connection) -> None:
    """Only the supervisor holds this pipe's other end. It never writes, so news means death."""
    if sys.platform == "linux":
        # The kernel sends the signal, so this works while C code holds the interpreter's lock.
        # PR_SET_PDEATHSIG would also fire when the thread that started the worker ends.
        fcntl.fcntl(lifeline, fcntl.F_SETOWN, os.getpid())
        fcntl.fcntl(lifeline, fcntl.F_SETSIG, signal.SIGKILL)
        fcntl.fcntl(lifeline, fcntl.F_SETFL, fcntl.fcntl(lifeline, fcntl.F_GETFL) | os.O_ASYNC)

    def wait() -> None:
        lifeline.poll(None)
        os._exit(1)

    # For other systems, and for a supervisor that has died already.
    threading.Thread(target=wait, name="evaltap-lifeline", daemon=True).start()


def serve(channel: Channel, lifeline: Connection) -> None:
    die_with(lifeline)
    os.dup2(2, 1)  # what a check prints must not reach a command's results
    for stop in (signal.SIGINT, signal.SIGTERM):
        signal.signal(stop, signal.SIG_IGN)  # the supervisor decides; a death here blames a check
    collect_garbage_less_often()
    with suppress(EOFError, ConnectionError):
        setup: Setup = channel.pipe.recv()
        code = ProjectCode(setup.root, setup.sources)
        metrics = {metric.name: metric for metric in code.metrics(setup.metrics)}
        progress = memoryview(channel.progress).cast("B").cast("q")
        worker = Worker(metrics, code.function, progress, setup.memory_mb)
        while True:
            channel.send_results(worker.run(*channel.receive_task()))


class Worker:
    def __init__(
        self,
        metrics: Mapping[str, Metric],
        find_function: Callable[[str], Callable[..., Any]],
        progress: memoryview,
        memory_mb: int,
    ) -> None:
        self._metrics, self._find_function, self._progress = metrics, find_function, progress
        self._memory = MemoryWatch(memory_mb)

    def run(
        self, plan: Plan, items: list[Item], fatal: dict[int, str], set_aside: dict[str, str]
    ) -> list[Result]:
        """A worker that has outgrown its memory stops early, with the results that it has."""
        target = plan.options.own_function
        function = self._find_function(target) if target else None
        self._reader = RecordReader(plan, Reader(plan.options, function))
        self._grader = Grader(plan, self._metrics, self._progress, fatal, set_aside)
        results = []
        for index, item in enumerate(items):
            self._grader.begin(index)
            results.append(self._result(plan, item, fatal.get(0)))
            if self._memory.is_over():
                self._progress[ITEM], self._progress[STEP] = OVERGROWN, self._memory.megabytes
                return results
        self._progress[ITEM] = -1
        return results

    def _result(self, plan: Plan, item: Item, fatal_to_read: str | None) -> Result:
        if isinstance(item, RawRecord | PiecesToJoin):
            if fatal_to_read:
                return self._reader.rejected(item, f"reading it {fatal_to_read}")
            reader = self._reader
            result = reader.read(item) if isinstance(item, RawRecord) else reader.join(item)
            if plan.for_the_store:
                self._grade_lone_turns(result)
            return result
        if isinstance(item, ConversationToGrade):
            return self._grader.conversation(item)
        return Result(exchanges=[self._grader.exchange(item)])

    def _grade_lone_turns(self, result: Result) -> None:
        """Most such turns need no other record, and their text then need never be stored."""
        for logged, turn in zip(result.turns, self._reader.turns, strict=False):
            if _looks_alone(logged):
                fields = turn.details | {"history": turn.history, "messages": turn.messages}
                graded = self._grader.alone(logged, Exchange.from_valid(fields), turn.trace)
                result.exchanges = [*result.exchanges, *graded]


def _looks_alone(turn: LoggedTurn) -> bool:
    entry = turn.entry
    is_linked = turn.conversation_id or entry.follows or entry.known_as
    return not (is_linked or entry.is_pending or turn.is_context)
