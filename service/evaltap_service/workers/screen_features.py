"""What a screen sees of an exchange, and the score that it gives.

Text is read as runs of five bytes, which needs no tokenizer, and so works alike in any language.
"""

import zlib
from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from evaltap.exchange import Exchange
from evaltap_service.workers.screen import Screen

HASHES = 1 << 16
STORED_AS = "<f2"
_SPREAD = np.uint64(0x9E3779B97F4A7C15)
"""The golden ratio in 64 bits: a product with it has well-mixed top bits."""
_FIVE_BYTES = np.uint64(2**40 - 1)
_FACT_VALUE = 0.2
_CALLS_READ = 3


class Features(NamedTuple):
    runs: NDArray[np.uint16]
    """The hash of each different run of text."""
    facts: list[int]
    """The hashes of its labels, tools, failed checks and sizes."""

    @property
    def run_value(self) -> float:
        """So that a long text weighs no more than a short one."""
        return float(max(1, len(self.runs)) ** -0.5)

    def as_vector(self) -> tuple[NDArray[np.uint16], NDArray[np.float32]]:
        hashes = np.concatenate([self.runs, np.array(self.facts, np.uint16)])
        values = np.full(len(hashes), _FACT_VALUE, np.float32)
        values[: len(self.runs)] = self.run_value
        return hashes, values


def features_of(x: Exchange, failed_checks: Iterable[str]) -> Features:
    reply, calls = x.reply, x.tool_calls
    results = [str(call.error or call.result)[:150] for call in calls[-_CALLS_READ:]]
    parts = reply[:120], reply[:700] + reply[700:][-300:], x.prompt[:400], " ".join(results)
    every = _hashed_runs(parts)
    every.sort(kind="stable")  # a radix sort, for numbers of this width
    runs = every[np.concatenate([[True], every[1:] != every[:-1]])]
    facts = {
        f"reply size {len(reply).bit_length()}",
        f"finer reply size {(len(reply) ** 2).bit_length()}",
        f"variety {10 * len(runs) // len(every)}",
        f"history size {len(x.history).bit_length()}",
        f"calls {len(calls).bit_length()}",
        f"crashed {bool(x.error)}",
        f"disliked {(x.feedback or 0) < 0}",
        *(f"tool {call.name} {bool(call.error)}" for call in calls),
        *(f"label {name}={value[:64]}" for name, value in x.labels.items()),
        *(f"failed {name}" for name in failed_checks),
    }
    return Features(runs, sorted(zlib.crc32(_encoded(fact)) % HASHES for fact in facts))


def score_of(screen: Screen, features: Features) -> float:
    weights = _unpacked(screen.weights)
    of_text = float(weights.take(features.runs).sum()) * features.run_value
    return of_text + float(weights.take(features.facts).sum()) * _FACT_VALUE


def _hashed_runs(parts: Iterable[str]) -> NDArray[np.uint16]:
    """The same run has another hash in each part."""
    texts = [_encoded(part.lower()) + bytes(4) for part in parts]
    joined = b"".join(texts)
    windows: NDArray[np.uint64] = np.ndarray(len(joined), "<u8", joined + bytes(8), strides=1)
    part = np.repeat(np.arange(len(texts), dtype=np.uint64), list(map(len, texts)))
    runs = (windows & _FIVE_BYTES) | (part << np.uint64(40))
    return (runs * _SPREAD >> np.uint64(48)).astype(np.uint16)


def _encoded(text: str) -> bytes:
    return text.encode(errors="replace")


@lru_cache(32)
def _unpacked(weights: bytes) -> NDArray[np.float32]:
    return np.frombuffer(weights, STORED_AS).astype(np.float32)
