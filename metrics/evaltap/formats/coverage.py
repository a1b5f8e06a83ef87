"""Check a reading against its record: what of the record's words did not reach an exchange?"""

import re
from collections.abc import Iterator, Sequence
from typing import Any

from evaltap import jsontext
from evaltap.formats.base import Piece, Record
from evaltap.formats.chat import is_message
from evaltap.formats.leftovers import has_prose, is_never_content
from evaltap.formats.notes import is_unread
from evaltap.formats.turns import NEVER_FINISHED, Turn

_DEPTH, _ITEMS, _SAMPLED = 8, 200, 40
_WORD = re.compile(r"[^\W\d_]{3,}")
_ABOUT_IT = re.compile(r"(?i)title|summary|subject|description|topic|url|path|user.?agent")


def reads_rightly(record: Record, turns: Sequence[Turn], pieces: Sequence[Piece]) -> bool:
    """Whether a guessed mapping may be given as advice."""
    for turn in turns:
        x = turn.exchange
        has_crashed = x.error == NEVER_FINISHED and not turn.pending
        if is_unread(x.omitted) or has_crashed or (x.prompt and x.prompt == x.reply):
            return False
    loses_messages = any(is_of_a_message for _, is_of_a_message in _unused(record, turns))
    return bool(pieces) or (bool(turns) and not loses_messages)


def unused_prose(record: Record, turns: Sequence[Turn]) -> list[str]:
    """The paths of sentences that no exchange has."""
    return list(dict.fromkeys(path for path, _ in _unused(record, turns)))


def is_about_the_conversation(path: str) -> bool:
    return _ABOUT_IT.search(path.rpartition(".")[2]) is not None


def _unused(record: Record, turns: Sequence[Turn]) -> Iterator[tuple[str, bool]]:
    seen = {word for turn in turns for word in _WORD.findall(_everything_in(turn))}
    for path, text, is_of_a_message in _prose_in(record, "", False, _DEPTH):
        words = _WORD.findall(text)[-_SAMPLED:]  # the end, since reasoning may open a reply
        if 2 * sum(word in seen for word in words) < len(words):
            yield path, is_of_a_message


def _everything_in(turn: Turn) -> str:
    messages = turn.history + turn.messages
    calls = [jsontext.parsed(c.function.arguments) for m in messages for c in m.tool_calls]
    said = (f"{m.content} {jsontext.parsed(m.content)} {m.error}" for m in messages)
    return " ".join([*said, str(calls), str(turn.details)]).replace("\\n", " ")


def _prose_in(
    value: Any, path: str, in_message: bool, depth: int
) -> Iterator[tuple[str, str, bool]]:
    value = jsontext.parsed(value)
    if isinstance(value, str) and has_prose(value):
        yield path[1:], value, in_message
    elif isinstance(value, list) and depth:
        for item in value[:_ITEMS]:
            yield from _prose_in(item, f"{path}.*", in_message, depth - 1)
    elif isinstance(value, dict) and depth:
        for key, item in value.items():
            if not (is_never_content(key) or is_about_the_conversation(key)):
                yield from _prose_in(
                    item, f"{path}.{key}", in_message or is_message(value), depth - 1
                )
