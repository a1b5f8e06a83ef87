"""What a judge's call costs, at most and in fact."""

from collections.abc import Mapping
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import msgspec
from pydantic import BaseModel, ConfigDict, Field

from evaltap.judging.prompt import Question


class Price(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)

    input: float = Field(ge=0)
    """US dollars for a million tokens of input."""
    output: float = Field(ge=0)
    """Dollars for a million output tokens."""
    cached_input: float | None = Field(default=None, ge=0)
    """Dollars for a million input tokens that are read from a cache; by default, as `input`."""
    cache_write: float | None = Field(default=None, ge=0)
    """Dollars for a million input tokens that are written to a cache; by default, as `input`."""

    def of(
        self, input_tokens: float, output_tokens: float, cached: float = 0, written: float = 0
    ) -> float:
        """The `cached` and the `written` tokens are among the input tokens."""
        dollars = self.input * input_tokens + self.output * output_tokens
        for tokens, price in ((cached, self.cached_input), (written, self.cache_write)):
            if price is not None:
                dollars += tokens * (price - self.input)
        return dollars / 1e6


ASSUMED = Price(input=15, output=75)
"""For a model with no known price: a dear one's, so that a budget still holds."""

ASSUMED_FOR_EMBEDDINGS = Price(input=0.2, output=0)
_UNLISTED_TIER = 2
"""What a faster tier is taken to multiply a price by, where the list does not say."""

USUAL_ANSWER_TOKENS = 100


class _Listed(msgspec.Struct, gc=False):
    input_cost_per_token: Any = None
    output_cost_per_token: Any = None
    cache_read_input_token_cost: Any = None
    cache_creation_input_token_cost: Any = None
    input_cost_per_token_priority: Any = None
    output_cost_per_token_priority: Any = None
    litellm_provider: Any = None
    supports_reasoning: Any = None


@cache
def listed_price(model: str) -> Price | None:
    """From the list that litellm ships. It lists as free what it knows nothing about."""
    entry = _entry_of(model)
    each = [1e6 * (cost or 0) for cost in (entry.input_cost_per_token, entry.output_cost_per_token)]
    if not any(each):
        return None
    read, write = entry.cache_read_input_token_cost, entry.cache_creation_input_token_cost
    return Price(
        input=each[0],
        output=each[1],
        cached_input=1e6 * read if read else None,
        cache_write=1e6 * write if write else None,
    )


def price_with_options(model: str, options: Mapping[str, Any]) -> Price:
    """The listed or assumed price, in the service tier that the options ask for."""
    price = listed_price(model) or ASSUMED
    body = options.get("extra_body")
    asked = {**options, **(body if isinstance(body, Mapping) else {})}
    if asked.get("service_tier") in (None, "default", "auto", "flex", "standard_only"):
        return price
    entry = _entry_of(model)
    read, written = entry.input_cost_per_token_priority, entry.output_cost_per_token_priority
    return Price(
        input=1e6 * read if read else _UNLISTED_TIER * price.input,
        output=1e6 * written if written else _UNLISTED_TIER * price.output,
    )


def _entry_of(model: str) -> _Listed:
    prices = _price_list()
    provider, *rest = model.split("/")
    # A route may stand between the provider and the model, as in `bedrock/converse/...`.
    endings = ["/".join(rest[start:]) for start in range(len(rest))]
    names = [model, *(name for end in endings for name in (f"{provider}/{end}", end))]
    return next((prices[name] for name in names if name in prices), _Listed())


def thinks_unasked(model: str) -> bool:
    """Anthropic's do only when asked. An Azure deployment has a name of its own, and may."""
    entry = _entry_of(model)
    is_unknown_deployment = model.startswith("azure/") and not entry.litellm_provider
    return is_unknown_deployment or (bool(entry.supports_reasoning) and "claude" not in model)


def listed_provider(model: str) -> str | None:
    provider: str | None = _price_list().get(model, _Listed()).litellm_provider
    return provider


@cache
def _price_list() -> dict[str, _Listed]:
    """Read as a file, since importing litellm takes seconds."""
    package = find_spec("litellm")
    assert package and package.origin
    path = Path(package.origin).with_name("model_prices_and_context_window_backup.json")
    return msgspec.json.decode(path.read_bytes(), type=dict[str, _Listed])


def usual_tokens(question: Question) -> float:
    return most_tokens(question) / 4


def most_tokens(question: Question) -> int:
    """No token is shorter than a byte. The rest is for the answer's schema and the roles."""
    return len((question.instructions + question.transcript).encode(errors="replace")) + 400
