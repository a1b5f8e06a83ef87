"""A verdict depends on what happened, and not on how it was logged, delivered or read."""

import itertools
import json
import random
from collections import Counter, defaultdict

import pytest
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st

from record.rebuilding import assert_the_sums_follow_from_the_rows
from support.conversation import LOGGERS, Talk, logs_of
from support.reading import through_the_pipeline
from support.shapes import METRICS, OFFER, SHAPES, right_verdicts, turn_of
from support.team import Team, counts

LOGS = [*SHAPES, *LOGGERS]
NEED_THEIR_IDS = ("start and end", "litellm", "vertex")
WHOLE_WITHOUT_CONVERSATION_IDS = ("with history", "whole", "sharegpt", "openai-chat", "anthropic")
WHOLE_WITHOUT_CONVERSATION_IDS += ("openai-responses",)
AGENT = f"""
def respond(request):
    kind, name = request.prompt.split()
    if kind == "cancel":
        request.replay("cancel_plan", {{"plan": name}})
    return "Cancelled." if kind == "cancel" else {OFFER!r} if kind == "offer" else "I see."
"""

KINDS = st.lists(st.sampled_from(["ask", "offer", "cancel"]), min_size=1, max_size=4)
TALKS = st.lists(KINDS, min_size=1, max_size=3).map(
    lambda drawn: [
        Talk(f"c{c}", [turn_of(kind, f"c{c}t{t}") for t, kind in enumerate(kinds)], c + 1)
        for c, kinds in enumerate(drawn)
    ]
)
IDS = st.sampled_from(["as logged", "missing", "counted in each conversation"])


def logged(name, talks, ids, named, chance):
    """The records of the conversations, shuffled and with some twice."""
    records = []
    for talk in talks:
        numbers = defaultdict(itertools.count(1).__next__)
        for record in SHAPES[name](talk) if name in SHAPES else logs_of(talk)[name]:
            record = dict(record)
            if "id" in record and ids == "counted in each conversation":
                record["id"] = numbers[record["id"]]
            if "id" in record and ids == "missing" and name not in NEED_THEIR_IDS:
                del record["id"]
            if not named and name in WHOLE_WITHOUT_CONVERSATION_IDS:
                del record["conversation_id"]
            records.append(record)
    records += chance.choices(records, k=chance.randrange(4))
    return chance.sample(records, len(records))


@pytest.mark.parametrize("name", LOGS)
@settings(max_examples=40)
@given(talks=TALKS, ids=IDS, named=st.booleans(), seed=st.integers(0, 999))
def test_every_turn_is_one_exchange_with_all_its_history(name, talks, ids, named, seed):
    records = logged(name, talks, ids, named, random.Random(seed))
    exchanges, outcomes = through_the_pipeline(records)
    seen = [
        " | ".join(m.content for m in x.history + x.messages if m.role == "user") for x in exchanges
    ]
    assert sorted(seen) == sorted(right_verdicts(talks))
    assert [x.error or x.history_omitted for x in exchanges] == [None] * len(exchanges)
    assert (outcomes.total(), outcomes["rejected"]) == (len(records), 0)


def verdicts_in(team, file):
    """By the reason that `seen` gave each exchange: what `retention_offered` said of it."""
    lines = [json.loads(line) for line in (team.folder / file).read_text().splitlines()]
    of_turns = [line for line in lines if line["metric"] != "ends_cancelled"]
    pairs = zip(of_turns[::2], of_turns[1::2], strict=True)
    by_metric = [{line["metric"]: line for line in pair} for pair in pairs]
    found = [(each["seen"]["reason"], each["retention_offered"]["outcome"]) for each in by_metric]
    assert len(found) == len(dict(found))
    return dict(found)


