"""What evaltap must know about the options that it passes on to a judge's provider."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

_OWN_KEYS = {
    "model": ("model", "custom_llm_provider", "model_list"),
    "api_base": ("api_base", "base_url"),
    "api_key": ("api_key",),
    "timeout": ("timeout", "request_timeout"),
    "max_tokens": ("max_tokens", "max_completion_tokens", "max_output_tokens", "num_predict"),
}
# These would change the question or the answer's form, or make calls that the budget never sees.
_FIXED = {
    *("messages", "response_format", "stream", "n", "mock_response"),
    *("max_retries", "num_retries", "retry_policy", "fallbacks", "context_window_fallback_dict"),
}
_SECRET = re.compile(r"(^|_)(key|secret|token|password|credentials|headers)$")
_OF_THE_CONNECTION = re.compile(
    r"(aws|azure|oci|ssl|vertex|watsonx)_.*|(client|project|space|tenant)_id"
    r"|api_version|keep_alive|metadata|organization|service_tier|user"
)


def check_options(options: Mapping[str, Any]) -> None:
    """Raises ValueError for one that evaltap sets itself."""
    for name in options:
        key = next((key for key, names in _OWN_KEYS.items() if name in names), None)
        if key is not None:
            raise ValueError(f"cannot hold `{name}`; set `judge.{key}` instead")
        if name in _FIXED:
            raise ValueError(f"cannot hold `{name}`, which evaltap decides; remove it")


def deciding_options(options: Mapping[str, Any]) -> dict[str, Any]:
    """The options that can change a verdict. A new password or region must not start a new baseline."""
    return {
        name: value
        for name, value in options.items()
        if not (_SECRET.search(name) or _OF_THE_CONNECTION.fullmatch(name))
    }


def secrets_in(options: Mapping[str, Any]) -> Iterator[str]:
    for name, value in options.items():
        if _SECRET.search(name):
            for secret in value.values() if isinstance(value, Mapping) else [value]:
                yield str(secret).removeprefix("Bearer ")
