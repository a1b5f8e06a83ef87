"""Tell a password of several plain words from a remark about a password."""

import re
from collections.abc import Iterator

from evaltap_service.redaction import cues
from evaltap_service.redaction.lexicon import Lexicon

_ANNOUNCED = re.compile(
    r"(?i)(?<![a-z])(?:pass ?(?:word|phrase|wort|code)|kennwort|pwd?|contrase[ñn]a|mot de passe|senha"
    r"|(?:secret|recovery|seed) (?:phrase|words?)|(?:security|secret) answer|memorable word)"
    r"(?: (?:for|on|für|para|pour)(?: \w+){1,3}?)?"
    r"(?: ?[:=]|'s| (?:is|was|ist|war|lautet|es|era|est|était|é|(?P<to>to))\b:?)"
    r" *(?P<words>[^\W_]+(?: [^\W_]+){1,23})"
)
_NEXT_CLAUSE = re.compile(
    r"(?i) (?:and|but|so|because|or|if|which|when|please|thanks|can|could|und|aber|y|pero|et|mais)\b"
)


def passphrases_in(text: str, lexicon: Lexicon) -> Iterator[str]:
    for found in _ANNOUNCED.finditer(text):
        # "Reset your password to regain access" gives a purpose, and no password.
        is_advice = found["to"] and not text[: found.start()].lower().endswith("my ")
        phrase = _NEXT_CLAUSE.split(found["words"])[0]
        if not is_advice and _is_no_remark(phrase.split(), lexicon):
            yield phrase


def _is_no_remark(words: list[str], lexicon: Lexicon) -> bool:
    """A remark is mostly grammar and states, as "not working any more" is."""
    is_telling = [
        not (lexicon.is_function_word(word) or cues.STATE_OF_A_SECRET.fullmatch(word))
        for word in words
    ]
    has_a_telling_capital = is_telling[0] and words[0].istitle() and len(words) <= 3
    return len(words) > 1 and (2 * sum(is_telling) > len(words) or has_a_telling_capital)
