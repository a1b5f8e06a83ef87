"""Add up the latency and tokens of a turn whose model calls were each logged as a record."""

from collections.abc import Sequence
from typing import Any

from evaltap.exchange import Usage
from evaltap_service.conversations.outline import CallCost

_TOKENS = ("input_tokens", "output_tokens", "cached_tokens", "cache_write_tokens")


def cost_of(fields: dict[str, Any]) -> CallCost:
    usage = fields.get("usage") or Usage()
    read, written, cached, put = (getattr(usage, name) or 0 for name in _TOKENS)
    return fields.get("latency_seconds") or 0.0, read, written, cached, put


def with_earlier_calls(fields: dict[str, Any], earlier: Sequence[CallCost]) -> dict[str, Any]:
    """`fields` are those of the turn's last call."""
    seconds, *tokens = (sum(each) for each in zip(cost_of(fields), *earlier, strict=True))
    totals: dict[str, Any] = {"latency_seconds": seconds} if seconds else {}
    if counts := {name: count for name, count in zip(_TOKENS, tokens, strict=True) if count}:
        totals["usage"] = (fields.get("usage") or Usage()).model_copy(update=counts)
    return fields | totals
