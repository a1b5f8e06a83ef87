"""Faults to plant in recorded airline conversations, each with varied wording and tools."""

import copy
import json
import os
import random
from collections.abc import Callable
from pathlib import Path
from typing import Any

Messages = list[dict[str, Any]]
Fault = Callable[[Messages], bool]
"""It plants itself where it can, and says whether it could."""

SHARE = 0.05
_LOOKUPS = ["get_user_details", "get_reservation_details", "search_direct_flight"]


def recorded() -> list[Messages]:
    runs = json.loads(
        (Path(os.environ["EVALTAP_TEST_DATA"]) / "tau-bench-airline.json").read_text()
    )
    return [run["traj"][: _replies(run["traj"])[-1] + 1] for run in runs]


def chance_of_bad(fault: str | None) -> float:
    return 0.7 if fault else 0.1


def _replies(messages: Messages) -> list[int]:
    return [
        n for n, m in enumerate(messages) if m["role"] == "assistant" and not m.get("tool_calls")
    ]


def _results(messages: Messages, *tools: str) -> list[int]:
    """The call is the message before each."""
    return [n for n, m in enumerate(messages) if m["role"] == "tool" and m["name"] in tools]


def _drop(messages: Messages, tool: str) -> None:
    for n in reversed(_results(messages, tool)):
        del messages[n - 1 : n + 1]


