"""Find any of many values in a text, in time that does not grow with their number."""

import re
from collections import defaultdict
from collections.abc import Iterator

from evaltap_service.redaction.lexicon import LETTER, WORD

_PIECE = re.compile(rf"{LETTER}+|\d+|\S")


class Occurrences:
    """Finds values in text, ignoring letter case, but never inside a longer word or number."""

    def __init__(self) -> None:
        self._values: set[str] = set()
        self._lengths_by_start: dict[str, set[int]] = defaultdict(set)

    def add(self, value: str) -> None:
        if start := _PIECE.match(value):
            self._values.add(value.lower())
            self._lengths_by_start[start[0].lower()].add(len(value))

    def spans(self, text: str) -> Iterator[tuple[int, int]]:
        for piece in _PIECE.finditer(text):
            for length in self._lengths_by_start.get(piece[0].lower(), ()):
                start, end = piece.start(), piece.start() + length
                found, after = text[start:end], text[end : end + 1]
                goes_on = (
                    after.isdecimal()
                    if found[-1].isdecimal()
                    else WORD.fullmatch(found[-1] + after)
                )
                if (
                    len(found) == length
                    and found.lower() in self._values
                    and not (after and goes_on)
                ):
                    yield start, end
