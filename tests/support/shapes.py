"""Conversations whose verdicts are known, in each shape that a team's own log may have."""

import json

from support.conversation import SYSTEM, at, chat_message, model_calls

# The README's metric, and one whose reason is every prompt that it was shown.
METRICS = """
from evaltap import Verdict, checks, metric

@metric(threshold=0)
def retention_offered(x):
    if not x.called("cancel_plan"):
        return None
    offered = any("% off" in said for said in x.agent_said)
    return Verdict(passed=offered, reason="made an offer" if offered else "made no offer")

@metric(threshold=0)
def seen(x):
    prompts = [m.content for m in x.history + x.messages if m.role == "user"]
    return Verdict(passed=False, reason=" | ".join(prompts))

@metric(scope="conversation", threshold=0)
def ends_cancelled(x):
    return any(call.name == "cancel_plan" for call in x.all_tool_calls)
"""
OFFER = "Stay, and get 20% off."


def said(*texts):
    """Messages, from the user and the agent by turns."""
    return [{"role": ("user", "assistant")[n % 2], "content": t} for n, t in enumerate(texts)]


def turn_of(kind, name):
    """A prompt, its tool calls and the reply."""
    if kind == "cancel":
        return f"cancel {name}", [("cancel_plan", {"plan": name}, {"ok": True})], "Cancelled."
    return f"{kind} {name}", [], OFFER if kind == "offer" else "I see."


def right_verdicts(talks):
    """By the reason that `seen` gives each turn: what `retention_offered` must say of it."""
    right = {}
    for talk in talks:
        for count, (_, calls, _) in enumerate(talk.turns, start=1):
            so_far = talk.turns[:count]
            offered = any(reply == OFFER for *_, reply in so_far)
            outcome = "skip" if not calls else "pass" if offered else "fail"
            right[" | ".join(prompt for prompt, *_ in so_far)] = outcome
    return right


def turns_as_messages(talk):
    turns, done = [], 0
    for _, _, before, said in model_calls(talk):
        if said[0] == "reply":
            turns.append([chat_message(*event) for event in (*before[done:], said)])
            done = len(before) + 1
    return turns


def _records(talk, contents):
    return [
        {"id": f"{talk.id}/{turn}", "conversation_id": talk.id, "timestamp": at(turn).isoformat()}
        | content
        for turn, content in contents
    ]


def flat(talk):
    def calls(logged):
        return [{"name": n, "arguments": a, "result": json.dumps(r)} for n, a, r in logged]

    said = ({"prompt": p, "tool_calls": calls(c), "reply": r} for p, c, r in talk.turns)
    return _records(talk, enumerate(said))


def own_turn(talk):
    return _records(talk, enumerate({"messages": each} for each in turns_as_messages(talk)))


def with_history(talk, window=None, tell=lambda turn: turn):
    turns, system = turns_as_messages(talk), {"role": "system", "content": SYSTEM}
    histories = (turns[:n][-(window or n) :] for n in range(len(turns)))
    messages = (
        [system, *(message for turn in history for message in tell(turn)), *own]
        for history, own in zip(histories, turns, strict=True)
    )
    return _records(talk, enumerate({"messages": each} for each in messages))


def whole(talk):
    return with_history(talk)[-1:]


def sharegpt(talk):
    def said(prompt, calls, reply):
        yield {"from": "human", "value": prompt}
        for name, arguments, result in calls:
            yield {
                "from": "function_call",
                "value": json.dumps({"name": name, "arguments": arguments}),
            }
            yield {"from": "observation", "value": json.dumps(result)}
        yield {"from": "gpt", "value": reply}

    told = [message for turn in talk.turns for message in said(*turn)]
    return _records(talk, [(len(talk.turns) - 1, {"conversations": told})])


def start_and_end(talk):
    halves = []
    for record in flat(talk):
        end = {name: record[name] for name in ("id", "conversation_id", "tool_calls", "reply")}
        start = {
            name: value for name, value in record.items() if name not in ("tool_calls", "reply")
        }
        halves += [start, end | {"timestamp": record["timestamp"]}]
    return halves


SHAPES = {
    "flat": flat,
    "own turn": own_turn,
    "with history": with_history,
    "a window of one turn": lambda talk: with_history(talk, window=1),
    "a history with no tool calls": lambda talk: with_history(talk, tell=lambda t: [t[0], t[-1]]),
    "whole": whole,
    "whole, ending on a farewell": lambda talk: [
        record | {"messages": [*record["messages"], {"role": "user", "content": "Bye"}]}
        for record in whole(talk)
    ],
    "each turn, and then the whole": lambda talk: [
        *own_turn(talk),
        *(record | {"id": f"{talk.id}/all"} for record in whole(talk)[: len(talk.turns) > 1]),
    ],
    "sharegpt": sharegpt,
    "start and end": start_and_end,
}
