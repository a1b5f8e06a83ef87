"""Tell the labels whose values are people, which no series, digest or case may show."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable
from functools import cache, lru_cache

from evaltap.personal_data import find_personal_data
from evaltap_service.redaction import cues
from evaltap_service.redaction.lexicon import (
    UNSPACED,
    WORD,
    Lexicon,
    is_given_name,
    is_name,
    japanese_words,
)
from evaltap_service.redaction.personal_values import bare_key

_OF_A_PERSON = re.compile(
    r"(user|customer|caller|patient|member|person|visitor|author|handle|kunde|usuario|session|conversation|device)"
    r"(id|key|hash|uuid)?$|^(client|remote|source|user)?ip(addr(ess)?)?$|^(who|name)$"
)
_OF_THE_AGENT = re.compile(
    "model|version|release|commit|sha|build|agent|bot|prompt|variant|deploy|experiment|region"
)
_LIKE_AN_ID = re.compile(
    r"(?<!\d)(?!20\d{6}(?!\d))\d{6}|(\d{2,4}[ .]){2,}\d{2,4}|(\d+\.){3}\d+|[\da-f]{16}"
    r"|^(19\d\d|20[01]\d)-\d\d-\d\d$|^\d\d?[./]\d\d?[./](19\d\d|20[01]\d)$"  # a day long ago
)
_LIKE_A_REFERENCE = re.compile(r"[A-Z]{6}|(?=.*[A-Z]\d)(?=.*\d[A-Z])[A-Z\d]{6,10}|[A-Z]{2,4}-\d{5}")
_OF_A_CATALOGUE = re.compile("error|status|reason|product|item|type|plan|tier")
"""A label whose codes are shared by many customers."""
_SERIAL_NUMBER = re.compile(r"(?i)\d{3}|(?=[a-z\d]{5})[a-z]*\d+[a-z]")
_MACHINE = re.compile(
    "bot|cron|webhook|chatbot|autopilot|openai|anthropic|claude|gemini|llama|mistral"
)
_COMMON, _TOO_COMMON_FOR_A_NAME = 2.8, 3.7
_PERSONAL_KEYS = (
    *(_OF_A_PERSON, cues.NAME_KEY, cues.CONTACT_KEY, cues.ADDRESS_KEY, cues.SECRET_KEY),
    re.compile("^dob$|birth|^born"),
)


def personal_labels(pairs: Iterable[tuple[str, str]]) -> set[str]:
    """The names of those among these labels and values that look personal."""
    values = defaultdict(set)
    for label, value in pairs:
        values[label].add(value)
    return {label for label in values if _is_personal(label, values[label])}


@lru_cache(4096)
def is_personal_value(label: str, value: str) -> bool:
    return _is_personal(label, [value])


def _is_personal(label: str, values: Collection[str]) -> bool:
    key = bare_key(label)
    if any(any(find_personal_data(value)) for value in values):
        return True
    if cues.ROLE_KEY.search(key) and any(map(_may_be_a_person, values)):
        return True
    if _OF_THE_AGENT.search(key):
        return False
    if any(pattern.search(key) for pattern in _PERSONAL_KEYS):
        return True
    if cues.REFERENCE_KEY.search(key) and any(map(_may_be_a_reference, values)):
        return True
    has_shared_codes = cues.AGENTS_KEY.search(key) or _OF_A_CATALOGUE.search(key)
    signs = [
        _signs_of_a_person(value) or (not has_shared_codes and _is_like_a_reference(value))
        for value in values
    ]
    # One given name may be a product's, such as `max`. Several are people's.
    return max(signs) > 1 or (sum(signs) >= 2 and 2 * sum(signs) >= len(values))


@lru_cache(4096)
def _signs_of_a_person(value: str) -> int:
    """2 for what can only be a person's, and 1 for a given name or a login."""
    if value.startswith("@") or _LIKE_AN_ID.search(value) or cues.ADDRESS.search(value):
        return 2
    if re.search(f"[{UNSPACED}]", value):
        return min(2, sum(word.kind == "person" for word in japanese_words(value)))
    words = [word for word in WORD.findall(value) if len(word) > 2]
    if not (words and is_given_name(words[0])):
        return int(len(words) == 1 and _is_an_initial_and_a_name(words[0]))
    return 1 + (len(words) > 1 and (is_name(words[-1]) or words[-1].istitle()))


@lru_cache(4096)
def _may_be_a_person(value: str) -> bool:
    words = [w for w in WORD.findall(value.lower()) if w[2:] and not _MACHINE.fullmatch(w)]
    return any(
        (is_given_name(word) or not _english().is_everyday(word))
        if is_name(word)
        else _is_unknown(word)
        for word in words
    )


@lru_cache(4096)
def _may_be_a_reference(value: str) -> bool:
    words = [word for word in WORD.findall(value) if word[4:] and not _english().commonness(word)]
    return bool(_SERIAL_NUMBER.search(value)) or not all(map(_english().is_compound, words))


@lru_cache(4096)
def _is_like_a_reference(value: str) -> bool:
    return bool(_LIKE_A_REFERENCE.fullmatch(value)) and not _english().commonness(value)


def _is_an_initial_and_a_name(word: str) -> bool:
    if len(word) < 6 or _english().commonness(word):
        return False
    return is_name(word[1:]) or _COMMON < _english().commonness(word[1:]) < _TOO_COMMON_FOR_A_NAME


def _is_unknown(word: str) -> bool:
    return len(word) > 3 and _english().commonness(word) < _COMMON


@cache
def _english() -> Lexicon:
    return Lexicon([])
