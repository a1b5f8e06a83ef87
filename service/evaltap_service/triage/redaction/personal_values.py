"""Find the personal values in an exchange that have no shape of their own, such as names."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import date, datetime
from typing import Any

from evaltap import jsontext
from evaltap_service.triage.redaction.personal_ids import (
    id_numbers,
    is_id_by_key,
    is_prefixed_id,
    prefixed_ids,
)

# Keys, in lower case and without separators.
_NAME_KEY = re.compile(
    "((first|last|middle|given|family|full|sur|nick|display|customer|passenger|contact|holder)name"
    "|user(name|id)|login)s?$"
)
_BIRTH_KEY = re.compile("(dob|dateofbirth|birthdate|birthday)$")
_VALUE_KEY = re.compile(
    r"(address(line)?\d?|street|zip(code)?|post(al)?code|email|phone(number)?|mobile|ssn|iban|cvv"
    "|(account|card|routing|passport|licen[sc]e)(number|no)|lastfour|last4|taxid|passport"
    "|password|secret|apikey|token)$"
)

_PROPER = r"[A-ZÀ-Þ][a-zß-ÿ]+(?:[-'][A-ZÀ-Þ]?[a-zß-ÿ]+)?"
_DATE = (
    r"\d{4}-\d\d-\d\d|\d\d?[/.]\d\d?[/.]\d{4}"
    r"|[A-Z][a-z]+ \d\d?(?:st|nd|rd|th)?,? \d{4}|\d\d?(?:st|nd|rd|th)? (?:of )?[A-Z][a-z]+,? \d{4}"
)
# Each begins with one `\b` for all of its choices, which is much quicker on a long text.
_NAME_IN_PROSE = re.compile(
    rf"\b(?=\w)(?:(?:(?i:name(?: is|:)\**|name's)|(?:Mrs?|Ms|Dr)\.?) +({_PROPER}(?: {_PROPER})?)"
    rf"|(?:I am|I'm|[Ii]t's|[Tt]his is|[Pp]assenger,?|[Cc]ustomer|named) ({_PROPER} {_PROPER})"
    rf"|(?:my (?:wife|husband|partner|son|daughter|friend|mother|father),?|[Pp]assenger,?|named"
    rf"|remove) ({_PROPER})\b"
    rf"|(?:Hi|Hello|Dear|Thanks|Thank you),? ({_PROPER})(?=[,.!])"
    r"|(?i:user[ _]?(?:id|name)\b)[^.?!\n]{0,30}?\b([a-z]+[._][a-z]+[._]?\d*)\b"
    r"|(?=[a-z]+_)(?!\w*(?:card|order|call)_)([a-z]+_[a-z]+_\d{2,})\b)"
)
_BIRTH_IN_PROSE = re.compile(rf"(?i:\b(?:dob|birth(?:day|date)?|born)\b)[^.\n\d]{{0,40}}?({_DATE})")
_VALUE_IN_PROSE = re.compile(
    rf"\b(?=\w)(?:(\d{{1,5}}(?: {_PROPER}){{1,3}} (?:Street|St|Road|Rd|Avenue|Ave|Drive|Lane|Boulevard))\b"
    r"|(?i:(?:account|acct|card|passport)(?:[ _](?:number|no\.?))?(?: is|:)?[ _#]+)(\d[\d-]{4,}\d)"
    r"|(?i:ending (?:in|with)) (\d{4})\b)"
)
_SECRET_IN_PROSE = re.compile(
    r"Bearer ([\w.~+/-]{16,})"
    r"|(eyJ[\w-]{8,2000}\.eyJ[\w-]+\.[\w-]+)"  # a JSON web token
    r"|k_(?:live|test)_(\w{16,})"
    r"|PRIVATE KEY-----\s+([\w+/=\s]{16,}[\w+/=])"
    r"|://[^\s/:@]{0,64}:([^\s/@]{4,256})@"
    # With a digit in it, or "my password is wrong" would lose every "wrong".
    r"|(?:[Pp]assword(?: is|:) |password=|token=|secret=|key=)(?=[^\s&]{0,64}\d)([^\s&\"']{5,}\w)"
)
_DATE_FORMATS = ("%Y-%m-%d", "%m/%d/%Y", "%d/%m/%Y", "%d.%m.%Y", "%B %d %Y", "%d %B %Y", "%b %d %Y")


@dataclass
class PersonalValues:
    extra_keys: frozenset[str] = frozenset()
    names: set[str] = field(default_factory=set)
    """Single words."""
    values: set[str] = field(default_factory=set)
    ids: dict[str, int] = field(default_factory=dict)
    """In lower case, each with the length of the prefix that stays."""
    birthdays: set[date] = field(default_factory=set)
    _read: set[str] = field(default_factory=set)

    def gather(self, value: Any, key: str = "", personal: bool = False) -> None:
        """From any JSON value. `personal` is set under one of the user's own keys."""
        if isinstance(value, str) and isinstance(inner := jsontext.parsed(value), dict | list):
            value = inner
        if isinstance(value, dict):
            keys = {name: bare_key(name) for name in value}
            is_person = any(_BIRTH_KEY.search(k) or k in ("email", "phone") for k in keys.values())
            for name, item in value.items():
                self._add_ids(name)
                own = "fullname" if is_person and keys[name] == "name" else keys[name]
                self.gather(item, _in_full(own, key), personal or own in self.extra_keys)
        elif isinstance(value, list):
            for item in value:
                self.gather(item, key, personal)
        elif isinstance(value, str | int) and not isinstance(value, bool):
            self._gather_text(str(value).strip(), key, personal)

    def _gather_text(self, text: str, key: str, personal: bool) -> None:
        if _NAME_KEY.search(key):
            self._add_names([text])
        elif _BIRTH_KEY.search(key):
            self._add_birthdays([text.partition("T")[0]])
        elif personal or _VALUE_KEY.search(key) or is_id_by_key(key, text):
            self._add_values([text])
        if text in self._read:
            return
        self._read.add(text)
        self._add_ids(text)
        self._add_names(_found(_NAME_IN_PROSE, text))
        self._add_birthdays(_found(_BIRTH_IN_PROSE, text))
        self._add_values(_found(_VALUE_IN_PROSE, text))
        self.values.update(_found(_SECRET_IN_PROSE, text))

    def _add_ids(self, text: str) -> None:
        if re.search(r"\d", text):
            ids = list(prefixed_ids(text))
            self.ids |= {(prefix + number).lower(): len(prefix) for prefix, number in ids}
            self.values.update(id_numbers(text, ids))

    def _add_names(self, texts: Iterable[str]) -> None:
        for text in (text for text in texts if not is_prefixed_id(text)):
            if re.fullmatch(r"[^\W\d_]{2,}([\W_]+[^\W\d_]+)*[\W_]*\d*", text):
                self.names.update(re.findall(r"[^\W\d_]{2,}", text))
            self._add_values([text] if re.search(r"\d", text) else [])

    def _add_values(self, texts: Iterable[str]) -> None:
        for text in (text for text in texts if 3 <= len(text) <= 500):
            self.values.add(text)
            if street := re.fullmatch(r"\d+\w? (\D+ \D+?)(,.*)?", text):
                self.values.add(street[1])

    def _add_birthdays(self, texts: Iterable[str]) -> None:
        for text in texts:
            self._add_values([text])
            plain = re.sub(r"(?<=\d)(st|nd|rd|th)|,|of ", "", text)
            for layout in _DATE_FORMATS:
                with suppress(ValueError):
                    self.birthdays.add(datetime.strptime(f"{plain}Z", f"{layout}%z").date())
                    break


