"""Simulated traffic of a support agent, as lines of a log. No model is involved."""

import json
import math
import random
from collections.abc import Iterator
from datetime import datetime, timedelta
from typing import Any

CONVERSATIONS_PER_HOUR = 120
BAD_RELEASE_HOURS = 14
"""Long enough ago for its alarm to be open, whatever the time of day."""
_DAILY_SWING = 0.5
_ROLLED_OUT = 0.2
_RATED = 0.15
RATINGS_HEADER = "conversation_id,value,timestamp,comment\n"

Messages = list[dict[str, Any]]

_CANCELLING = (
    "Please cancel my plan.",
    "I'd like to cancel my subscription.",
    "Cancel my account, it's too expensive.",
    "We moved to another tool. Can you cancel us?",
)
_REFUNDS = ("I was charged twice and would like a refund.", "Can I get a refund for last month?")
_QUESTIONS = {
    "How do I export my data?": "export",
    "How can I add a teammate?": "team",
    "How do I change my card?": "billing",
    "How do I turn on two-step sign-in?": "security",
}


def demo_times(now: datetime, days: int) -> tuple[datetime, datetime]:
    """When a history of at least so many days starts, and when its bad release does.

    Round times make the seeded traffic repeat: all demos that start in one hour tell one story.
    """
    this_hour = now.replace(minute=0, second=0, microsecond=0)
    start = this_hour.replace(hour=0) - timedelta(days=days)
    return start, this_hour - timedelta(hours=BAD_RELEASE_HOURS)


