"""Tell the agent's words from one customer's, by where else they occur."""

import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from evaltap import escapes, jsontext
from evaltap.exchange import Exchange
from evaltap_service.conversations import kept_conversations
from evaltap_service.conversations.shelf import shelf_in
from evaltap_service.db.queries import Connection
from evaltap_service.project import Project
from evaltap_service.record.slices import known_values
from evaltap_service.redaction.cues import OF_A_CUSTOMER
from evaltap_service.redaction.lexicon import UNSPACED
from evaltap_service.redaction.personal_labels import personal_labels

_COMPARED = 100
_MANY = 5
"""A word is the agent's once so many other customers' conversations have it."""
_SAME_PROMPT, _NEARLY_ALL = 3, 0.95

_TOKEN = re.compile(rf"[^\W_{UNSPACED}]+")
_SENTENCE = re.compile(r"(?:[^\n.!?。]|[.!?](?![ \n]))+")
_LABELLED_LINE = re.compile(r"""\W*[\w "'-]{1,30}[:=\uff1a]""")


class Corpus:
    """A text in which to look values up."""

    def __init__(self, text: str) -> None:
        self._text = text.casefold()
        self._tokens = frozenset(_TOKEN.findall(self._text))

    def __contains__(self, value: str) -> bool:
        value = value.casefold()
        return self._tokens.issuperset(_TOKEN.findall(value)) and (
            value in self._tokens or value in self._text
        )


@dataclass
class OtherConversation:
    last: Exchange

    @cached_property
    def words(self) -> Corpus:
        return Corpus(escapes.readable("\n".join(texts_of(self.last))))

    def is_first_said_by_the_agent(self, value: str) -> bool:
        """What a user or a tool brings up may be one busy customer's, however often it comes."""
        return value in self.words and next(
            (is_its for is_its, said in self._parts if value in said), False
        )

    @cached_property
    def _parts(self) -> list[tuple[bool, Corpus]]:
        messages = self.last.history + self.last.messages
        return [(m.role == "assistant", Corpus(escapes.readable(m.content))) for m in messages]


@dataclass
class Surroundings:
    """What a conversation is compared with. It may be nothing."""

    code: str = ""
    """The team's metrics, which are in git already."""
    conversations: Sequence[OtherConversation] = field(default_factory=list)
    personal_labels: Collection[str] = ()
    """The labels that the series withhold. One exchange's value may be too little to tell them by."""


def surroundings_in(project: Project, connection: Connection) -> Surroundings:
    sample = kept_conversations.latest_sampled(connection, project.source_names(), _COMPARED)
    lasts = (each.last_exchange() for each in shelf_in(connection).each_whole(sample))
    others = [OtherConversation(x) for x in lasts if x]
    withheld = {
        label
        for source in project.source_names()
        for label in personal_labels(known_values(connection, [source]))
    }
    return Surroundings(project.source_of_metrics(), others, withheld)


class AgentWords:
    def __init__(self, x: Exchange, surroundings: Surroundings) -> None:
        own = x.conversation_id or x.id
        self._others = [
            each
            for each in surroundings.conversations
            if (each.last.conversation_id or each.last.id) != own
        ]
        self.personalised: list[str] = []
        """The sentences of the system prompt that are about this customer."""
        standing = [surroundings.code, jsontext.dumps(x.tools), *(c.name for c in x.all_tool_calls)]
        for sentence, is_standing in self._sentences(x.system or ""):
            (standing if is_standing else self.personalised).append(sentence)
        self.own = Corpus("\n".join(standing))
        self._personalised = Corpus("\n".join(self.personalised))

    def leave_out_conversations_with(self, values: Iterable[str]) -> None:
        """A customer who comes back often must not make their own details look common."""
        values = list(values)
        theirs = [[value in each.words for value in values] for each in self._others]
        # What nearly all have is the agent's, such as the number that it tells people to call.
        is_telling = [
            2 * sum(column) < len(theirs) or len(theirs) < 4 * _MANY
            for column in zip(*theirs, strict=True)
        ]
        self._others = [
            each
            for each, has in zip(self._others, theirs, strict=True)
            if not any(map(bool.__and__, has, is_telling))
        ]

    def is_common(self, value: str) -> bool:
        return self._conversations_with(value) >= _MANY

    def says_in_most(self, value: str) -> bool:
        enough = max(2 * _MANY, len(self._others) / 2)
        if value in self._personalised or self._conversations_with(value) < enough:
            return False
        return sum(each.is_first_said_by_the_agent(value) for each in self._others) >= enough

    def _conversations_with(self, value: str) -> int:
        return sum(value in each.words for each in self._others)

    def _sentences(self, system: str) -> Iterator[tuple[str, bool]]:
        """Each with whether every customer gets it."""
        sentences = _SENTENCE.findall(system)
        prompts = [each.last.system for each in self._others if each.last.system]
        alike = [prompt for prompt in prompts if any(each in prompt for each in sentences)]
        # One busy customer may have most of the conversations, so most is not enough.
        enough = max(min(_SAME_PROMPT, len(prompts)), _NEARLY_ALL * len(alike))
        is_of_the_customer = False
        for sentence in sentences:
            is_of_the_customer = bool(
                OF_A_CUSTOMER.search(sentence)
                or (is_of_the_customer and _LABELLED_LINE.match(sentence))
            )
            is_shared = sum(sentence in prompt for prompt in alike) >= enough
            yield sentence, is_shared and not is_of_the_customer


def texts_of(x: Exchange) -> Iterator[str]:
    """All but the system prompt."""
    for message in x.history + x.messages:
        yield from filter(None, (message.content, message.error))
        yield from (request.function.arguments for request in message.tool_calls)
    yield from (x.prompt, x.reply, x.error or "")
