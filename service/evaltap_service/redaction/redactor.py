"""Replace what is not known to be harmless with stand-ins, alike in prose, arguments and results."""

import re
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from itertools import pairwise, permutations
from typing import Any
from urllib.parse import quote

from msgspec.structs import replace

from evaltap import jsontext
from evaltap.errors import EvaltapError, describe_exception
from evaltap.escapes import readable
from evaltap.exchange import Exchange
from evaltap.messages import Message
from evaltap_service.base import clock
from evaltap_service.base.config.settings import RedactionSettings
from evaltap_service.redaction.agent_words import AgentWords, Corpus, Surroundings, texts_of
from evaltap_service.redaction.lexicon import (
    WORD,
    Lexicon,
    is_given_name,
    is_name,
    is_town,
    without_accents,
)
from evaltap_service.redaction.occurrences import Occurrences
from evaltap_service.redaction.personal_values import PersonalValues, is_field_name
from evaltap_service.redaction.stand_ins import StandIns

_SENTENCE = re.compile(r"\b(?:[^\W\d_]++,? ){6,}")
_MOST_NAMES_JOINED = 12
_REDACTED_FIELDS = ("id", "system", "tools", "labels", "metadata", "error")
_KEPT_FIELDS = ("conversation_id", "timestamp", "latency_seconds", "usage", "feedback")


