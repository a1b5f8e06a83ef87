"""What the store keeps of each exchange, and for how long."""

import msgspec
import pytest

from evaltap_service.base import clock
from evaltap_service.base.clock import DAY
from evaltap_service.record.rows import Details
from support.conversation import ECHO, LOGGERS
from support.team import LOGS, POLITE, ago, chat, chats, counts, outcomes

pytestmark = pytest.mark.usefixtures("on_each_database")

WITH_TEXT = "conversation_texts pieces kept_exchanges verdicts failures last_errors"


def sizes(team, tables):
    found = {table: team.sql(f"SELECT count(*) FROM {table}")[0][0] for table in tables.split()}
    return {table: size for table, size in found.items() if size}


def swept_after(team, days):
    team.wait(days * DAY)
    return team.json("sweep")


def test_a_row_says_what_was_graded_and_where_it_lies_until_it_is_erased(team):
    usage = {"input_tokens": 7, "output_tokens": 2**70}
    team.log(
        [chat("x", conversation_id="c", labels={"user": "u"}, latency_seconds=1.5, usage=usage)]
    )
    team.run("sweep")
    ((packed,),) = team.sql("SELECT details FROM exchanges")
    details = msgspec.json.decode(packed, type=Details)
    assert details == Details("x", "c", details.place, {"user": "u"}, 1.5, 7, 2**70)
    assert details.place.startswith("chat.jsonl@") and details.place.endswith(":1")
    team.run("erase", "c")
    team.write("metrics.py", POLITE.replace("not in", "in"))
    status = team.json("backfill", "--since", "1d")
    assert (counts(status), status["open_candidates"]) == ((0, 1, 0, 0), 0)
    assert (team.sql("SELECT details FROM exchanges"), sizes(team, WITH_TEXT)) == ([(None,)], {})


def test_rows_and_hourly_slices_expire_and_the_totals_stay(team):
    team.log(chats(5, labels={"model": "old"}))
    team.run("sweep")
    swept_after(team, 89)
    assert sizes(team, "exchanges conversation_texts") == {"exchanges": 5}
    clock.advance(2 * DAY)
    team.log([chat("new", labels={"model": "new"})])
    assert counts(team.json("sweep")) == (5, 1, 0, 0)
    assert sizes(team, "exchanges rowless_ids") == {"exchanges": 1}
    assert team.sql("SELECT DISTINCT value FROM slices") == [("new",)]


def test_repeats_are_recognised_for_as_long_as_ids_are_kept_even_with_no_row(team):
    team.configure(retention={"verdicts": "1d"})
    team.log(records := chats(5))
    team.run("sweep")
    swept_after(team, 2)
    assert sizes(team, "exchanges rowless_ids") == {"rowless_ids": 5}
    team.log(records)
    assert outcomes(team.json("sweep")) == {"used": 5, "duplicate": 5}
    for _ in range(2):
        status = team.json("backfill", "--since", "9d")
        assert (status["exchanges"], counts(status)) == (5, (4, 1, 0, 0))


def test_a_record_from_2099_expires_like_any_other_and_still_counts_once(team):
    team.write(
        "metrics.py",
        POLITE
        + POLITE.replace("polite", "whole").replace("@metric", "@metric(scope='conversation')"),
    )
    future = chat(1, "rude", timestamp="2099-01-01T00:00:00Z", conversation_id="c")
    team.log([future])
    team.run("sweep")
    assert counts(swept_after(team, 0.1), "whole") == (0, 1, 0, 0)
    swept_after(team, 91)
    assert sizes(team, f"{WITH_TEXT} exchanges") == {}
    team.log([future, chat(2)])
    assert outcomes(team.json("sweep")) == {"used": 2, "duplicate": 1}


def test_what_waits_for_a_removed_source_expires(team):
    team.write("metrics.py", ECHO + "\nbroken = metric(lambda x: 1 / 0)")
    team.configure(LOGS | {"grace": 0})
    team.log(pieces := LOGGERS["adk-events"][:-3])
    team.run("sweep")
    assert sizes(team, WITH_TEXT).keys() == set(WITH_TEXT.split())
    team.configure({"name": "other", "kind": "file", "path": "other.jsonl"})
    team.log([], "other.jsonl")
    assert swept_after(team, 31)["retired_sources"] == ["logs"]
    assert sizes(team, f"{WITH_TEXT} waiting_conversations") == {}
    team.configure()
    assert sum(outcomes(team.json("status")).values()) == len(pieces)


def test_an_answer_that_comes_after_the_ids_have_expired_finds_its_row(team):
    team.write("metrics.py", POLITE.replace("@metric", "@metric(sample_rate=1)"))
    team.configure(judge={"daily_budget_calls": 0}, retention={"ids": "1h"})
    team.log([chat(1, timestamp=ago(hours=2))])
    team.run("sweep")
    swept_after(team, 1)
    team.configure(retention={"ids": "1h"})
    assert counts(team.json("sweep")) == (1, 0, 0, 0)
    assert team.sql("SELECT count(*), (SELECT sum(exchanges) FROM traffic) FROM exchanges") == [
        (1, 1)
    ]


@pytest.mark.parametrize(
    ("setting", "complaint"),
    [
        ({"retention": {"text": 30}}, "`30` needs a unit"),
        ({"retention": {"verdicts": "6m"}}, "write 180d for months"),
        ({"judge": {"timeout": "90"}}, "`90` needs a unit"),
    ],
)
def test_a_duration_that_could_mean_another_is_refused(team, setting, complaint):
    team.configure(**setting)
    assert complaint in team.refusal("sweep")


@pytest.mark.usefixtures("on_each_database")
def test_one_sweep_with_the_clock_a_year_ahead_prunes_nothing(team):
    team.log([chat(1, "rude"), chat(2)])
    team.run("sweep")
    clock.advance(365 * DAY)
    team.log([chat(3, "rude too")])
    assert "The clock has jumped" in team.run("sweep").stderr
    clock.advance(-365 * DAY)
    assert "jumped" not in team.run("sweep").stderr
    assert sizes(team, "exchanges kept_exchanges") == {"exchanges": 3, "kept_exchanges": 2}
    swept_after(team, 100)
    assert sizes(team, "exchanges kept_exchanges") == {}


def test_after_a_long_stop_pruning_goes_on_a_day_later(team):
    team.log([chat(1, "rude")])
    team.run("sweep")
    for days, kept in ((40, {"kept_exchanges": 1}), (0.5, {"kept_exchanges": 1}), (0.6, {})):
        clock.advance(days * DAY)
        team.run("sweep")
        assert sizes(team, "kept_exchanges") == kept
