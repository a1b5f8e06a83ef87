"""Which conditions hold in which conversations, as one row of bits for each condition."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from evaltap.exchange import Exchange
from evaltap_service.discovery.extraction import Found, conditions_in
from evaltap_service.discovery.rules import PHRASE_KINDS, Condition

Bits = NDArray[np.uint64]

_FEWEST_SHARING = 4
"""A condition gets a row only if it holds in this many of the conversations read for that."""
_READ_FOR_CONDITIONS = 1500
_MOST_ROWS = 40_000
_MOST_TOOLS = 60
_PLAIN_WORDS = re.compile(r"[^\W\d_]+(?:[' ][^\W\d_]+)*")
_SMALL_WORDS = re.compile(r"a|an|and|at|be|for|i|in|is|it|my|of|on|or|that|the|this|to|you|your")


class Features:
    def __init__(self, read: Callable[[int], Exchange], size: int) -> None:
        """`read` gives each conversation by its place, so that they need not all be in memory.

        No rating has a say in which conditions there are, or shuffling the ratings would be no test.
        """
        self.size = size
        some = range(0, size, math.ceil(size / _READ_FOR_CONDITIONS) or 1)
        tools = Counter(
            name for place in some for name in sorted({c.name for c in read(place).all_tool_calls})
        )
        known = [name for name, _ in tools.most_common(_MOST_TOOLS)]
        rows = _vocabulary(conditions_in(read(place), known, hide_names=True) for place in some)
        conditions = [
            Condition(kind, (*fixed, last)) for (kind, *fixed), ids in rows.items() for last in ids
        ]
        matrix = np.zeros((len(conditions), math.ceil(self.size / 64)), np.uint64)
        for place in range(self.size):
            found = conditions_in(read(place), known)
            held = [
                rows[group][last]
                for group in found.keys() & rows.keys()
                for last in rows[group].keys() & found[group]
            ]
            matrix[held, place // 64] |= np.uint64(1 << place % 64)
        alike = _equal_rows(conditions, matrix)
        self.equivalents = [[_without_type_tag(conditions[row]) for row in rows] for rows in alike]
        """For each row, all the conditions that hold in just its conversations, the best first."""
        self.conditions = [each[0] for each in self.equivalents]
        self.matrix = matrix[[rows[0] for rows in alike]]

    def bits(self, held: Iterable[bool]) -> Bits:
        padded = np.zeros(self.matrix.shape[1] * 64, bool)
        padded[: self.size] = list(held)
        return np.packbits(padded, bitorder="little").view("<u8")

    def places(self, bits: Bits) -> list[int]:
        found: list[int] = np.flatnonzero(
            np.unpackbits(bits.view(np.uint8), bitorder="little")
        ).tolist()
        return found


def _without_type_tag(condition: Condition) -> Condition:
    *fixed, last = condition.arguments
    return Condition(condition.kind, (*fixed, last[1])) if isinstance(last, tuple) else condition


def _vocabulary(conversations: Iterable[Found]) -> dict[tuple[Any, ...], dict[Any, int]]:
    """Give a row number to each condition that is common enough."""
    counts: dict[tuple[Any, ...], Counter[Any]] = defaultdict(Counter)
    for found in conversations:
        for group, values in found.items():
            counts[group].update(values)
    common = [
        (group, last, n)
        for group, values in counts.items()
        for last, n in values.items()
        if n >= _FEWEST_SHARING and (group[0] not in PHRASE_KINDS or _is_readable(last))
    ]
    common.sort(key=lambda each: (each[0][0] in PHRASE_KINDS, -each[2], repr(each)))
    grouped = defaultdict(list)
    for group, last, _ in common[:_MOST_ROWS]:
        grouped[group].append(last)
    numbers = iter(range(_MOST_ROWS))
    return {group: dict(zip(values, numbers, strict=False)) for group, values in grouped.items()}


def _is_readable(phrase: str) -> bool:
    return bool(_PLAIN_WORDS.fullmatch(phrase)) and not all(
        map(_SMALL_WORDS.fullmatch, phrase.split())
    )


def _equal_rows(conditions: list[Condition], matrix: Bits) -> list[list[int]]:
    """Group the conditions that hold in exactly the same conversations, the most informative first."""

    def preference(row: int) -> tuple[Any, ...]:
        each = conditions[row]
        is_phrase = each.kind in PHRASE_KINDS
        last = each.arguments[-1]
        letters = (
            sum(len(w) for w in last.split() if not _SMALL_WORDS.fullmatch(w)) if is_phrase else 0
        )
        has_value = each.kind == "returns" and len(each.arguments) == 3
        return (
            not each.is_topic,
            is_phrase,
            None in each.arguments,
            -letters,
            not has_value,
            repr(each),
        )

    groups: dict[bytes, list[int]] = {}
    for row in sorted(range(len(conditions)), key=preference):
        groups.setdefault(matrix[row].tobytes(), []).append(row)
    return list(groups.values())
