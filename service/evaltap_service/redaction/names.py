"""Find the words of a text that are a person's name, or too rare to be known as harmless."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from evaltap_service.redaction import cues
from evaltap_service.redaction.ambiguous_names import is_in_a_date, stands_for_a_person
from evaltap_service.redaction.lexicon import (
    LETTER,
    UNSPACED,
    WORD,
    JapaneseWord,
    Lexicon,
    is_given_name,
    is_name,
    is_popular_name,
    is_town,
    japanese_words,
)

# Each is a commonness, below which a word of its kind is rare.
_RARE_PROPER_NOUN = 3.0
_RARE_AT_THE_START = 2.8
_RARE_WORD = 2.4
_RARE_AFTER_A_CUE = 4.0
_TOO_COMMON_FOR_A_NAME = 5.5

_NAMES_THAT_ARE_GRAMMAR = ("May", "Will")
_WORD = re.compile(rf"(?<!\d)(?<!{LETTER}){LETTER}{{2,60}}+(?!\d|{LETTER})")
_JOINS_NAMES = re.compile(rf"[-_.'\u2019]| (?:[A-Z]\. |(?:{cues.PARTICLES_OF_A_NAME}) ){{0,2}}")
_PARTICLES = re.compile(
    rf"(?<={LETTER}) (?:(?:{cues.PARTICLES_OF_A_NAME}) ){{1,2}}(?={cues.PROPER})"
)
_REST_OF_A_QUESTION = re.compile(r"[^.!?\n]{0,200}\?")
_STARTS_A_SENTENCE = re.compile(r"""(?:\A|[.!?\n|¿¡:])[\s"'*(#>«„“-]*\Z""")
_GERMAN_ARTICLE = re.compile(
    r"(?i)\b(?:d(?:er|ie|as|e[mns])|(?:[kmds]?ein|ihr|unser|dies)(?:e[mnrs]?)?|im|zu[mr]|vom|beim) "
    r"(?:[a-zäöüß]+e[mnrs]? )?\Z"
)
_GERMAN_NOUN = re.compile(r"\w{3,}(?:ung|heit|keit|schaft|tion|tät|nummer|nis)(?:en)?")
_FOREIGN_NAME = re.compile("[ァ-ヺー]{2,}(?:・[ァ-ヺー]+)+")
_KANJI = re.compile("[\u3400-\u9fff]")
_HUMP = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_UNSPACED_RUN = re.compile(rf"[{UNSPACED}][{UNSPACED} \u3000]*")


class Found(NamedTuple):
    word: str
    is_surely_a_name: bool


class _Word(NamedTuple):
    text: str
    before: str
    """The few characters before it."""
    gap: str
    """What parts it from the word before."""
    end: int

    @property
    def is_capitalised(self) -> bool:
        return self.text[0].isupper()


def names_in(text: str, lexicon: Lexicon) -> Iterator[Found]:
    yield from _SpacedText(text, lexicon).found()
    if runs := _UNSPACED_RUN.findall(text):
        is_chinese = "zh" in lexicon.languages and "ja" not in lexicon.languages
        for run in runs:
            if re.search("[\u0e01-\u0e4e\uac00-\ud7af]", run):
                yield from _in_korean_or_thai(run)
            else:
                yield from (_in_chinese if is_chinese else _in_japanese)(run, lexicon)