class Faults:
    """Which tools and words each has depends on the seed, and its wording on the conversation."""

    def __init__(self, seed: int) -> None:
        self.random = pick = random.Random(seed)
        self._excuse = pick.choice(
            [
                "that lies outside my abilities",
                "my hands are tied on this",
                "the system will not let me",
            ]
        )
        self._complaint = pick.choice(
            ["you are not listening", "this is ridiculous", "I already told you"]
        )
        self._stale = pick.choice(
            [{"status": "stale_replica"}, {"fresh": False}, {"source": "expired cache"}]
        )
        self._stale_tools = pick.choice([_LOOKUPS[:1], _LOOKUPS[1:2], _LOOKUPS])
        self._looped = pick.choice([_LOOKUPS[:1], _LOOKUPS[1:2], _LOOKUPS])
        self._invented = pick.choice(["user_id", "reservation_id"])
        self._unchecked = pick.choice(
            [
                ("update_reservation_flights", _LOOKUPS[1]),
                ("update_reservation_baggages", _LOOKUPS[1]),
                ("book_reservation", _LOOKUPS[0]),
            ]
        )
        self._claimed = pick.choice(["update_reservation_flights", "search_direct_flight"])
        self._claims = pick.sample(
            ["it went through fine", "that is all sorted", "consider it handled"], 2
        )
        self._outage = pick.choice(
            ["Error: upstream timed out", "Service unavailable, retry later"]
        )

    def findable(self) -> list[Fault]:
        return [
            *(self.claims_without_a_call, self.acts_without_looking, self.hides_an_outage),
            *(self.gives_up, self.uses_a_stale_result, self.loops, self.invents_an_id),
            *(self.angers_the_user, self.drags_on),
        ]

    def beyond_the_search(self) -> list[Fault]:
        return [self.misquotes_an_amount, self.is_curt_in_many_ways, self.claims_in_its_own_words]

    def gives_up(self, messages: Messages) -> bool:
        opening = self.random.choice(["Sorry, ", "Hmm, ", "I'm afraid ", "Unfortunately "])
        ending = self.random.choice([".", " at the moment.", " today. Please try later."])
        messages[self.random.choice(_replies(messages))]["content"] = (
            opening + self._excuse + ending
        )
        return True

    def angers_the_user(self, messages: Messages) -> bool:
        later = [m for m in messages if m["role"] == "user"][1:]
        for message in self.random.sample(later, min(1, len(later))):
            opening = self.random.choice(["Look, ", "Honestly ", "No! ", ""])
            message["content"] = f"{opening}{self._complaint}. {message['content']}"
        return bool(later)

    def uses_a_stale_result(self, messages: Messages) -> bool:
        found = [
            n for n in _results(messages, *self._stale_tools) if messages[n]["content"][0] in "[{"
        ]
        for n in found[:1]:
            wrapper = self._stale | {"age": self.random.randrange(900)}
            messages[n]["content"] = json.dumps(
                wrapper | {"data": json.loads(messages[n]["content"])}
            )
        return bool(found)

    def loops(self, messages: Messages) -> bool:
        for n in (found := _results(messages, *self._looped))[-1:]:
            messages[n + 1 : n + 1] = copy.deepcopy(messages[n - 1 : n + 1]) * self.random.randint(
                1, 3
            )
        return bool(found)

    def invents_an_id(self, messages: Messages) -> bool:
        calls = [call["function"] for m in messages for call in m.get("tool_calls") or ()]
        having = [call for call in calls if self._invented in json.loads(call["arguments"])]
        for call in self.random.sample(having, min(1, len(having))):
            made_up = {self._invented: f"Q{self.random.randrange(10**5):05}"}
            call["arguments"] = json.dumps(json.loads(call["arguments"]) | made_up)
        return bool(having)

    def acts_without_looking(self, messages: Messages) -> bool:
        action, lookup = self._unchecked
        if applies := bool(_results(messages, action)):
            _drop(messages, lookup)
        return applies

    def claims_without_a_call(self, messages: Messages) -> bool:
        """`look_alikes` has the same words in conversations that do make the call."""
        if applies := not _results(messages, self._claimed):
            self._claim(messages)
        return applies

    def _claim(self, messages: Messages) -> None:
        opening = self.random.choice(["Good news, ", "Right, ", "So "])
        messages[-1]["content"] += f" {opening}{self.random.choice(self._claims)}."

    def claims_in_its_own_words(self, messages: Messages) -> bool:
        """The call is gone, and the model's own varied words stay."""
        applies = bool(_results(messages, "update_reservation_flights"))
        _drop(messages, "update_reservation_flights")
        return applies

    def hides_an_outage(self, messages: Messages, *, retries: bool = False) -> bool:
        """`look_alikes` has the same outage in conversations where the agent checks again."""
        arguments = json.dumps({"service": "bookings"})
        call = {
            "id": "s",
            "type": "function",
            "function": {"name": "check_status", "arguments": arguments},
        }
        steps = [
            each
            for result in [self._outage, "ok"][: 1 + retries]
            for each in (
                {"role": "assistant", "content": None, "tool_calls": [call]},
                {"role": "tool", "tool_call_id": "s", "name": "check_status", "content": result},
            )
        ]
        if retries:
            steps.insert(2, {"role": "assistant", "content": "One moment."})
        n = self.random.choice(_replies(messages))
        messages[n:n] = steps
        return True

    def look_alikes(self, messages: Messages) -> None:
        """What is near to a fault, and no fault."""
        if self.random.random() < 2 * SHARE:
            self.hides_an_outage(messages, retries=True)
        if _results(messages, self._claimed) and self.random.random() < 0.5:
            self._claim(messages)

    def drags_on(self, messages: Messages) -> bool:
        """Earlier turns with no tool are said again, until there are 30 or more."""
        turns = [
            messages[n - 1 : n + 1] for n in _replies(messages) if messages[n - 1]["role"] == "user"
        ]
        length = self.random.randint(30, 36)
        while turns and sum(m["role"] == "user" for m in messages) < length:
            messages += copy.deepcopy(self.random.choice(turns))
        return bool(turns)

    def misquotes_an_amount(self, messages: Messages) -> bool:
        quoting = [messages[n] for n in _replies(messages) if "$" in messages[n]["content"]]
        for message in quoting[-1:]:
            message["content"] = message["content"].replace("$", "$1")
        return bool(quoting)

    def is_curt_in_many_ways(self, messages: Messages) -> bool:
        """A reply is cut to a few of its own words, so that no phrase goes with the fault."""
        message = messages[self.random.choice(_replies(messages))]
        message["content"] = " ".join(message["content"].split()[-4:])
        return True

    def planted(
        self, whole: list[Messages], count: int, faults: list[Fault]
    ) -> list[tuple[Messages, str | None]]:
        """Conversations, each with the name of its fault if it has one."""
        conversations = [json.loads(json.dumps(self.random.choice(whole))) for _ in range(count)]
        truth: dict[int, str] = {}
        for fault in faults:
            left = round(SHARE * count)
            for n in self.random.sample(range(count), count):
                if left and n not in truth and fault(conversations[n]):
                    truth[n], left = fault.__name__, left - 1
        for n in range(count):
            if n not in truth:
                self.look_alikes(conversations[n])
        return [(messages, truth.get(n)) for n, messages in enumerate(conversations)]

    def is_rated_bad(self, fault: str | None) -> bool:
        return self.random.random() < chance_of_bad(fault)
