"""Ordinary traffic can be listed, read, marked and promoted."""

import pytest
from playwright.sync_api import expect

from evaltap.golden.cases import read_cases
from support.processes import eventually
from support.team import Team, ago, chat

LOOK = [{"name": "look", "arguments": {"order": "A7"}, "result": "Parcel in Zürich"}]


@pytest.fixture
def traffic(team):
    def turn(id, reply, hours, **more):
        return chat(id, reply, conversation_id=id[0], timestamp=ago(hours=hours), **more)

    team.log(
        [
            turn("a1", "kind", 30, labels={"model": "old"}, tool_calls=LOOK),
            turn("a2", "rude", 29.9, labels={"model": "old"}),
            turn("b1", "kind", 3, labels={"model": "new"}),
            turn("b2", "still kind", 2.9, labels={"model": "new"}),
            chat("alone", "<b>kind</b>"),
        ]
    )
    team.run("sweep")
    return team


def listed(team, *options):
    return [each["id"] for each in team.json("conversations", *options)["conversations"]]


@pytest.mark.usefixtures("on_each_database")
def test_each_filter(traffic):
    traffic.run("mark", "b2", "bad", "--comment", "No help")
    traffic.run("mark", "alone", "good")
    for options, ids in {
        "": ["alone", "b", "a"],
        "--since 1d": ["alone", "b"],
        "--until 1d": ["a"],
        "--label model=new": ["b"],
        "--tool look": ["a"],
        "--tool loo": [],
        "--verdict fail": ["a"],
        "--metric polite --verdict pass": ["alone", "b"],
        "--outcome review": ["alone", "b"],
        "--rated uncaught": ["b"],
        "--rated good": ["alone"],
        "--search zurich": ["a"],
        "--limit 1 --verdict pass --until 1h": ["b"],
    }.items():
        assert listed(traffic, *options.split()) == ids, options
    assert "did you mean `polite`" in traffic.refusal("conversations", "--metric", "polit")


def test_verdicts_are_shown_at_their_turns(traffic):
    shown = traffic.json("show", "a2")
    assert [(x["id"], x["verdicts"]["polite"]["outcome"]) for x in shown["exchanges"]] == [
        ("a1", "pass"),
        ("a2", "fail"),
    ]
    assert "polite: it said rude" in traffic.run("show", "a").stdout
    assert "there is no conversation" in traffic.refusal("show", "z")


def test_a_failure_is_listed_outside_the_sample(team):
    team.configure(conversations={"per_day": 1})
    team.log(
        chat(n, "rude" if n < 3 else "kind", timestamp="2026-03-02T09:00:00Z") for n in range(30)
    )
    team.run("sweep")
    assert {"0", "1", "2"} <= set(listed(team)) and len(listed(team)) <= 4
    assert len(listed(team, "--sample")) == 1


def test_the_api_pages_through_them(traffic):
    with traffic.serving() as served:
        first = served.get("/api/conversations?limit=2").json()
        second = served.get(f"/api/conversations?limit=2&start={first['next']}").json()
        assert len(served.get("/api/conversations/a").json()["exchanges"]) == 2
        assert "&lt;b&gt;kind" in served.get("/conversations/alone").text
    assert (
        [c["id"] for c in first["conversations"] + second["conversations"]],
        second["next"],
    ) == (["alone", "b", "a"], None)


def test_a_bad_one_is_known_to_fail_and_a_good_one_is_active(traffic):
    traffic.run("mark", "b", "bad")
    assert "guards nothing yet" in traffic.run("promote", "--conversation", "b").stderr
    assert "does not have these" in traffic.refusal(
        "promote", "--conversation", "b", "--expect-tool", "x"
    )
    traffic.run("undo", 1)
    assert (
        "guards nothing"
        not in traffic.run("promote", "--conversation", "b", "--expect-tool", "look").stderr
    )
    traffic.run("promote", "--conversation", "a1")
    cases = {case.origin.exchange_id: case for case in read_cases(traffic.folder / "golden")}
    assert (cases["b2"].status, len(cases["b2"].history)) == ("known_failing", 2)
    assert (cases["a1"].status, cases["a1"].expected.tools) == ("active", ["look"])


