"""Find a card's security code, which is too short to be told from a quantity without its context."""

import re
from collections.abc import Iterator

from evaltap_service.redaction.cues import DIGIT_IN_WORDS
from evaltap_service.redaction.lexicon import UNSPACED
from evaltap_service.redaction.numbers import without_measures

_CODE = re.compile(
    rf"(?i)(?<![^\W{UNSPACED}])(?<!\d[.,/ -])"
    rf"(?:\d{{3,4}}|\d(?:[ -]\d){{2,3}}|(?:(?:{DIGIT_IN_WORDS})[ ,-]+){{2}}(?:{DIGIT_IN_WORDS}))"
    rf"(?![^\W{UNSPACED}]|[.,/-]\d)"
)
_BACK = r"\b(?:back|reverse|rückseite|hinten|reverso|dorso|detrás|atrás|dos|verso|derrière|retro)\b"
_NAMES_IT = re.compile(
    r"(?i)\b(?:c[vc]v2?|cv[cn2]2?|csc|cid|sec(?:urity)? (?:code|number|no)|card verification"
    r"|digits|(?:[34]|three|four)[ -]digit|last (?:three|3)(?= *(?:are|is|[:=]|\d))"
    r"|(?:karten)?prüf(?:ziffer|nummer|zahl|code)n?|sicherheits(?:code|nummer)|ziffern|dreistellige\w*"
    r"|d[ií]gitos|cifras|de seguridad|chiffres|cryptogramme|cifre)\b"
    r"|\b(?:numbers?|code|nummer|zahl(?:en)?|n[uú]m[eé]ros?|código) "
    rf"(?:(?:printed|on|at|from|the|auf|der|del?|en|el|la|parte|au|sul) ){{1,4}}{_BACK}"
    rf"|{_BACK} (?:of|der|de) \w+ (?:card|karte|tarjeta|carte)\b"
    r"|セキュリティー?コード|[3\uff13三]桁|安全码"
)
_FOLLOWS_AN_EXPIRY = re.compile(r"\d{4}\D{1,20}\d\d? ?/ ?(?:20)?\d\d[\s,;/|]+(?:and )?\Z")
_LEADS_TO_ITS_NAME = re.compile(r"(?i) ?(?:\(|(?:is|are|ist|sind|es|son|est|sont) )(?:\w+ ){0,3}")
_ON_THE_BACK = re.compile(r"(?i) (?:on the back|auf der rückseite|en el reverso|au dos)\b")
_END_OF_A_SENTENCE = re.compile(r"[.!。](?:\s|\Z)")
_CUE_WITHIN = 70
_LONGEST_ANSWER = 60


def security_codes_in(text: str, text_before: str) -> Iterator[str]:
    is_an_answer = len(text) <= _LONGEST_ANSWER and _NAMES_IT.search(text_before[-200:])
    if not _CODE.search(text):
        return
    text = without_measures(text)
    for code in _CODE.finditer(text):
        before = text[max(0, code.start() - _CUE_WITHIN) : code.start()]
        link = _LEADS_TO_ITS_NAME.match(text, code.end())
        if (
            is_an_answer
            or _is_announced_by(before)
            or _FOLLOWS_AN_EXPIRY.search(before)
            or _ON_THE_BACK.match(text, code.end())
            or (link and _NAMES_IT.search(text[code.end() : link.end() + 25]))
        ):
            yield code[0]


def _is_announced_by(before: str) -> bool:
    """A cue announces only the first such number of its sentence."""
    _, *after_cues = _NAMES_IT.split(before)
    return bool(after_cues) and not any(
        pattern.search(after_cues[-1]) for pattern in (_END_OF_A_SENTENCE, _CODE)
    )
