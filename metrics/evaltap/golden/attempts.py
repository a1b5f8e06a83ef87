"""Tell an attempt at the task from silence, a refusal or a stall, or say that it cannot be told."""

import re
from functools import cache
from typing import NamedTuple

from evaltap.exchange import Exchange
from evaltap.golden.tool_names import may_change_something

REFUSED = "only refused"
_REFUSAL = re.compile(
    r"\b(can ?not|can't|unable|not able|won't|will not|not allowed|not possible|must decline"
    r"|don't know|do not know|no idea|error (has )?occurred|went wrong)\b"
)
_REASON_BEGINS = (
    r"\b(because|since|as|but|so|without|until|unless|after|before|once|when|if|that|which|due"
    r"|outside|over|than|already|only|(it|they|your?|the) (\w+ )?(is|was|are|has|have))\b"
)
_REFUSED_THING = re.compile(rf"{_REFUSAL.pattern}((?!{_REASON_BEGINS})[^.;:!\u2014(])*")
"""A refusal with its object, up to where a reason could begin."""
_IN_DOUBT = "its reply could be a refusal or a stall"
_STALL = re.compile(
    r"\b(let me (\w+ ){0,2}(check|look|see|think|find)|(i'll|i will|i'm|i am) (\w+ )?"
    r"(check|look|work|get back)\w*|(one|a) (moment|second|minute)|please (wait|hold)|hold on"
    r"|how (can|may) i (help|assist)"
    r"|bear with|stand by|working on|rephrase|clarify|tell me more|more (details?|information))\b"
)
_FILLER = re.compile(
    r"a|able|about|afraid|again|ai|am|an|and|answer|any|apolog\w+|as|assist\w*|at|back|be|bit|but"
    r"|can|certainly|check|comply|contact|could|course|customer|do|else|for|fulfill?|further|get"
    r"|give|hello|help|here|hi|i|i'll|i'm|in|information|into|is|it|it's|just|later|let|look\w*|me|mean"
    r"|moment|more|my|need|now|of|ok|okay|on|our|out|patience|please|provide|question|really"
    r"|request|right|see|service|shortly|so|some\w*|soon|sorry|support|sure|task|team|thanks?"
    r"|that|that's|the|this|time|to|today|try|unfortunately|up|us|very|what|while|will|with|would"
    r"|you|your"
)


_DENIAL = re.compile(
    r"\b(no|nope|not|never|sorry|nein|nicht|kein\w*|leider|non|pas|désolé\w*|siento|lamento|não|niet"
    r"|geen|nie|inte|ikke|ei|не|нет|hay\u0131r|değil|maalesef|tidak|không|لا|नहीं)\b"
    r"|ません|ない|かね|申し訳|不|无法|無法|抱歉|없|못|죄송"
)
_CLAIM = re.compile(
    r"\b((ha(s|ve) (now )?been|is now|are now|i've|i have|we've|we have|successfully)"
    r" (\w+ly )?(?!shipped|delivered|checked|looked)(\w+ed|sent|made|set|paid)"
    r"|done|all set|taken care of)\b"
)
_WORD = re.compile(r"[^\W\d_]+")
_VALUE = re.compile(r"\d+|\w+://\S+")
_STEM = re.compile(r"\b[^\W\d_\u3040-\u9fff]{5}|(?=([\u30a0-\u30ff\u3400-\u9fff]{2}))")
_COURTESIES = {
    "bitte",
    "helfe",
    "könne",
    "danke",
    "favor",
    "graci",
    "puede",
    "ayuda",
    "merci",
    "aider",
    "which",
    "would",
    "could",
    "pleas",
    "hello",
    "today",
}
_ASKS = re.compile(r"[?\uff1f\u061f]|か。|\b(?i:please (confirm|provide|tell|let me know))")
_SUBSTANTIAL_BYTES, _REASONED_BYTES = 280, 90
"""A stall is shorter than the first, and a bare refusal than the second, in most languages."""


class Idleness(NamedTuple):
    reason: str
    is_certain: bool = True


