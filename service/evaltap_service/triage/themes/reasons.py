"""Who wrote a metric's reasons, and so which are free text and which come from a template."""

import re
from collections.abc import Callable, Collection
from enum import Enum, auto

from evaltap import checks
from evaltap.definition import Metric
from evaltap.hashing import digest
from evaltap.judging.definition import Judge
from evaltap_service.triage.themes.reason_templates import has_wordings, template
from evaltap_service.triage.themes.stored_themes import Member

# Code that words its reasons in this many ways is passing on what a model or a person wrote.
MANY_SENTENCES = 30
MANY_PHRASES = 100
_TOOL_ERROR = re.compile(r"(?:failed|Error|Exception):|^error:")


class Author(Enum):
    JUDGE = auto()
    SAMPLED_CODE = auto()
    OWN_CODE = auto()
    READY_MADE_CHECK = auto()


def author_of(metric: Metric | None) -> Author:
    """`None` is a metric that has since been removed."""
    if isinstance(metric, Judge):
        return Author.JUDGE
    if metric and metric.recipe and metric.recipe[0] in checks.__all__:
        return Author.READY_MADE_CHECK
    return Author.SAMPLED_CODE if metric and metric.sampled else Author.OWN_CODE


def signature(metric: str, author: Author, reason: str, tool: str, words: str) -> bytes:
    """Equal for failures that differ only in values. Where there is no reason, the words must do."""
    if author is Author.JUDGE or not reason:
        # What a judge quotes or names may be its whole point.
        return digest("failure", metric, without_numbers(reason or words), tool)
    return digest("failure template", metric, " ".join(template(reason, tool)).lower(), tool)


def without_numbers(text: str) -> str:
    return re.sub(r"(?<!\S)[^\s\d]*\d\S*", "#", text.lower())


def free_text_test(
    author: Author, seen: Collection[Member], *, by_meaning: bool
) -> Callable[[str], bool]:
    """Says of a reason whether to group it by similarity. `by_meaning` is with an embedding model."""
    if author is Author.JUDGE:
        return lambda reason: True
    if author is Author.READY_MADE_CHECK:
        return lambda reason: False
    if by_meaning:
        return lambda reason: not _TOOL_ERROR.search(reason)
    if author is Author.SAMPLED_CODE or _varied(seen, MANY_PHRASES, sentences=False):
        return lambda reason: not reason or _is_phrase(reason)
    if _varied(seen, MANY_SENTENCES, sentences=True):
        return lambda reason: not reason or (_is_phrase(reason) and _ends_sentence(reason))
    return lambda reason: not reason


def _varied(seen: Collection[Member], count: int, *, sentences: bool) -> bool:
    chosen = (m for m in seen if _ends_sentence(m.reason) == sentences and _is_phrase(m.reason))
    return has_wordings((template(m.reason, m.tool) for m in chosen), count)


def _is_phrase(reason: str) -> bool:
    long_enough = reason.count(" ") >= 3 or (len(reason) >= 12 and max(reason) >= "\u2e80")
    return long_enough and not _TOOL_ERROR.search(reason)


def _ends_sentence(reason: str) -> bool:
    return reason.rstrip("\"') \n").endswith((".", "!", "?", "。")) or is_cut_short(reason)


def is_cut_short(reason: str) -> bool:
    """The store keeps 400 characters of a reason, and `no_tool_errors` 200 of an error."""
    return len(reason) == 400 or len(reason.partition(" failed: ")[2]) == 200
