"""Cut a conversation's events into turns, along their tree if they have one."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import timedelta
from itertools import pairwise

from evaltap.formats import notes
from evaltap.formats.base import PassedOver, Record, Transcript
from evaltap.formats.details import filled
from evaltap.formats.events.mapping import Event
from evaltap.formats.usage import total_usage
from evaltap.messages import Message

_ONE_PROMPT = timedelta(minutes=5)
"""A person's messages that follow each other this closely, with no answer between, are one."""


@dataclass(eq=False)
class _Turn:
    before: "_Turn | None"
    events: list[Event] = field(default_factory=list)
    has_prompt: bool = False
    is_answered: bool = False

    def add(self, event: Event) -> None:
        self.events.append(event)
        self.has_prompt |= _is_prompt(event)
        is_answer = any(m.role == "assistant" for m in event.messages) or "error" in event.details
        self.is_answered |= self.has_prompt and is_answer

    @property
    def messages(self) -> list[Message]:
        joined: list[Message] = []
        for message in (m for event in self.events for m in event.messages):
            if joined and message.role == joined[-1].role == "user":
                message = Message("user", f"{joined.pop().content}\n{message.content}")
            joined.append(message)
        while joined and joined[-1].role == "system":  # it was meant for the next turn
            joined.pop()
        return joined


def each_turn(events: Sequence[Event], conversation_id: str) -> list[Transcript]:
    """For events that arrive one by one. Only a turn that starts a branch carries its history."""
    turns = _turns_of(events)
    transcripts, previous, stamps = [], None, Counter[str]()
    for number, turn in enumerate(turns, start=1):
        history = [] if turn.before is previous else _history_of(turn)
        transcript = _transcript(turn, history)
        transcript.is_first_turn = turn.before is None and previous is not None
        transcript.details["conversation_id"] = conversation_id
        stamps[stamp := _stamp(turn) or str(number)] += 1
        which = f"#{stamps[stamp]}" if stamps[stamp] > 1 else ""  # turns may begin in one second
        transcript.details.setdefault("id", f"{conversation_id}:{stamp}{which}")
        transcripts.append(transcript)
        previous = turn
    return transcripts


def whole_conversation(events: Sequence[Event], leaf: str) -> list[Transcript]:
    """For a record that has all the events: the branch that ends at `leaf`, or else the latest.

    Each earlier turn that failed comes first, on its own, since a history cannot hold an error.
    """
    turns = _turns_of(events)
    last = next((t for t in turns if leaf and any(e.id == leaf for e in t.events)), turns[-1])
    if others := len(turns) - len(list(_line_to(last))):
        notes.left_out(f"each turn that was edited or regenerated ({others} in all)")
    failed = (t for t in _line_to(last.before) if any("error" in e.details for e in t.events[-1:]))
    transcripts = [_transcript(turn, _history_of(turn)) for turn in (*reversed(list(failed)), last)]
    transcripts[-1].details.pop("id", None)
    return transcripts


def _turns_of(events: Sequence[Event]) -> list[_Turn]:
    turns: list[_Turn] = []
    places: dict[str, tuple[_Turn, int]] = {}
    known = {event.id for event in events}
    turn_of_call: dict[str, _Turn] = {}
    for event in _without_local_commands(list(_parents_first(events))):
        turn = turns[-1] if turns else None
        if event.parent and event.parent in places:
            turn = _up_to(*places[event.parent], event, turns)
        elif event.parent is not None and _is_prompt(event) and event.parent not in known:
            turn = turn if turn and not turn.has_prompt else None  # a root
        if turn is None or (_is_prompt(event) and _is_over(turn, event)):
            turns.append(turn := _Turn(turn))
        if event.response_id and turn_of_call.setdefault(event.response_id, turn) is not turn:
            event.details.pop("usage", None)  # Codex repeats the last count as a turn begins
        turn.add(event)
        places[event.id] = turn, len(turn.events)
    if not (prompted := [turn for turn in turns if turn.has_prompt]):
        raise PassedOver("its events have no message from the user")
    return prompted


def _without_local_commands(events: list[Event]) -> list[Event]:
    """A command that the harness answers itself, such as `/exit`, is no prompt."""
    for event, following in pairwise(each for each in events if each.messages):
        if _starts_with(following, "<local-command-std") and _starts_with(event, "<command-"):
            event.messages = []
    return events


def _starts_with(event: Event, start: str | tuple[str, ...]) -> bool:
    return any(message.content.startswith(start) for message in event.messages)


def _parents_first(events: Sequence[Event]) -> Iterator[Event]:
    unseen = {event.id for event in events if event.id}
    waiting: dict[str, list[Event]] = {}
    for event in events:
        if event.parent in unseen and event.parent != event.id:
            waiting.setdefault(event.parent or "", []).append(event)
            continue
        ready = [event]
        for each in ready:
            unseen.discard(each.id)
            ready += waiting.pop(each.id, ())
        yield from ready
    yield from (event for circle in waiting.values() for event in circle)


def _up_to(turn: _Turn, count: int, child: Event, turns: list[_Turn]) -> _Turn:
    """The turn that a child of its event number `count` goes on. A second reply makes a branch."""
    later = [message for event in turn.events[count:] for message in event.messages]
    earlier = [message for event in turn.events[:count] for message in event.messages]
    is_reply_to_prompt = bool(earlier) and earlier[-1].role == "user" and not _is_prompt(child)
    if not (is_reply_to_prompt and any(message.role == "assistant" for message in later)):
        return turn  # the results of parallel calls branch too, and are all of one turn
    turns.append(branch := _Turn(turn.before))
    for event in turn.events[:count]:
        branch.add(event)
    return branch


def _is_prompt(event: Event) -> bool:
    return any(message.role == "user" for message in event.messages)


def _is_over(turn: _Turn, prompt: Event) -> bool:
    if not turn.has_prompt:
        return False
    then, now = turn.events[-1].details.get("timestamp"), prompt.details.get("timestamp")
    return turn.is_answered or bool(then and now and now - then > _ONE_PROMPT)


def _line_to(turn: _Turn | None) -> Iterator[_Turn]:
    while turn:
        yield turn
        turn = turn.before


def _history_of(turn: _Turn) -> list[Message]:
    return [message for each in reversed(list(_line_to(turn.before))) for message in each.messages]


def _stamp(turn: _Turn) -> str:
    time = next(filter(_is_prompt, turn.events)).details.get("timestamp")
    return f"{time:%Y%m%dT%H%M%S.%f}".rstrip("0").rstrip(".") if time else ""


def _transcript(turn: _Turn, history: list[Message]) -> Transcript:
    prompt = next(filter(_is_prompt, turn.events))
    last = next(e for e in reversed(turn.events) if e.messages or "error" in e.details)
    details: Record = {}
    for event in turn.events:
        labels = details.get("labels", {}) | event.details.get("labels", {})
        details |= event.details | filled(labels=labels)
    began, ended = prompt.details.get("timestamp"), last.details.get("timestamp")
    by_call = {e.response_id or at: e.details.get("usage") for at, e in enumerate(turn.events)}
    of_the_turn = {
        "id": prompt.id,
        "timestamp": began,
        "usage": total_usage(by_call.values()),
        "error": last.details.get("error"),  # a failure that the agent got over is not the turn's
    }
    if _starts_with(last, ("<turn_aborted>", "[Request interrupted by user")):
        of_the_turn["error"] = "the user interrupted the turn"
    if began and ended and ended > began:
        details.setdefault("latency_seconds", (ended - began).total_seconds())
    details = filled(**details | of_the_turn)
    return Transcript(history + turn.messages, details, may_continue=False)
