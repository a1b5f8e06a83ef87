"""Tell by its neighbours whether a word such as May, Jordan or Will stands for a person."""

import re

from evaltap_service.redaction import cues

_BEFORE_A_PERSON = re.compile(
    rf"(?i)(?:\b(?:{cues.RELATIONS})s?(?:,| is|['\u2019]s name is|:)?"
    rf"|\b(?:(?:{cues.RELATIONS})s?|kids|children|twins),?(?: (?-i:{cues.PROPER}) and)?"
    r"|\b(?:ask|asked|tell|told|call|called|named|contact|cc|thank|invite|add|passenger|guest|name:"
    r"|(?:speak|spoke|talk|talked|speaking|talking) (?:to|with)|(?:give|gave|send|sent) (?:it|them) to"
    r"|me and|behalf of))[ *(]+\Z"
)
_GREETS_OR_SIGNS = re.compile(
    r"(?i)(?:\b(?:hi|hello|hey|dear|thanks|thank you|sorry|regards|best|cheers|sincerely|i am|i'?m|this is"
    r"|hallo|liebe[r]?|danke|gr[uü](?:ß|ss)e?|ich bin|hola|gracias|saludos|soy|bonjour|merci|suis)"
    r"[,!]?\s+|[.!?]\s+[-\u2013\u2014] ?)\Z"
)
_ENDS_A_PHRASE = re.compile(r"[,.!:;]|\s*\Z|\n| (?:and|from|here|und|y|et) ")
_AFTER_A_PERSON = re.compile(
    r" (?:and (?:I|me|her|his)|here|said|says|told|asked|called|wrote|wants|needs|lives|booked|ordered|paid"
    r"|has (?:the|my|our|her|his)|is my|(?:will|can|is) (?:pick|collect|sign|travell?|fly|join)(?:ing)?"
    r"|(?:will be|is) (?:at )?home)\b"
    r"|['\u2019]s (?:ticket|booking|seat|passport|phone|e-?mail|account|card|address|room|birthday|name)"
)
_BEFORE_A_DATE = re.compile(
    r"(?i)(?:\b\d\d?(?:st|nd|rd|th|\.|er)? (?:of |de )?"
    r"|\b(?:in|until|till|since|during|next|last|this|early|late|mid|(?:end|start|middle|month) of"
    r"|im|bis|seit|ab|anfang|mitte|ende|en|hasta|desde|depuis)[ -])\Z"
)
_AFTER_A_MONTH = re.compile(r" (?:the )?(?:\d\d?|(?:19|20)\d\d)(?!\d)")
_AFTER_A_VERB = re.compile(r" (?:I|you|we|he|she|it|they|be|have|not)\b")


def stands_for_a_person(before: str, after: str) -> bool:
    if is_in_a_date(before, after) or _AFTER_A_VERB.match(after):
        return False
    return bool(
        _BEFORE_A_PERSON.search(before)
        or _AFTER_A_PERSON.match(after)
        or (_GREETS_OR_SIGNS.search(before) and _ENDS_A_PHRASE.match(after))
    )


def is_in_a_date(before: str, after: str) -> bool:
    """For the name of a month. With a possessive, as in "in May's name", it is a person."""
    if _AFTER_A_MONTH.match(after):
        return True
    return bool(_BEFORE_A_DATE.search(before)) and not re.match(r"['\u2019]s\b", after)
