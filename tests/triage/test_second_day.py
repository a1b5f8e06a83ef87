"""The inbox stays true when files, decisions and traffic have moved on."""

import random

import pytest
from playwright.sync_api import expect

from evaltap.golden.cases import read_cases
from servers.scripted_model import score
from support.team import ago, chat

SAYS_WHY = (
    "from evaltap import *\nwhy = metric(lambda x: Verdict(False, reason=x.reply), name='why')"
)


def fail(team, count, start=0, **more):
    team.log(chat(n, "rude", prompt=f"Question {n}", **more) for n in range(start, start + count))
    team.run("sweep")


def theme(team, *options):
    (only,) = team.json("themes", *options)["themes"]
    return only


@pytest.fixture
def covered(team):
    fail(team, 2)
    team.run("promote", "t1")
    (team.case,) = (team.folder / "golden").iterdir()
    return team


def test_a_slip_in_a_case_is_a_problem_and_holds_no_failure_up(covered):
    slip = covered.write("golden/mine.yaml", "prompt: [")
    fail(covered, 3, start=2)
    assert theme(covered)["open"] == 3
    (problem,) = covered.json("status")["problems"]
    assert problem["kind"] == "case_unreadable" and "mine.yaml" in problem["message"]
    slip.unlink()
    covered.run("themes")
    assert covered.json("status")["problems"] == []


@pytest.mark.parametrize("is_moved", [True, False])
def test_coverage_follows_the_cases_that_exist(covered, is_moved):
    if is_moved:
        covered.write("golden/tone/rude.yaml", covered.case.read_text())
    covered.case.unlink()
    fail(covered, 1, start=2)
    assert ("covered" in theme(covered)["marks"]) == is_moved
    covered.run("promote", "t1")
    assert len(read_cases(covered.folder / "golden")) == 1


def test_undoing_leaves_no_moved_case_behind(covered):
    covered.write("golden/tone/rude.yaml", covered.case.read_text())
    covered.case.unlink()
    assert "has been moved" in covered.refusal("undo", 1)


def test_nothing_is_closed_under_a_case_that_may_not_exist(covered):
    covered.case.unlink()
    covered.write("golden/mine.yaml", "prompt: [")
    fail(covered, 1, start=2)
    assert "mine.yaml" in covered.refusal("promote", "t1") and theme(covered)["open"] == 1


def test_a_case_is_made_from_an_open_failure_that_was_shown(team):
    fail(team, 2, conversation_id="c")
    team.log([chat("z", "rude", prompt="Zanzibar", conversation_id="c", timestamp=ago(minutes=1))])
    team.run("sweep")
    found = theme(team, "--search", "zanzibar")["example"]
    assert team.json("promote", found, "--dry-run")["drafts"][0]["id"].endswith(found)
    assert team.json("candidates", "--search", found)["candidates"][0]["exchange_id"] == "z"
    team.run("dismiss", dismissed := theme(team)["example"])
    assert dismissed not in team.json("promote", "t1")["cases"][0]


def test_identical_reasons_from_a_judge_are_one_theme(judged, model):
    model.script = lambda _: score(0, "It is curt.")
    calls = ([{"name": f"tool_{'abc'[n % 3]}", "arguments": {}, "result": 1}] for n in range(12))
    judged.log(chat(n, f"No {n}", tool_calls=each) for n, each in enumerate(calls))
    judged.run("sweep")
    assert theme(judged, "--metric", "tone")["failures"] == 12


@pytest.mark.slow
def test_unrelated_reasons_get_no_false_title(team):
    chance = random.Random(1)
    words = ["".join(chance.choices("bdfgklmnprstaeiou", k=7)) for _ in range(20_000)]
    team.write("metrics.py", SAYS_WHY)
    team.log(chat(n, f"The agent {' '.join(chance.sample(words, 6))}.") for n in range(1000))
    team.run("sweep")
    large = [each for each in team.json("themes")["themes"] if each["failures"] >= 10]
    assert all(each["title"].startswith("Mixed reasons") for each in large)


def test_undoing_says_what_stays_closed(team):
    fail(team, 1)
    team.run("dismiss", "0")
    team.run("promote", "0")
    assert "stays dismissed" in team.run("undo", 2).stdout
    assert "open again" in team.run("undo", 1).stdout


def test_search_finds_a_new_title_and_a_conversation_that_was_not_kept(team):
    team.configure(conversations={"per_day": 0})
    team.log([chat("fine", conversation_id="ticket-77")])
    fail(team, 1)
    team.run("themes")
    team.run("rename", "t1", "Grumpy on Mondays")
    assert theme(team, "--search", "grumpy")["id"] == "t1"
    assert (
        team.json("conversations", "--search", "ticket-77")["conversations"][0]["id"] == "ticket-77"
    )


def test_a_guarded_dismissal_is_of_the_week_that_the_list_shows(team):
    fail(team, 2, timestamp=ago(days=10))
    fail(team, 3, start=2)
    team.run("themes")
    with team.serving() as served:
        listed = served.get("/api/themes").json()
        guard = {"open": listed["themes"][0]["open"], "grouping": listed["grouping"]}
        assert served.post("/api/themes/t1/dismiss", params=guard).json()["failures"] == 3


def test_a_key_decides_the_highlighted_row_and_every_row_can_be_reached(team, page):
    fail(team, 52)
    team.run("themes")
    with team.serving() as served:
        page.goto(f"{served.url}/themes/t1")
        for _ in range(2):
            page.get_by_role("link", name="Next").click()
        expect(page.locator(".member")).to_have_count(12)
        page.keyboard.press("j")
        with page.expect_navigation():
            page.keyboard.press("w")
        expect(page.get_by_text("Dismissed 1 failure:")).to_be_visible()
        expect(page.locator(".member").first).to_be_focused()
        page.keyboard.press("w")  # on a row that is decided
    assert theme(team)["open"] == 51


def test_keys_edit_rename_and_come_back_to_the_same_place(team, page):
    checks = (f"m{n} = metric(lambda x: False, name='m{n}')\n" for n in range(65))
    team.write("metrics.py", "from evaltap import metric\n" + "".join(checks))
    fail(team, 1)
    team.run("themes")
    with team.serving() as served:
        page.goto(f"{served.url}/inbox?week=all")
        page.get_by_role("link", name="Next").click()
        expect(page.locator(".theme")).to_have_count(15)
        place = page.url
        page.keyboard.press("j")
        page.keyboard.press("j")
        for key, shown in (
            ("e", "[name=tools]:focus"),
            ("r", "[name=title]"),
            ("Enter", ".member"),
        ):
            with page.expect_navigation():
                page.keyboard.press(key)
            expect(page.locator(shown)).to_be_visible()
            page.keyboard.press("Escape")
            with page.expect_navigation():
                page.keyboard.press("b")
            expect(page.locator(".theme").nth(1)).to_be_focused()
            assert page.url == place
