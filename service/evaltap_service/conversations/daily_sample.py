"""The uniform sample of conversations: each day keeps those of the lowest rank."""

from evaltap_service.base.clock import DAY
from evaltap_service.record.activity import MAX_TOOL_CHARACTERS
from evaltap_service.record.rows import MAX_LABEL_CHARACTERS, ExchangeRow, unpacked_details

RANKS = 1 << 32
SUSPECT_FACET = "suspect"


def rank_of(key: bytes) -> int:
    """A key is a hash, so this is as good as random, and the same on every replica."""
    return int.from_bytes(key[-4:])


def day_of(time: float) -> int:
    return int(time // DAY)


def tool_facet(name: str) -> str:
    return _one_line(f"tool {name[:MAX_TOOL_CHARACTERS]}")


def label_facet(name: str, value: str) -> str:
    return _one_line(f"label {name}={value[:MAX_LABEL_CHARACTERS]}")


def facets_of(row: ExchangeRow) -> list[str]:
    labels = unpacked_details(row.details).labels if row.details else {}
    tools = (tool_facet(name) for name, _ in row.grading.calls or ())
    suspected = [SUSPECT_FACET] if row.grading.unjudged_suspicions else []
    return [*tools, *(label_facet(*label) for label in labels.items()), *suspected]


def _one_line(text: str) -> str:
    return text.replace("\n", " ").replace("\0", " ")
