"""Replace personal data and secrets with pseudonyms, alike in prose, arguments and results."""

import re
from collections.abc import Callable, Iterator
from typing import Any

from msgspec.structs import replace

from evaltap import jsontext
from evaltap.errors import EvaltapError, describe_exception
from evaltap.exchange import Exchange
from evaltap.formats.definitions import as_functions
from evaltap.messages import Message
from evaltap.personal_data import find_personal_data
from evaltap_service.base.config.settings import RedactionSettings
from evaltap_service.triage.redaction.occurrences import Occurrences
from evaltap_service.triage.redaction.personal_values import PersonalValues, bare_key, spellings
from evaltap_service.triage.redaction.pseudonyms import Pseudonyms

# Names that are also everyday words are replaced only with their capital, or inside an identifier.
_ALSO_WORDS = frozenset(
    [
        "will",
        "may",
        "mark",
        "bill",
        "grace",
        "hope",
        "page",
        "price",
        "long",
        "young",
        "white",
        "brown",
        "green",
        "gray",
        "black",
        "day",
        "rose",
        "king",
        "chase",
        "pat",
        "rich",
        "sue",
        "art",
        "an",
        "do",
        "he",
        "so",
        "to",
        "no",
        "can",
        "van",
        "case",
        "best",
        "free",
    ]
)


class Redactor:
    """Redacts one exchange, and texts about it such as the reasons for its verdicts."""

    def __init__(
        self,
        x: Exchange,
        settings: RedactionSettings,
        secret: str,
        function: Callable[[str], str] | None = None,
    ) -> None:
        self._x = x
        self._enabled = settings.enabled
        self._function = function
        self._pseudonyms = Pseudonyms(secret)
        self._patterns = settings.patterns
        found = PersonalValues(frozenset(map(bare_key, settings.fields)))
        texts = list(_texts(x))
        found.gather([texts, x.labels, x.metadata])
        found.values.update(value for text in texts for value in self._own_patterns(text))
        self._known = {
            real.lower(): fake
            for day in found.birthdays
            for real, fake in zip(
                spellings(day), spellings(self._pseudonyms.birthday(day)), strict=True
            )
        }
        self._ids = found.ids
        self._kept = _product_names(x)
        self._values = Occurrences(
            [*found.values, *self._known, *found.names, *found.ids, *self._kept]
        )
        self._done: dict[str, str] = {}

    def exchange(self) -> Exchange:
        x = self._x
        if not self._enabled:
            return x
        changed = {
            name: self.value(getattr(x, name))
            for name in ("id", "system", "tools", "labels", "metadata", "error")
        }
        given = {
            name: self.value(getattr(x, name)) for name in x.model_fields_set & {"prompt", "reply"}
        }
        kept = ("conversation_id", "timestamp", "latency_seconds", "usage", "feedback")
        return Exchange(
            history=list(map(self._message, x.history)),
            messages=list(map(self._message, x.messages)),
            **changed,
            **given,
            **{name: getattr(x, name) for name in kept},
        )

    def value(self, value: Any) -> Any:
        """Any JSON value. What holds nothing personal comes back exactly as it was."""
        if not self._enabled:
            return value
        if isinstance(value, dict):
            return {self._text(key): self.value(item) for key, item in value.items()}
        if isinstance(value, list):
            return [self.value(item) for item in value]
        if type(value) is int:
            return int(text) if re.fullmatch(r"-?\d+", text := self._text(str(value))) else text
        if not isinstance(value, str):
            return value
        if isinstance(inner := jsontext.parsed(value), dict | list):
            return value if (redacted := self.value(inner)) == inner else jsontext.dumps(redacted)
        return self._text(value)

    def _message(self, message: Message) -> Message:
        requests = [
            replace(
                each, function=replace(each.function, arguments=self.value(each.function.arguments))
            )
            for each in message.tool_calls
        ]
        name = message.name if message.role == "tool" else self.value(message.name)
        content = self.value(message.content)
        error = self.value(message.error)
        return replace(message, content=content, error=error, name=name, tool_calls=requests)

    def _text(self, text: str) -> str:
        if text not in self._done:
            redacted = self._with_pseudonyms(text)
            self._done[text] = self._with_own_function(redacted) if self._function else redacted
        return self._done[text]

    def _with_pseudonyms(self, text: str) -> str:
        shaped = {found.text: found.kind for found in find_personal_data(text)}
        others = Occurrences([*shaped, *self._own_patterns(text)])
        spans = [*self._values.spans(text), *others.spans(text)]
        parts = list[str]()
        done = 0
        for start, end in sorted(spans, key=lambda span: (span[0], -span[1])):  # the longest first
            if start < done:
                continue
            real = text[start:end]
            around = text[max(0, start - 1) : end + 1]
            if real in shaped:
                fake = self._pseudonyms.shaped(shaped[real], real)
            elif real.lower() in self._kept or (
                real in _ALSO_WORDS and not re.search(r"[_\d]", around)
            ):
                fake = real
            elif prefix := self._ids.get(real.lower()):
                fake = real[:prefix] + self._pseudonyms.text(real[prefix:])
            else:
                fake = self._known.get(real.lower()) or self._pseudonyms.text(real)
            parts += text[done:start], fake
            done = end
        return "".join([*parts, text[done:]])

    def _own_patterns(self, text: str) -> Iterator[str]:
        matches = (match for pattern in self._patterns for match in pattern.finditer(text))
        return filter(None, (match[match.lastindex or 0] for match in matches))

    def _with_own_function(self, text: str) -> str:
        assert self._function
        try:
            result = self._function(text)
        except Exception as error:
            raise EvaltapError(
                f"`redaction.function` raised {describe_exception(error)}"
            ) from error
        if not isinstance(result, str):
            raise EvaltapError(f"`redaction.function` gave {type(result).__name__}, not text")
        return result


def _product_names(x: Exchange) -> set[str]:
    """Lower-case names of tools, models and versions that could be mistaken for ids."""
    names = [call.name for call in x.all_tool_calls]
    names += (tool["function"]["name"] for tool in as_functions(x.tools))
    names += (str(v) for k, v in x.labels.items() if re.search("(model|version|release)$", k))
    return {name.lower() for name in names if re.search(r"[A-Za-z].*\d", name)}


def _texts(x: Exchange) -> Iterator[str]:
    yield from (x.prompt, x.reply, x.system or "", x.error or "")
    for message in x.history + x.messages:
        yield from (message.content, message.error or "")
        yield from (request.function.arguments for request in message.tool_calls)
