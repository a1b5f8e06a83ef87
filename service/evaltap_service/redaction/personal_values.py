"""Gather the values of a conversation that are not known to be harmless."""

import re
from collections.abc import Iterable, Iterator
from typing import Any
from urllib.parse import unquote

from evaltap import jsontext
from evaltap.personal_data import find_personal_data
from evaltap_service.redaction import cues
from evaltap_service.redaction.birthdays import DayOfTheYear, birth_years_in, days_in
from evaltap_service.redaction.card_codes import security_codes_in
from evaltap_service.redaction.card_expiries import expiries_in
from evaltap_service.redaction.lexicon import (
    UNSPACED,
    WORD,
    Lexicon,
    is_given_name,
    is_name,
    is_town,
)
from evaltap_service.redaction.names import names_in, words_of_a_name
from evaltap_service.redaction.numbers import RECENT_YEARS, dates_in, is_round, numbers_in
from evaltap_service.redaction.passphrases import passphrases_in

_LONGEST_VALUE = 500
_LONGEST_QUANTITY = 4
"""A JSON number of up to so many digits is taken for a quantity: ids are longer, or are text."""
_SECRET_WITHIN = 70
_MOST_PARTS = 4
"""Of an answer that is only a name or an address, between commas."""
_MOST_WORDS_OF_A_NAME = 5
_LONGEST_ANSWER = 80
_RARE = 3.0
_WELL_KNOWN = 4.0
_CANDIDATE_SECRET = re.compile(
    rf"""["'«„“「`]\s?([^\n"'»“”」`]{{4,60}}?)\s?["'»“”」`]|[^\s&"'{UNSPACED}、。]{{4,}}"""
)
_ODD = re.compile(r"[^\W\d_].*\d|\d.*[^\W\d_]|\w[!#$%&*+@^~]+\w|[a-z][A-Z]|\w+(?:[-_.]\w+){2}")
_ASKS = re.compile(r"(?i)[?\uff1f]|:\s*\Z|please|need|bitte|por favor|veuillez|ください")
_TAG = re.compile(r"</?[A-Za-z][\w:-]{0,40}/?>")
_ELEMENT = re.compile(r"<([A-Za-z][\w:-]{0,40})>([^<]{1,200})</\1>")
_DATA_URL = re.compile(r";base64,([\w+/=]{16,})")