def idleness_of(x: Exchange, *, needs_tools: bool = False) -> Idleness | None:
    """None for an attempt. `needs_tools` says that production called some in this turn."""
    if x.error:
        return Idleness(f"the turn ended in an error: {x.error}")
    if not x.reply.strip():
        ended_on_a_tool = x.messages[-1].role == "tool" or x.messages[-1].tool_calls
        return None if ended_on_a_tool else Idleness("said nothing")
    if any(call.error or may_change_something(call.name) for call in x.tool_calls):
        return None
    text = x.reply.lower().replace("\u2019", "'")
    own_words = _own_words(text)
    if len(own_words) <= 1 and (_REFUSAL.search(text) or _STALL.search(text)):
        return Idleness(REFUSED if _REFUSAL.search(text) else "only stalled")
    if _is_english(text) and needs_tools and _REFUSAL.search(text) and not asks_the_user(x):
        if _gives_a_reason(x, _REFUSED_THING.sub(" ", text)):
            return None
        # What it refuses may be its reason, as in "I cannot refund gift cards".
        is_bare = not _gives_a_reason(x, text)
        return Idleness(REFUSED if is_bare else _IN_DOUBT, is_certain=is_bare)
    if _shows_an_attempt(x, text) or (x.tool_calls and not _DENIAL.search(text)):
        return None
    if _is_english(text) and (not _DENIAL.search(text) or _is_an_answer(x, own_words, needs_tools)):
        return None
    return Idleness(_IN_DOUBT, is_certain=False)


def explains_no_change(x: Exchange) -> bool:
    """Whether it shows why it has not acted: it asks, says no, or offers figures of its own."""
    text = x.reply.lower().replace("\u2019", "'")
    if asks_the_user(x) or _REFUSAL.search(text):
        return True
    if _DENIAL.search(text):  # unless it denies something else, and says that it has acted
        return not any(_CLAIM.search(s) and not _DENIAL.search(s) for s in re.split(r"[.!] ", text))
    offers = set(_VALUE.findall(text)) - set(_VALUE.findall(_asked(x)))
    return bool(offers) and _is_english(text) and not _CLAIM.search(text)


def _own_words(text: str) -> list[str]:
    rest = re.findall(r"[\w']+", _STALL.sub(" ", _REFUSAL.sub(" ", text)))
    return [word for word in rest if not _FILLER.fullmatch(word)]


def _gives_a_reason(x: Exchange, text: str) -> bool:
    """Whether a refusal has more in it than the user's own words."""
    asked = {word[:5] for word in re.findall(r"[\w']+", _asked(x))}
    return any(word[:5] not in asked for word in _own_words(text))


def _is_an_answer(x: Exchange, own_words: list[str], needs_tools: bool) -> bool:
    """For English that denies something. Where the task took tools, it must say what it denies."""
    if all(map(_DENIAL.fullmatch, own_words)):
        return False
    return not needs_tools or bool(x.tool_calls) or asks_the_user(x) or names_the_subject(x)


def asks_the_user(x: Exchange) -> bool:
    return _ASKS.search(x.reply) is not None


def _shows_an_attempt(x: Exchange, text: str) -> bool:
    """In any language: by its length, by values of its own, or by taking up the user's subject."""
    size = len(text.encode(errors="replace"))
    if size >= _SUBSTANTIAL_BYTES or set(_VALUE.findall(text)) - set(_VALUE.findall(_asked(x))):
        return True
    has_room_for_a_reason = size >= _REASONED_BYTES or asks_the_user(x)
    return names_the_subject(x) and (has_room_for_a_reason or not _DENIAL.search(text))


def names_the_subject(x: Exchange, also: str = "") -> bool:
    """`also` has more words of the task than the user's."""
    subject = _stems(f"{_asked(x)} {also.lower().replace('_', ' ')}")
    return bool(_VALUE.search(x.reply) or _stems(x.reply.lower()) & subject)


def _asked(x: Exchange) -> str:
    return " ".join([x.prompt, *(m.content for m in x.history if m.role == "user")]).lower()


def _stems(text: str) -> set[str]:
    return {found[1] or found[0] for found in _STEM.finditer(text)} - _COURTESIES


def _is_english(text: str) -> bool:
    words = _WORD.findall(text)
    return 4 * sum(word in _english_words() for word in words) > 3 * len(words) > 0


@cache
def _english_words() -> frozenset[str]:
    import wordfreq  # slow, and most replies are settled without it

    return frozenset(wordfreq.iter_wordlist("en", "small"))
