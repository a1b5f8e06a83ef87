"""Find any of many values in a text, in time that does not grow with their number."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator

# Chinese and Japanese put no space between words, so only Latin letters make a longer one.
_LETTER = re.compile("[a-zA-ZÀ-ÿ]")
_PIECE = re.compile(rf"{_LETTER.pattern}+|\d+|\S")


class Occurrences:
    """Finds values in text, ignoring letter case, but never inside a longer word or number."""

    def __init__(self, values: Iterable[str]) -> None:
        self._values: set[str] = set()
        self._lengths_by_start: dict[str, set[int]] = defaultdict(set)
        for value in map(str.strip, values):
            if start := _PIECE.match(value):
                self._values.add(value.casefold())
                self._lengths_by_start[start[0].casefold()].add(len(value))

    def spans(self, text: str) -> Iterator[tuple[int, int]]:
        if self._values:
            for piece in _PIECE.finditer(text):
                for length in self._lengths_by_start.get(piece[0].casefold(), ()):
                    start, end = piece.start(), piece.start() + length
                    found = text[start:end]
                    if len(found) == length and found.casefold() in self._values:
                        after = text[end : end + 1]
                        if not (
                            after.isdecimal() if found[-1].isdecimal() else _LETTER.match(after)
                        ):
                            yield start, end
