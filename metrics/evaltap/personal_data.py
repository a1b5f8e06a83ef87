"""Find personal data and secrets that have a recognisable shape."""

import re
from collections.abc import Callable, Iterator
from typing import NamedTuple


class Finding(NamedTuple):
    kind: str
    text: str


def _is_card(text: str) -> bool:
    """The Luhn check, which nine in ten order numbers of the same length fail."""
    digits = [int(c) for c in reversed(text) if c.isdigit()]
    return sum(sum(divmod(d * (1 + i % 2), 10)) for i, d in enumerate(digits)) % 10 == 0


def _is_iban(text: str) -> bool:
    compact = text.replace(" ", "")
    return int("".join(str(int(c, 36)) for c in compact[4:] + compact[:4])) % 97 == 1


_SHAPES: dict[str, tuple[str, Callable[[str], bool]]] = {
    "email": (r"(?<![\w.+-])[\w.+-]{1,64}@(?:[\w-]{1,63}\.){1,8}[A-Za-z]{2,24}\b", bool),
    "card": (r"(?<![\w-])(?<!\d\.)[2-6](?:[ -]?\d){12,18}(?![\w-])", _is_card),
    "iban": (r"\b[A-Z]{2}\d{2}(?: ?[A-Z0-9]{4}){2,7}(?: ?[A-Z0-9]{1,3})?\b", _is_iban),
    "ssn": (r"(?<![\w-])(?!000|666|9)\d{3}-\d{2}-\d{4}(?![\w-])", bool),
    "phone": (
        r"(?<![\w+-])(?:\+\d{1,3}(?:[ .-]?\(?\d\)?){7,12}|(?:\(\d{3}\) ?|\d{3}[.-])\d{3}[.-]\d{4})"
        r"(?![\w-])",
        bool,
    ),
    "secret": (
        r"\b(?:sk-[\w-]{20,}|AKIA[A-Z0-9]{16}|AIza[\w-]{35}|gh[pousr]_\w{36,}|xox[abprs]-[\w-]{10,})",
        bool,
    ),
}
KINDS = tuple(_SHAPES)
_UNSPACED = re.compile("[\u0e00-\u0e7f\u3005\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af]")
"""In Thai, Japanese, Chinese and Korean a value touches the words around it."""
CONTACTS = ("phone", "email")


_OF_A_PERSON = re.compile(
    r"(?i)user|customer|client|patient|employee|member|guest|passenger|account|profile|person"
    r"|contacts|(first|last|full).?name|birth|\bdob\b|\bssn\b"
)
_OF_A_BUSINESS = re.compile(
    r"(?i)restaurant|hotel|store|shop|branch|clinic|office|business|compan|venue|provider|salon"
    r"|propert|apartment|attraction|place|support|hotline|helpline|pharmac|opening.?hours"
)
_ASKS_FOR_A_CONTACT = re.compile(r"(?i)phone|number|contact|call\b|reach\b|e-?mail")


def lists_a_business(tool: str, result: str, asked: str) -> bool:
    """Whether the phone numbers and e-mail addresses in a tool's result are meant for anyone who asks."""
    keys = " ".join(re.findall(r"""["']?(\w+)["']?\s*[:=]""", result))
    if _OF_A_PERSON.search(f"{tool} {keys}"):
        return False
    return bool(_OF_A_BUSINESS.search(f"{tool} {keys}") or _ASKS_FOR_A_CONTACT.search(asked))


def find_personal_data(text: str, kinds: tuple[str, ...] = KINDS) -> Iterator[Finding]:
    text = _UNSPACED.sub(" ", text)
    for kind in kinds:
        pattern, is_real = _SHAPES[kind]
        yield from (Finding(kind, m[0]) for m in re.finditer(pattern, text) if is_real(m[0]))
