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
from evaltap_service.redaction import cues
from evaltap_service.redaction.agent_words import AgentWords, Corpus, Surroundings, texts_of
from evaltap_service.redaction.ambiguous_names import is_in_a_date
from evaltap_service.redaction.card_expiries import CardExpiries
from evaltap_service.redaction.exchange_ids import hashed_id, is_harmless_id, without_random_parts
from evaltap_service.redaction.lexicon import (
    WORD,
    Lexicon,
    is_given_name,
    is_name,
    is_town,
    without_accents,
)
from evaltap_service.redaction.occurrences import Occurrences
from evaltap_service.redaction.personal_labels import personal_labels
from evaltap_service.redaction.personal_values import PersonalValues, is_field_name
from evaltap_service.redaction.spellings import Spellings, compact, spelt_like
from evaltap_service.redaction.stand_ins import StandIns

_SENTENCE = re.compile(r"\b(?:[^\W\d_]++,? ){6,}")
_MOST_NAMES_JOINED = 12
_REDACTED_FIELDS = ("system", "tools", "metadata", "error")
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
        self._secret, self._stand_ins = secret, StandIns(secret)
        self._occurrences, self._spellings = Occurrences(), Spellings()
        self._makers: dict[str, Callable[[str], str]] = {}
        """By a value in lower case, what makes its stand-in."""
        self._names: set[str] = set()
        self._done: dict[str, str] = {}
        if not settings.enabled:
            return
        surroundings = surroundings or Surroundings()
        self._agent = AgentWords(x, surroundings)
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
        today = (x.timestamp or clock.utcnow()).date()
        self._expiries = CardExpiries(today, self._stand_ins.months_to_move())
        self._found = found = PersonalValues(self._lexicon, today.year, settings.fields)
        self._personal_labels = {*personal_labels(x.labels.items()), *surroundings.personal_labels}
        for label in self._personal_labels.intersection(x.labels):
            found.gather_person(x.labels[label])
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
            id=self._id(),
            labels={self._key(name): self._label(name, value) for name, value in x.labels.items()},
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

    def _id(self) -> str:
        id = self._x.id
        rest = without_random_parts(id)
        is_listed = any(pattern.search(id) for pattern in self._settings.patterns)
        is_kept = is_harmless_id(id, self._lexicon) and not is_listed and self._text(rest) == rest
        return id if is_kept else hashed_id(id, self._secret)

    def _label(self, name: str, value: str) -> str:
        """A personal label's value goes even if it is a word that must stay in the messages."""
        redacted: str = self._replaced(value)
        is_left = name in self._personal_labels and redacted == value
        return self._stand_ins.text(value) if is_left else redacted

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
            self._replace([value], maker, has_a_shape=True)
            self._replace_as_written(quote(value), quote(maker(value)))
        for value in not_the_agents(found.dates):
            fake = stand_ins.date(found.dates[value], found.dates.values())
            self._replace_as_written(value, fake)
        for value, birthday in found.birthdays().items():
            self._replace_as_written(value, stand_ins.date(birthday, found.dates.values()))
        for value, expiry in found.expiries.items():
            self._replace_as_written(value, self._expiries.moved(expiry))
        self._replace(found.birth_years, lambda year: str(int(year) - 1))
        self._replace(not_the_agents(found.secrets), stand_ins.text)
        addresses = not_the_agents(found.addresses)
        self._replace(
            (a for a in addresses if not (is_town(a) and agent.is_common(a))), stand_ins.address
        )
        harmless_codes = set(map(compact, filter(_has_letters, found.harmless)))
        numbers = (value for value in not_the_agents(found.numbers) if value not in harmless)
        self._replace((n for n in numbers if compact(n) not in harmless_codes), stand_ins.number)
        self._replace(
            not_the_agents({*found.names, *map(without_accents, found.names)}), stand_ins.text
        )
        names = [name for name in sorted(found.names) if name.lower() in self._makers]
        self._names = {name.lower() for name in names}
        for first, last in permutations(names[:_MOST_NAMES_JOINED], 2):
            joined = stand_ins.text(first) + stand_ins.text(last)
            self._add_maker(first + last, partial(spelt_like, joined))
        rare = (word for word in not_the_agents(found.rare_words) if word not in harmless)
        self._replace((word for word in rare if not agent.is_common(word)), stand_ins.text)

    def _replace(
        self, values: Iterable[str], maker: Callable[[str], str], *, has_a_shape: bool = False
    ) -> None:
        for value in values:
            if value.lower() not in self._makers:
                self._add_maker(value, maker)
                is_a_code = any(map(str.isdecimal, value)) or (
                    value.isupper() and not self._lexicon.commonness(value)
                )
                self._spellings.add(value, maker, is_a_code=is_a_code, has_a_shape=has_a_shape)

    def _replace_as_written(self, value: str, fake: str) -> None:
        self._add_maker(value, lambda _: fake)

    def _add_maker(self, value: str, maker: Callable[[str], str]) -> None:
        if value.lower() not in self._makers:
            self._makers[value.lower()] = maker
            self._occurrences.add(value)
            self._done.clear()

    def _replaced(self, value: Any) -> Any:
        if isinstance(value, dict):
            redacted = {self._key(key): self._replaced(item) for key, item in value.items()}
            return redacted | self._expiries.moved_fields(value)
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
        spans = {*self._occurrences.spans(text), *self._spellings.spans(text)}
        longest_first = sorted(spans, key=lambda span: (span[0], -span[1]))
        for start, end in longest_first:
            if end <= done or self._is_a_plain_word(text, start, end):
                continue
            # Of a value that overlaps the one before, the rest must go too.
            fake = (
                self._stand_ins.text(text[done:end])
                if start < done
                else self._stand_in(text[start:end])
            )
            parts += text[done:start], fake
            done = end
        return "".join([*parts, text[done:]])

    def _stand_in(self, real: str) -> str:
        maker = self._makers.get(real.lower(), self._stand_ins.text)
        return self._spellings.stand_in(real) or maker(real)

    def _is_a_plain_word(self, text: str, start: int, end: int) -> bool:
        """A name such as Will is replaced only with its capital, in a full name or inside an identifier."""
        word = text[start:end]
        if self._is_beside_a_name(text, start, end):
            return False
        if self._is_a_month_or_a_verb(text, start, end):
            return True
        if not (word.isalpha() and word.islower() and self._lexicon.is_everyday(word)):
            return False
        around = (
            re.search(r"[\w.@+-]*\Z", text[max(0, start - 40) : start]),
            re.match(r"[\w.@+-]*", text[end : end + 40]),
        )
        identifier = " ".join(found[0] for found in around if found)
        has_a_name = any(part in self._makers for part in WORD.findall(identifier.lower()))
        return not (re.search(r"[\d@]", identifier) or has_a_name or word in self._found.secrets)

    def _is_beside_a_name(self, text: str, start: int, end: int) -> bool:
        word = text[start:end]
        before, after = text[max(0, start - 40) : start], text[end : end + 40]
        beside = re.findall(r"(\w+) \Z", before) + re.findall(r"\A (\w+)", after)
        return any(
            each.islower() == word.islower() and each.lower() in self._names and each != word
            for each in beside
        )

    def _is_a_month_or_a_verb(self, text: str, start: int, end: int) -> bool:
        """A customer called May changes neither "May 20" nor "May I"."""
        word, before = text[start:end], text[max(0, start - 12) : start]
        # Jan and Mar are more often people than months, unless a number stands beside them.
        words_before = (
            before if self._lexicon.is_in_any_almanac(word) or re.search(r"\d", before) else ""
        )
        if self._lexicon.is_month(word) and is_in_a_date(words_before, text[end : end + 12]):
            return True
        starts_a_sentence = re.search(r"(?:\A|[.!?] |\n)\Z", before)
        return bool(starts_a_sentence and cues.STARTS_A_QUESTION.match(text, start))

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


def _has_letters(value: str) -> bool:
    """Without any, 582.17 would pass for a spelling of 58217."""
    return any(map(str.isalpha, value))
