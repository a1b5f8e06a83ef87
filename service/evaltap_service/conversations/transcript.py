"""A conversation as people read it: its turns, each with its verdicts, and its outcomes."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

from evaltap.exchange import Exchange
from evaltap.verdict import Outcome
from evaltap_service.base.wording import iso
from evaltap_service.conversations.histories import Conversation
from evaltap_service.conversations.turn_tree import Node

MISSING_TEXT = {
    "wanted": "Some of its text was not kept, and will be read again from its source.",
    "gone": "Some of its text was not kept, and is no longer in its source.",
    "unkept": "Some of its text was not kept, as it is not in the sample. Marking it reads it again.",
}


@dataclass(frozen=True)
class TurnVerdict:
    metric: str
    version: str
    outcome: Outcome
    score: float | None
    reason: str = ""


@dataclass(frozen=True)
class Turn:
    key: bytes
    id: str
    time: float
    labels: dict[str, str]
    verdicts: list[TurnVerdict]
    """A verdict for each of today's metrics, in the latest version that graded the turn."""
    conversation: Conversation | None = None
    node: Node | None = None
    """None if its text is not kept."""
    previous: "Node | None" = None
    """The nearest turn before it that has a row."""
    suspected_by: Sequence[str] = ()
    """The judges whose screens guess that it would fail, and which have not graded it."""

    @property
    def exchange(self) -> Exchange | None:
        """With all of its history, which is why it is built anew each time."""
        return self.conversation.exchange(self.node) if self.conversation and self.node else None

    @property
    def whole(self) -> Exchange | None:
        """As a conversation metric would get it."""
        return self.conversation.whole(self.node) if self.conversation and self.node else None

    @cached_property
    def shown(self) -> Exchange | None:
        """For reading the turns in order: with only the history and system prompt that are new."""
        if not (self.conversation and self.node and (x := self.exchange)):
            return None
        before = self.previous
        is_same_system = before is not None and self.node.record.system in (0, before.record.system)
        history = self.conversation.messages_between(before, self.node)
        return x.model_copy(
            update={"history": history, "system": None if is_same_system else x.system}
        )

    @property
    def failed(self) -> list[TurnVerdict]:
        return [verdict for verdict in self.verdicts if verdict.outcome == "fail"]

    def as_json(self) -> dict[str, Any]:
        known = {"id": self.id, "timestamp": iso(self.time), "labels": self.labels}
        text = x.model_dump(mode="json", fallback=str) if (x := self.exchange) else {}
        verdicts = {v.metric: vars(v) for v in self.verdicts}
        return text | known | {"verdicts": verdicts, "suspected_by": list(self.suspected_by)}


@dataclass(frozen=True)
class GivenOutcome:
    name: str
    is_bad: bool
    comment: str
    origin: str

    @property
    def value(self) -> str:
        return "bad" if self.is_bad else "good"


@dataclass(frozen=True)
class KeptConversation:
    key: bytes
    id: str
    is_lone_exchange: bool
    source: str
    turns: list[Turn]
    in_sample: bool = False
    missing: Literal["wanted", "gone", "unkept"] | None = None
    outcomes: list[GivenOutcome] = field(default_factory=list)

    @property
    def readable(self) -> list[Turn]:
        return [turn for turn in self.turns if turn.node]

    @property
    def shown(self) -> list[Exchange]:
        return [turn.shown for turn in self.turns if turn.shown]

    @property
    def opening(self) -> str:
        said = (m for x in self.shown[:1] for m in (*x.history, *x.messages))
        return next((message.content for message in said if message.role == "user"), "")

    @property
    def failed(self) -> list[str]:
        return list(dict.fromkeys(v.metric for turn in self.turns for v in turn.failed))

    @property
    def suspected_by(self) -> list[str]:
        return list(dict.fromkeys(name for turn in self.turns for name in turn.suspected_by))

    @property
    def tools(self) -> list[str]:
        return list(dict.fromkeys(call.name for x in self.shown for call in x.tool_calls))

    def as_json(self) -> dict[str, Any]:
        return {
            "id": self.id,
            "conversation_id": None if self.is_lone_exchange else self.id,
            "key": self.key.hex(),
            "source": self.source,
            "timestamp": iso(self.turns[0].time),
            "turns": len(self.turns),
            "labels": self.turns[0].labels,
            "opening": self.opening[:200],
            "tools": self.tools,
            "failed": self.failed,
            "suspected_by": self.suspected_by,
            "outcomes": {each.name: each.value for each in self.outcomes},
            "comments": {each.name: each.comment for each in self.outcomes if each.comment},
            "in_sample": self.in_sample,
            "missing": self.missing and MISSING_TEXT[self.missing],
        }
