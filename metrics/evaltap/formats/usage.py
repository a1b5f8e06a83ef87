"""Token counts in every provider's spelling, made to agree with the total that was logged.

Our `input_tokens` include the cache's, and our `output_tokens` the reasoning. Providers differ on
both, often under the same names, so the logged total decides where there is one.
"""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import product
from typing import Any

from evaltap import jsontext
from evaltap.formats import notes
from evaltap.formats.amounts import read_amount
from evaltap.formats.base import Record

# A key is matched in lower case, without separators and without the words "token" and "count".
_KINDS = {
    "input": r"input|prompt|prompteval",
    "output": r"output|completion|candidates|eval",
    "total": r"total",
    "cached": r"(input|prompt)?(details?)?(cached(input|content)?|cache(read|hit)(input)?)",
    "written": r"(input|prompt)?(details?)?cache(creation|write)(input)?",
    "reasoning": r"(output|completion)?(details?)?(reasoning|thoughts|thinking)(output)?",
    "tool input": r"tooluseprompt",
}
_NOISE = re.compile(r"tokens?|count|[^a-z]")
_USUALLY_APART = frozenset(
    (
        *("cache_read_input_tokens", "cache_creation_input_tokens"),  # Anthropic
        *("cacheReadInputTokens", "cacheWriteInputTokens"),  # Bedrock
        *("thoughtsTokenCount", "thoughts_token_count"),  # Gemini
        *("input_cached_tokens", "input_cache_read", "input_cache_creation"),  # Langfuse
        *("output_reasoning_tokens", "output_reasoning"),
    )
)


def read_usage(value: Any, *, includes_cache: bool = False) -> Record | None:
    """`includes_cache` says that, with no total to tell, the input is taken to have the cache's."""
    if not isinstance(value := jsontext.parsed(value), dict):
        if value not in (None, ""):
            notes.dropped("usage", value)
        return None
    counts: dict[str, int] = {}
    apart: set[str] = set()
    for kind, key, logged in _counts_in(value):
        count = logged if type(logged) is int and logged >= 0 else read_amount(key, logged)
        if count is not None and not counts.get(kind):
            counts[kind] = int(count)
            if key in _USUALLY_APART:
                apart.add(kind)
    if includes_cache or "prompt_tokens" in value:  # LiteLLM adds Anthropic's keys to OpenAI's
        apart -= {"cached", "written"}
    return _reconciled(counts, apart) or None


def total_usage(usages: Iterable[Record | None]) -> Record:
    total: Counter[str] = Counter()
    for usage in usages:
        total.update(usage or {})
    return dict(total)


def _counts_in(usage: Record) -> Iterator[tuple[str, str, Any]]:
    """The kind, key and value of each count, also of those in an object of details."""
    for key, value in usage.items():
        if isinstance(value, dict):
            for inner, count in value.items():
                if (kind := _kind_of(inner)) in ("cached", "written", "reasoning"):
                    yield kind, f"{key}.{inner}", count
        elif kind := _kind_of(key):
            yield kind, key, value


@lru_cache(512)
def _kind_of(key: str) -> str:
    bare = _NOISE.sub("", str(key).lower())
    return next((kind for kind, names in _KINDS.items() if re.fullmatch(names, bare)), "")


def _reconciled(counts: dict[str, int], apart: set[str]) -> Record:
    read, wrote = counts.get("input"), counts.get("output")
    cache, reasoning = (
        counts.get("cached", 0) + counts.get("written", 0),
        counts.get("reasoning", 0),
    )
    if read is not None:
        read += counts.get("tool input", 0)
    more_in = cache if apart & {"cached", "written"} or cache > (read or 0) else 0
    more_out = reasoning if "reasoning" in apart or reasoning > (wrote or 0) else 0
    if (total := counts.get("total")) and read is not None:
        rest = total - read - (wrote or 0)
        ways = [(more_in, more_out), *product((0, cache), (0, reasoning))]
        if fitting := next((way for way in ways if sum(way) == rest), None):
            # A total may leave out a cache that cannot be inside the input.
            more_in, more_out = (more_in if cache > read else fitting[0]), fitting[1]
        elif rest > more_in + more_out:  # Gemini's thinking, where only the total shows it
            more_out = rest - more_in
        else:
            notes.dropped("total_tokens", total)
    used = {
        "input_tokens": None if read is None and not more_in else (read or 0) + more_in,
        "output_tokens": None if wrote is None and not more_out else (wrote or 0) + more_out,
        "cached_tokens": counts.get("cached") or None,
        "cache_write_tokens": counts.get("written") or None,
    }
    return {name: count for name, count in used.items() if count is not None}
