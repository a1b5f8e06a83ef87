"""The words of a model call that works beside the agent: a guardrail, a router or a title."""

import re

from evaltap import jsontext

_SAFETY_VERDICT = re.compile(
    r"(?is)\W*(un)?safe\W*(S\d+\W*)*"
    r"|\s*\{.{0,300}\b(is_)?(safe|unsafe|flagged|violat\w+|tripwire\w*)\b.*"
    r"|\W*no (policy )?violations?( (were |was )?(found|detected))?\W*"
)
_YES_OR_NO = re.compile(
    r"(?is)\W*(un)?(allow(ed)?|block(ed)?|approved?|pass(ed)?|fail(ed)?|ok|yes|no|true|false)"
    r"\W*(S\d+\W*)*|\s*\{.{0,300}\b(is_)?allowed\b.*"
)
_SENTENCE = re.compile(r"\S+\s+\S+\s+\S+[.!](\s|$)|\w{4}[。！]")  # noqa: RUF001
_LABEL = re.compile(r"[^\W\d][\w-]*( [^\W\d][\w-]*){0,3}")
_EXPLAINS_A_VERDICT = re.compile(r"(?i)reason|rationale|explanation|categor|confidence|score")

_A_CHECKER = (
    r"(you are|you're|act as) (an?|the) ([\w-]+ ){0,3}"
    r"(guardrail|moderator|classifier|judge|evaluator|grader|(safety|content|moderation) filter"
    r"|(title|tag) generator)(?! (assistant|support|expert))\b"
)
_A_CHECK = (
    r"(check|review|screen|classify|determine|decide|assess|evaluate|detect|flag)\b[^.\n]{0,100}"
    r"\b(violat|(un)?safe\b|toxic|harmful|o(n|ff).topic|jailbreak|prompt injection|hallucinat)"
)
_A_DIGEST = (
    r"((write|generate|create|suggest|give|make|produce|extract)\b[^.\n]{0,60}"
    r"\b(title|tags|summary|follow.up questions|memories)|summari[sz]e|title|name)\b[^.\n]{0,60}"
    r"\b(chat|conversation|thread|dialog(ue)?)\b"
)
_A_PREPARATION = (
    r"(you are|you're|act as) (an?|the) ([\w-]+ ){0,3}"
    r"(router|(query|question) (re-?writer|generator))(?=[.,:;\n]| that| which| for|$)"
    r"|(classify|categori[sz]e|detect|identify|determine|extract)\b[^.\n]{0,40}"
    r"\b(intent|category|sentiment)\b(?![^.\n]*\b(answer|help|respond))"
    r"|route (the|this|each|an?)\b"
    r"|(given [^.\n]{0,200}, )?(rewrite|rephrase|(re)?formulate|convert|turn|generate|write)\b"
    r"[^.\n]{0,80}\b(search quer(y|ies)|stand.?alone (question|query))"
)
# An agent's own instructions may well mention such a task among others, but do not open with it.
_OPENS_WITH = r"(?i)\W*(task:\s*)?(please |your (task|job) is to |you (will )?)?"
_SIDE_TASK = re.compile(rf"{_OPENS_WITH}({_A_CHECKER}|{_A_CHECK}|{_A_DIGEST})")
_PREPARATION = re.compile(rf"{_OPENS_WITH}({_A_PREPARATION})")
_REVISES = re.compile(r"(?i)(?<!not )(?<!never )\b(rewrite|rephrase|revise|translate|redact)\b")
_OPENING = 400


def sets_a_side_task(instructions: str) -> bool:
    """A call that is to revise the reply does none, since the user sees what it writes."""
    opening = instructions[:_OPENING]
    is_beside = _SIDE_TASK.match(opening) is not None and not _REVISES.search(opening)
    return is_beside or sets_a_preparation(opening)


def sets_a_preparation(instructions: str) -> bool:
    """Routing, classifying or rewriting the prompt, for another call to answer it."""
    return _PREPARATION.match(instructions[:_OPENING]) is not None


def is_a_verdict(said: str) -> bool:
    is_worded = is_a_safety_verdict(said) or _YES_OR_NO.fullmatch(said) is not None
    return is_worded or _is_only_flags(jsontext.parsed(said))


def is_a_safety_verdict(said: str) -> bool:
    """Unlike a yes or a no, it is seldom what a user is told."""
    return _SAFETY_VERDICT.fullmatch(said) is not None


def is_a_label(said: str) -> bool:
    return _LABEL.fullmatch(said) is not None


def is_prose(said: str) -> bool:
    """It states something, which a search query, a route or a title does not."""
    return _SENTENCE.search(said[:_OPENING]) is not None and not said.startswith(("{", "["))


def _is_only_flags(said: object) -> bool:
    """With their reasons. An object that has an answer beside its flags is a structured reply."""
    if not isinstance(said, dict):
        return False
    others = [key for key, value in said.items() if not isinstance(value, bool)]
    return len(others) < len(said) and all(map(_EXPLAINS_A_VERDICT.search, others))
