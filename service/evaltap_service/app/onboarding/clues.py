"""What a log's exchanges give away about how it should be read."""

import re
from collections import Counter

from evaltap.exchange import Exchange
from evaltap.formats.turns import NEVER_FINISHED

_HANDS_OVER = re.compile(r"(?i)transfer_?to|hand_?(off|over)|escalat|hang_?up|^end_")
_ERROR_SHAPES = (
    r"^\s*(error|exception|traceback)\b",
    r"^\s*(failed|failure)(:| to\b)",
    r'^\s*\{\s*"error":\s*(true|"[^"]|\{\s*")',
    r'^\s*\{\s*"status":\s*"error"',
    r'^\s*\{\s*"(ok|success)":\s*false',
)
"""Each is tied to the start, since a result that works may well tell of an error further on."""


def final_tools(exchanges: list[Exchange]) -> list[str]:
    """Those after which a reply hardly ever comes. One or two such turns may just have crashed."""
    turns = Counter(name for x in exchanges for name in {call.name for call in x.tool_calls})
    ended = Counter(
        x.tool_calls[-1].name
        for x in exchanges
        if x.tool_calls and x.error == NEVER_FINISHED and not x.reply
    )
    return sorted(
        name
        for name, count in ended.items()
        if count >= 0.9 * turns[name] and (count >= 3 or _HANDS_OVER.search(name))
    )


def tool_error_pattern(exchanges: list[Exchange]) -> str | None:
    """For the results that read like errors, and that the log does not mark as such."""
    results = {call.text for x in exchanges for call in x.tool_calls if not call.error}
    seen = [s for s in _ERROR_SHAPES if any(map(re.compile(s, re.IGNORECASE).match, results))]
    return "(?i)" + "|".join(seen) if seen else None
