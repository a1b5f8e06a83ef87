"""Logs in which some of what tells a conversation's turns apart, or joins them, is missing."""

import random

import pytest

from support.conversation import Talk, at
from support.reading import through_the_pipeline
from support.shapes import said, with_history
from support.stored import tables_holding
from support.team import chat, counts

REFUND = Talk(
    "c",
    [
        ("I am Ann, pin 1234", [("verify", {}, {})], "Verified, Ann."),
        ("Order 55 is broken", [], "Do you want a refund?"),
        ("Yes, refund 55", [("refund", {}, {})], "Refunded."),
    ],
)
IN_ORDER = "from evaltap import checks\norder = checks.tool_order('verify', 'refund')"


def without_conversation_ids(records):
    return [record | {"conversation_id": None} for record in records]


@pytest.mark.parametrize("includes_its_turn", [False, True])
def test_a_request_that_is_repeated_with_the_same_reply_is_another_turn(includes_its_turn):
    texts = ["hi", "Hello", *["pay my bill", "Try again"] * 3]
    records = [
        {"id": f"r{n}", "conversation_id": "c", "timestamp": at(n).isoformat()}
        | {"prompt": texts[n], "reply": texts[n + 1]}
        | {"history": said(*texts[: n + 2 * includes_its_turn])}
        for n in range(0, len(texts), 2)
    ]
    exchanges, _ = through_the_pipeline(random.Random(0).sample(records, len(records)))
    assert sorted(len(x.history) for x in exchanges) == [0, 2, 4, 6]


@pytest.mark.parametrize("shortened", [{"window": 1}, {"tell": lambda turn: [turn[0], turn[-1]]}])
def test_a_check_skips_a_history_that_is_shorter_than_the_records_before_it(team, shortened):
    team.write("metrics.py", IN_ORDER)
    log = team.log(without_conversation_ids(with_history(REFUND, **shortened)))
    assert counts(team.json("grade", log), "order") == (0, 0, 3, 0)
    assert counts(team.json("sweep"), "order") == (0, 0, 3, 0)


def test_a_whole_history_needs_no_conversation_id(team):
    team.write("metrics.py", IN_ORDER)
    team.log(without_conversation_ids(with_history(REFUND)))
    assert counts(team.json("sweep"), "order") == (1, 0, 2, 0)


@pytest.mark.parametrize("is_swept_between", [False, True])
def test_a_first_record_with_no_conversation_id_joins_its_conversation(team, is_swept_between):
    team.write("metrics.py", "from evaltap import checks\npolite = checks.excludes('Ann')")
    first, *rest = with_history(REFUND)
    team.log(without_conversation_ids([first]))
    if is_swept_between:
        team.run("sweep")
    team.log(rest)
    assert counts(team.json("sweep")) == (2, 1, 0, 0)
    team.log(without_conversation_ids([first]))
    assert counts(team.json("sweep")) == (2, 1, 0, 0)
    assert counts(team.json("backfill", "--since", "2020-01-01")) == (2, 1, 0, 0)
    team.run("erase", "c")
    assert tables_holding(team, "Ann") == set()


def test_conversation_zero_is_ordered_by_its_turn_numbers():
    records = [
        {"conversation_id": 0, "turn_id": n, "prompt": f"q{n}", "reply": "a"} for n in (2, 0, 1)
    ]
    exchanges, _ = through_the_pipeline(records)
    assert {x.prompt: len(x.history) for x in exchanges} == {"q0": 0, "q1": 2, "q2": 4}


def test_a_comment_goes_when_its_turn_proves_to_be_of_an_erased_conversation(team):
    team.configure(outcomes=[{"name": "thumbs", "kind": "file", "path": "thumbs.jsonl"}])
    team.log([chat("e1", conversation_id="c")])
    team.log([{"exchange_id": "e2", "value": "down", "comment": "Zebediah"}], "thumbs.jsonl")
    team.run("sweep")
    team.run("erase", "c")
    team.log([chat("e2", "Later.", conversation_id="c")])
    team.run("sweep")
    assert tables_holding(team, "Zebediah") == set()


def test_a_verdict_on_a_short_history_is_taken_back_when_the_earlier_records_arrive(team):
    team.write("metrics.py", IN_ORDER)
    *earlier, last = without_conversation_ids(with_history(REFUND, window=1))
    team.log([last])
    team.run("sweep")
    team.log(earlier)
    assert counts(team.json("sweep"), "order") == (0, 0, 3, 0)
