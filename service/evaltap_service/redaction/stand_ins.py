"""Made-up values with the shape of real ones. The same word or number always gets the same."""

import random
import re
from collections.abc import Callable, Iterable, Iterator
from ipaddress import ip_address
from itertools import count, product

from evaltap.hashing import digest
from evaltap.personal_data import find_personal_data
from evaltap_service.redaction import cues
from evaltap_service.redaction.lexicon import LETTER, UNSPACED, WORD, is_name, without_accents

_ALPHABETS = (
    ("[\u3040-\u309f]", "かきくさしたちなまみやゆりれ", "あいえおこのはもらる"),
    ("[\u30a0-\u30ff\uff66-\uff9f]", "カキクサシタチナマミヤユリレ", "アイエオコノハモラル"),
    ("[\uac00-\ud7af]", "가나다라마바사아자하", ""),
    ("[\u0e01-\u0e4e]", "กขคงจชดตทนบปมรวส", ""),
    (f"[{UNSPACED}]", "山川田中木本井村松石高原森林小大久保谷野竹内安永和真美明正光春秋清良文", ""),
    ("[\u0400-\u04ff]", "бвгдзклмнпрст", "аеиоу"),
    (".", "bdfgklmnprstvz", "aeiou"),
)
"""For each script, the letters for even places, and those for odd ones if they differ."""
_PIECE = re.compile(rf"%[\dA-F]{{2}}|{LETTER}+|\d+|[{UNSPACED}]")
_KEY_PREFIX = re.compile("sk-|AKIA|AIza|gh._|xox.-")
_DIALLING_PREFIX = re.compile(r"(?:\+|00)(?:\d{1,3}(?=[ .(-])|[17]|\d\d)|\(?0*")
_CODE_PREFIX = re.compile(r"[A-Z]{1,3}(?=-?\d+$)|[A-Z]{2,4}-|(?P<typed>[A-Za-z]{1,3})(?=\d{5,}$)|")
_LAST_DIGITS = 4
_ATTEMPTS = 30


