"""Find when a card expires, and move that so that a valid card stays valid and an expired one expired."""

import re
from collections.abc import Iterator
from datetime import date
from typing import Any

_MONTH, _YEAR = r"(?P<month>0?[1-9]|1[0-2])", r"(?P<year>(?:20)?\d\d)"
_EXPIRY = re.compile(rf"(?<![\w/.-]){_MONTH} ?[/-] ?{_YEAR}(?![\d/-]|\.\d)")
_UNDER_A_KEY = (
    re.compile(rf"{_MONTH} ?[/.-] ?{_YEAR}"),
    re.compile(rf"(?P<year>20\d\d)[/-]{_MONTH}"),
    re.compile(rf"(?=\d{{4}}$){_MONTH}{_YEAR}"),
)
_EXPIRES = r"exp\b|expir|valid|g[uü]ltig|ablauf|caduc|venc|scad|有効期限"
_OF_AN_EXPIRY = re.compile(rf"(?i){_EXPIRES}|cv[vc]|\d{{4}} ?\d{{4}}[ ,]")
_OF_A_CARD = re.compile(
    r"(?i)(?<!gift )card|visa|amex|cv[vc]|karte|tarjeta|cart[eaã]|カード"
    r"|\bexp\b|expiry|valid thru|\d{4} ?\d{4}"
)
_ASKS_FOR_IT = re.compile(rf"(?i)(?:{_EXPIRES})[^.!?。]{{0,40}}[?:]\W*\Z")
_KEY = re.compile(r"(?:exp(?:iry|ires|iration)?(?:date)?|valid(?:thru|until)|g[uü]ltigbis)$")
_KEY_OF_A_PART = re.compile(r"(?i)exp(?:iry|ires|iration)?[_-]?(month|year)$")
_CUE_WITHIN = 40


def expiries_in(text: str, key: str, text_before: str) -> Iterator[re.Match[str]]:
    """With nothing to say that it is a card's, 09/28 is a day in September."""
    if _KEY.search(key):
        yield from filter(None, (layout.fullmatch(text) for layout in _UNDER_A_KEY))
    for found in _EXPIRY.finditer(text):
        before = text[max(0, found.start() - _CUE_WITHIN) : found.start()]
        is_announced = _OF_AN_EXPIRY.search(before) and _OF_A_CARD.search(text)
        if is_announced or _ASKS_FOR_IT.search(text_before[-200:]):
            yield found


class CardExpiries:
    def __init__(self, today: date, months: int) -> None:
        """`months` is how far each is moved away from today."""
        self._today, self._months = today, months

    def moved(self, real: re.Match[str]) -> str:
        parts = self._moved(real["month"], real["year"])
        fake = real[0]
        for name in sorted(parts, key=real.start, reverse=True):
            start, end = (place - real.start() for place in real.span(name))
            fake = fake[:start] + parts[name] + fake[end:]
        return fake

    def moved_fields(self, record: dict[Any, Any]) -> dict[Any, Any]:
        """`exp_month` and `exp_year` change only in place, as such numbers are everywhere."""
        keys = {part[1].lower(): key for key in record if (part := _KEY_OF_A_PART.search(str(key)))}
        if len(keys) < 2:
            return {}
        if not (real := _EXPIRY.fullmatch(f"{record[keys['month']]}/{record[keys['year']]}")):
            return {}
        moved = self._moved(real["month"], real["year"])
        return {key: type(record[key])(moved[part]) for part, key in keys.items()}

    def _moved(self, month: str, year: str) -> dict[str, str]:
        months = 12 * (int(year) % 100) + int(month) - 1
        has_expired = months < 12 * (self._today.year % 100) + self._today.month - 1
        years, months = divmod(months + (-self._months if has_expired else self._months), 12)
        return {"month": f"{months + 1:0{len(month)}}", "year": f"{year[:-2]}{years % 100:02}"}