def assert_the_store_is_right(team, summary, talks, counts_conversations):
    right = right_verdicts(talks)
    team.run("verdicts", "--out", "stored.jsonl")
    assert verdicts_in(team, "stored.jsonl") == right
    tally = Counter(right.values())
    assert counts(summary, "retention_offered") == (tally["pass"], tally["fail"], tally["skip"], 0)
    assert summary["exchanges"] == summary["activity"]["exchanges"] == len(right)
    assert summary["open_candidates"] == len(right)
    if counts_conversations:
        cancelled = sum(any(calls for _, calls, _ in talk.turns) for talk in talks)
        assert counts(summary, "ends_cancelled") == (cancelled, len(talks) - cancelled, 0, 0)
    assert_the_sums_follow_from_the_rows(team)


def assert_a_promoted_case_agrees(team, right):
    candidates = team.json("candidates", "--limit", 0)["candidates"]
    last = max(
        candidates, key=lambda c: (right[c["reasons"]["seen"]] != "skip", c["reasons"]["seen"])
    )
    team.run("promote", last["id"])
    tally = Counter([right[last["reasons"]["seen"]]])
    evaluated = team.json("eval", "--trials", 1)
    assert counts(evaluated, "retention_offered") == (
        tally["pass"],
        tally["fail"],
        tally["skip"],
        0,
    )


@pytest.mark.parametrize("through", ["file", "kafka"])
@pytest.mark.parametrize("name", LOGS)
@pytest.mark.slow
def test_every_command_gives_the_known_verdicts(name, through, tmp_path, request):
    folders = (tmp_path / str(number) for number in itertools.count())
    broker = request.getfixturevalue("broker") if through == "kafka" else None

    @settings(max_examples=3, phases=[Phase.generate], suppress_health_check=list(HealthCheck))
    @given(talks=TALKS, ids=IDS, named=st.booleans(), seed=st.integers(0, 999))
    def check(talks, ids, named, seed):
        chance = random.Random(seed)
        talks = [
            *talks,
            Talk(
                "last",
                [
                    turn_of(k, f"l{n}")
                    for n, k in enumerate(chance.choices(["offer", "cancel"], k=3))
                ],
                9,
            ),
        ]
        records, right = logged(name, talks, ids, named, chance), right_verdicts(talks)
        has_ids = named or name not in WHOLE_WITHOUT_CONVERSATION_IDS
        team, topic = Team(next(folders)), broker and broker.topic(partitions=3)
        source = (
            broker.source(topic) if broker else {"name": "logs", "kind": "file", "path": "logs/*"}
        )
        project = {"agent": "agent.py:respond"}
        team.configure(source | {"grace": 0}, **project)
        team.write(
            "metrics.py",
            METRICS.replace(
                "@metric(scope",
                "@metric(scope" if has_ids else "@metric(when=lambda x: False, scope",
            ),
        )
        team.write("agent.py", AGENT)

        cuts = sorted(chance.choices(range(1, len(records) + 1), k=2))
        for part in (records[a:b] for a, b in itertools.pairwise([0, *cuts, len(records)])):
            team.log(part)  # all but the first part are late
            if broker:
                broker.send(topic, part)
            swept = team.json("sweep")
        assert sum(swept["records"].values()) == len(records)
        assert_the_store_is_right(team, swept, talks, has_ids)
        assert_the_store_is_right(team, team.json("backfill", "--since", "1d"), talks, has_ids)

        team.run("grade", "logs/chat.jsonl", "--verdicts", "graded.jsonl")
        assert verdicts_in(team, "graded.jsonl") == right
        tried = team.json("try", "retention_offered")
        assert tried["exchanges"] == len(right)
        assert tried["compared"] == len(right)
        assert tried["changed"] == []
        assert_a_promoted_case_agrees(team, right)

        team.configure(source | {"grace": 0}, store="sqlite:///never-swept.db", **project)
        backfilled = team.json("backfill", "--since", "1d")
        assert backfilled["metrics"] == team.json("status")["metrics"]
        assert counts(backfilled, "retention_offered") == counts(swept, "retention_offered")
        assert backfilled["exchanges"] == len(right)

    check()
