"""Find the ids of people and of what they hold, such as `gift_card_1234567`."""

import re
from collections.abc import Iterator
from typing import NamedTuple

_KINDS = (
    "card|cert(?:ificate)?|voucher|wallet|paypal|payment[ _-]?method|account|acct|customer|cust?"
    "|client|user|member(?:ship)?|loyalty|subscriber|patient|employee|passenger|guest|passport"
    "|licen[sc]e"
)
_QUALIFIERS = (
    "gift|credit|debit|prepaid|bank|savings|checking|travel|loyalty|drivers?|customer|user"
)
_PREFIX = rf"(?:(?:{_QUALIFIERS})[_-]?)?(?:{_KINDS})(?:[_-]?(?:id|no|number))?"
# A version or a date goes on after a dot or a dash, and one like `client-2024` is short.
_ID = re.compile(
    rf"(?<![a-z\d])({_PREFIX}(?:_|-?(?=[a-z]?\d{{5}})))(?!v\d)"
    r"(\d{3,64}|(?=(?:[a-z]*\d){4}|(?=[a-z]*\d)[a-z\d]{14})[a-z\d]{5,64})(?![a-z\d]|[.-]\d)",
    re.IGNORECASE,
)
_NUMBER_IN_PROSE = re.compile(
    rf"(?i:\b(?:{_KINDS})(?: \(?(?:id|number|no\.?|code|ending (?:in|with)))?(?: is)?)"
    r"[ :#*`]{1,6}([A-Z]{0,2}\d{5,64})\b(?![.-]\d)"
)
_ID_KEY = re.compile(f"({_KINDS.replace('[ _-]?', '')})(id|number|no)s?$")
_SHORTEST_ALONE = 5
"""A shorter number is too often also a year, a price or a part of a flight number."""


class PrefixedId(NamedTuple):
    prefix: str
    """The prefix says what kind of thing the id is of, which the agent may need, and nothing of whose."""
    number: str


def prefixed_ids(text: str) -> Iterator[PrefixedId]:
    return (PrefixedId(*match.groups()) for match in _ID.finditer(text))


def is_prefixed_id(text: str) -> bool:
    return bool(_ID.fullmatch(text))


def id_numbers(text: str, ids: list[PrefixedId]) -> list[str]:
    """The numbers to replace even without their prefix. `ids` are the ids found in `text`."""
    long = [each.number for each in ids if len(each.number) >= _SHORTEST_ALONE]
    return long + _NUMBER_IN_PROSE.findall(text)


def is_id_by_key(key: str, text: str) -> bool:
    """`key` is in lower case and without separators."""
    return len(text) >= _SHORTEST_ALONE and bool(_ID_KEY.search(key) and re.search(r"\d", text))