class Redactor:
    """Redacts one exchange, and texts about it such as the reasons for its verdicts."""

    def __init__(
        self,
        x: Exchange,
        settings: RedactionSettings,
        secret: str,
        surroundings: Surroundings | None = None,
        function: Callable[[str], str] | None = None,
    ) -> None:
        self._x, self._settings, self._function = x, settings, function
        self._stand_ins = StandIns(secret)
        self._occurrences = Occurrences()
        self._makers: dict[str, Callable[[str], str]] = {}
        """By a value in lower case, what makes its stand-in."""
        self._done: dict[str, str] = {}
        if not settings.enabled:
            return
        self._agent = AgentWords(x, surroundings or Surroundings())
        messages = x.history + x.messages
        said = (m.content for m in messages if m.role in ("user", "assistant"))
        replies = (m.content for m in messages if m.role == "assistant")
        told = (
            text
            for m in messages
            if m.role == "tool"
            for text in _SENTENCE.findall(readable(m.content))[:20]
        )
        self._lexicon = Lexicon(dict.fromkeys([x.prompt, x.reply, *said, *told]), replies)
        year = (x.timestamp or clock.utcnow()).year
        self._found = found = PersonalValues(self._lexicon, year, settings.fields)
        speakers = [{"username": m.name} for m in messages if m.role == "user"]
        self._gather([*texts_of(x), *self._agent.personalised, x.labels, x.metadata, speakers])
        self._agent.leave_out_conversations_with([*found.shaped, *found.dates, *found.addresses])
        self._decide()

    def exchange(self) -> Exchange:
        x = self._x
        if not self._settings.enabled:
            return x
        names = (*_REDACTED_FIELDS, *(x.model_fields_set & {"prompt", "reply"}))
        return Exchange(
            history=list(map(self._message, x.history)),
            messages=list(map(self._message, x.messages)),
            **{name: self._replaced(getattr(x, name)) for name in names},
            **{name: getattr(x, name) for name in _KEPT_FIELDS},
        )

    def value(self, value: Any) -> Any:
        """Any JSON value. What holds nothing personal comes back exactly as it was."""
        if not self._settings.enabled:
            return value
        self._gather([value])
        self._decide()
        return self._replaced(value)

    def is_harmless(self, phrases: Sequence[Any]) -> bool:
        """For words that were taken from the exchange, and have lost their capitals."""
        if not self._settings.enabled:
            return True
        words = [WORD.findall(str(phrase).lower()) for phrase in phrases]
        return self.value(phrases) == phrases and not any(
            any(word in self._makers for word in each)
            or any(self._may_be_a_full_name(*pair) for pair in pairwise(each))
            for each in words
        )

    def _may_be_a_full_name(self, first: str, last: str) -> bool:
        is_grammar = any(map(self._lexicon.is_function_word, (first, last)))
        return is_given_name(first) and is_name(last) and not is_grammar

    def _gather(self, values: list[Any]) -> None:
        self._found.gather(values)
        for text in (v if isinstance(v, str) else jsontext.dumps(v) for v in values):
            matches = (m for pattern in self._settings.patterns for m in pattern.finditer(text))
            self._found.listed.update(filter(None, (m[m.lastindex or 0] for m in matches)))

    def _decide(self) -> None:
        """Which of the values that were gathered are the agent's after all. The first rule counts."""
        found, agent, stand_ins = self._found, self._agent, self._stand_ins
        harmless = Corpus("\n".join(found.harmless))

        def not_the_agents(values: Iterable[str]) -> list[str]:
            new = (value for value in sorted(values) if value.lower() not in self._makers)
            return [value for value in new if not (value in agent.own or agent.says_in_most(value))]

        self._replace(found.listed, stand_ins.text)
        for value in not_the_agents(found.shaped):
            maker = partial(stand_ins.shaped, found.shaped[value])
            self._replace([value], maker)
            self._replace([quote(value)], partial(_always, quote(maker(value))))
        for value in not_the_agents(found.dates):
            fake = stand_ins.date(found.dates[value], found.dates.values())
            self._replace([value], partial(_always, fake))
        self._replace(found.birth_years, lambda year: str(int(year) - 1))
        self._replace(not_the_agents(found.secrets), stand_ins.text)
        addresses = not_the_agents(found.addresses)
        self._replace(
            (a for a in addresses if not (is_town(a) and agent.is_common(a))), stand_ins.address
        )
        numbers = (value for value in not_the_agents(found.numbers) if value not in harmless)
        self._replace(numbers, stand_ins.number)
        self._replace(
            not_the_agents({*found.names, *map(without_accents, found.names)}), stand_ins.text
        )
        names = [name for name in sorted(found.names) if name.lower() in self._makers]
        for first, last in permutations(names[:_MOST_NAMES_JOINED], 2):
            joined = (stand_ins.text(first) + stand_ins.text(last)).lower()
            self._replace([first + last], partial(_always, joined))
        rare = (word for word in not_the_agents(found.rare_words) if word not in harmless)
        self._replace((word for word in rare if not agent.is_common(word)), stand_ins.text)

    def _replace(self, values: Iterable[str], maker: Callable[[str], str]) -> None:
        for value in values:
            if value.lower() not in self._makers:
                self._makers[value.lower()] = maker
                self._occurrences.add(value)
                self._done.clear()

    def _replaced(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {self._key(key): self._replaced(item) for key, item in value.items()}
        if isinstance(value, list):
            return [self._replaced(item) for item in value]
        if type(value) in (int, float):
            text = self._text(str(value))
            return type(value)(text) if re.fullmatch(r"-?\d+(\.\d+)?", text) else value
        if not isinstance(value, str):
            return value
        if isinstance(inner := jsontext.parsed(value), dict | list):
            return (
                value if (redacted := self._replaced(inner)) == inner else jsontext.dumps(redacted)
            )
        return self._text(value)

    def _key(self, key: Any) -> Any:
        """A customer called Price or Page changes no field's name."""
        if not isinstance(key, str):
            return self._replaced(key)
        words = WORD.findall(key.lower())
        is_personal = all(w in self._makers and not self._lexicon.is_everyday(w) for w in words)
        return key if is_field_name(key) and not is_personal else self._text(key)

    def _message(self, message: Message) -> Message:
        requests = [
            replace(
                each,
                function=replace(each.function, arguments=self._replaced(each.function.arguments)),
            )
            for each in message.tool_calls
        ]
        name = message.name if message.role == "tool" else self._replaced(message.name)
        content = self._replaced(message.content)
        error = self._replaced(message.error)
        return replace(message, content=content, error=error, name=name, tool_calls=requests)

    def _text(self, text: str) -> str:
        if text not in self._done:
            redacted = self._with_stand_ins(text)
            self._done[text] = self._with_own_function(redacted) if self._function else redacted
        return self._done[text]

    def _with_stand_ins(self, text: str) -> str:
        parts = list[str]()
        done = 0
        longest_first = sorted(self._occurrences.spans(text), key=lambda span: (span[0], -span[1]))
        for start, end in longest_first:
            if end <= done or self._is_a_plain_word(text, start, end):
                continue
            real = text[start:end]
            # Of a value that overlaps the one before, the rest must go too.
            fake = (
                self._stand_ins.text(text[done:end])
                if start < done
                else self._makers[real.lower()](real)
            )
            parts += text[done:start], fake
            done = end
        return "".join([*parts, text[done:]])

    def _is_a_plain_word(self, text: str, start: int, end: int) -> bool:
        """A name such as Will is replaced only with its capital, or inside an identifier."""
        word = text[start:end]
        if not (word.isalpha() and word.islower() and self._lexicon.is_everyday(word)):
            return False
        around = (
            re.search(r"[\w.@+-]*\Z", text[max(0, start - 40) : start]),
            re.match(r"[\w.@+-]*", text[end : end + 40]),
        )
        identifier = " ".join(found[0] for found in around if found)
        has_a_name = any(part in self._makers for part in WORD.findall(identifier.lower()))
        return not (re.search(r"[\d@]", identifier) or has_a_name or word in self._found.secrets)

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


def _always(fake: str, _: str) -> str:
    return fake
