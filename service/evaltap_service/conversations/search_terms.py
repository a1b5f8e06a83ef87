"""Cut text into terms to search by, in any script. A term is a hash, so an index holds no text."""

import re
import sys
import unicodedata
import zlib
from collections.abc import Iterable, Iterator
from itertools import pairwise

from evaltap import jsontext
from evaltap.exchange import Exchange

# Thai, Lao, Myanmar, Khmer, Chinese, Japanese and Korean put no space around a word.
_UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af"
_VOWEL_SIGNS = "\u0900-\u0963\u0966-\u0dff"
"""Among India's scripts, which `\\w` would cut at each."""
_UNIT = re.compile(
    rf"[{_UNSPACED}]|(?:[^\W_{_UNSPACED}]|[{_VOWEL_SIGNS}])+|[\U0001f300-\U0001faff]"
)
_BREAK = re.compile(r"""[\s"',;!?()\[\]{}<>*|\u3001\u3002]+""")
_ACCENTS = re.compile("[\u0300-\u036f\u0591-\u05c7\u064b-\u0652]")
_ESCAPE = re.compile(r"\\[nrt]")


def terms_of(texts: Iterable[str]) -> set[int]:
    """Each word or character, and each pair of neighbours that no space parts, as in `A-17`."""
    found: set[str] = set()
    for run in set(_BREAK.split(_folded("\n".join(texts)))):
        if run.isascii() and run.isalnum():
            found.add(run)
        else:
            found.update(units := _UNIT.findall(run), map(" ".join, pairwise(units)))
    return set(map(_hashed, found))


def terms_for(word: str) -> set[int]:
    """The terms that a text must have, to hold this word of a query."""
    runs = [_UNIT.findall(run) for run in _BREAK.split(_folded(word))]
    return {_hashed(t) for units in runs for t in list(map(" ".join, pairwise(units))) or units}


def texts_in(x: Exchange, earlier: int = sys.maxsize) -> Iterator[str]:
    """All but the system prompt, which is much the same in every exchange."""
    yield from (x.id, x.conversation_id or "", x.error or "", *x.labels.values())
    for message in (*x.history[-earlier:], *x.messages):
        yield from (_unescaped(message.content), message.error or "")
        for call in message.tool_calls:
            yield from (call.function.name, _unescaped(call.function.arguments))


def _unescaped(text: str) -> str:
    if "\\" not in text or isinstance(value := jsontext.parsed(text), str):
        return text
    return _ESCAPE.sub(" ", jsontext.dumps(value))


def _folded(text: str) -> str:
    if text.isascii():
        return text.lower()
    bare = _ACCENTS.sub("", unicodedata.normalize("NFKD", text))
    return unicodedata.normalize("NFC", bare).casefold()


def _hashed(term: str) -> int:
    return zlib.crc32(term.encode(errors="replace")) >> 1  # PostgreSQL's integers are signed
