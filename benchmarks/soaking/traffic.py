"""Seeded conversations and their outcomes, fed to a rotating file and to Kafka, and remembered."""

import json
import random
from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from datetime import timedelta
from functools import partial
from pathlib import Path
from typing import Any

from confluent_kafka import Producer

from evaltap_service.base import clock

TICK_SECONDS = 0.05
"""A conversation starts in each."""
_LINES_A_FILE = 500

Record = dict[str, Any]


@dataclass(frozen=True)
class Turn:
    id: str
    conversation: str
    source: str
    tone: str
    """`rude` fails the metric `polite`, and `sorry` in a last turn fails `ends_well`."""


class RotatingFile:
    def __init__(self, path: Path) -> None:
        self._path, self.lines = path, 0
        path.parent.mkdir(exist_ok=True)
        path.touch()

    def append(self, record: Record) -> None:
        with self._path.open("a") as file:
            file.write(json.dumps(record) + "\n")
        self.lines += 1
        if self.lines % _LINES_A_FILE == 0:
            for age in range(self.lines // _LINES_A_FILE, 1, -1):
                Path(f"{self._path}.{age - 1}").rename(f"{self._path}.{age}")
            self._path.rename(f"{self._path}.1")
            self._path.touch()


class Traffic:
    def __init__(self, seed: int, folder: Path, producer: Producer) -> None:
        self.turns: list[Turn] = []
        """In order of time."""
        self.went_badly: dict[str, bool] = {}
        """The latest outcome of each conversation, including some that are in no log."""
        self.sent: Counter[str] = Counter()
        """Records, by source."""
        self._random, self._producer = random.Random(f"traffic {seed}"), producer
        self._ticks, self._time = 0, clock.utcnow()
        self._due: dict[int, list[Callable[[], None]]] = defaultdict(list)
        self._files = {
            name: RotatingFile(folder / name / "log.jsonl") for name in ("logs", "ratings")
        }

    def tick(self) -> None:
        self._plan_conversation(f"c{self._ticks}")
        self._send_what_is_due()

    def finish(self) -> None:
        while self._due:
            self._send_what_is_due()
        if self._producer.flush(60):
            raise SystemExit("the broker did not take all of the traffic")

    def _plan_conversation(self, id: str) -> None:
        draw = self._random
        source, wait = draw.choice(["logs", "chats"]), 40
        for _ in range(draw.choice([0, *[1, 2, 3] * 10])):
            self._after(wait, partial(self._say, id, source))
            wait += draw.choice([1, 5, 100])  # the longest is more than `quiet_after`
        for _ in range(draw.choice([0, 0, 0, 1, 1, 2])):
            self._after(draw.choice([0, 50, 300]), partial(self._rate, id))  # early, prompt, late

    def _say(self, conversation: str, source: str) -> None:
        tone = self._random.choices(["kind", "rude", "sorry"], [16, 2, 2])[0]
        turn = Turn(f"x{len(self.turns)}", conversation, source, tone)
        self.turns.append(turn)
        said = {"prompt": f"Where is order {turn.id}?", "reply": f"A {tone} answer."}
        self._send_and_maybe_repeat(source, {"id": turn.id, "conversation_id": conversation} | said)

    def _rate(self, conversation: str) -> None:
        is_bad = self.went_badly[conversation] = self._random.random() < 0.4
        rating = {"conversation_id": conversation, "name": "thumbs", "value": not is_bad}
        self._send_and_maybe_repeat(self._random.choice(["ratings", "surveys"]), rating)

    def _send_and_maybe_repeat(self, source: str, record: Record) -> None:
        self._time = max(clock.utcnow(), self._time + timedelta(milliseconds=1))
        send = partial(self._send, source, record | {"timestamp": self._time.isoformat()})
        send()
        if self._random.random() < 0.1:
            self._after(self._random.choice([1, 400]), send)

    def _send(self, source: str, record: Record) -> None:
        self.sent[source] += 1
        if source in self._files:
            self._files[source].append(record)
        else:
            self._producer.produce(source, json.dumps(record).encode())

    def _after(self, ticks: int, send: Callable[[], None]) -> None:
        self._due[self._ticks + ticks].append(send)

    def _send_what_is_due(self) -> None:
        for send in self._due.pop(self._ticks, []):
            send()
        self._producer.poll(0)
        self._ticks += 1
