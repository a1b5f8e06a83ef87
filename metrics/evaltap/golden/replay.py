"""Answer an agent's tool calls from what production recorded."""

import copy
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from difflib import SequenceMatcher
from typing import Any, Literal, NamedTuple

from evaltap import jsontext
from evaltap.case import Case
from evaltap.errors import NotRecorded
from evaltap.golden.arguments import spelt
from evaltap.golden.tool_names import is_action, may_change_something
from evaltap.messages import ToolCall, tool_calls_in

NO_DEFAULT: Any = object()
Unrecorded = Literal["undecided", "error", "fail"] | Callable[[str, Any], Any]
"""What a call that was not recorded leads to. A function is given the tool and its arguments."""


class Recording(NamedTuple):
    call: ToolCall
    before: Sequence[ToolCall]
    """The calls that production had made by then."""
    is_of_this_turn: bool


def recordings_of(case: Case, turn: int) -> list[Recording]:
    """The most fitting first: this turn's, the earlier ones from the latest back, then the later."""
    groups = [tool_calls_in(case.history), *(each.recorded_tools for each in case.turns)]
    calls = [call for group in groups for call in group]
    start = sum(map(len, groups[: turn + 1]))
    end = start + len(groups[turn + 1])
    places = (*range(start, end), *reversed(range(start)), *range(end, len(calls)))
    return [Recording(calls[at], calls[:at], start <= at < end) for at in places]


@dataclass
class Replay:
    """Answers tool calls from a case's recordings, during one turn of one trial."""

    case_id: str
    recordings: Sequence[Recording]
    earlier: Sequence[ToolCall] = ()
    """The calls of the history, and of this trial's earlier turns."""
    is_promoted: bool = False
    unrecorded: Unrecorded = "undecided"
    answered: list[ToolCall] = field(default_factory=list)
    missed: list[ToolCall] = field(default_factory=list)

    def answer(self, tool: str, arguments: Any, default: Any) -> Any:
        arguments = {} if arguments is None else copy.deepcopy(jsontext.parsed(arguments))
        asked = ToolCall(tool, arguments)
        valid = [r for r in self.recordings if _key(r.call) == _key(asked) and self._still_holds(r)]
        if recorded := [r.call for r in valid if r.is_of_this_turn] or [r.call for r in valid[:1]]:
            given = sum(any(call is each for each in recorded) for call in self.answered)
            call = recorded[min(given, len(recorded) - 1)]
        elif default is not NO_DEFAULT:
            call = ToolCall(tool, arguments, default)
        else:
            call = ToolCall(tool, arguments, self._in_place_of(asked))
        self.answered.append(call)
        return copy.deepcopy(call.error if call.result is None else call.result)

    def _still_holds(self, recording: Recording) -> bool:
        """A result is of the state that the calls before it had left."""
        call = recording.call

        def may_bear_on_it(other: ToolCall) -> bool:
            if other.error or _key(other) == _key(call) or not may_change_something(other.name):
                return False
            if call.error or _ids(call) & _ids(other):
                return True
            # A person lists calls in any order, so there only those about the same thing count.
            return self.is_promoted and (is_action(other.name) or not (_ids(call) and _ids(other)))

        then, now = recording.before, (*self.earlier, *self.answered)
        return {*map(_key, filter(may_bear_on_it, then))} == {
            *map(_key, filter(may_bear_on_it, now))
        }

    def advice(self, missed: ToolCall) -> str:
        entry = {"name": missed.name, "arguments": missed.arguments, "result": "..."}
        text = f"add {jsontext.dumps(entry)} to `recorded_tools` of the case `{self.case_id}`"
        if any(_key(each.call) == _key(missed) for each in self.recordings):
            return f"{text}, in the agent's order; its recorded result followed other changes"
        if nearest := self._nearest(missed):
            text += f"; the nearest that it has is {nearest.name} {spelt(nearest.arguments)}"
        return text

    def _in_place_of(self, call: ToolCall) -> Any:
        if callable(self.unrecorded):
            return self.unrecorded(call.name, copy.deepcopy(call.arguments))
        self.missed.append(call)
        if self.unrecorded != "error":
            raise NotRecorded(self.advice(call))
        # Not marked as the tool's failure, which a metric would hold against the agent.
        return {"error": f"{call.name} has no result for these arguments"}

    def _nearest(self, missed: ToolCall) -> ToolCall | None:
        def likeness(call: ToolCall) -> tuple[bool, float]:
            ours, theirs = (f"{c.name} {spelt(c.arguments)}"[:500] for c in (missed, call))
            return call.name == missed.name, SequenceMatcher(None, ours, theirs).ratio()

        return max((each.call for each in self.recordings), key=likeness, default=None)


def _key(call: ToolCall) -> tuple[str, str]:
    return call.name, spelt(call.arguments)


def _ids(call: ToolCall) -> set[str]:
    values = call.arguments.values() if isinstance(call.arguments, dict) else [call.arguments]
    return {spelt(value) for value in values if type(value) in (str, int)}
