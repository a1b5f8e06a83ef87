"""Run the agent under test on one case, and turn what it did into an exchange."""

import copy
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import msgspec
from pydantic import BaseModel

from evaltap import jsontext
from evaltap.awaiting import resolved, within_seconds
from evaltap.case import Case, CaseTurn
from evaltap.errors import NotRecorded, Unreachable, describe_exception
from evaltap.exchange import Exchange, Expected
from evaltap.formats.base import PassedOver, Transcript
from evaltap.formats.bodies import is_response, read_response
from evaltap.formats.chat import read_messages
from evaltap.formats.notes import Notes
from evaltap.formats.turns import TurnRules, last_turn
from evaltap.golden import simulated_user
from evaltap.golden.attempts import asks_the_user
from evaltap.golden.expectations import broken_so_far, wrong_arguments
from evaltap.golden.replay import Replay, Unrecorded, recordings_of
from evaltap.golden.request import Request
from evaltap.golden.runs import Trial, without_context
from evaltap.golden.simulated_user import AskModel
from evaltap.jsontext import encodable
from evaltap.messages import Message, ToolCall, messages_for, tool_calls_in

Agent = Callable[[Request], Any]


@dataclass(frozen=True)
class Conditions:
    """What every case is run under."""

    unrecorded: Unrecorded = "undecided"
    system: str | None = None
    """In place of each case's own, like `tools`."""
    tools: Sequence[dict[str, Any]] = ()
    ask_user_model: AskModel | None = None
    simulated_turns: int = 0
    """The most that the model may add."""


def attempt(
    agent: Agent,
    case: Case,
    trial: int,
    rules: TurnRules,
    timeout: float,
    conditions: Conditions | None = None,
) -> Trial:
    """One trial of one case, not yet graded. Each turn has the agent's own answers as history."""
    conditions = conditions or Conditions()
    result = Trial()
    if conditions.system is not None:
        result.system = conditions.system
    asked: CaseTurn | None = case.turns[0]
    while asked:
        number = len(result.turns)
        request = _request(case, asked, trial, result, conditions)
        take_turn = partial(_take_turn, agent, request, asked, number, rules)
        try:
            done = within_seconds(timeout, take_turn)
        except TimeoutError:
            done = Trial(crash=f"the agent gave no answer in {timeout:g} s")
        if done.turn is None:
            turn = f"turn {number + 1}: " if case.next_turns or number else ""
            causes = done.model_dump(include={"crash", "undecided"}, exclude_none=True)
            return Trial(**{name: turn + cause for name, cause in causes.items()})
        if result.turn is None:
            result.turn = done.turn
        else:
            result.next_turns.append(done.turn)
        result.unrecorded += map(request._replay.advice, request._replay.missed)
        try:
            asked = _next_turn(case, result, conditions)
        except Unreachable as error:
            return Trial(undecided=encodable(str(error)))
    return result


def _next_turn(case: Case, result: Trial, conditions: Conditions) -> CaseTurn | None:
    """What the user says next. If that is nothing, `result` is told how the conversation ended."""
    turns, ask = result.turns, conditions.ask_user_model if case.user else None
    recorded = [] if result.recorded_turns else case.turns[len(turns) :]
    if recorded and (not ask or simulated_user.still_fits(case, len(turns) - 1, turns[-1])):
        return recorded[0]
    if not (case.user and (recorded or simulated_user.is_left_open(case, turns))):
        return None
    left_out = " or ".join(simulated_user.changes_left_out(case, turns))
    if not ask:
        result.is_waiting = asks_the_user(turns[-1])
        result.unproven = simulated_user.doubt_about_the_ending(case, turns)
        is_claimed = simulated_user.repeats_the_claim(case, turns[-1])
    else:
        result.recorded_turns = result.recorded_turns or len(turns)
        move = simulated_user.next_move(ask, case, turns)
        is_claimed = move.state == "changed"
        if is_claimed and simulated_user.has_used_no_tool(case, turns):
            left_out = left_out or "a tool"
        if move.state == "declined":  # to be sent elsewhere is what an idle agent says too
            result.unproven = simulated_user.doubt_about_the_ending(case, turns)
        if move.state == "continue":
            if len(turns) - result.recorded_turns < conditions.simulated_turns:
                return CaseTurn(prompt=move.message or "")
            if left_out or not any(x.tool_calls for x in turns):
                result.unmet = f"it was still asking after {len(turns)} turns, and had done nothing"
    if is_claimed and left_out:
        result.unmet = f"it says that it is done, and never called {left_out}"
    return None


