"""The words of a model call that works beside the agent: a guardrail, a title or a summary."""

import re

from evaltap import jsontext

_VERDICT = re.compile(
    r"(?is)\W*(un)?(safe|allow(ed)?|block(ed)?|approved?|pass(ed)?|fail(ed)?|ok|yes|no|true|false)"
    r"\W*(S\d+\W*)*|\s*\{.{0,300}\b(is_)?(safe|unsafe|flagged|allowed|violat\w+|tripwire\w*)\b.*"
    r"|\W*no (policy )?violations?( (were |was )?(found|detected))?\W*"
)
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
# An agent's own instructions may well mention such a task among others, but do not open with it.
_SIDE_TASK = re.compile(
    r"(?i)\W*(task:\s*)?(please |your (task|job) is to |you (will )?)?"
    rf"({_A_CHECKER}|{_A_CHECK}|{_A_DIGEST})"
)
_REVISES = re.compile(r"(?i)(?<!not )(?<!never )\b(rewrite|rephrase|revise|translate|redact)\b")
_OPENING = 400


def sets_a_side_task(instructions: str) -> bool:
    """A call that is to revise the reply does none, since the user sees what it writes."""
    opening = instructions[:_OPENING]
    return _SIDE_TASK.match(opening) is not None and not _REVISES.search(opening)


def is_a_verdict(said: str) -> bool:
    return _VERDICT.fullmatch(said) is not None or _is_only_flags(jsontext.parsed(said))


def _is_only_flags(said: object) -> bool:
    """With their reasons. An object that has an answer beside its flags is a structured reply."""
    if not isinstance(said, dict):
        return False
    others = [key for key, value in said.items() if not isinstance(value, bool)]
    return len(others) < len(said) and all(map(_EXPLAINS_A_VERDICT.search, others))
