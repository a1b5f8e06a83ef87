"""What the libraries know of a word: how common it is in a language, and whether it is a name.

All of it is installed with evaltap. The libraries are imported late, as most commands need none.
"""

import pkgutil
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator
from functools import cache
from importlib import import_module
from string import ascii_lowercase
from typing import Any, NamedTuple
from zoneinfo import available_timezones

UNSPACED = "\u0e01-\u0e4e\uac00-\ud7af\u3005\u3040-\u30ff\u3400-\u9fff\uff66-\uff9f"
"""The characters of Thai, Korean, Chinese and Japanese, in which a name touches the words around it."""
LETTER = rf"(?:[^\W\d_{UNSPACED}]|[\u0300-\u036f\u0900-\u0963])"
WORD = re.compile(f"{LETTER}+")

_PLAIN_WORD = re.compile(r"(?<= )[a-zß-ÿ]+(?=[ ,!?]|\.(?!\w))")

_FUNCTION_WORDS = 200
_SHORTEST_PART = 3
_COMMON_PART = 3.3
_LANGUAGES_OF_A_POPULAR_NAME = 3
_ATTESTED = 1.5
_SEEN_AS_A_FORM = 2.8
_ENDINGS = {
    "en": ("s", "es", "ed", "ing", "ly"),
    "de": ("e", "en", "n"),
    **dict.fromkeys(("es", "fr", "pt"), ("s", "es")),
}
_WORDS = """
    will may mark bill grace hope page price long young white brown green gray grey black day rose
    king chase pat rich sue art can van case best free max frank miles grant ray summer dawn joy
    faith amber ruby jade iris lane park hall wood stone gold silver cash bank banks check mail
    luz paz sol cruz mar alba dolores blanco blanca rosa claro clara else petit blanc rouge
"""
_NAMES_THAT_ARE_WORDS = frozenset(_WORDS.split())


class Lexicon:
    """The words of English, and of the languages that some texts are written in."""

    def __init__(self, texts: Iterable[str], well_spelt: Iterable[str] = ()) -> None:
        """`well_spelt` are texts that give every name its capital, as an agent's replies do."""
        self._plain_words = {w for text in well_spelt for w in _PLAIN_WORD.findall(text)}
        texts = list(texts)
        self.languages = {"en", *filter(None, map(_language_of, texts))}
        if self.languages == {"en"} and (other := _language_by_any_words(" ".join(texts)[:2000])):
            self.languages.add(other)
        self._commonness: dict[str, float] = {}

    def commonness(self, word: str) -> float:
        """On Zipf's scale: 6 for one word in a thousand, 3 for one in a million, 0 if unknown."""
        if (word := word.casefold()) not in self._commonness:
            self._commonness[word] = max(_frequencies(each).of(word) for each in self.languages)
        return self._commonness[word]

    def is_everyday(self, word: str) -> bool:
        """Whether it is a plain word, even if some people are called so."""
        word = word.casefold()
        if word in _NAMES_THAT_ARE_WORDS or self.is_function_word(word):
            return True
        if word in self._plain_words and self.commonness(word) >= (
            _COMMON_PART if is_name(word) else _ATTESTED
        ):
            return True
        if is_popular_name(word):
            return False
        # A word's other forms are about as common as it is, and a name has none.
        endings = {ending for each in self.languages for ending in _ENDINGS.get(each, ())}
        forms = {stem + ending for stem in (word, word.removesuffix("e")) for ending in endings}
        least = max(self.commonness(word) - 1, _SEEN_AS_A_FORM)
        return any(self.commonness(form) >= least and not is_name(form) for form in forms - {word})

    def is_function_word(self, word: str) -> bool:
        return any(word.casefold() in _function_words(each) for each in self.languages)

    def is_in_any_almanac(self, word: str) -> bool:
        """A month, weekday, country, language or currency."""
        return any(word.casefold() in _almanac(each) for each in self.languages)

    def is_a_language(self, word: str) -> bool:
        """German is also a given name, but "I am German" gives none."""
        return any(word.casefold() in _spoken(each) for each in self.languages)

    def is_month(self, word: str) -> bool:
        return self.month_number(word) is not None

    def month_number(self, word: str) -> int | None:
        numbers = (_months(each).get(word.casefold()) for each in sorted(self.languages))
        return next(filter(None, numbers), None)

    def is_compound(self, word: str, parts: int = 3) -> bool:
        """Whether it is made of common words, as `Sendungsverfolgung` is."""
        for cut in range(_SHORTEST_PART, len(word) - _SHORTEST_PART + 1):
            head, tail = word[:cut], word[cut:]
            if any(map(self._is_a_part, {head, head.removesuffix("s")})) and (
                self._is_a_part(tail) or (parts > 2 and self.is_compound(tail, parts - 1))
            ):
                return True
        return False

    def is_near_a_common_word(self, word: str) -> bool:
        """Whether one slip of the finger, or an ending, turns a common word into it."""
        word = word.casefold()
        stems = (word[:cut] for cut in range(max(5, len(word) - 4), len(word)))
        near = (*stems, *(_slips(word) if len(word) > 5 else ()))
        return any(self.commonness(each) >= _COMMON_PART and not is_name(each) for each in near)

    def _is_a_part(self, part: str) -> bool:
        least = _COMMON_PART + (len(part) == _SHORTEST_PART)
        return self.commonness(part) >= least and (self.is_everyday(part) or not is_name(part))


