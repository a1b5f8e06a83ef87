"""A store whose release did not read `session_id` or `request_id`, and knew records by their places."""

import pytest

from releases.promises import RELEASES
from releases.test_releases import with_files_of
from support.shapes import said
from support.stored import tables_holding
from support.team import counts

pytestmark = pytest.mark.usefixtures("on_each_database")


@pytest.fixture
def upgraded(team):
    return with_files_of(RELEASES / "0.2.0/unread-ids", team)


def former_id(team, line):
    ids = [each["exchange_id"] for each in team.json("candidates")["candidates"]]
    return next(id for id in ids if id.endswith(f":{line}"))


def test_a_backfill_grades_a_session_as_one_conversation(upgraded):
    after = upgraded.json("backfill", "--since", "2026-01-01")
    assert after["exchanges"] == 7
    assert counts(after, "whole") == (0, 3, 0, 0)


def test_the_id_that_an_exchange_had_still_erases_its_session(upgraded):
    id = former_id(upgraded, line=2)
    upgraded.run("backfill", "--since", "2026-01-01")
    upgraded.run("erase", id)
    assert tables_holding(upgraded, "Ann asks") == set()
    assert tables_holding(upgraded, "Bob asks") != set()


def test_a_record_that_is_delivered_again_is_a_duplicate(upgraded):
    bobs = (upgraded.folder / "logs/chat.jsonl").read_text().splitlines(keepends=True)[3:6]
    upgraded.log("".join(bobs))
    after = upgraded.json("sweep")
    assert after["exchanges"] == 7
    assert after["records"]["duplicate"] == 3


def test_an_erased_record_with_no_id_stays_erased_under_another_source_name(upgraded):
    upgraded.run("erase", former_id(upgraded, line=7))
    config = upgraded.folder / "evaltap.yaml"
    config.write_text(config.read_text().replace("name: logs", "name: renamed"))
    upgraded.run("sweep")
    assert tables_holding(upgraded, "Zebediah") == set()


def test_a_turn_that_was_erased_alone_does_not_return_in_its_sessions_history(upgraded):
    upgraded.run("erase", former_id(upgraded, line=2))
    upgraded.run("backfill", "--since", "2026-01-01")
    later = {
        "session_id": "s",
        "history": said("Ann asks 1", "rude"),
        "prompt": "More",
        "reply": "rude",
    }
    upgraded.log([later])
    upgraded.run("sweep")
    assert tables_holding(upgraded, "Ann asks 1") == set()
