"""An outcome means what the business means by it: which way is bad, whose it is, and what is left."""

import pytest

from evaltap_service.base import clock
from support.ratings import RATINGS, rate, totals, turn
from support.team import LOGS, POLITE, chat

pytestmark = pytest.mark.usefixtures("on_each_database")


@pytest.fixture
def busy(team):
    team.log(turn(f"c{n}", 1) for n in range(200))
    return team


def problems(team):
    return {each["kind"]: each["message"] for each in team.json("sweep")["problems"]}


def test_a_flag_that_is_mostly_false_is_held_back_until_it_is_said_which_way_is_bad(busy):
    rate(busy, *(f"c{n},{n < 20}" for n in range(200)))
    busy.configure(outcomes=[RATINGS])
    assert "add `bad: yes`" in problems(busy)["outcome_unclear"]
    assert "90" not in busy.run("outcomes").stdout
    assert busy.json("conversations", "--rated", "bad")["conversations"] == []
    busy.configure(outcomes=[RATINGS | {"bad": True}])
    assert problems(busy) == {} and totals(busy)[:2] == [200, 20]


@pytest.mark.parametrize(
    ("keys", "values"),
    [
        ({"bad_above": 0}, ["0", "12.50", "0.00", "3"]),
        ({"bad_above": 0}, ["$0", '"$1,200.50"', "0", "3 €"]),
        ({"bad": True}, ["", "yes", "", "yes"]),
        ({"bad": ["refund", "Chargeback"]}, ["kept", "Refund", "none", "chargeback"]),
    ],
)
def test_amounts_and_kinds(busy, keys, values):
    rate(busy, *(f"c{n},{value}" for n, value in enumerate(values)))
    busy.configure(outcomes=[RATINGS | keys])
    busy.run("sweep")
    listed = busy.json("conversations", "--rated", "bad")["conversations"]
    assert totals(busy)[0] == 4 and {each["id"] for each in listed} == {"c1", "c3"}


def test_what_a_list_of_refunds_leaves_out_is_good_after_the_delay(busy):
    rate(busy, *(f"c{n}" for n in range(20)), header="conversation_id")
    busy.configure(outcomes=[RATINGS | {"listed": "bad", "delay": "1d"}])
    busy.run("sweep")
    clock.advance(clock.DAY)
    busy.run("sweep")
    assert totals(busy)[:2] == [200, 20]
    rate(busy, *(f"c{n}" for n in range(5, 30)), header="conversation_id")
    busy.run("sweep")
    assert totals(busy)[:2] == [200, 25]


def test_an_id_that_two_sources_have_counts_for_the_one_that_is_named(team):
    sms = {"name": "sms", "kind": "file", "path": "sms/*"}
    team.log([turn("1", 1)])
    team.log([turn("1", 1, "rude")], "sms/1.jsonl")
    rate(team, "1,down")
    team.configure(LOGS, sms, outcomes=[RATINGS])
    assert "`source: sms`" in problems(team)["outcome_unclear"]
    assert team.json("conversations", "--rated", "bad")["conversations"] == []
    team.configure(LOGS, sms, outcomes=[RATINGS | {"source": "sms"}])
    assert problems(team) == {} and totals(team) == [1, 1, 0, 0]


@pytest.mark.parametrize("first_time", ["2026-01-05T10:00:30Z", "2062-01-05T10:00:00Z"])
def test_an_edit_stands_whatever_became_of_its_time(busy, first_time):
    busy.configure(outcomes=[RATINGS])
    for value, time in (("down", first_time), ("up", "2026-01-05 10:00")):
        rate(busy, f"c1,{value},{time}", header="conversation_id,value,timestamp")
        busy.run("sweep")
        assert totals(busy)[:2] == [1, value == "down"]


def test_a_row_added_to_an_old_file_does_not_undo_a_later_correction(busy):
    busy.configure(outcomes=[RATINGS])
    for name, rows in (("jan", ["c1,down"]), ("feb", ["c1,up"]), ("jan", ["c1,down", "c2,up"])):
        rate(busy, *rows, name=f"ratings/{name}.csv")
        busy.run("sweep")
    assert totals(busy)[:2] == [2, 0]


def test_a_bad_row_is_counted_once_and_only_until_it_is_mended(busy):
    busy.configure(outcomes=[RATINGS])
    for rows, rejected in ((["c1,dwn"], 1), (["c2,up", "c1,dwn"], 1), (["c2,up", "c1,down"], 0)):
        rate(busy, *rows)
        busy.run("sweep")
        assert busy.json("outcomes")["sources"]["thumbs"]["rejected"] == rejected


def test_a_growing_file_that_is_deleted_may_have_lost_rows(busy):
    busy.configure(outcomes=[RATINGS])
    for rows in (["c1,up"], ["c1,up", "c2,down"]):
        sheet = rate(busy, *rows)
        busy.run("sweep")
    sheet.unlink()
    assert "records_lost" in problems(busy) and totals(busy)[:2] == [2, 1]


