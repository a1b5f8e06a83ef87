"""Find the dates without a year, and the years without a date, that tell when someone was born."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from evaltap_service.redaction.cues import OF_BIRTH
from evaltap_service.redaction.lexicon import LETTER, Lexicon

_DAY = r"(?P<day>[0-3]?\d)(?P<th>st|nd|rd|th)?"
_ORDINAL = (
    "(?P<ordinal>(?:twenty|thirty)?[ -]?(?:first|second|third|fourth|fifth|sixth|seventh|eighth|ninth)"
    "|tenth|eleventh|twelfth|[a-z]{3,5}teenth|twentieth|thirtieth)"
)
_LAYOUTS = tuple(
    re.compile(rf"(?i)(?<![a-z\d])(?<!\d[./:-])(?! ){layout}(?![a-z\d]|[./:-]\d)")
    for layout in (
        rf"{_DAY}(?:\.|er|º)?[ -]?(?:de |of )?(?P<name>{LETTER}++)",
        rf"(?P<name>{LETTER}++)\.?[ -]?(?:the )?{_DAY}",
        r"(?P<day>[0-3]?\d)[./-](?P<month>[0-3]?\d)",
        r"(?P<month>[01]?\d)月 ?(?P<day>[0-3]?\d)",
        rf"{_ORDINAL} (?:of )?(?P<name>{LETTER}++)",
        rf"(?P<name>{LETTER}++) (?:the )?{_ORDINAL}",
    )
)
_YEAR = re.compile(r"(?<![\d./-])(?:19|20)\d\d(?!\d|[./-]\d)")
_OF_A_CELEBRATION = re.compile(
    r"(?i)day (?:gift|present|party|cake|card|dinner|trip|order)|tags(?:geschenk|feier|party|torte)"
)
_ENDS_THE_SUBJECT = re.compile(r"(?<!\b[a-zA-Z])(?<!\b[Gg]eb)[.!] |[。;]|\d")
_LEADS_TO_A_CUE = re.compile(
    r"(?i)\.? ?(?:\(|(?:is|was|ist|es|est|c'est|habe?|hat) (?:[\w']+ ){0,2}?(?:date (?:of|de) |fecha de )?"
    r"|日?[がは]?)"
)
_CUE_WITHIN = 50


class DayOfTheYear(NamedTuple):
    match: re.Match[str]
    readings: frozenset[tuple[int, int]]
    """Each a month and a day: 9/6 has two, and a day in words has none."""
    is_a_birthday: bool


def days_in(text: str, lexicon: Lexicon, *, of_birth: bool) -> Iterator[DayOfTheYear]:
    """`text` has no whole dates left in it. `of_birth` is set if a key or a question says so."""
    matches = (match for layout in _LAYOUTS for match in layout.finditer(text))
    dates = [
        (match, readings)
        for match in matches
        if (readings := _readings(match, lexicon)) is not None
    ]
    first = min((match.start() for match, _ in dates), default=0)
    for match, readings in dates:
        is_first = of_birth and match.start() == first
        yield DayOfTheYear(match, readings, is_first or _is_of_a_birth(match))


def birth_years_in(text: str, before_year: int, *, of_birth: bool) -> Iterator[str]:
    """A year's stand-in replaces it everywhere, so a recent one stays for the sake of other dates."""
    for year in _YEAR.finditer(text):
        if int(year[0]) < before_year and (of_birth or _is_of_a_birth(year)):
            yield year[0]


def _readings(match: re.Match[str], lexicon: Lexicon) -> frozenset[tuple[int, int]] | None:
    """None for what is no date."""
    parts = match.groupdict()
    month = lexicon.month_number(parts["name"]) if "name" in parts else int(parts["month"])
    if not month:
        return None
    if "ordinal" in parts:
        return frozenset()
    day = int(parts["day"])
    pairs = [(month, day)] if "name" in parts else [(month, day), (day, month)]
    return frozenset((m, d) for m, d in pairs if 0 < m <= 12 and 0 < d <= 31) or None


def _is_of_a_birth(date: re.Match[str]) -> bool:
    text = date.string
    before = text[max(0, date.start() - _CUE_WITHIN) : date.start()]
    cues = list(OF_BIRTH.finditer(before))
    if cues and not _ENDS_THE_SUBJECT.search(before, cues[-1].end()):
        return not _OF_A_CELEBRATION.search(before, cues[-1].start())
    after = text[date.end() : date.end() + _CUE_WITHIN]
    cue = OF_BIRTH.search(after)
    return bool(
        cue
        and _LEADS_TO_A_CUE.fullmatch(after, 0, cue.start())
        and not _OF_A_CELEBRATION.search(after)
    )