def test_from_an_outcome_to_a_conversation_to_a_case(tmp_path, page):
    (team := Team(tmp_path)).run("init", "evals")
    team.folder /= "evals"
    team.write(
        "ratings/simulated.csv",
        "conversation_id,value\n"
        + "".join(f"c{n},{'down' if n > 1 else 'up'}\n" for n in range(1, 40)),
    )
    with team.serving() as served:
        eventually(lambda: served.value("outcome_conversations", state="rated") == 39)
        page.goto(f"{served.url}/outcomes")
        page.get_by_role("link", name="Bad, and caught by no metric").click()
        page.get_by_label("tool").fill("issue_refund")
        page.get_by_role("button", name="Filter").click()
        page.get_by_role("link", name="refund").first.click()
        page.get_by_role("button", name="Mark bad").click()
        expect(page.get_by_role("heading", level=1)).to_contain_text("review: bad")
        page.get_by_text("Add expectations").click()
        page.get_by_label("Tools that must be called").fill("notify_billing")
        page.get_by_role("button", name="Promote").click()
        expect(page.get_by_role("status")).to_contain_text("Promoted as went-badly-")
    (case,) = [case for case in read_cases(team.folder / "golden") if case.category == "went-badly"]
    assert (case.status, case.expected.tools) == ("known_failing", ["notify_billing"])


def test_a_mark_keeps_its_comment_which_is_searched_and_can_be_taken_back(traffic):
    traffic.run("mark", "b", "bad", "--comment", "Zanzibar")
    assert traffic.json("mark", "b", "good")["comments"] == {"review": "Zanzibar"}
    found = traffic.json("conversations", "--search", "zanzibar")["conversations"]
    assert [each["id"] for each in found] == ["b"]
    assert traffic.json("mark", "b", "none")["outcomes"] == {}


def test_promoting_after_a_bad_mark_replaces_the_case_that_expected_it(traffic):
    traffic.run("promote", "--conversation", "b")
    traffic.run("mark", "b", "bad")
    traffic.run("promote", "--conversation", "b")
    assert [case.status for case in read_cases(traffic.folder / "golden")] == ["known_failing"]


def test_ctrl_enter_in_a_comment_saves_it_and_the_mark_can_be_removed(traffic, page):
    key = traffic.json("mark", "b", "bad")["key"]
    with traffic.serving() as served:
        page.goto(f"{served.url}/conversations/{key}")
        page.get_by_label("A comment").fill("Too slow")
        with page.expect_navigation():
            page.keyboard.press("Control+Enter")
        shown = traffic.json("show", "b")
        assert (shown["outcomes"], shown["comments"]) == ({"review": "bad"}, {"review": "Too slow"})
        with page.expect_navigation():
            page.get_by_role("button", name="Remove the mark").click()
    assert traffic.json("show", "b")["outcomes"] == {}


def test_the_page_has_dates_the_tools_and_a_total(traffic, page):
    with traffic.serving() as served:
        page.goto(f"{served.url}/conversations")
        expect(page.get_by_text("3 conversations.")).to_be_visible()
        expect(page.locator("#tools option")).to_have_attribute("value", "look")
        page.locator("input[name=until]").fill(ago(days=1)[:16])
        page.get_by_role("button", name="Filter").click()
        expect(page.get_by_text("1 conversation.")).to_be_visible()


def test_an_empty_period_is_not_said_to_have_no_outcomes_at_all(traffic):
    traffic.run("mark", "a", "bad")
    assert "no outcomes yet" not in traffic.run("outcomes", "--since", "1h").stdout
    with traffic.serving() as served:
        assert "no outcomes yet" not in served.get("/outcomes?since=1h").text