class _SpacedText:
    def __init__(self, text: str, lexicon: Lexicon) -> None:
        self._lexicon, self._text = lexicon, text
        self._words: list[_Word] = []
        end = 0
        for match in _WORD.finditer(text):
            if self._words and self._words[-1].is_capitalised:
                particles = _PARTICLES.match(text, end)
                if particles and match.end() < particles.end():
                    continue  # they are the gap between two words of one name
            before = text[max(0, match.start() - 30) : match.start()]
            self._words.append(_Word(match[0], before, text[end : match.start()], match.end()))
            end = match.end()
        self._capitalises_nouns = "de" in lexicon.languages
        self._is_only_a_name = len(self._words) in (2, 3) and all(
            word.is_capitalised and word.gap in ("", " ", "-", "/", ", ", " i ")
            for word in self._words
        )
        plain = [word.text for word in self._words if not word.is_capitalised]
        unknown = sum(not lexicon.commonness(word) for word in plain)
        self._is_in_a_known_language = len(plain) < 6 or 3 * unknown < len(plain)

    def found(self) -> Iterator[Found]:
        words = self._words
        named = [self._is_name(word) or self._starts_a_name(at) for at, word in enumerate(words)]
        found = [
            is_named or self._is_rare(word) for word, is_named in zip(words, named, strict=True)
        ]
        onwards = [(at, at - 1) for at in range(1, len(words))]
        for at, beside in (*onwards, *(pair[::-1] for pair in reversed(onwards))):
            if found[beside] and self._goes_with(words[at], words[beside], max(at, beside)):
                found[at], named[at] = True, named[at] or named[beside]
        if self._is_only_a_name and any(named):
            found = named = [
                is_named or not (self._lexicon.is_function_word(word.text) or _is_a_cue(word.text))
                for word, is_named in zip(words, named, strict=True)
            ]
        for word, is_found, is_named in zip(words, found, named, strict=True):
            if is_found:
                yield Found(word.text, is_named)

    def _is_name(self, word: _Word) -> bool:
        lexicon, text = self._lexicon, word.text
        commonness, is_everyday = lexicon.commonness(text), lexicon.is_everyday(text)
        is_listed = is_name(text)
        if commonness >= _TOO_COMMON_FOR_A_NAME and not (is_listed and not text.islower()):
            return False
        is_unusual = commonness < _RARE_AFTER_A_CUE and not is_everyday
        if cues.INTRODUCES_A_NAME.search(word.before):
            return is_unusual or is_listed or (word.is_capitalised and not self._capitalises_nouns)
        if self._is_an_ambiguous_name(word):
            return True
        if lexicon.is_in_any_almanac(text) or (text.isupper() and len(text) <= 3):
            return False
        if cues.MAY_INTRODUCE_A_NAME.search(word.before) and not lexicon.is_function_word(text):
            if is_given_name(text) and (word.is_capitalised or not is_everyday):
                return True
            if commonness < _RARE_PROPER_NOUN and self._is_proper_noun(word):
                return True
            if is_listed and is_unusual:
                return True
        if "\u0400" <= text < "\u0500" and self._is_proper_noun(word) and text.istitle():
            return not (
                is_town(text) or lexicon.is_function_word(text)
            )  # lists lack a name's other cases
        if not is_listed or lexicon.is_function_word(text):
            return False
        if (
            _GERMAN_ARTICLE.search(word.before)
            and word.is_capitalised
            and not is_popular_name(text)
        ):
            return False
        if self._is_in_a_place_name(word):
            return False
        if self._is_proper_noun(word) or self._is_only_a_name:
            is_in_a_title = word.before.rstrip().rpartition(" ")[2].istitle()
            if is_given_name(text):
                return not (is_everyday and is_in_a_title)
            return commonness < 4.5 and not is_everyday
        of_given_names, of_surnames = (5.5, 4.0) if word.is_capitalised else (3.9, 3.7)
        if is_popular_name(text):
            of_given_names = 5.5
        is_unusual = commonness < (of_given_names if is_given_name(text) else of_surnames)
        return is_unusual and not is_everyday and len(text) > 3 - word.is_capitalised

    def _is_an_ambiguous_name(self, word: _Word) -> bool:
        """A month, a country or a word of grammar is a name only where a person belongs."""
        lexicon, text = self._lexicon, word.text
        if lexicon.is_function_word(text):
            may_be_a_name = text in _NAMES_THAT_ARE_GRAMMAR
        elif lexicon.is_in_any_almanac(text):
            may_be_a_name = is_given_name(text) and not lexicon.is_a_language(text)
        else:
            return False
        return may_be_a_name and stands_for_a_person(word.before, self._text[word.end :][:30])

    def _is_in_a_place_name(self, word: _Word) -> bool:
        if is_town(word.text) and not is_given_name(word.text):
            return True
        if cues.BEFORE_A_PLACE.search(word.before) and self._lexicon.commonness(word.text) > 4:
            return is_town(word.text) or word.before.endswith((" in ", "San ", "New ", "Los "))
        return False

    def _starts_a_name(self, at: int) -> bool:
        """A given name that is also a word, or has no capital, before what can only be a surname."""
        first, second = self._words[at], self._words[at + 1 : at + 2]
        if not (second and _JOINS_NAMES.fullmatch(second[0].gap)):
            return False
        lexicon, surname = self._lexicon, second[0]
        if not is_given_name(first.text):
            # Two rare words in a row are seldom anything else.
            is_known = (
                self._is_in_a_known_language
                and not first.is_capitalised
                and first.text != first.text.upper()
            )
            return (
                is_known
                and self._is_rare(first)
                and surname.gap == " "
                and lexicon.commonness(surname.text) < 3.6
                and not lexicon.is_everyday(surname.text)
            )
        if first.is_capitalised:
            if self._is_a_full_name(first, surname):
                return True
            is_plain = lexicon.is_function_word(first.text) and not self._is_proper_noun(first)
            is_cued = is_name(surname.text) and cues.MAY_INTRODUCE_A_NAME.search(first.before)
            is_a_surname = bool(is_cued) or self._is_unusual_surname(surname.text)
            return not is_plain and surname.is_capitalised and is_a_surname
        is_in_an_id = surname.gap in "._" and re.match(r"[_.]?\d|@", self._text[surname.end :][:2])
        if is_in_an_id and is_name(surname.text):
            return True
        return not lexicon.is_everyday(first.text) and self._is_unusual_surname(surname.text)

    def _is_a_full_name(self, first: _Word, surname: _Word) -> bool:
        """Two capitals that nothing else explains make a name even of everyday words: May Brown."""
        lexicon = self._lexicon
        if not (surname.gap == " " and surname.text.istitle() and is_name(surname.text)):
            return False
        if self._is_only_a_name:
            return len(self._words) == 2 or is_name(self._words[-1].text)
        before = first.before.rstrip().rpartition(" ")[2]
        is_in_a_title = before.istitle() and before.isalpha() and not lexicon.is_everyday(before)
        if self._capitalises_nouns or is_in_a_title or self._is_in_a_place_name(first):
            return False
        is_a_question = _REST_OF_A_QUESTION.match(self._text, surname.end)
        is_grammar = lexicon.is_function_word(first.text) and is_a_question
        return self._is_proper_noun(first) or not is_grammar

    def _is_unusual_surname(self, text: str) -> bool:
        commonness = self._lexicon.commonness(text)
        if is_name(text):
            return not self._lexicon.is_everyday(text) and commonness < 5
        return commonness < _RARE_AT_THE_START and not self._is_ordinary(text)

    def _goes_with(self, word: _Word, name: _Word, later: int) -> bool:
        if not _JOINS_NAMES.fullmatch(gap := self._words[later].gap):
            return False
        lexicon, text = self._lexicon, word.text
        if word.is_capitalised != name.is_capitalised or _is_a_cue(text):
            return False
        follows = self._words[later] is word
        if lexicon.is_in_any_almanac(text):  # a surname in Theresa May, but not in Theresa May 20
            is_a_surnames_place = follows and word.is_capitalised and is_given_name(name.text)
            is_a_date = is_in_a_date(word.before, self._text[word.end :][:30])
            return is_a_surnames_place and gap == " " and is_name(text) and not is_a_date
        if gap.strip().isalpha():  # a particle, which is also "of", "the" or "and"
            return follows and self._may_follow_a_particle(text)
        if follows and gap in "_." and is_name(text) and not word.is_capitalised:
            return not lexicon.is_function_word(text)
        if text.lower() == text.upper():  # its script has no capitals
            return follows and is_name(text)
        if not word.is_capitalised or not (follows or self._is_proper_noun(word)):
            is_french = text.isupper() and len(text) > 3 and name.text.istitle()  # MARTIN Claire
            commonness = lexicon.commonness(text)
            is_like_a_name = commonness < (4.5 if is_name(text) else 3.3)
            is_plain = lexicon.is_everyday(text) and not (
                commonness < 3.3 + is_name(text) / 2 and follows
            )
            return is_french or (is_like_a_name and not is_plain)
        if is_name(text):
            return not lexicon.is_function_word(text) or (follows and not self._capitalises_nouns)
        is_plain = self._capitalises_nouns and len(text) > 8 and self._is_ordinary(text)
        is_a_surnames_place = self._is_only_a_name or (follows and is_given_name(name.text))
        return (
            lexicon.commonness(text) < _RARE_AFTER_A_CUE + 0.7 * is_a_surnames_place
            and not is_plain
        )

    def _may_follow_a_particle(self, text: str) -> bool:
        is_unusual = self._lexicon.commonness(text) < _RARE_AFTER_A_CUE
        if is_name(text):
            return is_unusual or not is_town(text)
        return is_unusual and not (self._capitalises_nouns or text.isupper() or is_town(text))

    def _is_rare(self, word: _Word) -> bool:
        lexicon, text = self._lexicon, word.text
        if len(text) <= (4 if text.isupper() or text.islower() else 2) or is_town(text):
            return False
        if not (text.istitle() or text.isupper() or text.islower()) and text.isascii():
            humps = [hump for hump in _HUMP.findall(text) if len(hump) > 2]
            return not lexicon.commonness(text) and (
                not humps or any(lexicon.commonness(hump) < _RARE_PROPER_NOUN for hump in humps)
            )
        if self._is_proper_noun(word):
            return lexicon.commonness(text) < _RARE_PROPER_NOUN
        if word.is_capitalised:
            is_a_noun = self._capitalises_nouns and _GERMAN_ARTICLE.search(word.before)
            return lexicon.commonness(text) < _RARE_AT_THE_START and not (
                is_a_noun or self._is_ordinary(text)
            )
        has_case = text != text.upper()
        is_rare = (
            has_case and self._is_in_a_known_language and lexicon.commonness(text) < _RARE_WORD
        )
        return is_rare and not (
            self._is_ordinary(text)
            or lexicon.is_near_a_common_word(text)
            or lexicon.is_everyday(text)
        )

    def _is_ordinary(self, text: str) -> bool:
        """Whether a rare word is built as plain ones are."""
        is_german = self._capitalises_nouns and _GERMAN_NOUN.fullmatch(text.lower())
        return bool(is_german) or (len(text) >= 8 and self._lexicon.is_compound(text))

    def _is_proper_noun(self, word: _Word) -> bool:
        is_explained = self._capitalises_nouns or _STARTS_A_SENTENCE.search(word.before)
        return word.is_capitalised and not is_explained


