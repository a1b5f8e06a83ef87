"""The id by which a case names its exchange: the logged one if that is harmless, or else a hash.

A log may build its ids from a phone number, an e-mail address or a name. A stand-in would hide
those too, but it depends on the conversation, so the exchange could not be found from it again.
"""

import re

from evaltap.hashing import digest
from evaltap.personal_data import find_personal_data
from evaltap_service.redaction import cues
from evaltap_service.redaction.lexicon import WORD, Lexicon, is_given_name, is_name

_UUID_OR_TIME = re.compile(
    r"(?i)[\da-f]{8}(?:-[\da-f]{4}){3}-[\da-f]{12}|20\d\d-\d\d-\d\d[T ]\d\d:\d\d[\d:.]*Z?"
)
_TOKEN = re.compile(r"[A-Za-z\d]{8,}")
_HASH = re.compile(r"(?=.*[a-f]\d)(?=.*\d[a-f])[\da-f]+|(?=.*[a-f])[\da-f]{16,}")
_RUN = re.compile(r"[A-Z]?[a-z]+|[A-Z]+|\d+")
_RUNS_OF_A_RANDOM_TOKEN = 7
_PLAIN_CHARACTERS = re.compile(r"[A-Za-z\d _.:/#|~-]*")
_LONG_NUMBER = re.compile(r"\d(?:[ ./-]?\d){6}")
"""So many digits may be a phone number, an account or a birth date. Fewer are a counter."""
_SHORT_FORM = re.compile("[a-z]{1,3}|chatcmpl|cmpl|conv|sess|resp|uuid|jsonl?")
_COMMON = 3.0


def hashed_id(id: str, secret: str) -> str:
    """Without the secret, a guess at the logged id cannot be checked against it."""
    return f"hidden-{digest('exchange id', secret, id).hex()[:16]}"


def ids_in_cases(id: str, secret: str) -> set[str]:
    """What `origin.exchange_id` may be in a case of the exchange with this id."""
    return {id, hashed_id(id, secret)}


def without_random_parts(id: str) -> str:
    """UUIDs, hashes and times say nothing of a person, whatever words or numbers they seem to hold."""
    rest = _UUID_OR_TIME.sub("#", id)
    return _TOKEN.sub(lambda token: "#" if _is_random(token[0]) else token[0], rest)


def is_harmless_id(id: str, lexicon: Lexicon) -> bool:
    rest = without_random_parts(id)
    if any(find_personal_data(id)) or not _PLAIN_CHARACTERS.fullmatch(rest):
        return False
    if _LONG_NUMBER.search(rest) or cues.NUMBER_OF_A_PERSON.search(rest):
        return False
    words = WORD.findall(rest.lower())
    return all(_is_plain(word, lexicon) for word in words)


def _is_random(token: str) -> bool:
    return bool(_HASH.fullmatch(token)) or len(_RUN.findall(token)) >= _RUNS_OF_A_RANDOM_TOKEN


def _is_plain(word: str, lexicon: Lexicon) -> bool:
    if word[2:] and is_name(word):
        return lexicon.is_everyday(word) and not is_given_name(word)
    return bool(_SHORT_FORM.fullmatch(word)) or lexicon.commonness(word) >= _COMMON
