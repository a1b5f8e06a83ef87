"""Ollama cuts a prompt that is longer than its context window, and answers as if it had not."""

import re
from collections.abc import Mapping
from typing import Any

from evaltap.judging.prompt import Question
from evaltap.judging.providers import provider_of

NO_CUTTING = {"truncate": False, "shift": False}
"""With these in the request's body, Ollama 0.12.6 and later refuse such a prompt."""

TOO_LONG = (
    "the transcript does not fit Ollama's context window; raise `judge.options.num_ctx` "
    "(on an `ollama_chat/` model), or lower `judge.max_characters`"
)

_DEFAULT_WINDOWS = (2048, 4096)
_SAYS_TOO_LONG = re.compile(r"(exceeds|longer than) the (available )?context (length|size)")


def is_native(model: str) -> bool:
    return provider_of(model) == "ollama"


def is_ollama(model: str, api_base: str | None) -> bool:
    """Ollama's OpenAI-compatible route, which takes no options, is known only by its port."""
    return is_native(model) or re.search(r":11434(/|$)", api_base or "") is not None


def says_too_long(error: Exception) -> bool:
    return _SAYS_TOO_LONG.search(str(error)) is not None


def was_cut(question: Question, tokens_read: int, options: Mapping[str, Any]) -> bool:
    """For a server that did not take NO_CUTTING: it read a full window, or under a token a word."""
    windows = (options["num_ctx"],) if "num_ctx" in options else _DEFAULT_WINDOWS
    return tokens_read in windows or tokens_read < len(question.transcript.split())
