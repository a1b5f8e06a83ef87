"""Tell the labels whose values are people, which neither the series nor the digest may show."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable
from functools import lru_cache

from evaltap.personal_data import find_personal_data
from evaltap_service.redaction import cues
from evaltap_service.redaction.lexicon import UNSPACED, WORD, is_given_name, is_name, japanese_words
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
    if _OF_THE_AGENT.search(key):
        return False
    if any(pattern.search(key) for pattern in _PERSONAL_KEYS):
        return True
    signs = [_signs_of_a_person(value) for value in values]
    # One given name may be a product's, such as `max`. Several are people's.
    return max(signs) > 1 or (sum(signs) >= 2 and 2 * sum(signs) >= len(values))


@lru_cache(4096)
def _signs_of_a_person(value: str) -> int:
    """2 for what can only be a person's, and 1 for a given name."""
    if value.startswith("@") or _LIKE_AN_ID.search(value) or cues.ADDRESS.search(value):
        return 2
    if re.search(f"[{UNSPACED}]", value):
        return min(2, sum(word.kind == "person" for word in japanese_words(value)))
    words = [word for word in WORD.findall(value) if len(word) > 2]
    if not (words and is_given_name(words[0])):
        return 0
    return 1 + (len(words) > 1 and (is_name(words[-1]) or words[-1].istitle()))