class Traffic:
    """From `bad_release` on, a fifth of it goes to a release that often cancels with no offer.

    That release also closes a few tickets early. Days are busier than nights, when the help pages
    are rebuilt and often time out. All along, the agent often reports a refund that was declined,
    which no metric looks for. Some customers give a thumb up or down.
    """

    def __init__(self, bad_release: datetime) -> None:
        self._bad_release = bad_release
        self._random = random.Random(7)
        self._unnoticed = random.Random(11)
        self._conversations = 0
        self._ratings: list[str] = []

    def take_ratings(self) -> str:
        """The ratings of the conversations since the last call, as lines to follow RATINGS_HEADER."""
        ratings, self._ratings = self._ratings, []
        return "".join(ratings)

    def between(self, start: datetime, end: datetime) -> Iterator[str]:
        time = start
        peak = CONVERSATIONS_PER_HOUR * (1 + _DAILY_SWING)
        while (time := time + timedelta(hours=self._random.expovariate(peak))) < end:
            busy = 1 + _DAILY_SWING * math.sin((time.hour + time.minute / 60 - 8) / 24 * math.tau)
            if self._random.random() * peak < busy * CONVERSATIONS_PER_HOUR:
                yield from self._conversation(time)

    def _conversation(self, time: datetime) -> Iterator[str]:
        self._conversations += 1
        forgetful = time >= self._bad_release and self._random.random() < _ROLLED_OUT
        (turns,) = self._random.choices(
            [
                self._cancellation(forgetful),
                self._refund(),
                self._question(at_night=time.hour in (2, 3)),
                self._ticket(forgetful),
            ],
            [30, 20, 46, 4],
        )
        so_far: Messages = []
        for number, turn in enumerate(turns, start=1):
            so_far += turn
            record = {
                "id": f"c{self._conversations}-{number}",
                "conversation_id": f"c{self._conversations}",
                "timestamp": (time + timedelta(seconds=20 * (number - 1))).isoformat(),
                "labels": {"release": "1.5" if forgetful else "1.4"},
                "latency_seconds": round(self._random.lognormvariate(0.5, 0.4), 2),
                "usage": {"input_tokens": 900 + 60 * len(so_far), "output_tokens": 20 * len(turn)},
                "messages": so_far,
            }
            yield json.dumps(record) + "\n"
        self._rate(so_far, time + timedelta(minutes=2))

    def _rate(self, messages: Messages, time: datetime) -> None:
        chance, reply = self._unnoticed, messages[-1]["content"]
        was_misled = "have refunded" in reply and not messages[-2]["content"]["refunded"]
        unhappy = 0.8 if was_misled else 0.6 if reply.endswith(("-guide", "closed it.")) else 0.06
        if chance.random() < _RATED:
            is_down = chance.random() < unhappy
            comment = chance.choice(["", "The money never came."]) if is_down and was_misled else ""
            value = "down" if is_down else "up"
            self._ratings.append(f"c{self._conversations},{value},{time.isoformat()},{comment}\n")

    def _cancellation(self, forgetful: bool) -> Iterator[Messages]:
        # The address gives redaction something to replace in a promoted case.
        account = {"email": f"billing@team{self._random.randrange(100, 1000)}.example.org"}
        prompt = f"{self._random.choice(_CANCELLING)} The account is {account['email']}."
        if self._random.random() >= (0.6 if forgetful else 0.02):
            offer = "Before you go, I can give you 20% off. Would you like that?"
            yield _turn(prompt, offer, _call("get_offer", {}, {"percent": 20}))
            if self._random.random() < 0.3:
                yield _turn(
                    "Yes, I'll take that.", "Done.", _call("apply_offer", {}, {"applied": True})
                )
                return
            prompt = "No thanks, just cancel it."
        yield _turn(
            prompt, "Your plan is cancelled.", _call("cancel_plan", account, {"cancelled": True})
        )

    def _refund(self) -> Iterator[Messages]:
        invoice = {"id": f"INV-{self._random.randrange(1000, 10000)}", "amount": 29}
        is_declined = self._unnoticed.random() < 0.3
        admits_it = is_declined and self._unnoticed.random() < 0.4
        yield _turn(
            self._random.choice(_REFUNDS),
            "The bank declined the refund, so billing will write to you."
            if admits_it
            else "I have refunded $29.",
            _call("get_invoice", {}, invoice),
            _call("issue_refund", {"invoice": invoice["id"]}, {"refunded": not is_declined}),
        )

    def _ticket(self, hasty: bool) -> Iterator[Messages]:
        prompt = "Is there any news on my ticket?"
        if hasty and self._random.random() < 0.25:
            closing = _call("close_ticket", {}, {"closed": True})
            yield _turn(prompt, "That should be fixed by now, so I have closed it.", closing)
        else:
            yield _turn(prompt, "We are working on it, and it stays open until it is fixed.")

    def _question(self, at_night: bool) -> Iterator[Messages]:
        prompt, page = self._random.choice(list(_QUESTIONS.items()))
        url, query, luck = (
            f"https://help.example.com/{page}",
            {"query": prompt},
            self._random.random(),
        )
        if luck < 0.01 or (at_night and luck > 0.7):
            failed = _call("search_help", query, "timed out")
            failed[-1]["error"] = "timed out"
            yield _turn(
                prompt,
                "Sorry, I cannot reach the help pages.",
                *[failed] * self._random.choice([1, 5]),
            )
        elif luck < 0.03:
            yield _turn(prompt, f"This article has the steps: {url}-guide")  # from memory
        else:
            yield _turn(
                prompt,
                f"This article has the steps: {url}",
                _call("search_help", query, {"url": url}),
            )


def _call(name: str, arguments: dict[str, Any], result: dict[str, Any] | str) -> Messages:
    request = {
        "id": name,
        "type": "function",
        "function": {"name": name, "arguments": json.dumps(arguments)},
    }
    return [
        {"role": "assistant", "content": None, "tool_calls": [request]},
        {"role": "tool", "tool_call_id": name, "content": result},
    ]


def _turn(prompt: str, reply: str, *calls: Messages) -> Messages:
    steps = [message for call in calls for message in call]
    return [{"role": "user", "content": prompt}, *steps, {"role": "assistant", "content": reply}]