class PersonalValues:
    def __init__(self, lexicon: Lexicon, this_year: int, extra_keys: Iterable[str] = ()) -> None:
        self._lexicon, self._this_year = lexicon, this_year
        self._extra_keys = frozenset(map(bare_key, extra_keys))
        self.names: set[str] = set()
        """Single words, which are personal however many customers share them."""
        self.rare_words: set[str] = set()
        self.numbers: set[str] = set()
        self.addresses: set[str] = set()
        self.secrets: set[str] = set()
        self.listed: set[str] = set()
        """What a team's own rules say is personal."""
        self.shaped: dict[str, str] = {}
        """E-mail addresses, cards and the like, each with its kind."""
        self.dates: dict[str, re.Match[str]] = {}
        self.birth_years: set[str] = set()
        self.expiries: dict[str, re.Match[str]] = {}
        self.harmless: set[str] = set()
        """Quantities, keys, and values that a key says are the agent's."""
        self._days: dict[str, DayOfTheYear] = {}
        self._birthdays: set[tuple[int, int]] = set()
        self._read: set[str] = set()
        self._text_before = ""
        self._was_a_question = False
        self._was_birth_asked = self._was_secret_asked = self._was_detail_asked = False

    def gather(self, value: Any, key: str = "", is_listed: bool = False) -> None:
        """From any JSON value. `is_listed` is set under one of the team's `redaction.fields`."""
        if isinstance(value, str) and isinstance(inner := jsontext.parsed(value), dict | list):
            value = inner
        if isinstance(value, dict):
            keys = {name: bare_key(str(name)) for name in value}
            for name, item in value.items():
                if is_field_name(str(name)):
                    self.harmless.add(name)
                else:
                    self._gather_prose(str(name))
                said = _named_beside(value) if keys[name] == "value" else None
                own = said or _in_full(keys[name], key, keys.values())
                self.gather(item, own, is_listed or (said or keys[name]) in self._extra_keys)
        elif isinstance(value, list):
            for item in value:
                self.gather(item, key, is_listed)
        elif isinstance(value, str | int | float) and not isinstance(value, bool):
            self._gather_scalar(value, key, is_listed)

    def gather_person(self, text: str) -> None:
        """From a value that stands for a person, though it may also be a word such as `system`."""
        lexicon, words = self._lexicon, words_of_a_name(text)
        if re.search(r"[\d@]", text) or len(words) > _MOST_WORDS_OF_A_NAME:
            return  # an id, an e-mail address or a sentence, which have their own rules
        is_a_plain_word = len(words) == 1 and text.islower() and lexicon.is_everyday(text)
        if not is_a_plain_word and all(is_name(w) or lexicon.commonness(w) < _RARE for w in words):
            # A lone word may be a firm's name, which many customers' conversations then have.
            is_sure = len(words) > 1 or any(map(is_given_name, words))
            (self.names if is_sure else self.rare_words).update(words)

    def birthdays(self) -> dict[str, re.Match[str]]:
        """In every spelling, since a reply repeats the day without saying what it is."""
        return {
            text: day.match for text, day in self._days.items() if day.readings & self._birthdays
        }

    def _gather_scalar(self, value: str | float, key: str, is_listed: bool) -> None:
        text = str(value).strip()
        is_short = 0 < len(text) <= _LONGEST_VALUE
        if isinstance(value, str):
            self.expiries |= {each[0]: each for each in expiries_in(text, key, self._text_before)}
            self.secrets.update(security_codes_in(text, self._text_before))
            self._text_before = text
        if is_listed and len(text) > 2:
            self.listed.add(text)
        elif is_short and cues.SECRET_KEY.search(key) and self._may_be_secret(text, is_keyed=True):
            self.secrets.add(text)
        elif is_short and cues.ADDRESS_KEY.search(key) and "@" not in text:
            self._add_address(text)
            self.numbers.update(numbers_in(text))
            self.rare_words.update(
                w for w in WORD.findall(text) if self._lexicon.commonness(w) < 3 and w[3:]
            )
            return
        elif cues.AGENTS_KEY.search(key) and is_short and " " not in text and "@" not in text:
            self.harmless.add(text)
            return
        elif cues.CONTACT_KEY.search(key) and len(text) > 3 and text.isdecimal():
            self.secrets.add(text)
        elif key == "birthyear" and text.isdecimal():
            self.birth_years.add(text)
        elif _is_quantity(value, key):
            self.harmless.add(text.removesuffix(".0"))
            return
        elif is_short and cues.NAME_KEY.search(key):
            is_an_id = key.endswith(("id", "login")) or any(map(str.isdecimal, text))
            words = words_of_a_name(text)
            self.names.update(w for w in words if not is_an_id or self._is_no_prefix(w, text))
            if is_an_id and len(text) > 3 and not re.search(r"\d{4}", text):
                self.numbers.add(text)
        elif is_short and (cues.ROLE_KEY.search(key) or _is_a_full_name(text, key)):
            self.gather_person(text)
        self._gather_prose(text, of_birth=bool(cues.BIRTH_KEY.search(key)))

    def _gather_prose(self, text: str, *, of_birth: bool = False) -> None:
        if text in self._read and not (of_birth or self._was_secret_asked or len(text) < 200):
            return
        self._read.add(text)
        is_an_answer = self._was_birth_asked
        self._was_birth_asked = bool(cues.OF_BIRTH.search(text)) and not re.search(r"\d{4}", text)
        is_a_birthday_expected = of_birth or (is_an_answer and self._was_a_question)
        self._was_a_question = bool(_ASKS.search(text[-200:]))
        if self._was_secret_asked and self._is_only_a_secret(answer := text.rstrip(".!")):
            self.secrets.add(answer)
        if self._was_detail_asked and len(parts := text.rstrip(".!").split(",")) <= _MOST_PARTS:
            self.secrets.update(
                part.strip()
                for part in parts
                if self._is_only_a_secret(part) and not self._has_a_shape(part)
            )
        self._was_detail_asked = bool(cues.ASKS_FOR_A_DETAIL.search(text[-200:]))
        self._was_secret_asked = bool(cues.ASKS_FOR_A_SECRET.search(text[-200:]))
        for shaped in find_personal_data(unquote(text)) if "%40" in text else ():
            self.shaped.setdefault(shaped.text, shaped.kind)
        for tag, content in _ELEMENT.findall(text):
            self._gather_scalar(content, bare_key(tag), is_listed=False)
        text = _TAG.sub(" ; ", text)
        self.secrets.update(cues.SPELT_OUT.findall(text))
        for pattern in (cues.SHAPED_SECRET, _DATA_URL):
            self.secrets.update(_groups(pattern, text))
            text = pattern.sub(" ", text)
        self.secrets.update(self._passwords_in(text))
        self.secrets.update(passphrases_in(text, self._lexicon))
        written_out = (*cues.SPELT_OUT_EMAIL.findall(text), *cues.NAME_ON_A_TICKET.findall(text))
        for found in (*written_out, *zip(cues.HANDLE.findall(text))):
            self.names.update(word for part in found for word in words_of_a_name(part))
        for shaped in find_personal_data(text):
            self.shaped.setdefault(shaped.text, shaped.kind)
            text = text.replace(shaped.text, " ; ")
            if shaped.kind == "email":
                self._add_words(shaped.text.rpartition("@")[0])
        if any(map(str.isdecimal, text)):
            dates = list(dates_in(text, self._lexicon, self._this_year, of_birth=of_birth))
            for date in dates:
                if date.is_personal or (is_an_answer and len(dates) == 1):
                    self.dates[date.match[0]] = date.match
                text = text.replace(date.match[0], " ; ")
            for pattern in (cues.ADDRESS, cues.UNSPACED_ADDRESS):
                for address in pattern.findall(text):
                    self._add_address(address)
            self.secrets.update(_groups(cues.PIN, text))
            self.numbers.update(numbers_in(text))
        self._add_birthdays(text, of_birth=is_a_birthday_expected and len(text) <= _LONGEST_ANSWER)
        for place in (*cues.ADDRESS_WITHOUT_A_NUMBER.findall(text), *cues.HOME.findall(text)):
            if not all(map(self._is_well_known, re.split(r", ?|\n", place))):
                self._add_address(place)
        self._add_words(text)

    def _add_birthdays(self, text: str, *, of_birth: bool) -> None:
        for day in days_in(text, self._lexicon, of_birth=of_birth):
            # Without a month's name, 9.6 elsewhere is more likely a quantity.
            if day.is_a_birthday or "name" in day.match.groupdict():
                self._days[day.match[0]] = day
            if day.is_a_birthday:
                self._birthdays |= day.readings
                if not day.readings:
                    self.secrets.add(day.match[0])
        before_year = self._this_year - RECENT_YEARS
        self.birth_years.update(birth_years_in(text, before_year, of_birth=of_birth))

    def _is_well_known(self, place: str) -> bool:
        is_a_common_word = place.isalpha() and self._lexicon.commonness(place) > _WELL_KNOWN
        return (
            is_a_common_word
            or is_town(place.removesuffix(" City"))
            or self._lexicon.is_in_any_almanac(place)
        )

    def _add_words(self, text: str) -> None:
        for word, is_surely_a_name in names_in(text, self._lexicon):
            (self.names if is_surely_a_name else self.rare_words).add(word)

    def _add_address(self, address: str) -> None:
        """With its parts, since a later message may give only the street or the town."""
        address = address.strip(" ,")
        parts = [part.strip() for part in re.split(r",?\n|,", address)]
        street = re.sub(r"^\d+\w? | \d+\w?$", "", parts[0])
        for each in (address, street, *parts):
            telling = [w for w in WORD.findall(each) if not cues.ADDRESS_WORD.fullmatch(w)]
            is_one_word = each.isalpha() and each.isascii() and each != address
            if (
                len(each) > 3
                and (telling or not each.isalpha())
                and not (is_one_word and self._lexicon.commonness(each) > 4)
            ):
                self.addresses.add(each)

    def _passwords_in(self, text: str) -> Iterator[str]:
        for cue in cues.SECRET_CUE.finditer(text):
            rest = re.split(r"[.!?] |[\n。]", text[cue.end() : cue.end() + 4 * _SECRET_WITHIN])[0]
            is_explicit = cue[0].lower() not in ("key", "token", "secret", "clave")
            for found in _CANDIDATE_SECRET.finditer(rest):
                if found.start() > _SECRET_WITHIN:
                    break
                candidate = found[1] or found[0].lstrip("=:*(").rstrip(".,;:?*)")
                before = rest[: found.start()] + found[0].partition(candidate)[0].strip(
                    "\"'«„“「` "
                )
                is_named = is_explicit and (found[1] or cues.NAMES_THE_SECRET.search(before))
                if (
                    _ODD.search(candidate)
                    and len(candidate) > 5
                    and "://" not in candidate
                    and (is_explicit or len(before) < 6)
                ) or (is_named and len(before) < 25 and self._may_be_secret(candidate)):
                    yield candidate
                    phrase = re.split("[,;]", rest[found.start() :])[0].strip(" .!")
                    if is_named and self._is_only_a_secret(phrase):
                        yield phrase

    def _is_only_a_secret(self, answer: str) -> bool:
        words = answer.split()
        is_a_sentence = any(map(self._lexicon.is_function_word, words))
        return 0 < len(words) <= 4 and len(answer) > 2 and not is_a_sentence and "?" not in answer

    def _has_a_shape(self, text: str) -> bool:
        """Then it gets a stand-in of that shape, which reads better."""
        dates = dates_in(text, self._lexicon, self._this_year, of_birth=False)
        return any(dates) or any(find_personal_data(text))

    def _may_be_secret(self, text: str, *, is_keyed: bool = False) -> bool:
        if not text.isalpha():
            return len(text) > 2
        is_state = cues.STATE_OF_A_SECRET.fullmatch(text) and self._lexicon.commonness(text) > 2
        is_common = self._lexicon.commonness(text) >= 4.8 and not (is_keyed and len(text) > 5)
        return len(text) > 3 and not is_state and not is_common

    def _is_no_prefix(self, word: str, id: str) -> bool:
        """An id's first word may say what kind of thing it is of, as in `user_4821`."""
        is_only_word = WORD.findall(id) == [word] and id != word
        return not (is_only_word and (len(word) <= 4 or self._lexicon.commonness(word) > 4.2))


