"""Give a code one stand-in, whatever its letter case and spacing.

An agent tidies what a customer types before it calls a tool. If `ord 58217` and `ORD-58217` got
different stand-ins, a case's recording would no longer answer the call that its prompt leads to.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import NamedTuple

from evaltap_service.redaction.lexicon import LETTER

_SHORTEST, _LONGEST = 5, 60
_PIECE = re.compile(rf"{LETTER}+|\d+")
# Between digits, a dot or a slash makes an amount or a date, which is another value.
_GAP = r"(?:(?<!\d)[\s_./#-]{1,3}+|[\s_./#-]{1,3}+(?!\d)|[ \u00a0_-]{1,3}+)?+"
_NEXT_PIECE = re.compile(rf"{_GAP}({LETTER}++|\d++)")
_CODE = re.compile(rf"(?=[^\W_])(?:{_NEXT_PIECE.pattern})++")
_DAY = re.compile(r"(?:19|20)\d\d-\d\d-\d\d")


class _Spelling(NamedTuple):
    value: str
    maker: Callable[[str], str]
    has_a_shape: bool


class Spellings:
    def __init__(self) -> None:
        self._by_compact: dict[str, list[_Spelling]] = defaultdict(list)
        self._codes: set[str] = set()
        self._beginnings: set[str] = set()
        self._stand_ins: dict[str, str] = {}

    def add(
        self, value: str, maker: Callable[[str], str], *, is_a_code: bool, has_a_shape: bool
    ) -> None:
        """Only a code is looked for in other spellings: a word's letters may spell other words."""
        key = compact(value)
        if _SHORTEST <= len(key) <= _LONGEST and _CODE.fullmatch(value):
            self._by_compact[key].append(_Spelling(value, maker, has_a_shape))
            if is_a_code:
                self._codes.add(key)
                self._beginnings.update(key[:end] for end in range(1, len(key) + 1))

    def spans(self, text: str) -> Iterator[tuple[int, int]]:
        for first in _PIECE.finditer(text) if self._codes else ():
            key, end = first[0].lower(), first.end()
            while key in self._beginnings:
                if key in self._codes and not _DAY.fullmatch(text, first.start(), end):
                    yield first.start(), end
                if not (following := _NEXT_PIECE.match(text, end)):
                    break
                key, end = key + following[1].lower(), following.end()

    def stand_in(self, real: str) -> str | None:
        """None for what is no spelling of a code."""
        key = compact(real)
        if key not in self._codes or not _CODE.fullmatch(real) or _DAY.fullmatch(real):
            return None
        if key not in self._stand_ins:
            best = min(self._by_compact[key], key=_rank)
            self._stand_ins[key] = compact(best.maker(best.value))
        fake = self._stand_ins[key]
        return spelt_like(fake, real) if len(fake) == len(key) else None


def compact(value: str) -> str:
    return "".join(filter(str.isalnum, value.lower()))


def spelt_like(fake: str, real: str) -> str:
    """The letters and digits of `fake`, with the capitals and gaps of `real`."""
    letters = iter(compact(fake))
    return "".join(
        (str.upper if each.isupper() else str)(next(letters, "")) if each.isalnum() else each
        for each in real
    )


def _rank(spelling: _Spelling) -> tuple[bool, int]:
    """A card must stay a valid one. Else the longest pieces decide, as they also occur alone."""
    return not spelling.has_a_shape, len(_PIECE.findall(spelling.value))
