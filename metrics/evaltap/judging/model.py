"""One request to a judge's model, through litellm. Retrying is the caller's job alone."""

import os
import re
import threading
from collections import defaultdict
from collections.abc import Mapping
from copy import deepcopy
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any

from evaltap.judging import ollama
from evaltap.judging.failures import failed_call, status_of
from evaltap.judging.options import deciding_options, secrets_in
from evaltap.judging.parameters import OptionalParameters
from evaltap.judging.pricing import thinks_unasked
from evaltap.judging.prompt import Question
from evaltap.judging.providers import provider_of
from evaltap.verdict import ModelCall

# Without these, importing litellm fetches files from the network and reads any `.env` it finds.
OFFLINE = {
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS": "True",
    "LITELLM_LOCAL_AUTOROUTER_PRESETS": "True",
    "LITELLM_LOCAL_BLOG_POSTS": "True",
    "LITELLM_LOCAL_POLICY_TEMPLATES": "True",
    "LITELLM_MODE": "PRODUCTION",
    "LITELLM_TELEMETRY_DISABLED": "true",
}

_parameters: dict[tuple[str | None, str | None], OptionalParameters] = defaultdict(
    OptionalParameters
)
_importing = threading.Lock()
_ANSWER_TOKENS, _THINKING_TOKENS = 1000, 9000


class ModelError(Exception):
    def __init__(self, message: str, call: ModelCall) -> None:
        super().__init__(message)
        self.call = call


@dataclass(frozen=True)
class Answer:
    text: str
    cut_off: bool
    call: ModelCall


@dataclass(frozen=True)
class JudgeModel:
    name: str | None = None
    """litellm's name for it, such as `openai/gpt-4o-mini`."""
    api_base: str | None = None
    api_key: str | None = field(default=None, repr=False)
    timeout: float = 60.0
    max_tokens: int | None = None
    max_characters: int = 100_000
    options: Mapping[str, Any] = field(default_factory=dict, repr=False, hash=False)
    """More arguments for litellm, which passes them on to the provider."""

    @property
    def most_output_tokens(self) -> int:
        """Providers count thinking against the limit, and Anthropic's must be above its budget."""
        thinking = self.options.get("thinking")
        budget = int(thinking.get("budget_tokens") or 0) if isinstance(thinking, Mapping) else 0
        if self.max_tokens:
            return self.max_tokens + budget * (self.max_tokens <= budget)
        thinks = thinking or "reasoning_effort" in self.options or thinks_unasked(self.name or "")
        return _ANSWER_TOKENS + (budget or _THINKING_TOKENS * bool(thinks))

    def named(self, name: str | None) -> "JudgeModel":
        """A copy for another model. The address, key and options stay with their provider."""
        if name and self.name and name != self.name and provider_of(name) != provider_of(self.name):
            return replace(self, name=name, api_base=None, api_key=None, options={})
        return replace(self, name=name or self.name)

    def ask(self, question: Question) -> Answer:
        parameters = _parameters[self.name, self.api_base]
        optional, litellm = parameters.to_send(question), load_litellm()
        try:
            response = litellm.completion(**self._as_sent(optional) | self._arguments(question))
            choice = response.choices[0]
        except Exception as error:
            if self._is_ollama() and ollama.says_too_long(error):
                raise ModelError(f"{self.name}: {ollama.TOO_LONG}", ModelCall(0, 0)) from error
            if status_of(error) in (400, 422) and parameters.note_refusal(
                question, optional, str(error)
            ):
                raise ModelError(self._described(error), ModelCall(0, 0, "adjusted")) from error
            raise ModelError(self._described(error), failed_call(error)) from error
        parameters.note_answer(optional)
        usage, call = getattr(response, "usage", None), ModelCall()
        # litellm reports zeros where the provider reported nothing.
        if usage and usage.prompt_tokens:
            call = ModelCall(usage.prompt_tokens, usage.completion_tokens)
            if self._is_ollama() and ollama.was_cut(question, usage.prompt_tokens, self.options):
                raise ModelError(f"{self.name}: {ollama.TOO_LONG}", call)
        return Answer(choice.message.content or "", choice.finish_reason == "length", call)

    def embed(self, texts: list[str]) -> tuple[list[list[float]], int | None]:
        """For a model that gives embeddings instead of answers. With the tokens that it counted."""
        where = {"model": self.name, "api_base": self.api_base, "api_key": self._key()}
        try:
            response = load_litellm().embedding(input=texts, timeout=self.timeout, **where)
        except Exception as error:
            raise ModelError(self._described(error), failed_call(error)) from error
        tokens = response.usage.prompt_tokens if response.usage else None
        return [item["embedding"] for item in response.data], tokens

    def _as_sent(self, optional: dict[str, Any]) -> dict[str, Any]:
        sent = {name: value for name, value in optional.items() if name != "max_tokens"}
        if re.search(r"gemini-[3-9]", self.name or ""):  # Google warns that it then loops
            sent.pop("temperature", None)
        limit = "max_tokens" if "max_tokens" in optional else "max_completion_tokens"
        return sent | {limit: self.most_output_tokens}

    def _arguments(self, question: Question) -> dict[str, Any]:
        # litellm would drop an option that it thinks the model lacks without a word.
        arguments: dict[str, Any] = {"drop_params": not deciding_options(self.options)}
        arguments |= deepcopy(dict(self.options))  # litellm adds to the headers that it is given
        if ollama.is_native(self.name or ""):
            arguments["extra_body"] = arguments.get("extra_body", {}) | ollama.NO_CUTTING
        return arguments | {
            "model": self.name,
            "messages": [
                {"role": "system", "content": question.instructions},
                {"role": "user", "content": question.transcript},
            ],
            "api_base": self.api_base,
            "api_key": self._key(),
            "timeout": self.timeout,
            "max_retries": 0,
        }

    def _is_ollama(self) -> bool:
        return ollama.is_ollama(self.name or "", self.api_base)

    def _key(self) -> str | None:
        # The OpenAI client insists on a key, which a local server has no use for.
        keyless = self.api_base and (self.name or "").startswith("openai/")
        return self.api_key or (os.environ.get("OPENAI_API_KEY", "none") if keyless else None)

    def _described(self, error: Exception) -> str:
        text = str(error)
        keys = [value for name, value in os.environ.items() if name.endswith("_API_KEY")]
        for key in (self.api_key, *keys, *secrets_in(self.options)):
            if key and len(key) >= 8:
                text = text.replace(key, "***")
        words = text.partition("Traceback (most")[0].removeprefix("litellm.").split()
        return f"{self.name}: {' '.join(words)[:400]}"


def load_litellm() -> Any:
    """Import litellm, which takes seconds, on first use and without touching the network."""
    with _importing:
        return _configured_litellm()


@cache
def _configured_litellm() -> Any:
    for name, value in OFFLINE.items():
        os.environ.setdefault(name, value)
    import litellm

    litellm.disable_hf_tokenizer_download = True
    litellm.suppress_debug_info = True
    return litellm
