"""The one thing that metrics grade, in development and in production."""

from datetime import datetime
from functools import cache, cached_property
from typing import Annotated, Any

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    TypeAdapter,
    model_validator,
    with_config,
)
from typing_extensions import TypedDict

from evaltap import jsontext
from evaltap.messages import Message, ToolCall, messages_for, tool_calls_in
from evaltap.zones import with_zone

Timestamp = Annotated[datetime, AfterValidator(with_zone)]
LabelValue = Annotated[
    str | Annotated[str, BeforeValidator(jsontext.dumps)], Field(union_mode="left_to_right")
]


class Frozen(BaseModel):
    """Every metric sees the same objects, so none may change them."""

    model_config = ConfigDict(frozen=True, coerce_numbers_to_str=True, defer_build=True)


class Usage(Frozen):
    input_tokens: int | None = None
    """All of them, whether or not they came from a cache."""
    output_tokens: int | None = None
    """With the reasoning."""
    cached_tokens: int | None = None
    """The input tokens that were read from the provider's cache."""
    cache_write_tokens: int | None = None
    """The input tokens that were written to it."""


class TurnDetails(Frozen):
    error: str | None = None
    latency_seconds: float | None = None
    usage: Usage | None = None


class ExpectedCall(Frozen):
    model_config = ConfigDict(extra="forbid")

    name: str
    arguments: dict[str, Any] = Field(default_factory=dict)
    """The arguments that identify the action. The call may have others."""


class Expected(Frozen):
    """A case's expectations. Extra keys are kept as attributes, for a team's own metrics."""

    model_config = ConfigDict(extra="allow")

    reply: str | None = None
    """A reference for metrics, not a string to equal."""
    tools: list[str] = Field(default_factory=list)
    called_with: list[ExpectedCall] = Field(default_factory=list)
    forbidden_tools: list[str] = Field(default_factory=list)
    max_steps: int | None = Field(default=None, ge=0)
    attempts_task: bool = False
    """The agent is not silent, and does more than refuse or stall."""


class Exchange(Frozen):
    """One user turn, the tool calls that it caused and the final reply, after some history.

    Give either `messages`, or `prompt`, `tool_calls` and `reply`: the other form is derived.
    """

    model_config = ConfigDict(extra="forbid")

    id: str = ""
    conversation_id: str | None = None
    timestamp: Timestamp | None = None
    labels: dict[str, LabelValue] = Field(default_factory=dict)
    metadata: dict[str, Any] = Field(default_factory=dict)
    system: str | None = None
    tools: list[Any] = Field(default_factory=list)
    """The definitions of the tools on offer, where they were logged, in the provider's shape."""
    prompt: str = ""
    reply: str = ""
    """The final text that the user saw, never reasoning."""
    history: list[Message] = Field(default_factory=list)
    earlier_turns: list[TurnDetails] = Field(default_factory=list)
    """Given to conversation metrics: what `history` cannot say of each earlier turn."""
    messages: list[Message] = Field(default_factory=list)
    """This turn, from the user's message to the reply."""
    tool_calls: list[ToolCall] = Field(default_factory=list)
    latency_seconds: float | None = None
    usage: Usage | None = None
    feedback: float | None = Field(default=None, ge=-1, le=1)
    error: str | None = None
    """Why the turn crashed, was blocked or never finished."""
    omitted: str | None = None
    """What the logger left out, and how to turn it on. Every metric skips such an exchange."""
    history_omitted: str | None = None
    """Why earlier turns are missing from `history`. A metric that needs them skips."""
    expected: Expected | None = None

    @model_validator(mode="after")
    def _derive_the_other_form(self) -> "Exchange":
        return self._with_both_forms()

    @classmethod
    def from_valid(cls, fields: dict[str, Any]) -> "Exchange":
        """An exchange of values that have been validated before, so that a history costs nothing."""
        x = cls.__new__(cls)
        empty: dict[str, Any] = {"labels": {}, "metadata": {}, "tools": [], "earlier_turns": []}
        _set(x, "__dict__", {**_DEFAULTS, **empty, **fields})
        _set(x, "__pydantic_fields_set__", set(fields))
        _set(x, "__pydantic_extra__", None)
        _set(x, "__pydantic_private__", None)
        return x._with_both_forms()

    def _with_both_forms(self) -> "Exchange":
        fields, given, messages = self.__dict__, self.__pydantic_fields_set__, self.messages
        if not messages:
            fields["messages"] = [
                Message(role="user", content=self.prompt),
                *messages_for(self.tool_calls),
                *([Message(role="assistant", content=self.reply)] if self.reply else []),
            ]
            return self
        if "prompt" not in given:
            for message in messages:
                if message.role == "user":
                    fields["prompt"] = message.content
                    break
        if "reply" not in given and messages[-1].role == "assistant":
            fields["reply"] = "" if messages[-1].tool_calls else messages[-1].content
        if "tool_calls" not in given:
            fields["tool_calls"] = tool_calls_in(messages)
        return self

    @cached_property
    def all_tool_calls(self) -> list[ToolCall]:
        """The calls of the conversation so far, in order."""
        return tool_calls_in(self.history) + self.tool_calls

    @cached_property
    def agent_said(self) -> list[str]:
        """Every text that the agent has shown so far, this turn's included."""
        conversation = self.history + self.messages
        return [m.content for m in conversation if m.role == "assistant" and m.content]

    def called(self, name: str) -> bool:
        """Whether this turn called the tool."""
        return any(call.name == name for call in self.tool_calls)


_DEFAULTS = {name: field.default for name, field in Exchange.model_fields.items()}
_set = object.__setattr__


@cache
def details_adapter() -> TypeAdapter[dict[str, Any]]:
    """Validates, writes and reads an exchange's fields but for its messages, as a dict."""
    fields = {
        name: Annotated[field.annotation, None, *field.metadata]
        for name, field in Exchange.model_fields.items()
        if name not in ("history", "messages", "tool_calls")
    }
    details: Any = TypedDict("details", fields, total=False)  # type: ignore[misc]
    strict: Any = with_config(extra="forbid", coerce_numbers_to_str=True)(details)
    return TypeAdapter(strict)
