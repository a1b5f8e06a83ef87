"""What is watched of a metric, and how closely."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal, NamedTuple

from evaltap.drift.watch import Rises

Kind = Literal["pass_rate", "suspects", "coverage", "slice", "score"]


class Signal(NamedTuple):
    kind: Kind
    label: str = ""
    value: str = ""
    depth: int = 0
    """Above 0, it watches the same conversations for a fall from where an alarm has left them."""

    def at_depth(self, depth: int) -> "Signal":
        return self._replace(depth=depth)


PASS_RATE, COVERAGE, SCORE = Signal("pass_rate"), Signal("coverage"), Signal("score")

SUSPECTS = Signal("suspects")
"""The share of all traffic that a screen suspects and its judge fails: see `suspects.py`."""

Seen = Mapping[Signal, tuple[float, float]]
"""In one bucket, each signal's count of conversations and their loss."""

# The weights share out one budget of false alarms. An incident goes by the first kind that it shows.
RISES: dict[Kind, Rises] = {
    "pass_rate": ((0.02, 0.01), (0.05, 0.6), (0.1, 0.2), (0.2, 0.05)),
    "suspects": ((0.01, 0.3), (0.03, 0.1)),
    "coverage": ((1, 0.02),),
    "slice": ((0.12, 0.045), (0.35, 0.045)),
    "score": ((0.05, 0.015), (0.15, 0.015)),
}

FEWEST_OF_A_SLICE = 20
"""Conversations. With fewer, a slice has no rate of its own."""


@dataclass(frozen=True)
class Rules:
    warm_up: int = 1000
    tolerance: float | None = None
    threshold: float = 8.7