def bare_key(key: str) -> str:
    return re.sub(r"[\W_]", "", key.lower())


def is_field_name(key: str) -> bool:
    """Whether a JSON key is a programmer's word, and not a value such as an id."""
    return (
        re.fullmatch(rf"(?![A-Z][a-z]+$)(?:[^\W\d]|[.-])+\d{{0,2}}|[{UNSPACED}]+", key) is not None
    )


def _is_a_full_name(text: str, key: str) -> bool:
    """Under a bare `name`, which a product has too, it takes a given name and a surname."""
    first, _, last = text.partition(" ")
    return bool(cues.PERSONS_NAME_KEY.fullmatch(key)) and is_given_name(first) and is_name(last)


def _is_quantity(value: str | float, key: str) -> bool:
    if cues.QUANTITY_KEY.search(key) and re.fullmatch(r"-?\d{1,9}(\.\d+)?", str(value)):
        return True
    digits = str(value).lstrip("-")
    return isinstance(value, int) and (len(digits) <= _LONGEST_QUANTITY or is_round(digits))


def _named_beside(record: dict[Any, Any]) -> str | None:
    """The key of a `value` in a list of pairs, as forms and attributes have them."""
    names = (record.get(key) for key in ("key", "name", "field", "label", "Key", "Name"))
    return next((bare_key(name) for name in names if isinstance(name, str)), None)


def _in_full(key: str, parent: str, siblings: Iterable[str]) -> str:
    """Expand a key that only means something with its neighbours: `name.first` gives `firstname`."""
    if parent.endswith("name") and key in ("first", "middle", "last", "given", "family"):
        return f"{key}name"
    if key in ("year", "y") and cues.BIRTH_KEY.search(parent):
        return "birthyear"
    if cues.TOWN_KEY.fullmatch(key) and any(map(cues.ADDRESS_KEY.search, [parent, *siblings])):
        return "address"
    if cues.PERSONS_NAME_KEY.fullmatch(key) and any(
        cues.BIRTH_KEY.search(each) or each in ("email", "phone") for each in siblings
    ):
        return "fullname"
    return f"address{key}" if parent.endswith("address") and key.startswith("line") else key


def _groups(pattern: re.Pattern[str], text: str) -> Iterator[str]:
    return (match[match.lastindex or 0] for match in pattern.finditer(text))