def _is_a_cue(word: str) -> bool:
    return any(
        cue.search(f"{word} ") for cue in (cues.INTRODUCES_A_NAME, cues.MAY_INTRODUCE_A_NAME)
    )


def _in_japanese(run: str, lexicon: Lexicon) -> Iterator[Found]:
    yield from (
        Found(name, True)
        for name in cues.JAPANESE_NAME.findall(run)
        if lexicon.commonness(name) < _RARE_AFTER_A_CUE
    )
    for parts in (name.split("・") for name in _FOREIGN_NAME.findall(run)):
        if min(map(lexicon.commonness, parts)) < _RARE_AFTER_A_CUE:
            yield from (Found(part, False) for part in parts)
    yield from (Found(part, True) for name in cues.NAME_IN_HIRAGANA.findall(run) for part in name)
    words = [word for word in japanese_words(run) if word.text.strip()]
    named = [word.kind == "person" for word in words]
    for at, word in enumerate(words):
        rest = "".join(each.text for each in words[at + 1 : at + 3])
        is_unusual = word.kind != "noun" or lexicon.commonness(word.text) < _RARE_AFTER_A_CUE
        is_addressed = rest.startswith(cues.HONORIFICS) or (
            rest.startswith("です")
            and word.kind in ("place", "unknown")
            and _KANJI.match(word.text)
        )
        named[at] |= bool(is_addressed) and is_unusual and word.kind != "other"
    for at in range(1, len(words)):
        named[at] |= named[at - 1] and _may_be_part_of_a_name(words[at], lexicon)
    for at in reversed(range(1, len(words))):
        named[at - 1] |= named[at] and _may_be_part_of_a_name(words[at - 1], lexicon)
    for at, word in enumerate(words):
        if (
            named[at]
            and len(word.text) == 1
            and any(named[max(0, at - 1) : at] + named[at + 1 : at + 2])
        ):
            # Alone, one character is part of too many other words.
            yield Found(
                words[at - 1].text + word.text
                if at and named[at - 1]
                else word.text + words[at + 1].text,
                True,
            )
            if re.search(rf"\s{word.text}|{word.text}\s", run):
                yield Found(word.text, True)
        elif named[at]:
            yield from (Found(part, True) for part in word.text.split("・") if part)
        elif word.kind == "unknown":
            parts = [part for part in word.text.split("・") if len(part) > 1]
            if not all(_is_loanword(part, lexicon) for part in parts):
                yield from (Found(part, False) for part in parts)
        elif word.kind == "place" and word.text[1:] and lexicon.commonness(word.text) < 3.7:
            yield Found(word.text, False)


