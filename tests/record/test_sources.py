"""Renaming a source, and removing one."""

import pytest

from support.planted import regression
from support.team import LOGS, chat, chats, counts, outcomes

pytestmark = pytest.mark.usefixtures("on_each_database")

RENAMED = LOGS | {"name": "chats", "renamed_from": "logs"}


@pytest.fixture
def alarmed(team):
    team.configure(drift={"warm_up": 100})
    team.log(records := regression())
    team.run("sweep")
    assert len(team.json("drift")["alarms"]) == 1
    return records


def test_a_renamed_source_keeps_its_history_its_alarm_and_its_place(team, alarmed):
    before = team.json("status")
    team.configure(RENAMED, drift={"warm_up": 100})
    assert team.json("status")["sources"] == {"chats": before["sources"]["logs"]}
    team.log(alarmed[:3])
    swept = team.json("sweep")
    assert (counts(swept), outcomes(swept)) == (
        counts(before),
        {"used": len(alarmed), "duplicate": 3},
    )
    assert [alarm["source"] for alarm in team.json("drift")["alarms"]] == ["chats"]
    assert {each["source"] for each in team.json("candidates")["candidates"]} == {"chats"}
    team.configure(LOGS | {"name": "chats"})
    assert counts(team.json("backfill", "--since", "30d")) == counts(before)


def test_a_source_that_leaves_the_config_is_in_no_report_until_it_is_back(team, alarmed):
    before = team.json("status")
    team.configure(LOGS | {"name": "chats", "since": "1s"})
    team.log([chat("new", timestamp=None)])
    assert "Retired, as they have left the config: logs" in team.run("sweep").stdout
    digest = team.json("digest")
    assert digest["exchanges"] == 1
    assert digest["alarms"] == []
    assert digest["themes"] == []
    assert (digest["rates"][0]["now"], team.json("candidates")["total"]) == (1, 0)
    with team.serving() as served:
        assert "fell from" not in served.get("/").text + served.get("/drift").text
        assert 'source="logs"' not in served.get("/metrics").text
        assert served.get("/api/status").json()["retired_sources"] == ["logs"]
    team.configure(drift={"warm_up": 100})
    assert team.json("status")["sources"] == before["sources"]


def test_a_new_source_may_take_the_old_name_and_the_same_ids(team):
    team.log(chats(5))
    team.run("sweep")
    team.configure(RENAMED)
    team.run("status")
    team.configure(LOGS | {"name": "chats"}, LOGS)
    assert [source["exchanges"] for source in team.json("sweep")["sources"].values()] == [5, 5]


def test_two_histories_are_not_joined(team):
    team.log(chats(5))
    team.configure(LOGS, LOGS | {"name": "chats"})
    team.run("sweep")
    team.configure(RENAMED)
    assert "`chats` has a history of its own" in team.refusal("sweep")
    team.configure(RENAMED, LOGS)
    assert "still a source here" in team.refusal("sweep")
