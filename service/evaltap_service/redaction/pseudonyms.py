"""Made-up values with the shape of real ones. The same word always gets the same pseudonym."""

import random
import re
from datetime import date, timedelta
from itertools import product

from evaltap.hashing import digest
from evaltap.personal_data import find_personal_data

_VOWELS = "aeiou"
_CONSONANTS = "bdfgklmnprstvz"
_KEPT_WORDS = re.compile(
    "street|st|road|rd|avenue|ave|drive|lane|way|court|place|boulevard|blvd|suite|apt|unit|floor"
    "|user|customer|account|guest|id",
    re.IGNORECASE,
)
_KEY_PREFIX = re.compile("sk-|AKIA|AIza|gh._|xox.-")


class Pseudonyms:
    def __init__(self, secret: str) -> None:
        """Without the secret, a guess at the real value cannot be checked against a pseudonym."""
        self._secret = secret

    def text(self, real: str) -> str:
        """Word by word, so that a name is the same alone, in a user id and in an address."""
        return re.sub(r"[^\W\d_]+|\d+", lambda match: self._word(match[0]), real)

    def shaped(self, kind: str, real: str) -> str:
        """A pseudonym that `find_personal_data` still detects, so that a leak still fails its check."""
        if kind == "email":
            return f"{self.text(real.rpartition('@')[0])}@example.com"
        if kind == "secret":
            prefix = match[0] if (match := _KEY_PREFIX.match(real)) else ""
            return prefix + self.text(real.removeprefix(prefix))
        # Digits alone decide, so that spacing does not. The first tells the network or country.
        digits = re.sub(r"\D", "", real)
        fake = digits[0] + self._word(digits)[1:]
        for check in product("0123456789", repeat=2):
            trial = iter((*check, *fake[2:]) if kind == "iban" else (*fake[:-2], *check))
            result = "".join(next(trial) if c.isdigit() else c for c in real)
            if kind == "phone" or any(find_personal_data(result, (kind,))):
                break
        return result

    def birthday(self, real: date) -> date:
        """Within about a year, so that an adult is nearly always still one."""
        return real - timedelta(days=self._chance(real.isoformat()).randrange(40, 400))

    def _word(self, real: str) -> str:
        if _KEPT_WORDS.fullmatch(real):
            return real
        chance = self._chance(real.casefold())
        fake = real
        while fake.casefold() == real.casefold():
            fake = "".join(chance.choice(_alphabet(real, place)) for place in range(len(real)))
        return "".join(f.upper() if r.isupper() else f for r, f in zip(real, fake, strict=True))

    def _chance(self, real: str) -> random.Random:
        return random.Random(digest("stand-in", self._secret, real))


def _alphabet(word: str, place: int) -> str:
    if word.isdecimal():
        return "0123456789" if place else "123456789"
    return _VOWELS if place % 2 else _CONSONANTS