def bare_key(key: str) -> str:
    return re.sub(r"[\W_]", "", key.lower())


def _in_full(key: str, parent: str) -> str:
    """Expand a key that only means something with its parent: `name.first` gives `firstname`."""
    if parent.endswith("name") and key in ("first", "middle", "last", "given", "family"):
        return f"{key}name"
    return f"address{key}" if parent.endswith("address") and key.startswith("line") else key


def spellings(day: date) -> Iterator[str]:
    """The ways in which people write a date, always in the same order."""
    suffix = "th" if 10 < day.day < 14 else {1: "st", 2: "nd", 3: "rd"}.get(day.day % 10, "th")
    yield from (day.isoformat(), f"{day:%m/%d/%Y}", f"{day:%d/%m/%Y}", f"{day:%d.%m.%Y}")
    yield from (f"{day.month}/{day.day}/{day.year}", f"{day.day}/{day.month}/{day.year}")
    for month in (f"{day:%B}", f"{day:%b}"):
        for number in (f"{day.day}", f"{day:%d}", f"{day.day}{suffix}"):
            yield from (f"{month} {number}{comma} {day.year}" for comma in (",", ""))
            yield from (f"{number} {of}{month} {day.year}" for of in ("", "of "))


def _found(pattern: re.Pattern[str], text: str) -> Iterator[str]:
    return (match[match.lastindex or 0] for match in pattern.finditer(text))
