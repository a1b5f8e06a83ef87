"""Supervise worker processes. One that hangs or dies costs one verdict, and is replaced."""

import threading
from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from typing import Self, TypeVar

from evaltap_service.base.errors import Stopped, Unavailable
from evaltap_service.workers.circuit_breaker import CircuitBreaker
from evaltap_service.workers.grader import metric_at
from evaltap_service.workers.process import Setup
from evaltap_service.workers.supervised import Lost, Worker, new_worker
from evaltap_service.workers.tasks import Item, Plan, Result

Tag = TypeVar("Tag")


class Pool:
    """Workers start when they are first needed. Any number of threads may share a pool."""

    def __init__(self, setup: Setup, size: int, timeout: float, *, patient: bool = False) -> None:
        """A `patient` pool tries every check on every item, however often it has hung."""
        self._setup, self._size, self._timeout, self._patient = setup, size, timeout, patient
        self._slots = threading.Semaphore(size)
        self._lock = threading.Lock()
        self._idle: list[Worker] = []
        self._busy: set[Worker] = set()
        self._breaker = CircuitBreaker(timeout)
        self._closed = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        with self._lock:
            self._closed = True
            for worker in (*self._idle, *self._busy):
                worker.process.kill()

    def stop_idle_workers(self) -> None:
        """To have their memory back. New ones start if there is more work."""
        with self._lock:
            while self._idle:
                self._idle.pop().kill()

    def map(
        self, jobs: Iterable[tuple[Tag, Plan, list[Item]]]
    ) -> Iterator[tuple[Tag, list[Result]]]:
        """Run jobs side by side, reading only a little ahead, and give the results in order."""
        running: deque[tuple[Tag, Future[list[Result]]]] = deque()
        threads = ThreadPoolExecutor(self._size, thread_name_prefix="evaltap-supervisor")
        failure = None
        try:
            try:
                for tag, plan, items in jobs:
                    running.append((tag, threads.submit(self.run, plan, items)))
                    while running and (len(running) > self._size or running[0][1].done()):
                        tag, future = running.popleft()
                        if future.exception():
                            running.clear()  # what follows a gap must not be saved
                        yield tag, future.result()
            except Unavailable as error:
                failure = error  # what was read before the source failed is still good
            for tag, future in running:
                yield tag, future.result()
            if failure:
                raise failure
        finally:
            threads.shutdown(wait=False, cancel_futures=True)

    def run(self, plan: Plan, items: list[Item]) -> list[Result]:
        done: dict[int, list[Result]] = {}
        # A stack of spans of items. A lone item comes with the steps that are known to be fatal.
        todo: list[tuple[int, int, dict[int, str] | None]] = [(0, len(items), None)]
        while todo:
            start, end, fatal = todo.pop()
            if start == end:
                continue
            try:
                done[start] = self._attempt(plan, items[start:end], fatal or {})
                todo.append((start + len(done[start]), end, None))  # an overgrown worker's rest
            except Lost as lost:
                if lost.item < 0 or lost.step in (fatal or {}):
                    raise Unavailable(f"a worker {lost.cause}, outside any check") from None
                # A death is blamed on a check only the second time: it may have come from outside.
                blamed = {lost.step: lost.cause} if lost.hung or fatal is not None else {}
                if blamed and not self._patient and (name := metric_at(plan, lost.step)):
                    self._breaker.note_failure(name, lost.cause, self._timeout if lost.hung else 0)
                # The far half goes before the near one. Neighbours are often alike, and a few
                # bad exchanges in a row must not look like a check that always hangs.
                at = start + lost.item
                middle = (at + 1 + end) // 2
                todo += [(at + 1, middle, None), (middle, end, None)]
                todo += [(at, at + 1, (fatal or {}) | blamed), (start, at, None)]
        return [result for start in sorted(done) for result in done[start]]

    def _attempt(self, plan: Plan, items: list[Item], fatal: dict[int, str]) -> list[Result]:
        with self._slots, self._worker() as worker:
            set_aside = self._breaker.set_aside()
            results = worker.run(self._setup, (plan, items, fatal, set_aside), self._timeout)
        not_run = {*set_aside, *(metric_at(plan, step) or "" for step in fatal)}
        self._breaker.note_answers(plan, results, not_run)
        return results

    @contextmanager
    def _worker(self) -> Iterator[Worker]:
        with self._lock:
            if self._closed:
                raise Stopped
            self._idle = [worker for worker in self._idle if worker.process.is_alive()]
            worker = self._idle.pop() if self._idle else new_worker()
            self._busy.add(worker)
        is_sound = False
        try:
            yield worker
            is_sound = True
        except Lost:
            if self._closed:
                raise Stopped from None
            raise
        finally:
            with self._lock:  # in one step, since another thread may take it at once
                self._busy.remove(worker)
                if is_sound:
                    self._idle.append(worker)
