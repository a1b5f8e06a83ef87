"""What the agent did, whatever the metrics: its conversations, tool calls and latency."""

import math
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from evaltap import jsontext
from evaltap.exchange import Exchange

MAX_TOOLS = 200
"""The most tools that one source counts by name. A model can make up any number of names."""
MAX_TOOL_CHARACTERS = 128
OTHER_TOOLS = "(other)"

_BINS_PER_DOUBLING = 16
"""Which puts a percentile within about 2% of the true one."""
_SHORTEST, _LONGEST = 0.001, 1e6

Calls = tuple[tuple[str, bool], ...]
"""For each tool call, the tool's name and whether it failed."""


def calls_of(x: Exchange) -> Calls:
    return tuple(
        (jsontext.storable(call.name[:MAX_TOOL_CHARACTERS]), bool(call.error))
        for call in x.tool_calls
    )


def latency_bin(seconds: float) -> int:
    return round(_BINS_PER_DOUBLING * math.log2(min(_LONGEST, max(_SHORTEST, seconds))))


class ToolUse(NamedTuple):
    name: str
    calls: int
    errors: int


@dataclass
class Activity:
    exchanges: int = 0
    """The exchanges that the rest is counted from, which leaves out what 0.1.0 read."""
    conversations: int = 0
    """The conversations that began. An exchange with no conversation id counts as one."""
    calls: Counter[str] = field(default_factory=Counter)
    errors: Counter[str] = field(default_factory=Counter)
    latencies: Counter[int] = field(default_factory=Counter)
    """Exchanges, by `latency_bin`."""

    @property
    def tools(self) -> list[ToolUse]:
        """The most used first."""
        names = sorted(self.calls, key=lambda name: (-self.calls[name], name))
        return [ToolUse(name, self.calls[name], self.errors[name]) for name in names]

    def latency(self, share: float) -> float | None:
        """The seconds within which this share of the timed exchanges ended."""
        left = share * self.latencies.total()
        for index, count in sorted(self.latencies.items()):
            if (left := left - count) <= 0:
                return float(f"{2 ** (index / _BINS_PER_DOUBLING):.3g}")
        return None

    def as_json(self) -> dict[str, Any]:
        return {
            "exchanges": self.exchanges,
            "conversations": self.conversations,
            "tool_calls": self.calls.total(),
            "tool_errors": self.errors.total(),
            "tools": {t.name: {"calls": t.calls, "errors": t.errors} for t in self.tools},
            "latency": {
                "exchanges": self.latencies.total(),
                "median_seconds": self.latency(0.5),
                "p95_seconds": self.latency(0.95),
            },
        }


def combined(parts: Iterable[Activity]) -> Activity:
    total = Activity()
    for part in parts:
        total.exchanges += part.exchanges
        total.conversations += part.conversations
        total.calls += part.calls
        total.errors += part.errors
        total.latencies += part.latencies
    return total
