"""A failure's reason with a mark for each value and quotation, for what nobody reviews before it leaves.

The digest and the embedding model need only the kind of failure, so this keeps far less than a case does.
"""

import re
from collections.abc import Mapping, Sequence
from itertools import pairwise

from evaltap.exchange import Exchange
from evaltap_service.conversations.shelf import shelf_in
from evaltap_service.db.queries import Connection, rows_with
from evaltap_service.project import Project
from evaltap_service.record.tables import kept_exchanges
from evaltap_service.redaction.agent_words import Corpus, texts_of
from evaltap_service.redaction.lexicon import (
    UNSPACED,
    WORD,
    Lexicon,
    is_given_name,
    is_name,
    japanese_words,
)
from evaltap_service.redaction.personal_values import PersonalValues

MARK = "…"

_QUOTED = re.compile(
    r"""(?<!\w)(?:"(?:[^"\\]|\\.)*"?|'.*?(?:'(?!\w)|\Z)|`[^`]*`|\u2018.*?\u2019(?!\w))"""
    r"|[“„«「][^“”»」]*[“”»」]?",
    re.DOTALL,
)
_TOKEN = re.compile(rf"[{UNSPACED}]+|[^\s{UNSPACED}]+")
_PUNCTUATION = ".,:;!?()[]{}、。"
_SHORTEST_QUOTATION = 3
_PLAIN = 3.0
_TOO_COMMON_TO_TELL = 4.5
"""The commonness above which a single word that the customer used says nothing of them."""


def masked_reasons(
    project: Project, connection: Connection, reasons: Sequence[tuple[bytes, str]]
) -> list[str]:
    """Each reason comes with the key of its exchange."""
    rows = rows_with(connection, kept_exchanges.c.key, {key for key, _ in reasons})
    conversation_of = {row.key: row.conversation or row.key for row in rows}
    exchanges: Mapping[bytes, Exchange] = shelf_in(connection).exchanges(conversation_of)
    code = Corpus(project.source_of_metrics())
    return [masked_reason(reason, exchanges.get(key), code) for key, reason in reasons]


def masked_reason(reason: str, x: Exchange | None, code: Corpus) -> str:
    """With its conversation gone, a reason keeps only the words that the metrics' code has."""
    if reason in code:
        return reason
    messages = x.history + x.messages if x else []
    # A tool's error is the system's own wording, and is what tells one theme from another.
    errors = {text for m in messages if m.error for text in (m.error, m.content)}
    said = [text for text in texts_of(x) if text not in errors] if x else []
    said += (str(x.labels), str(x.metadata)) if x else ()
    heard, lexicon = Corpus("\n".join(said)), Lexicon([reason])
    tools = {call.name for call in x.all_tool_calls} if x else set()
    found = PersonalValues(lexicon, this_year=0)
    found.gather(reason)
    personal = Corpus(
        "\n".join((*found.names, *found.secrets, *found.addresses, *found.rare_words))
    )

    def is_harmless(word: str, starts_a_sentence: bool) -> bool:
        if word in tools or (word.isidentifier() and word in code and word not in personal):
            return True
        commonness = lexicon.commonness(word)
        if not (x and word.replace("'", "").isalpha()) or word in personal or commonness < _PLAIN:
            return False
        is_proper = word[0].isupper() and not word.isupper()
        if (
            is_proper
            and not lexicon.is_everyday(word)
            and (is_name(word) or not (starts_a_sentence or "de" in lexicon.languages))
        ):
            return False
        return commonness >= _TOO_COMMON_TO_TELL or word not in heard

    tokens = _tokens(_QUOTED.sub(lambda m: m[0][1:-1] if m[0][1:-1] in tools else MARK, reason))
    words = [token.strip(_PUNCTUATION) for token in tokens]
    quoted = _places_quoted(words, said) | _places_of_full_names(words, heard, lexicon)
    masked: list[str] = []
    for at, (token, word) in enumerate(zip(tokens, words, strict=True)):
        starts_a_sentence = not at or tokens[at - 1][-1] in ".:!?"
        if not word or (at not in quoted and is_harmless(word, starts_a_sentence)):
            masked.append(token)
        elif masked[-1:] != [MARK]:
            masked.append(MARK)
    return " ".join(masked)


def _tokens(text: str) -> list[str]:
    return [
        word
        for token in _TOKEN.findall(text)
        for word in (
            [each.text for each in japanese_words(token)]
            if re.match("[\u3040-\u9fff]", token)
            else [token]
        )
    ]


def _places_of_full_names(words: list[str], heard: Corpus, lexicon: Lexicon) -> set[int]:
    """Of a name that is made of everyday words, such as Will Young."""
    return {
        place
        for at, pair in enumerate(pairwise(words))
        if is_given_name(pair[0]) and is_name(pair[1]) and " ".join(pair) in heard
        if not any(word.islower() and lexicon.is_function_word(word) for word in pair)
        for place in (at, at + 1)
    }


def _places_quoted(words: list[str], said: list[str]) -> set[int]:
    """Where the reason repeats the conversation with no quotation marks."""
    letters = "".join(re.findall(rf"{WORD.pattern}|[{UNSPACED}]", "\n".join(said).casefold()))
    places = set[int]()
    for start in range(len(words) - _SHORTEST_QUOTATION + 1):
        run = words[start : start + _SHORTEST_QUOTATION]
        if all(map(str.isalpha, run)) and "".join(run).casefold() in letters:
            places.update(range(start, start + _SHORTEST_QUOTATION))
    return places
