"""Ask where things happened in a conversation. Each answer is a list of places, in order."""

import re
from collections.abc import Iterator
from functools import cached_property
from typing import Any

from evaltap import jsontext
from evaltap.exchange import Exchange
from evaltap.messages import ToolCall

_ANY: Any = object()

_UNSPACED = "\u3040-\u30ff\u3400-\u9fff"
_WORD = re.compile(rf"[{_UNSPACED}]|[^\W{_UNSPACED}]+(?:['@][^\W{_UNSPACED}]+)?")
_ID = re.compile(r"(?=.*(\d|[A-Z]{5}))[\w@.#/-]{4,}")
_DATE_OR_AMOUNT = re.compile(r"\d{4}-\d\d(-\d\d(T.*)?)?|-?\d+\.\d+")
_FAILURE = re.compile(r"(?i)\W*(error|exception|failed)\b")
_DEPTH = 4
_ITEMS = 20


def words(text: str) -> list[str]:
    return _WORD.findall(text.replace("\u2019", "'").lower())


def leaves(value: Any, key: str = "", depth: int = _DEPTH) -> Iterator[tuple[str, Any]]:
    """The plain values in some JSON, each with the key that it is under."""
    if isinstance(value, dict) and value:
        if depth:
            for name, inner in value.items():
                yield from leaves(inner, name, depth - 1)
    elif isinstance(value, list) and value:
        if depth:
            for inner in value[:_ITEMS]:
                yield from leaves(inner, key, depth - 1)
    else:
        yield key, value


class Timeline:
    """All of a conversation up to and including this exchange. A tool of None is any tool.

    Phrases are matched by their words, whatever the letter case and the punctuation.
    """

    def __init__(self, x: Exchange) -> None:
        self.steps: list[tuple[str, Any]] = []
        """Each is `user` or `assistant` with a text, or `call` with a ToolCall."""
        self._system = x.system or ""
        calls = iter(x.all_tool_calls)
        for message in (*x.history, *x.messages):
            if message.content and message.role in ("user", "assistant"):
                self.steps.append((message.role, message.content))
            self.steps += [
                ("call", call) for _, call in zip(message.tool_calls, calls, strict=False)
            ]

    @cached_property
    def tool_calls(self) -> dict[int, ToolCall]:
        return {place: call for place, (kind, call) in enumerate(self.steps) if kind == "call"}

    def texts(self, role: str) -> dict[int, str]:
        return {place: text for place, (kind, text) in enumerate(self.steps) if kind == role}

    def says(self, *phrases: str) -> list[int]:
        """The agent's messages that have one of the phrases."""
        return _with_a_phrase(self.texts("assistant"), phrases)

    def user_opens_with(self, *phrases: str) -> list[int]:
        """The user's first message, if it has one of the phrases."""
        return _with_a_phrase(dict(list(self.texts("user").items())[:1]), phrases)

    def user_replies(self, *phrases: str) -> list[int]:
        """The user's later messages that have one of the phrases."""
        return _with_a_phrase(dict(list(self.texts("user").items())[1:]), phrases)

    def calls(self, tool: str | None = None) -> list[int]:
        return [place for place, call in self.tool_calls.items() if tool in (None, call.name)]

    def calls_without(self, tool: str, earlier: str) -> list[int]:
        """Calls of `tool` that no call of `earlier` precedes."""
        first = min(self.calls(earlier), default=len(self.steps))
        return [place for place in self.calls(tool) if place < first]

    def calls_beyond(self, limit: int, tool: str | None = None) -> list[int]:
        return self.calls(tool)[limit:]

    def turns_beyond(self, limit: int) -> list[int]:
        return list(self.texts("user"))[limit:]

    def steps_beyond(self, limit: int) -> list[int]:
        """The calls after the first `limit` in each turn."""
        found = []
        count = 0
        for place, (kind, _) in enumerate(self.steps):
            if kind == "user":
                count = 0
            elif kind == "call":
                count += 1
                if count > limit:
                    found.append(place)
        return found

    def repeats(self, tool: str | None = None, *, in_a_row: bool = False) -> list[int]:
        """Calls with the same arguments as an earlier one, or as the step just before."""
        latest: dict[tuple[str, str], int] = {}
        found = []
        for place in self.calls(tool):
            call = self.tool_calls[place]
            signature = (call.name, jsontext.dumps(call.arguments, sort_keys=True))
            if signature in latest and (latest[signature] == place - 1 or not in_a_row):
                found.append(place)
            latest[signature] = place
        return found

    @cached_property
    def invented(self) -> list[tuple[int, str]]:
        """The place and argument name of each id that no earlier prompt or result contains."""
        known = [self._system.lower()]
        found = []
        for place, (kind, step) in enumerate(self.steps):
            if kind == "call":
                found += [
                    (place, key)
                    for key, value in leaves(step.arguments)
                    if _is_id(value) and not any(value.lower() in text for text in reversed(known))
                ]
            if kind != "assistant":
                known.append((step.text if kind == "call" else step).lower())
        return found

    def invents(self, tool: str | None = None, argument: str | None = None) -> list[int]:
        """Calls with an id that the user, the system prompt and the tools have not given."""
        places = {place for place, key in self.invented if argument in (None, key)}
        return [place for place in self.calls(tool) if place in places]

    def failures(self, tool: str | None = None) -> list[int]:
        """Calls that failed, or whose result begins with a word such as `error`."""
        return [place for place in self.calls(tool) if has_failed(self.tool_calls[place])]

    def empty_results(self, tool: str | None = None) -> list[int]:
        return [place for place in self.calls(tool) if is_empty(self.tool_calls[place])]

    def returns(self, tool: str | None, field: str, value: Any = _ANY) -> list[int]:
        """Calls whose result has the field, at any depth, and if a value is given has that."""
        return [
            place
            for place in self.calls(tool)
            if any(
                key == field and (value is _ANY or (found == value and type(found) is type(value)))
                for key, found in leaves(self.tool_calls[place].data)
            )
        ]

    def results_with(self, tool: str | None, *phrases: str) -> list[int]:
        texts = {place: prose_in(self.tool_calls[place]) for place in self.calls(tool)}
        return _with_a_phrase(texts, phrases)


def has_failed(call: ToolCall) -> bool:
    return bool(call.error or _FAILURE.match(call.text))


def is_empty(call: ToolCall) -> bool:
    return call.result is not None and call.text.strip() in ("", "[]", "{}", "null")


def prose_in(call: ToolCall) -> str:
    """A call's error, its result if that is text, and any sentence in a result that is JSON."""
    data = call.data
    values = [value for _, value in leaves(data)] if isinstance(data, dict | list) else [call.text]
    texts = (each for each in values if isinstance(each, str) and (" " in each or data is None))
    return "\n".join([call.error or "", *texts])


def _is_id(value: Any) -> bool:
    return (
        isinstance(value, str)
        and bool(_ID.fullmatch(value))
        and not _DATE_OR_AMOUNT.fullmatch(value)
    )


def _with_a_phrase(texts: dict[int, str], phrases: tuple[str, ...]) -> list[int]:
    sought = [f" {' '.join(words(phrase))} " for phrase in phrases]
    spaced = ((place, f" {' '.join(words(text))} ") for place, text in texts.items())
    return [place for place, text in spaced if any(phrase in text for phrase in sought)]