def test_a_column_of_names_gives_outcomes_only_if_they_repeat_like_kinds(busy):
    header = "conversation_id,value,Name"
    busy.configure(outcomes=[RATINGS])
    rate(busy, *(f"c{n},up,Customer {chr(65 + n)}" for n in range(20)), header=header)
    busy.run("sweep")
    assert [*busy.json("outcomes")["outcomes"]] == ["thumbs"]
    rate(busy, *(f"c{n},up,{('csat', 'solved')[n % 2]}" for n in range(20)), header=header)
    busy.run("sweep")
    assert {"csat", "solved"} <= busy.json("outcomes")["outcomes"].keys()
    rate(busy, *(f"c{n},up,csat" for n in range(20)), header=header)
    busy.run("sweep")
    assert "solved" not in busy.json("outcomes")["outcomes"]


def test_an_outcome_that_no_source_gives_can_be_removed(busy):
    busy.configure(outcomes=[RATINGS])
    rate(busy, "c1,down")
    busy.run("sweep")
    busy.configure()
    assert busy.json("outcomes", "--remove", "thumbs")["outcomes"] == {}
    assert busy.json("show", "c1")["outcomes"] == {}


def test_one_failure_or_none_is_no_evidence_either_way(team):
    team.write("metrics.py", POLITE + "\nsafe = metric(lambda x: True, name='safe')")
    team.log(chat(n, "kind" if n else "rude") for n in range(200))
    rate(team, *(f"{n},{n % 20 > 0}" for n in range(200)), header="exchange_id,value")
    team.configure(outcomes=[RATINGS])
    team.run("sweep")
    found = team.json("outcomes")["outcomes"]["thumbs"]["metrics"]
    assert {each["worth"] for each in found.values()} == {"too few to tell"}


def test_within_its_delay_a_list_counts_for_nobody(busy):
    rate(busy, "c1", header="conversation_id")
    busy.configure(outcomes=[RATINGS | {"listed": "bad", "delay": "1d"}])
    assert problems(busy) == {} and busy.json("show", "c1")["outcomes"] == {}


def test_a_list_is_held_back_while_it_matches_no_id_and_once_it_is_unconfigured(busy):
    busy.configure(outcomes=[RATINGS | {"listed": "bad"}])
    rate(busy, "1", "2", header="conversation_id")
    assert "leading zeros" in problems(busy)["outcome_unclear"]
    assert busy.json("conversations", "--rated", "good")["conversations"] == []
    rate(busy, "c1", "c2", header="conversation_id")
    assert problems(busy) == {} and totals(busy)[:2] == [200, 2]
    busy.configure()
    assert "--remove thumbs" in problems(busy)["outcome_unclear"]
    assert busy.json("show", "c1")["outcomes"] == {}


@pytest.mark.parametrize(
    "names", [["Anonymous"] * 26 + ["Anna Berg", "Tom Clark"], ["maria.garcia", "jsmith84"] * 5]
)
def test_customers_who_repeat_are_no_kinds_of_outcome(busy, names):
    busy.configure(outcomes=[RATINGS])
    rows = (f"c{n},up,{name}" for n, name in enumerate(names))
    rate(busy, *rows, header="conversation_id,value,Name")
    busy.run("sweep")
    assert [*busy.json("outcomes")["outcomes"]] == ["thumbs"]


def test_a_sheet_whose_dates_or_header_are_rewritten_loses_nothing(busy):
    busy.configure(outcomes=[RATINGS])
    for header, time in (("value", "2026-01-02 10:00"), ("value", "1/2/2026"), ("Wert", "")):
        rate(busy, f"c1,down,{time}", header=f"conversation_id,{header},timestamp")
        busy.run("sweep")
        assert totals(busy)[:2] == [1, 1]


def test_one_star_in_a_request_is_no_yes(busy):
    busy.run("sweep")
    star = {"conversation_id": "c1", "name": "stars", "value": 1}
    with busy.serving() as served:
        served.post("/api/outcomes", json=star | {"bad_below": 4})
        assert served.post("/api/outcomes", json=star).status_code == 400
    assert totals(busy, "stars")[:2] == [1, 1]


def test_the_next_export_in_the_same_file_adds_to_the_last(busy):
    busy.configure(outcomes=[RATINGS])
    for ids in (range(20), range(19, 30)):
        rate(busy, *(f"c{n},{'up' if n % 5 else 'down'}" for n in ids))
        busy.run("sweep")
    assert totals(busy)[:2] == [30, 6]


def test_daily_lists_add_up_however_short_they_are(busy):
    busy.configure(outcomes=[RATINGS | {"listed": "bad"}])
    for ids, bad in (("c1", 1), ("c2", 2), ("", 2), ("c3 c4", 4)):
        rate(busy, *ids.split(), header="conversation_id")
        busy.run("sweep")
        assert totals(busy)[:2] == [200, bad]


def test_the_later_rating_stands_by_a_usual_name_for_its_time(busy):
    busy.configure(outcomes=[RATINGS])
    rows = "c1,down,2026-01-02T10:00", "c1,up,2026-01-01T10:00"
    rate(busy, *rows, header="conversation_id,value,created_at")
    busy.run("sweep")
    assert totals(busy)[:2] == [1, 1]