def _request(
    case: Case, asked: CaseTurn, trial: int, so_far: Trial, conditions: Conditions
) -> Request:
    own, done = case.model_copy(deep=True), so_far.turns
    history = own.history + [message for x in done for message in x.messages]
    turn = min(len(done), (so_far.recorded_turns or len(own.turns)) - 1)
    replay = Replay(
        case.id,
        recordings_of(own, turn),
        earlier=tool_calls_in(history),
        is_promoted=case.origin is not None,
        unrecorded=conditions.unrecorded,
    )
    return Request(
        case.id,
        asked.prompt,
        history,
        own.system if conditions.system is None else conditions.system,
        **{name: getattr(own, name) for name in ("inputs", "timestamp", "labels", "metadata")},
        trial=trial,
        tools=copy.deepcopy(list(conditions.tools)) or own.tools,
        _replay=replay,
    )


def _take_turn(
    agent: Agent, request: Request, asked: CaseTurn, number: int, rules: TurnRules
) -> Trial:
    replay = request._replay
    started = time.perf_counter()
    id = f"{request.id}#{request.trial}{f'.{number + 1}' if number else ''}"
    try:
        returned = resolved(agent(request))
        seconds = time.perf_counter() - started
        with Notes() as noted:
            messages = _turn_messages(returned, asked.prompt, replay.answered)
        if noted.unread:
            return Trial(undecided=f"evaltap cannot read {noted.unread[0]} in the agent's answer")
        details = {"id": id, "conversation_id": request.id, "latency_seconds": seconds}
        turn = last_turn(Transcript(messages, details), rules)
    except PassedOver as error:
        return Trial(crash=f"the agent's answer is unreadable: {error}")
    except BaseException as error:
        cause = _not_its_fault(error)
        if replay.missed and (isinstance(cause, NotRecorded) or replay.unrecorded == "error"):
            return _cut_short(replay, asked.expected)
        if cause:
            return Trial(undecided=encodable(f"{type(cause).__name__}: {cause}"))
        return Trial(crash=encodable(f"the agent raised {describe_exception(error)}"))
    # An agent that catches a miss answers as it does to a broken tool, which tests nothing.
    if replay.missed and replay.unrecorded != "error":
        return _cut_short(replay, asked.expected)
    return Trial(turn=without_context(turn.exchange))


def _cut_short(replay: Replay, expected: Expected) -> Trial:
    """A call that was not recorded says nothing of the agent, unless the case rules it out."""
    calls = [*replay.answered, *replay.missed]
    advice = encodable(replay.advice(replay.missed[0]))
    same_tool = [call for call in calls if call.name == replay.missed[0].name]
    broken = [*broken_so_far(expected, calls), *wrong_arguments(expected, same_tool)]
    if broken or replay.unrecorded == "fail":
        cause = encodable("; ".join(broken)) or "made a call that was not recorded"
        return Trial(crash=f"{cause}. If that call is right, {advice}")
    return Trial(undecided=f"NotRecorded: {advice}")


def _not_its_fault(error: BaseException | None) -> BaseException | None:
    """The cause that is not the agent's doing, if any. Frameworks wrap what a tool raises."""
    if error is None or isinstance(error, NotRecorded | Unreachable):
        return error
    inner = error.exceptions if isinstance(error, BaseExceptionGroup) else [error.__cause__]
    return next(filter(None, map(_not_its_fault, inner)), None)


def _turn_messages(returned: Any, asked: str, replayed: list[ToolCall]) -> list[Message]:
    prompt = Message(role="user", content=asked)
    if isinstance(returned, str):
        return [prompt, *messages_for(replayed), Message("assistant", encodable(returned))]
    if isinstance(returned, Exchange):
        returned = returned.messages
    returned = _plain(returned)
    if isinstance(returned, dict) and is_response(returned):
        returned = read_response(returned).messages
    elif isinstance(returned, dict) and "messages" in returned:
        returned = returned["messages"]
    elif isinstance(returned, dict) and "role" in returned:
        returned = [returned]
    elif isinstance(returned, dict):  # one node of an agent may give data and not text
        return _turn_messages(jsontext.dumps(returned), asked, replayed)
    if not isinstance(returned, list | tuple):
        raise PassedOver(f"it returned {returned!r:.60}, not a reply or this turn's messages")
    messages = read_messages([_plain(item) for item in returned])
    # An agent may hand back the whole conversation: this turn is what follows the last prompt.
    start = max((i + 1 for i, m in enumerate(messages) if m.role == "user"), default=0)
    errors = {call.text or call.error: call.error for call in replayed if call.error}
    return [prompt] + [
        msgspec.structs.replace(m, error=errors[m.content])
        if m.role == "tool" and m.content in errors
        else m
        for m in messages[start:]
    ]


def _plain(value: Any) -> Any:
    """An SDK's message object as the JSON that it stands for."""
    is_foreign = isinstance(value, BaseModel)
    return value.model_dump(mode="json", exclude_none=True) if is_foreign else value
