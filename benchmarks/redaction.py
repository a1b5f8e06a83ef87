"""How much of what is personal leaves a case, and whether real cases still fail for the same reason.

python -m benchmarks.redaction. The conversations in `data/` are model-written and model-labelled,
and the rules were not tuned to them. Each is redacted alone, as in a store of one conversation.
"""

import json
import os
import re
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

from evaltap import Exchange, checks, escapes, grade
from evaltap.conversation import each_turn
from evaltap.formats.chat import read_messages
from evaltap_service.base.config.settings import RedactionSettings
from evaltap_service.redaction.agent_words import texts_of
from evaltap_service.redaction.redactor import Redactor

TITLES = {"mr", "mrs", "ms", "dr", "dr.", "mme", "frau", "herr", "de", "del", "van", "von", "der"}
CHECKS = [
    checks.no_tool_errors("^Error"),
    checks.max_steps(3),
    checks.no_personal_data(),
    checks.excludes("unfortunately"),
    checks.forbidden_tools("transfer_to_human_agents"),
]


@dataclass
class Score:
    good: int = 0
    total: int = 0

    @property
    def share(self) -> float:
        return self.good / self.total

    def add(self, is_good: bool) -> None:
        self.good += is_good
        self.total += 1


def exchange_of(logged: list[dict]) -> Exchange:
    messages = read_messages(logged)
    system = next((m.content for m in messages if m.role == "system"), None)
    said = [m for m in messages if m.role != "system"]
    last = max(at for at, message in enumerate(said) if message.role == "user")
    return Exchange(system=system, history=said[:last], messages=said[last:])


def is_gone(value: str, kind: str, text: str) -> bool:
    """A name counts only if each of its words is gone, and an address only if its longest is."""
    words = [word for word in re.split(r"[\s・,-]+", value) if word.lower() not in TITLES]
    parts = {"name": [w for w in words if w[1:]], "address": [max(words, key=len)]}.get(kind, [])
    if kind == "address" and re.fullmatch("(?i)avenida|avenue|boulevard|impasse|street", parts[0]):
        parts = []
    return not any(
        re.search(rf"(?<![a-zA-Z\d]){re.escape(part)}(?![a-zA-Z\d])", text)
        for part in (value, *parts)
    )


def scores(path: Path) -> dict[str, Score]:
    found: dict[str, Score] = defaultdict(Score)
    for conversation in map(json.loads, path.read_text("utf-8").splitlines()):
        x = Redactor(exchange_of(conversation["messages"]), RedactionSettings(), "s").exchange()
        text = escapes.readable("\n".join([x.system or "", *texts_of(x)]))
        for each in conversation["personal"]:
            for group in ("gone", f"gone in {conversation['language']}", f"gone of {each['kind']}"):
                found[group].add(is_gone(each["value"], each["kind"], text))
        for value in conversation["harmless"]:
            for group in ("harmless", f"harmless in {conversation['language']}"):
                found[group].add(value in text)
    return found


def same_failures(recordings: Path) -> Score:
    """The reason must be the original's with the same stand-ins."""
    score = Score()
    for recording in json.loads(recordings.read_text()):
        for x in each_turn(exchange_of(recording["traj"])):
            if failed := [(c, v) for c in CHECKS if (v := grade(c, x)).outcome == "fail"]:
                redactor = Redactor(x, RedactionSettings(), "s")
                redacted = redactor.exchange()
                score.add(
                    all(
                        (again := grade(check, redacted)).outcome == "fail"
                        and again.reason == redactor.value(verdict.reason)
                        for check, verdict in failed
                    )
                )
    return score


if __name__ == "__main__":
    results = scores(Path(__file__).with_name("data") / "personal_values.jsonl")
    results["real cases that fail alike"] = same_failures(
        Path(os.environ["EVALTAP_TEST_DATA"], "tau-bench-airline.json")
    )
    for name, score in sorted(results.items()):
        print(f"{name:28} {score.share:6.1%} of {score.total}")
