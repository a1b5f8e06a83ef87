"""The little that grouping failures into themes needs of an exchange."""

from typing import NamedTuple

from evaltap import jsontext
from evaltap.exchange import Exchange


class Gist(NamedTuple):
    tool: str
    """The one that failed, or else the one that was called most, or else the last."""
    words: str
    """The start of the prompt and of the reply."""


def gist_of(x: Exchange) -> Gist:
    names = [c.name for c in x.tool_calls if c.error] or [c.name for c in x.tool_calls]
    names.reverse()
    tool = max(dict.fromkeys(names), key=names.count) if names else ""
    words = f"{x.prompt[:200]}\n{x.reply[:200]}"
    return Gist(jsontext.storable(tool[:100]), jsontext.storable(words))