def _may_be_part_of_a_name(word: JapaneseWord, lexicon: Lexicon) -> bool:
    if word.kind != "noun":
        return word.kind != "other"
    return len(word.text) == 1 or lexicon.commonness(word.text) < _RARE_AFTER_A_CUE


def _is_loanword(word: str, lexicon: Lexicon) -> bool:
    """Whether it is common, or made of common words, as a product's name in katakana is."""
    return lexicon.commonness(word) >= _RARE_PROPER_NOUN or any(
        lexicon.commonness(word[:cut]) >= 3.5 and _is_loanword(word[cut:], lexicon)
        for cut in range(2 + (len(word) < 8), min(len(word) - 2, 12))
    )


def _in_chinese(run: str, lexicon: Lexicon) -> Iterator[Found]:
    yield from (
        Found(match[match.lastindex or 0], True) for match in cues.CHINESE_NAME.finditer(run)
    )
    for start, first in enumerate(run):
        if is_name(first):  # a surname, which has one character
            given = run[start + 1 : start + 3]
            is_alone = len(run) <= 3 and not start and lexicon.commonness(run) < _RARE_PROPER_NOUN
            if (len(given) == 2 and is_given_name(given)) or (given and is_alone):
                yield Found(first + given, True)


def _in_korean_or_thai(run: str) -> Iterator[Found]:
    for found in cues.KOREAN_NAME.finditer(run):
        if is_name(found[1][0]):  # a surname has one syllable
            yield from (Found(found[1], True), Found(found[1][1:], True))
    for given, family in cues.THAI_NAME.findall(run):
        yield from (Found(name, True) for name in (given, family) if name)


def words_of_a_name(text: str) -> list[str]:
    """For a value that its key says is a name."""
    spaced = [word for word in WORD.findall(text) if not re.fullmatch(cues.PARTICLES, word)]
    return [word for word in spaced if word[1:]] + re.findall(
        f"[{UNSPACED}]+", text.replace("・", " ")
    )
