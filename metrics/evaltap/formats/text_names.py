"""Tell from their names which fields of an unknown record hold the prompt and the reply."""

import re
from enum import IntEnum
from typing import Any, Literal

from evaltap.formats.base import Record
from evaltap.formats.coverage import is_about_the_conversation
from evaltap.formats.leftovers import has_prose, is_never_content
from evaltap.formats.plain import REPLY_NAMES

Side = Literal["prompt", "reply"]

_NOUNS: dict[str, Side] = {
    **dict.fromkeys(("prompt", "question", "query", "input", "request", "q"), "prompt"),
    **dict.fromkeys(("prediction", "generation", *REPLY_NAMES), "reply"),
}
_USERS = ("user", "customer", "human", "visitor")
_AGENTS = ("agent", "assistant", "bot", "ai", "llm", "model", "final")
_TEXTS = ("text", "message", "msg", "content", "body", "utterance")
# Beside a `prediction`, a data set's `answer` is the right one and not the agent's.
_AS_SHOWN = {
    "prompt": re.compile(rf"\b({'|'.join(_USERS)}|original)\b"),
    "reply": re.compile(r"\b(final|sent|shown|prediction|generation|model output)\b"),
}
_WORKING = re.compile(
    r"\b(draft|rewritten|rewrite|rephrased|reformulated|standalone|condensed|expanded|candidate"
    r"|intermediate|previous|prev|retriev\w+|tool|(initial|original|raw) (answer|re(ply|sponse)))\b"
)
_NEITHER_SIDE = re.compile(
    r"thought|think|reason|rationale|context|expected|gold|reference|system|error|feedback"
    r"|ground truth|\bname$"
)


class _Fit(IntEnum):
    """How well a field's name fits a side, the best first."""

    AS_SHOWN = 0  # final_answer
    NAMED = 1  # answer, bot_text
    HINTED = 2  # answer_en, bot
    UNNAMED = 3
    WORKING = 4  # draft_answer


def named_for(side: Side, values: Record) -> list[str]:
    """The path whose name fits the side best, or several if they fit as well and differ."""
    fits = _fits(side, values)
    return _best({path: fit for path, fit in fits.items() if fit <= _Fit.NAMED}, values)


def likeliest_sides(values: Record) -> dict[Side, list[str]]:
    """As `named_for`, but any text will do where no name fits."""
    prompts, replies = _best(_fits("prompt", values), values), _fits("reply", values)
    if len(prompts) == 2 and prompts == _best(replies, values):  # in the order of speech
        prompts = prompts[:1]
    if len(prompts) == 1:
        replies.pop(prompts[0], None)
    return {"prompt": prompts, "reply": _best(replies, values)}


def _fits(side: Side, values: Record) -> dict[str, _Fit]:
    fits = {path: _fit(side, path, value) for path, value in values.items()}
    return {path: fit for path, fit in fits.items() if fit is not None}


def _best(fits: dict[str, _Fit], values: Record) -> list[str]:
    best = [path for path, fit in fits.items() if fit == min(fits.values())]
    by_text = {str(values[path]): path for path in reversed(best) if values[path] not in (None, "")}
    return [path for path in best if path in by_text.values()] or best[:1]


def _fit(side: Side, path: str, value: Any) -> _Fit | None:
    words = _words_of(path)
    name, named_side = " ".join(words), _side_of(words)
    if not words or named_side not in (side, None) or _NEITHER_SIDE.search(name):
        return None
    is_named = named_side == side and (words[-1] in _NOUNS or words[-1] in _TEXTS)
    if isinstance(value, bool) or (isinstance(value, int | float) and len(words) > 1):
        return None  # such as `tokens.input`
    if side == "prompt" and value in (None, ""):
        return None  # only a reply can be missing from a turn
    if not (is_named or _may_be_speech(path, value, side)):
        return None
    if _WORKING.search(name):
        return _Fit.WORKING
    if is_named:
        return _Fit.AS_SHOWN if _AS_SHOWN[side].search(name) else _Fit.NAMED
    is_bare_text = side == "prompt" and words[-1] in _TEXTS  # `user` may hold only a name
    return _Fit.HINTED if is_bare_text or (named_side and has_prose(value)) else _Fit.UNNAMED


def _may_be_speech(path: str, value: Any, side: Side) -> bool:
    outer, _, key = path.rpartition(".")
    if not isinstance(value, str) or is_never_content(key) or is_about_the_conversation(path):
        return False
    return has_prose(value) or _NOUNS.get(outer) == side


def _words_of(path: str) -> list[str]:
    """A single letter is a name only on its own: `a` is a reply, but `variant_a` is not."""
    keys = (re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|[^\W_A-Za-z]+", k) for k in path.split("."))
    return [word.lower() if len(word) > 1 or len(key) == 1 else "_" for key in keys for word in key]


def _side_of(words: list[str]) -> Side | None:
    """The last noun decides, as in `question_answer`, unless the user is named as the speaker."""
    if words and words[0] in _USERS:
        return "prompt"
    if noun := next((word for word in reversed(words) if word in _NOUNS), None):
        return _NOUNS[noun]
    if any(word in _AGENTS for word in words):
        return "reply"
    return "prompt" if any(word in _USERS for word in words) else None
