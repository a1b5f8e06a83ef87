"""A golden case, whichever kind of file it was read from."""

from typing import Any, Literal

from pydantic import ConfigDict, Field, field_validator, model_validator

from evaltap import escapes, yamltext
from evaltap.exchange import Expected, Frozen, LabelValue, Timestamp
from evaltap.formats.base import PassedOver
from evaltap.formats.chat import read_messages
from evaltap.formats.definitions import as_functions
from evaltap.messages import Message, ToolCall


class FailedMetric(Frozen):
    metric: str
    version: str
    reason: str = ""


class Origin(Frozen):
    """The production exchange that a case was promoted from."""

    source: str
    exchange_id: str
    failed: list[FailedMetric] = Field(default_factory=list)
    reply: str = ""
    """The reply that was given, for the reviewer. It is never the expected one."""
    earlier_replies: list[str] = Field(default_factory=list)
    """The replies to the turns before the last, in a case that has several."""


class CaseTurn(Frozen):
    """What the user says once the agent has answered the turn before."""

    model_config = ConfigDict(extra="forbid")

    prompt: str
    expected: Expected = Field(default_factory=Expected)
    recorded_tools: list[ToolCall] = Field(default_factory=list)


class SimulatedUser(Frozen):
    """Whom a model plays, once the agent says something that the recorded turns do not answer."""

    model_config = ConfigDict(extra="forbid")

    goal: str = Field(min_length=1)
    facts: list[str] = Field(default_factory=list)
    """All that the user knows, besides what has been said."""

    @field_validator("facts", mode="before")
    @classmethod
    def _as_sentences(cls, facts: Any) -> Any:
        if isinstance(facts, dict):
            return [f"{name}: {value}" for name, value in facts.items()]
        return [facts] if isinstance(facts, str) else facts


class Case(Frozen):
    model_config = ConfigDict(extra="forbid")

    id: str
    category: str | None = None
    split: Literal["dev", "holdout"] = "dev"
    status: Literal["active", "known_failing"] = "active"
    prompt: str = ""
    inputs: dict[str, Any] = Field(default_factory=dict)
    expected: Expected = Field(default_factory=Expected)
    user: SimulatedUser | None = None
    origin: Origin | None = None
    timestamp: Timestamp | None = None
    labels: dict[str, LabelValue] = Field(default_factory=dict)
    metadata: dict[str, Any] = Field(default_factory=dict)
    recorded_tools: list[ToolCall] = Field(default_factory=list)
    next_turns: list[CaseTurn] = Field(default_factory=list)
    history: list[Message] = Field(default_factory=list)
    tools: list[dict[str, Any]] = Field(default_factory=list)
    """The tools' definitions, for an agent that is an endpoint."""
    system: str | None = None

    @property
    def turns(self) -> list[CaseTurn]:
        own = CaseTurn(
            prompt=self.prompt, expected=self.expected, recorded_tools=self.recorded_tools
        )
        return [own, *self.next_turns]

    @field_validator("tools")
    @classmethod
    def _any_provider(cls, tools: list[dict[str, Any]]) -> list[dict[str, Any]]:
        tool = next((tool for tool in tools if not list(as_functions([tool]))), None)
        if tool is not None:
            raise ValueError(
                f"{tool!r:.60} is not a tool's definition, with `name` and `parameters`"
            )
        return list(as_functions(tools))

    @field_validator("history", mode="before")
    @classmethod
    def _any_dialect(cls, value: Any) -> list[Message]:
        try:
            return read_messages(value)
        except (PassedOver, KeyError, TypeError, AttributeError) as error:
            raise ValueError(f"these are not messages: {error}") from None

    @model_validator(mode="after")
    def _has_input(self) -> "Case":
        if not self.model_fields_set & {"prompt", "inputs"}:
            raise ValueError("a case needs a `prompt` or `inputs`; add one")
        return self

    def to_yaml(self) -> str:
        data = self.model_dump(mode="json", exclude_defaults=True)
        # These are written even when they are empty, to show a reviewer what can be set.
        shown = self.model_dump(mode="json", include={"split", "status", "prompt", "expected"})
        for rarer in {"called_with", "attempts_task"} - data.get("expected", {}).keys():
            del shown["expected"][rarer]
        return yamltext.dumps(
            {k: (data | shown)[k] for k in Case.model_fields if k in data | shown}
        )


def readable_case(case: Case) -> Case:
    """With letters for the escapes in its JSON texts. That changes its hash, so only a copy or a
    new case may be made so."""
    data = {"prompt": case.prompt} | case.model_dump(mode="json", exclude_defaults=True)
    return case if (plain := escapes.readable(data)) == data else Case.model_validate(plain)
