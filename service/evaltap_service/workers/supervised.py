"""A worker process as its supervisor sees it: started, given a task, and watched."""

import atexit
import gc
import logging
import multiprocessing
from contextlib import suppress
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

from evaltap.exchange import details_adapter
from evaltap_service.workers import process
from evaltap_service.workers.channel import Channel
from evaltap_service.workers.grader import ITEM, STEP
from evaltap_service.workers.process import OVERGROWN, Setup
from evaltap_service.workers.tasks import Item, Plan, Result

log = logging.getLogger(__name__)

START_METHOD = "spawn"  # forking a process that has threads is unsafe
_WATCH_SECONDS = 0.1


class Lost(Exception):
    def __init__(self, item: int, step: int, cause: str, *, hung: bool) -> None:
        self.item, self.step, self.cause, self.hung = item, step, cause, hung


class Worker:
    def __init__(self, start_method: str) -> None:
        context: Any = multiprocessing.get_context(start_method)
        self._channel, theirs = Channel.pair(context)
        their_lifeline, self._lifeline = context.Pipe(duplex=False)
        forked = (self, *_spares) if start_method == "fork" else ()
        inherited = [end for each in forked for end in (each._channel.pipe, each._lifeline)]
        self.process = context.Process(
            target=_serve, args=(theirs, their_lifeline, inherited), daemon=True
        )
        self.process.start()
        theirs.pipe.close()
        their_lifeline.close()
        self._is_new = True

    def run(
        self,
        setup: Setup,
        task: tuple[Plan, list[Item], dict[int, str], dict[str, str]],
        timeout: float,
    ) -> list[Result]:
        pipe, progress = self._channel.pipe, self._channel.progress
        try:
            if self._is_new:
                pipe.send(setup)
                self._is_new = False
            self._channel.send_task(task)
            # Counting our own waits, not the clock, means that a suspended machine blames no check.
            last, waits = None, 0
            while not pipe.poll(_WATCH_SECONDS):
                item, step = progress
                waits = waits + 1 if (item, step) == last and item >= 0 else 0
                last = item, step
                if waits * _WATCH_SECONDS >= timeout:
                    self.kill()
                    raise Lost(item, step, f"timed out: stopped after {timeout:g} s", hung=True)
            results = self._channel.receive_results()
        except (EOFError, OSError):
            self.process.join(timeout=1)
            self.kill()
            cause = f"ended its process with exit code {self.process.exitcode}"
            raise Lost(progress[ITEM], progress[STEP], cause, hung=False) from None
        if progress[ITEM] == OVERGROWN:
            self.kill()
            log.warning(
                "replacing a worker that has grown to %d MB, by more than `worker_memory_mb` "
                "(%d); a metric may be leaking memory",
                progress[STEP],
                setup.memory_mb,
            )
        return results

    def kill(self) -> None:
        self.process.kill()
        self.process.join()


_spares: list[Worker] = []


def fork_spares(count: int) -> None:
    """Fork workers for the next pool, which spares each of them its imports and most of its memory.

    Call this before any of the project's code is loaded. It does nothing unless the kernel shows
    that this process has a single thread, which is when a fork is safe.
    """
    if len(list(Path("/proc/self/task").glob("*"))) != 1:
        return
    details_adapter()  # once for all
    gc.freeze()  # a collection would write to the pages that they share
    atexit.register(_kill_spares)  # or multiprocessing would wait for them for ever
    for _ in range(count):
        _spares.append(Worker("fork"))


def _kill_spares() -> None:
    while _spares:
        _spares.pop().kill()


def new_worker() -> Worker:
    with suppress(IndexError):
        return _spares.pop()
    return Worker(START_METHOD)


def _serve(channel: Channel, lifeline: Connection, inherited: list[Connection]) -> None:
    for end in inherited:  # or no worker would notice the supervisor's death
        end.close()
    process.serve(channel, lifeline)
