"""Find the numbers, codes and dates in a text that are no amount, time or measure."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from evaltap_service.redaction.cues import OF_BIRTH, POSTCODE
from evaltap_service.redaction.lexicon import LETTER, UNSPACED, Lexicon

RECENT_YEARS = 5
"""An older date is taken for a birthday. A newer one is a flight or an order, which the agent needs."""
_SHORTEST_GROUPED = 7
_SHORTEST_CODE = 5

_YEAR = r"(?P<year>(?:19|20)\d\d)"
_DATES = tuple(
    re.compile(rf"(?<![\d./])(?<!\d-){layout}(?!\d|[./-]\d)")
    for layout in (
        rf"{_YEAR}[-/.年] ?(?P<month>\d\d?)[-/.月] ?(?P<day>\d\d?)",
        r"(?P<day>\d\d?)[-/.](?P<month>\d\d?)[-/.](?P<year>(?:19|20)\d\d)",
        r"(?P<day>\d\d?)[/.](?P<month>\d\d?)[/.](?P<year>\d\d)",
        rf"(?P<day>\d\d?)(?P<th>st|nd|rd|th)?(?:\.|er)? "
        rf"(?:de |of )?(?P<name>{LETTER}+)[.,]? (?:del? )?{_YEAR}",
        rf"(?P<day>\d\d?)(?P<th>st|nd|rd|th)?[ -](?P<name>{LETTER}+)[ -]'?(?P<year>\d\d)(?!:)",
        rf"\b(?P<name>{LETTER}+)\.? (?P<day>\d\d?)(?P<th>st|nd|rd|th)?,? {_YEAR}",
        r"(?<!\d )(?P<day>[0-3]\d) (?P<month>[01]\d) (?P<year>(?:19|20)?\d\d)(?! \d)",
        r"(?P<era>昭和|平成|令和|大正|\b[SHR])(?P<year>\d\d?)[年.](?P<month>\d\d?)[月.](?P<day>\d\d?)",
    )
)
_UNIT = (
    r"[$€£¥%円元]|(?:usd|eur|gbp|chf|jpy|mxn|cad|aud|cop|ars|clp|brl|inr|cny|euros?|dollars?|dólares|pounds|pesos|yen|points|miles|punkte"
    r"|puntos|kwh|km|kg|mg|ml|mah|gb|mb|tb|ms|mbit|mbps|rpm|px|tokens)\b|ポイント|万|件|個"
)
_AMOUNT = r"\d{1,3}(?:[,. '\u00a0\u202f]\d{3}){1,6}(?:[.,]\d\d?)?|\d+(?:[.,]\d+)?"
_HARMLESS = re.compile(
    rf"(?i)(?:[$€£¥]|\b(?:usd|eur|gbp|chf|jpy) ?) ?(?:{_AMOUNT})"
    rf"|(?<![^\W{UNSPACED}])(?<![.,-])(?:{_AMOUNT}) ?(?:{_UNIT})"
    r"|(?<![\w:])T?\d\d?:\d\d(?::\d\d(?:\.\d+)?)?(?:Z|[+-]\d\d:?\d\d)?(?![\d:a-f])"
    r"|(?<![\w.,-])\d+\.(?:\d{1,3}|\d{8,})(?![\w-]|[.,]\d)"
    r"|(?<![\w.,-])(?:19|20)\d\d[-/](?:19|20)?\d\d(?![\w/-])"
    r"|(?<![a-z\d.])(?:v\d{1,4}(?:\.\d+)*|(?:sha|utf|base|aes|ipv)\d+)(?![a-z\d])|\b\d{3,4}x\d{3,4}\b"
)
_GROUPED = re.compile(r"\+?\(?\d{1,20}(?:(?:\) ?|[ ./\u00a0\u2212\uff0d-] ?\(?)\d{1,20}){1,12}")
_COORDINATE = re.compile(r"(?<![\d.])[1-9]\d{0,2}\.(\d{4,7})(?![\d.]\d)")
_IPV6 = re.compile(r"(?i)(?<![\w:])(?=[\w:]*[a-f])(?:[\da-f]{0,4}:){3,7}[\da-f]{1,4}(?![\w:])")
_SPACED_CODE = re.compile(
    r"(?<![\w.,-])(?![AI] )[A-Z\d]{1,4}(?: [A-Z\d]{1,4}){1,5}(?![\w-]|[.,:]\d)"
)
_CHUNK = re.compile(rf"[^\W_{UNSPACED}]+(?:[-_][^\W_{UNSPACED}]+)*")
_PIECE = re.compile(r"[^\W_]+")
_MEASURE = re.compile(r"\d{1,4}(?:[a-z]{1,5}|[GMT]B|[GM]?Hz|[AP]M|W|K|ème)|\d+(?:x\d+)+[a-z]*")
_YEAR_OR_ROUND = re.compile(r"(?:19|20)\d\d|[1-9]\d?0{3,}|[1-9]\d00")


class Date(NamedTuple):
    match: re.Match[str]
    is_personal: bool


def dates_in(text: str, lexicon: Lexicon, this_year: int, *, of_birth: bool) -> Iterator[Date]:
    for match in (match for layout in _DATES for match in layout.finditer(text)):
        parts = match.groupdict()
        if "name" in parts and not lexicon.is_month(parts["name"]):
            continue
        if int(parts["day"]) > 31 or int(parts.get("month", 0)) > 31:
            continue
        year = int(parts["year"])
        is_cued = of_birth or OF_BIRTH.search(text[max(0, match.start() - 40) : match.start()])
        if year < 100 and "era" not in parts:
            if not is_cued and ("name" in parts or (len(parts["month"]) == 1 and "." in match[0])):
                continue  # a day and an hour; or a version, such as 3.1.12
            year += 2000 if year <= this_year % 100 + RECENT_YEARS else 1900
        is_old = (
            parts["era"] not in ("令和", "R") if "era" in parts else year < this_year - RECENT_YEARS
        )
        yield Date(match, is_old or bool(is_cued))


def numbers_in(text: str) -> Iterator[str]:
    """`text` has no dates left in it."""
    text = without_measures(text)
    yield from _COORDINATE.findall(text)
    yield from POSTCODE.findall(text)
    yield from _IPV6.findall(text)
    for code in _SPACED_CODE.findall(text):
        is_mixed = re.search(r"\d", code) and re.search(r"[A-Z].*\d.*[A-Z]|\d[A-Z]|\d \d", code)
        if is_mixed and len(code.replace(" ", "")) >= 6:
            yield code
    for grouped in _GROUPED.findall(text):
        if sum(map(str.isdecimal, grouped)) >= _SHORTEST_GROUPED:
            yield grouped.lstrip("(")
    for chunk in _CHUNK.findall(text):
        pieces = _PIECE.findall(chunk)
        codes = [piece for piece in pieces if _is_code(piece, is_alone=len(pieces) == 1)]
        yield from codes
        if len(pieces) > 1 and _is_made_of_short_codes(pieces):
            yield chunk


def without_measures(text: str) -> str:
    """Less its amounts, times and versions."""
    return _HARMLESS.sub(" ; ", text)


def is_round(number: str) -> bool:
    return _YEAR_OR_ROUND.fullmatch(number) is not None


def _is_code(piece: str, *, is_alone: bool) -> bool:
    if piece.isdecimal():
        is_excused = is_round(piece) and (is_alone or len(piece) == 4)
        return len(piece) >= 4 and not is_excused
    return len(piece) >= _SHORTEST_CODE and not (piece.isalpha() or _MEASURE.fullmatch(piece))


def _is_made_of_short_codes(pieces: list[str]) -> bool:
    """As `K7-4QX-92B` is, and `gpt-4o` and `card_1234` are not."""
    digits = sum(map(str.isdecimal, "".join(pieces)))
    if (
        sum(
            not (piece.isalpha() or piece.isdecimal() or _MEASURE.fullmatch(piece))
            for piece in pieces
        )
        > 1
    ):
        return True
    has_a_word = any(piece.isalpha() and not piece.isupper() for piece in pieces)
    has_letters = not all(map(str.isdecimal, pieces))
    return not has_a_word and digits >= (2 if has_letters else 5) and len("".join(pieces)) >= 6
