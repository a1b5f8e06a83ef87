"""What the agent under test is given."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from evaltap.golden.replay import NO_DEFAULT, Replay
from evaltap.messages import Message


@dataclass
class Request:
    """A case's inputs, and never its expectations."""

    id: str
    prompt: str
    history: list[Message]
    system: str | None
    inputs: dict[str, Any]
    timestamp: datetime | None
    labels: dict[str, str]
    metadata: dict[str, Any]
    trial: int
    _replay: Replay = field(repr=False)
    tools: list[dict[str, Any]] = field(default_factory=list)
    """The tools' definitions, as the Chat Completions API takes them."""

    @property
    def messages(self) -> list[dict[str, Any]]:
        """The system prompt, the history and the prompt, as the Chat Completions API takes them."""
        system = [Message(role="system", content=self.system)] if self.system else []
        prompt = Message(role="user", content=self.prompt)
        return [message.to_openai() for message in (*system, *self.history, prompt)]

    def replay(self, tool: str, arguments: Any = None, default: Any = NO_DEFAULT) -> Any:
        """What production got from this call, in this turn or else most recently before it.

        A call that was recorded several times gives its results in order, then the last again.
        A result is not replayed if the calls before it that change something now differ.
        """
        return self._replay.answer(tool, arguments, default)