class StandIns:
    def __init__(self, secret: str) -> None:
        """Without the secret, a guess at the real value cannot be checked against a stand-in."""
        self._secret = secret
        self._pieces: dict[str, str] = {}
        self._taken: set[str] = set()

    def text(self, real: str, keep: Callable[[str], object] = lambda _: False) -> str:
        """Piece by piece, so that a name is the same alone, in a user id and in an e-mail address."""
        return _PIECE.sub(lambda found: found[0] if keep(found[0]) else self._piece(found[0]), real)

    def address(self, real: str) -> str:
        """It still reads as an address."""
        naming = set(_kinds_that_name_a_street(real))

        def replaced(found: re.Match[str]) -> str:
            word = found[0]
            if found.start() in naming:
                return self._piece(word)
            if cues.ADDRESS_WORD.fullmatch(word) or word in cues.UNSPACED_ADDRESS_WORDS:
                return word
            stem = cues.STREET_ENDING.sub("", word)
            return self._piece(stem) + word[len(stem) :]

        return _PIECE.sub(replaced, real)

    def number(self, real: str) -> str:
        """A code keeps its prefix, and a phone number is the same however it is spaced."""
        if re.search(LETTER, real):
            prefix = _CODE_PREFIX.match(real)
            assert prefix
            if prefix["typed"] and is_name(prefix["typed"]):
                return self.text(real)
            return prefix[0] + self.text(real[prefix.end() :])
        if _is_ip_address(real):
            return "10." + ".".join(map(str, digest("stand-in", self._secret, real)[:3]))
        dialled = _DIALLING_PREFIX.match(real)
        assert dialled
        rest = real[dialled.end() :]
        return dialled[0] + _laid_out(self._digits(re.sub(r"\D", "", rest)), rest)

    def shaped(self, kind: str, real: str) -> str:
        """One that `find_personal_data` still detects, so that a leak still fails its check."""
        if kind == "email":
            return f"{self.text(real.rpartition('@')[0])}@example.com"
        if kind == "secret":
            prefix = match[0] if (match := _KEY_PREFIX.match(real)) else ""
            return prefix + self.text(real.removeprefix(prefix))
        if kind == "phone":
            return self.number(real)
        # Digits alone decide, so that spacing does not. A card's first tells its network.
        digits = re.sub(r"\D", "", real)
        fake = self._digits(digits)
        for check in map("".join, product("0123456789", repeat=2)):
            start = check + fake[2] if kind == "iban" else digits[0] + check
            result = _laid_out(start + fake[3:], real)
            if any(find_personal_data(result, (kind,))):
                break
        return result

    def date(self, real: re.Match[str], others: Iterable[re.Match[str]]) -> str:
        """Another day of the same month a year before, so that an adult is still one."""
        others = [other for other in others if _year(other)]
        day = _day_group(real, others)
        number = int(real[day])
        # A day that could be taken for a month stays one that could, and the others do not.
        first, span = (1, 12) if number <= 12 else (13, 16)
        # A birthday moves as the whole date does, where the conversation has that too.
        same_day = (each for each in others if int(each[_day_group(each, others)]) == number)
        born = _year(real) or next(map(_year, same_day), "0")
        shift = self._chance(f"day {int(born) % 100}").randrange(4, 12)
        number = first + (number - first + shift) % span
        is_padded = real[day].startswith("0") or len(real.groupdict().get("month") or "") == 2
        parts = {day: f"{number:0{1 + is_padded}}"}
        if year := _year(real):
            parts["year"] = f"{(int(year) - 1) % 10 ** len(year) or 2:0{len(year)}}"
        if real.groupdict().get("th"):
            parts["th"] = (
                "th" if 3 < number < 21 else {1: "st", 2: "nd", 3: "rd"}.get(number % 10, "th")
            )
        fake = real[0]
        for name in sorted(parts, key=real.start, reverse=True):
            start, end = (place - real.start() for place in real.span(name))
            fake = fake[:start] + parts[name] + fake[end:]
        return fake

    def months_to_move(self) -> int:
        """Over a year and no whole number of them, so that both the month and the year change."""
        return self._chance("months").randrange(13, 24)

    def _digits(self, real: str) -> str:
        """Worked from the end, so that "ending in 4242" and a number with no area code still fit."""
        if len(real) <= _LAST_DIGITS:
            return self._piece(real) if real else ""
        chance = self._chance(real[-6:])
        start = [(int(d) + chance.randrange(1, 10)) % 10 for d in reversed(real[:-_LAST_DIGITS])]
        start[-1] = start[-1] or int(real[0])
        return "".join(map(str, reversed(start))) + self._piece(real[-_LAST_DIGITS:])

    def _piece(self, real: str) -> str:
        if real.startswith("%"):  # an escape in a URL
            return real
        if real.isdecimal() and len(real) > _LAST_DIGITS:
            return self._digits(real)
        folded = without_accents(real).ljust(len(real), "x")
        if folded not in self._pieces:
            self._pieces[folded] = self._unused(folded)
        fake = self._pieces[folded]
        return "".join(f.upper() if r.isupper() else f for r, f in zip(real, fake, strict=False))

    def _unused(self, real: str) -> str:
        """Two values never share a stand-in, while there are any left."""
        chance = self._chance(real)
        for attempt in count():
            fake = "".join(chance.choice(_alphabet(real, place)) for place in range(len(real)))
            if fake != real and (fake not in self._taken or attempt > _ATTEMPTS):
                break
        self._taken.add(fake)
        return fake

    def _chance(self, real: str) -> random.Random:
        return random.Random(digest("stand-in", self._secret, real))


def _kinds_that_name_a_street(address: str) -> Iterator[int]:
    """Where a word for a kind of street is the street's name, as in Hill Road and Am Markt."""
    for part in re.finditer(r"[^\d,]+", address):
        words = list(WORD.finditer(address, *part.span()))
        kinds = [word for word in words if cues.KIND_OF_STREET.fullmatch(word[0])]
        if kinds and kinds[0] is words[0] and cues.KIND_BEFORE_ITS_NAME.fullmatch(kinds[0][0]):
            del kinds[0]
        elif kinds[1:] or not all(cues.ADDRESS_WORD.fullmatch(word[0]) for word in words):
            del kinds[-1:]
        yield from (word.start() for word in kinds)


def _alphabet(word: str, place: int) -> str:
    if word.isdecimal():
        return "0123456789" if place else "123456789"
    even, odd = next(each[1:] for each in _ALPHABETS if re.match(each[0], word))
    return odd if odd and place % 2 else even


def _laid_out(digits: str, like: str) -> str:
    each = iter(digits)
    return "".join(next(each) if character.isdecimal() else character for character in like)


def _is_ip_address(text: str) -> bool:
    try:
        return ip_address(text).version == 4
    except ValueError:
        return False


def _year(date: re.Match[str]) -> str:
    return date.groupdict().get("year") or ""


def _day_group(date: re.Match[str], others: Iterable[re.Match[str]]) -> str:
    """In 04/05/1990 either may be the day, unless the date is also spelt in another way."""
    if "month" not in date.groupdict() or date.start("month") < date.start("day"):
        return "day"
    second = int(date["month"])
    same_year = (
        other for other in others if other.re != date.re and _year(date) in ("", other["year"])
    )
    is_american = second > 12 or any(int(other["day"]) == second for other in same_year)
    return "month" if is_american else "day"
