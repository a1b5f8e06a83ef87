"""A reason's template: its words, with a mark in place of each value.

Like Drain (He, Zhu, Zheng and Lyu, 2017), this masks values by their shape, and then finds the places
where templates vary. Drain takes a place for a value once two words have stood there, which would
join "flight not found" to "user not found". Here it takes many.
"""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable
from functools import lru_cache

from evaltap_service.triage.themes.common_words import COMMON_WORDS

Template = tuple[str, ...]

VALUE = "#"
# A position with this many different words holds a value. Capitalised words need fewer.
MANY_NAMES = 6
MANY_WORDS = 20

_UNSPACED = "\u2e80-\u2fff\u3040-\ud7ff"
_MESSAGE = re.compile(
    r"""["']?\b(error|failed|message|msg|detail|reason|code|type|status)["']?\s*[:=]\s*"""
    r"""(?:"((?:[^"\\]|\\.)*)(?:"|$)|'([^']*)(?:'|$))(?=\s*(?:[,}]|$))""",
    re.IGNORECASE,
)
_QUOTED = re.compile(
    r"""(?<!\w)(?:"(?:[^"\\]|\\.)*"?|'.*?'(?!\w)|`[^`]*`|\u2018.*?\u2019(?!\w))"""
    r"|[“„«「][^“”»」]*[“”»」]?",
    re.DOTALL,
)
_QUOTE_MARK = re.compile("[\"'`\u2018“„«「]")
_TOKEN = re.compile(
    rf"\w+://\S*[^\s.,:;]|[{_UNSPACED}]+|[^\s,;:=()\[\]{{}}<>\u3000-\u303f\uff01-\uff0f\uff1a{_UNSPACED}]+|:"
)
_VALUE_SHAPE = re.compile(r"[\d@#]|://|^[~.]*/.|^www\.|\w\.(?:com|org|net|io|pdf|txt|csv|json)\b")
_NAME_SHAPE = re.compile(r"(?:Ma?c|De|Di|La|Le)?[^\W_](?:[^\W_A-Z]|['\u2019.-]\w)*")
_ABBREVIATION = re.compile(r"(?:[A-Z][a-z]?|Mrs)\.")
_NUMBER = re.compile(r"\d+")
_WITHIN_NAMES = frozenset({"de", "del", "da", "la", "van", "von", "der", "am", "and"})


def template(reason: str, tool: str = "") -> Template:
    """The name of the exchange's `tool` is never a value, whatever it looks like."""
    # Most reasons are repeats once their numbers are alike.
    return _template(reason if _NUMBER.search(tool) else _NUMBER.sub("0", reason), tool)


@lru_cache(maxsize=10_000)
def _template(reason: str, tool: str) -> Template:
    if _QUOTE_MARK.search(reason):
        # A tool that answers in JSON has its whole message in quotes.
        reason = _MESSAGE.sub(lambda m: f"{m[1]}: {m[2] or m[3] or ''} ", reason)
        reason = _QUOTED.sub(lambda m: tool if tool and m[0][1:-1] == tool else VALUE, reason)
    words: list[str] = []
    starts_sentence = True
    for token in _TOKEN.findall(reason):
        word = token if token == tool else _masked(token, starts_sentence)
        starts_sentence = token[-1] in ".:!?" and not _ABBREVIATION.fullmatch(token)
        if word == VALUE:
            if len(words) > 1 and words[-2] == VALUE and words[-1] in _WITHIN_NAMES:
                words.pop()
            if not words or words[-1] != VALUE:  # a list, or a name of several words, is one value
                words.append(VALUE)
        elif word:
            counted = words and words[-1] == VALUE and len(word) > 3
            words.append(word.removesuffix("s") if counted else word)
    return tuple(words)


@lru_cache(maxsize=20_000)
def _masked(token: str, starts_sentence: bool) -> str:
    if _VALUE_SHAPE.search(token):
        return VALUE
    word = token.strip(".!?\"'*-\\")
    if word.lower() in COMMON_WORDS:
        return word.lower()
    if word.isupper() and word.isalpha():
        # A short one is an airport or a currency; a long one may be an error's code.
        return VALUE if len(word) <= 3 else word
    is_name = word[:1].isupper() and not starts_sentence and _NAME_SHAPE.fullmatch(word)
    return VALUE if is_name else word


def kinds(templates: Collection[Template], tools: Collection[str]) -> dict[Template, Template]:
    """Each one without the values that only their variety gives away, such as a city in lower case."""
    seen: dict[tuple[object, ...], set[str]] = defaultdict(set)
    for each in templates:
        for place, word in zip(_places(each), each, strict=True):
            if word not in COMMON_WORDS and word not in tools and "_" not in word:
                seen[place].add(word)
    values = {place: _values_among(words) for place, words in seen.items() if len(words) > 1}
    found = {}
    for each in templates:
        words: list[str] = []
        for place, word in zip(_places(each), each, strict=True):
            masked = VALUE if word in values.get(place, ()) else word.lower()
            if masked != VALUE or words[-1:] != [VALUE]:
                words.append(masked)
        found[each] = tuple(words)
    return found


def _places(words: Template) -> list[tuple[object, ...]]:
    """A word's place is its position and its neighbours, so other values may differ meanwhile."""
    padded = ("", *words, "")
    return [(len(words), at, padded[at], padded[at + 2]) for at in range(len(words))]


def _values_among(words: set[str]) -> set[str]:
    names = {word for word in words if word.istitle()}
    plain = {word for word in words if word.islower()}
    # Booking codes and the like mostly have a digit, so those that have none stand where they do.
    codes = {word for word in words if word.isupper()}
    return (
        (names if len(names) >= MANY_NAMES else set())
        | (plain if len(plain) >= MANY_WORDS else set())
        | (codes if VALUE in words or len(codes) >= MANY_WORDS else set())
    )


def has_wordings(templates: Iterable[Template], count: int) -> bool:
    """Whether so many of them differ by more than a few words in the same places."""
    by_length: dict[int, list[Template]] = defaultdict(list)
    for each in templates:
        alike = by_length[len(each)]
        if all(3 * sum(map(str.__ne__, each, other)) > len(each) for other in alike):
            alike.append(each)
            count -= 1
            if count <= 0:
                return True
    return False