def is_name(word: str) -> bool:
    return is_given_name(word) or without_accents(word) in _names("last")


def is_given_name(word: str) -> bool:
    return without_accents(word) in _names("first")


def is_popular_name(word: str) -> bool:
    return _names("first")[without_accents(word)] >= _LANGUAGES_OF_A_POPULAR_NAME


def is_town(name: str) -> bool:
    return without_accents(name) in _towns()


class JapaneseWord(NamedTuple):
    text: str
    kind: str
    """`person`, `place`, `noun`, `unknown` to the dictionary, or `other`."""


def japanese_words(text: str) -> Iterator[JapaneseWord]:
    for token in _japanese_tokenizer().tokenize(text):
        part, kind, subkind, _ = token.part_of_speech.split(",")
        if token.node_type == "UNKNOWN":
            is_word = re.match(f"[{UNSPACED}]", token.surface)
            yield JapaneseWord(token.surface, "unknown" if is_word else "other")
        elif kind == "固有名詞":
            yield JapaneseWord(
                token.surface, {"人名": "person", "地域": "place"}.get(subkind, "noun")
            )
        else:
            is_noun = part == "名詞" and kind in ("一般", "サ変接続")
            yield JapaneseWord(token.surface, "noun" if is_noun else "other")


class _Frequencies:
    """A language's words by their hashes, which takes a tenth of the memory of a dict."""

    def __init__(self, bands: list[list[str]]) -> None:
        import numpy as np

        hashes = np.fromiter((hash(word) for band in bands for word in band), np.int64)
        order = hashes.argsort()
        self._hashes = hashes[order]
        self._bands = np.repeat(np.arange(len(bands), dtype=np.int16), list(map(len, bands)))[order]

    def of(self, word: str) -> float:
        place = int(self._hashes.searchsorted(hash(word))) % len(self._hashes)
        return 9 - int(self._bands[place]) / 100 if self._hashes[place] == hash(word) else 0


def _bands(language: str, size: str) -> list[list[str]]:
    import wordfreq

    return wordfreq.read_cBpack(wordfreq.available_languages(size)[language])


@cache
def _frequencies(language: str) -> _Frequencies:
    return _Frequencies(_bands(language, "best"))


@cache
def _function_words(language: str) -> frozenset[str]:
    words = [word for band in _bands(language, "small") for word in band if word.isalpha()]
    return frozenset(words[:_FUNCTION_WORDS])


