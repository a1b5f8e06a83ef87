"""The sample of conversations, and the cases that are made from it."""

import pytest

from evaltap.golden.cases import read_cases
from evaltap_service.base import clock
from support.stored import copies_of, tables_holding
from support.team import ago, chat

pytestmark = pytest.mark.usefixtures("on_each_database")


def using(tool, n, **more):
    calls = [{"name": tool, "arguments": {"order": f"A{n}"}, "result": "ok"}]
    return chat(f"{tool}{n}", f"kind {n}", tool_calls=calls, **more) | {"prompt": f"About {n}"}


def kept(team):
    return {bytes(key) for (key,) in team.sql("SELECT key FROM kept_conversations")}


def test_rare_tools_are_picked_first_and_failures_never(team):
    team.log([*(using("look", n) for n in range(40)), using("refund", 1), using("cancel", 2)])
    team.log([using("send", 3) | {"reply": "rude"}, using("pay", 4, feedback=-1)])
    team.run("sweep")
    team.run("promote", "--passing", 3)
    cases = {case.expected.tools[0]: case for case in read_cases(team.folder / "golden")}
    assert cases.keys() == {"look", "refund", "cancel"}
    assert cases["refund"].expected.called_with[0].arguments == {"order": "A1"}
    assert cases["refund"].expected.forbidden_tools == ["cancel", "pay", "send"]
    assert cases["refund"].tools[0]["function"]["name"] == "refund"


def test_again_gives_others_and_undo_removes_them(team):
    team.log([using("look", n) for n in range(3)])
    team.run("sweep")
    first = team.json("promote", "--passing", 2)["promotions"]
    assert "only 1 exchange" in team.run("promote", "--passing", 2).stderr
    assert "would make a new case" in team.run("promote", "--passing", 1, code=3).stderr
    assert "Removed 2 cases" in team.run("undo", first[0]["decision"]).stdout
    assert len(read_cases(team.folder / "golden")) == 1
    with team.serving() as service:
        assert (
            len(service.post("/api/promote-passing", json={"count": 5}).json()["promotions"]) == 2
        )


def test_a_case_has_the_history_however_it_was_logged(team):
    said = [
        {"role": role, "content": f"{role} {n}"} for n in (1, 2) for role in ("user", "assistant")
    ]
    system = [{"role": "system", "content": "Be kind."}]
    for n in (1, 2):
        timed = {"timestamp": ago(minutes=30 - n)}
        team.log(
            [{"id": f"a{n}", "conversation_id": "a", "messages": system + said[: 2 * n]} | timed]
        )
        team.log([chat(f"b{n}", f"reply {n}", conversation_id="b") | timed])
    team.run("sweep")
    team.run("promote", "--passing", 4)
    cases = {case.origin.exchange_id: case for case in read_cases(team.folder / "golden")}
    assert [m.content for m in cases["a2"].history] == ["user 1", "assistant 1"]
    assert [m.content for m in cases["b2"].history] == ["Hi", "reply 1"]
    assert cases["a2"].system == "Be kind."


def test_the_sample_is_whole_conversations_whatever_the_order(team):
    when = "2026-03-02T09:00:00Z"
    turns = [
        chat(f"{c}-{n}", conversation_id=str(c), timestamp=when) for n in (1, 2) for c in range(60)
    ]
    team.configure(conversations={"per_day": 10})
    for start in range(0, 120, 25):
        team.log(turns[start : start + 25])
        team.run("sweep")
    rows = team.sql("SELECT DISTINCT conversation FROM exchanges")
    assert kept(team) == set(sorted((bytes(key) for (key,) in rows), key=lambda k: k[-4:])[:10])
    clock.advance(2 * clock.DAY)
    team.run("sweep")
    assert copies_of(team, '"conversation_id"') == 20


def test_zero_switches_it_off_and_backfill_fills_it_later(team):
    team.configure(conversations={"per_day": 0})
    team.log([using("look", 1)])
    team.run("sweep")
    assert "`conversations.per_day` is 0" in team.run("promote", "--passing", 1, code=3).stderr
    team.configure()
    team.run("backfill", "--since", "1d")
    team.run("promote", "--passing", 1)


def test_erasure_and_retention_apply(team):
    team.log([using("look", 1, conversation_id="c"), using("look", 2)])
    team.run("sweep")
    team.run("erase", "c")
    team.run("backfill", "--since", "1d")
    assert len(kept(team)) == 1
    team.wait(31 * clock.DAY)
    team.run("sweep")
    assert tables_holding(team, "look") == {"counts", "exchanges"} and not kept(team)
