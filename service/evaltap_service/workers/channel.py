"""The pipe and the shared memory between a supervisor and its worker process."""

import pickle
from multiprocessing.connection import Connection
from multiprocessing.context import SpawnContext
from typing import Any

import msgspec

from evaltap_service.workers.tasks import Result

_SHARED_BYTES = 3 * 1024 * 1024
"""Room for a batch. Shared memory takes half the time of a pipe, and wakes the worker only once."""

_encode_into = msgspec.msgpack.Encoder().encode_into
_decode_results = msgspec.msgpack.Decoder(list[Result]).decode


class _Full(Exception):
    pass


class _Filler:
    def __init__(self, memory: Any) -> None:
        self._free = memoryview(memory).cast("B")

    def write(self, data: Any) -> None:
        if len(data) > len(self._free):
            raise _Full
        self._free[: len(data)] = data
        self._free = self._free[len(data) :]


class Channel:
    """One end. Each task is answered before the next is sent."""

    def __init__(self, pipe: Connection, memory: Any, progress: Any) -> None:
        self.pipe, self._memory, self.progress = pipe, memory, progress
        self._encoded = bytearray()

    @classmethod
    def pair(cls, context: SpawnContext) -> tuple["Channel", "Channel"]:
        shared = context.RawArray("B", _SHARED_BYTES), context.RawArray("q", [-1, 0])
        ours, theirs = context.Pipe()
        return cls(ours, *shared), cls(theirs, *shared)

    def send_task(self, task: object) -> None:
        try:
            pickle.dump(task, _Filler(self._memory))
            task = None
        except _Full:
            pass
        self.pipe.send(task)

    def receive_task(self) -> Any:
        return self.pipe.recv() or pickle.loads(self._memory)

    def send_results(self, results: list[Result]) -> None:
        """MessagePack is far quicker than pickle, but cannot hold a file name that is not UTF-8."""
        try:
            _encode_into(results, self._encoded)
            _Filler(self._memory).write(self._encoded)
            self.pipe.send(len(self._encoded))
        except _Full:
            self.pipe.send(self._encoded)
            self._encoded = bytearray()
        except UnicodeEncodeError:
            self.pipe.send(results)

    def receive_results(self) -> list[Result]:
        sent = self.pipe.recv()
        if isinstance(sent, int):
            sent = memoryview(self._memory).cast("B")[:sent]
        return sent if isinstance(sent, list) else _decode_results(sent)
