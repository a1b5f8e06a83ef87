"""What evaltap holds, beside a count of what it was fed that uses none of its code."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import Any

import httpx
from confluent_kafka import Consumer

from benchmarks.soaking.reviewer import Reviewer
from benchmarks.soaking.traffic import Traffic, Turn
from support.team import Team

Comparison = tuple[str, Any, Any]
"""What is counted, what it should be, and what it is."""


class SinkReader:
    """Reads as the soak goes on."""

    def __init__(self, consumer: Consumer) -> None:
        self.messages = 0
        self.keys: dict[tuple[str, str], set[bytes | None]] = defaultdict(set)
        self._consumer = consumer
        self._latest: dict[bytes | None, dict[str, Any]] = {}

    def read(self) -> None:
        for message in self._consumer.consume(100_000, 0.1):
            if message.error():
                continue
            line, key = json.loads(message.value() or b""), message.key()
            self.messages += 1
            self.keys[line["exchange_id"], line["metric"]].add(key)
            if line["as_of"] >= self._latest.get(key, line)["as_of"]:
                self._latest[key] = line

    def standing(self) -> dict[tuple[str, str], str]:
        lines = [line for line in self._latest.values() if line["outcome"] != "withdrawn"]
        return {(line["exchange_id"], line["metric"]): line["outcome"] for line in lines}


def differences(
    team: Team, url: str, traffic: Traffic, reviewer: Reviewer, sink: SinkReader
) -> list[str]:
    status, outcomes = (
        httpx.get(f"{url}/api/{name}", trust_env=False, timeout=60).raise_for_status().json()
        for name in ("status", "outcomes")
    )
    verdicts = _verdicts(traffic.turns)
    failed = {id for (id, _), outcome in verdicts.items() if outcome == "fail"}
    comparisons = [
        ("records", traffic.sent["logs"] + traffic.sent["chats"], sum(status["records"].values())),
        ("open candidates", len(failed) - len(reviewer.standing()), status["open_candidates"]),
        *_of_sources(traffic, status["sources"]),
        (
            "records of outcomes",
            {name: traffic.sent[name] for name in ("ratings", "surveys")},
            dict(team.sql("SELECT name, used FROM outcome_sources")),
        ),
        _of_outcomes(traffic, failed, outcomes["outcomes"].get("thumbs", {})),
        ("verdicts in the sink", verdicts, sink.standing()),
        ("verdicts with several keys", [], [v for v, keys in sink.keys.items() if len(keys) > 1]),
        *_of_decisions(team, reviewer),
    ]
    return [_describe(*each) for each in comparisons if each[1] != each[2]]


def _verdicts(turns: list[Turn]) -> dict[tuple[str, str], str]:
    last = {turn.conversation: turn for turn in turns}.values()
    polite = {(t.id, "polite"): "fail" if t.tone == "rude" else "pass" for t in turns}
    return polite | {(t.id, "ends_well"): "fail" if t.tone == "sorry" else "pass" for t in last}


def _of_sources(traffic: Traffic, sources: dict[str, Any]) -> Iterator[Comparison]:
    for name, source in sources.items():
        turns = [turn for turn in traffic.turns if turn.source == name]
        expected = Counter((metric, outcome) for (_, metric), outcome in _verdicts(turns).items())
        found = {
            (metric, outcome): tally[outcome]
            for metric, tally in source["metrics"].items()
            for outcome in ("pass", "fail", "skip", "error")
            if tally[outcome]
        }
        yield f"exchanges of {name}", len(turns), source["exchanges"]
        yield f"verdicts of {name}", dict(expected), found
        yield f"lost and rejected in {name}", (0, 0), (source["lost_records"], source["rejected"])


def _of_outcomes(traffic: Traffic, failed: set[str], found: dict[str, Any]) -> Comparison:
    rated = traffic.went_badly.keys() & {turn.conversation for turn in traffic.turns}
    bad = {id for id in rated if traffic.went_badly[id]}
    expected = {
        "rated": len(rated),
        "bad": len(bad),
        "uncaught": len(bad - {turn.conversation for turn in traffic.turns if turn.id in failed}),
        "unmatched": len(traffic.went_badly) - len(rated),
    }
    return "outcomes", expected, {name: found.get(name) for name in expected}


def _of_decisions(team: Team, reviewer: Reviewer) -> Iterator[Comparison]:
    acknowledged = {d.id: (d.action, d.is_undone) for d in reviewer.decisions}
    rows = team.sql("SELECT id, action, undone_by IS NOT NULL FROM decisions")
    yield "decisions", acknowledged, {id: (action, is_undone) for id, action, is_undone in rows}
    yield "number of decisions", len(reviewer.decisions), len(rows)
    closed = team.sql("SELECT exchange_id, state FROM candidates WHERE state != 'open'")
    yield "closed candidates", {d.exchange: d.action for d in reviewer.standing()}, dict(closed)
    cases = {d.case: True for d in reviewer.standing() if d.case}
    yield "case files", cases, {path.stem: True for path in team.folder.glob("golden/*.yaml")}


def _describe(what: str, expected: Any, found: Any) -> str:
    if isinstance(expected, dict):
        keys = [key for key in expected | found if expected.get(key) != found.get(key)]
        what += f" ({len(keys):,} differ)"
        expected, found = ({key: each.get(key) for key in keys[:5]} for each in (expected, found))
    return f"{what}: expected {expected}, found {found}"
