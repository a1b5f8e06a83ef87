"""Erasure where the log, or the config that read it, gave no conversation id."""

import pytest

from support.conversation import at
from support.shapes import said
from support.stored import tables_holding
from support.team import LOGS, chat, counts

pytestmark = pytest.mark.usefixtures("on_each_database")

OPENING = ("I would like a refund for my order", "Which order?")


def talk_of(name, opening=OPENING, window=9):
    texts = (*opening, *(text for n in "123" for text in (f"{name} says {n}", f"rude {name} {n}")))
    return [
        {"id": f"{name[0]}{end // 2}", "timestamp": at(end).isoformat()}
        | {"messages": said(*texts[max(0, end - 2 - 2 * window) : end])}
        for end in (2, 4, 6, 8)
    ]


@pytest.mark.parametrize("window", [1, 9])
@pytest.mark.parametrize("id", ["Z2", "Z3"])
def test_any_turn_that_is_the_customer_s_own_takes_the_rest_and_nobody_else_s(team, id, window):
    *so_far, late = talk_of("Zebediah", window=window)
    team.log([*so_far, *talk_of("Bob", window=window)])
    team.run("sweep")
    assert team.json("erase", id)["doubtful"] == 0
    team.log([late, *talk_of("Carl", window=window)])
    swept = team.json("sweep")
    assert (counts(swept), swept["open_candidates"]) == ((3, 9, 0, 0), 6)
    assert tables_holding(team, "Zebediah") == set()


def test_an_opening_that_customers_share_takes_nobody_and_says_what_stays(team):
    team.log([*talk_of("Zebediah"), *talk_of("Bob")])
    team.run("sweep")
    assert "6 later exchanges" in team.run("erase", "Z1").stderr
    team.log(talk_of("Carl"))
    assert team.json("sweep")["open_candidates"] == 9


def test_a_backfill_erases_the_turns_that_it_finds_to_be_of_an_erased_session(team):
    team.configure(LOGS | {"ignore": ["session_id"]})
    team.log([chat(1, "rude to Zebediah", session_id="s")])
    team.run("sweep")
    team.configure(LOGS)
    team.log([chat(2, session_id="s")])
    team.run("sweep")
    team.run("erase", "s")
    assert counts(team.json("backfill", "--since", "1d")) == (1, 1, 0, 0)
    assert tables_holding(team, "Zebediah") == set()


@pytest.mark.parametrize("is_late", [False, True])
def test_what_names_only_an_exchange_of_the_conversation_goes_with_it(team, is_late):
    thumbs = {"name": "thumbs", "kind": "file", "path": "thumbs.jsonl"}
    team.configure(LOGS, outcomes=[thumbs])
    team.log([chat("req-77", conversation_id="c")])
    team.log([{"exchange_id": "other", "value": "up"}], "thumbs.jsonl")
    if is_late:
        team.run("sweep")
        team.run("erase", "c")
    team.log([{"id": "req-77", "note": "I am Zebediah"}])
    team.log([{"exchange_id": "req-77", "value": "down", "comment": "Zebediah"}], "thumbs.jsonl")
    team.run("sweep")
    if not is_late:
        team.run("erase", "c")
    assert tables_holding(team, "Zebediah") == set()