def _language_of(text: str) -> str | None:
    if re.search("[\u3040-\u30ff]", text):
        return "ja"
    if re.search("[\u3400-\u9fff]{5}", text):
        return "zh"
    words = WORD.findall(text[:2000].casefold())
    if not text.count(" ") or 5 * _function_words_among(words, "en") >= 2 * len(words):
        return None
    import wordfreq

    spaced = sorted(wordfreq.available_languages("small").keys() - {"ja", "zh", "en"})
    best = max(["en", *spaced], key=lambda each: _function_words_among(set(words), each))
    return best if _function_words_among({word for word in words if word[1:]}, best) >= 2 else None


def _language_by_any_words(text: str) -> str | None:
    """For a conversation too short to have function words. This reads every list, and so comes last."""
    words = set(WORD.findall(text.casefold()))
    foreign = {word for word in words if _frequencies("en").of(word) < _COMMON_PART}
    if len(foreign) < 2 or 2 * len(foreign) < len(words):
        return None
    import wordfreq

    known = {
        language: sum(len(foreign.intersection(band)) for band in _bands(language, "small"))
        for language in sorted(wordfreq.available_languages("small"))
    }
    best = max(known, key=known.__getitem__)
    return best if 2 * known[best] > len(foreign) else None


def _function_words_among(words: Iterable[str], language: str) -> int:
    return sum(map(_function_words(language).__contains__, words))


@cache
def _names(kind: str) -> Counter[str]:
    """From Faker's lists for every country, each with the number of languages that have it."""
    package = import_module("faker.providers.person")
    names = set[tuple[str, str]]()
    for module in pkgutil.iter_modules(package.__path__):
        lists = vars(import_module(f"{package.__name__}.{module.name}").Provider)
        for key, listed in lists.items():
            is_of_the_kind = re.search(f"{kind}.*names", key)
            if is_of_the_kind and isinstance(listed, tuple | list | dict):
                names.update((without_accents(name), module.name[:2]) for name in listed)
    return Counter(name for name, _ in names)


@cache
def _towns() -> frozenset[str]:
    """Large towns and American states, many of which are also somebody's name."""
    from faker.providers.address.en_US import Provider as UnitedStates
    from faker.providers.geo import Provider as World

    of_zones = (zone.rpartition("/")[2].replace("_", " ") for zone in available_timezones())
    listed = (place[2] for place in World.land_coords)
    return frozenset(map(without_accents, (*of_zones, *listed, *UnitedStates.states)))


def without_accents(word: str) -> str:
    return (
        re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFD", word.lower()))
        if word < "\u0400"
        else word.lower()
    )


def _locale(language: str) -> Any:
    from babel import Locale

    return Locale.parse(language)


@cache
def _months(language: str) -> dict[str, int]:
    months = _locale(language).months["format"]
    return {
        name[:length]: number
        for number in months["wide"]
        for name in _words_in([months["wide"][number], months["abbreviated"][number]])
        for length in (3, 4, len(name))
    }


@cache
def _spoken(language: str) -> frozenset[str]:
    names = _locale(language).languages
    return _words_in(names.get(each, "") for each in ("en", "de", "es", "fr", "it", "ja", "zh"))


@cache
def _almanac(language: str) -> frozenset[str]:
    locale = _locale(language)
    places = [name for name in locale.territories.values() if " " not in name]
    spoken = _spoken(language)
    calendar = [*locale.days["format"]["wide"].values(), *locale.months["format"]["wide"].values()]
    return _words_in([*calendar, *places, *spoken, *locale.currencies, "euro", "dollar", "visa"])


def _words_in(texts: Iterable[str]) -> frozenset[str]:
    return frozenset(WORD.findall(" ".join(texts).casefold()))


@cache
def _japanese_tokenizer() -> Any:
    from janome.tokenizer import Tokenizer

    return Tokenizer()


def _slips(word: str) -> Iterator[str]:
    for at in range(len(word) + 1):
        before, after = word[:at], word[at:]
        yield before + after[1:]
        yield before + after[1:2] + after[:1] + after[2:]
        yield from (before + letter + after for letter in ascii_lowercase)
