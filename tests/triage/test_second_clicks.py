"""An action does what its screen showed, or is refused, and loses nothing that was typed."""

import pytest
from playwright.sync_api import expect

from evaltap.golden.cases import read_cases
from support.repositories import bare_remote, git
from support.team import ago, chat

SAYS_WHY = """
from evaltap import Verdict, metric
fine = metric(lambda x: Verdict(False, reason=x.reply), name="fine")
"""
REFUSED, NO_SEAT = "the refund was refused", "no seat is left on board"
BRANCH = "evaltap/promoted"


def failure(id, reason=REFUSED, model="a", **more):
    return chat(id, reason, prompt=f"About {id}", labels={"model": model}, **more)


def fail(team, *records):
    team.log(records)
    team.run("sweep")
    return {theme["title"]: theme for theme in team.json("themes", "--all")["themes"]}


@pytest.fixture
def lead(team):
    team.write("metrics.py", SAYS_WHY)
    fail(team, failure("a"), failure("b"), failure("c", model="b"))
    return team


def states(team):
    listed = team.json("candidates", "--state", "all")["candidates"]
    return {each["exchange_id"]: each["state"] for each in listed}


def expected_tools(team):
    return sorted(case.expected.tools for case in read_cases(team.folder / "golden"))


def press(page, key):
    with page.expect_navigation():
        page.keyboard.press(key)


@pytest.fixture
def tolerant(page):
    """The browser logs each refusal as an error, which the `page` fixture would hold against us."""
    return page.context.browser.new_page()


def test_typed_expectations_are_kept_or_refused_with_the_reason(lead):
    lead.run("promote", "a")
    typed = {"expected": {"tools": ["refund"]}}
    with lead.serving() as served:
        for _ in range(2):
            assert served.post("/api/themes/t1/promote?example=b", json=typed).is_success
    assert "does not have these expectations" in lead.refusal("promote", "a", "--expect-tool", "x")
    assert expected_tools(lead) == [[], ["refund"]]


def test_a_form_with_a_mistake_comes_back_as_it_was_typed(lead, tolerant):
    lead.run("promote", "a")
    with lead.serving() as served:
        tolerant.goto(f"{served.url}/candidates/b?theme=t1")
        tolerant.keyboard.press("e")
        tolerant.keyboard.type("refund")
        tolerant.get_by_label("A good reply").fill("<b>Sorry</b>\nIt is done.")
        tolerant.get_by_label("The most tool calls").fill("two")
        press(tolerant, "Enter")
        expect(tolerant.get_by_label("The most tool calls")).to_be_focused()
        expect(tolerant.locator("label", has_text="The most")).to_contain_text("a whole number")
        expect(tolerant.get_by_label("A good reply")).to_have_value("<b>Sorry</b>\nIt is done.")
        tolerant.get_by_label("The most tool calls").fill("2")
        press(tolerant, "Enter")
        expect(tolerant.get_by_role("status")).to_contain_text("It covers 2 failures")
    assert expected_tools(lead) == [[], ["refund"]]


def test_a_row_acts_on_what_it_shows(lead, tolerant):
    fail(lead, failure("last week", model="b", timestamp=ago(days=9)))
    with lead.serving() as served:
        tolerant.goto(f"{served.url}/inbox?label=model=b")
        fail(lead, failure("since", model="b"))
        tolerant.get_by_role("button", name="Not worth a case").click()
        expect(tolerant.get_by_role("status")).to_contain_text("Dismissed 1 failure")
        assert [id for id, state in states(lead).items() if state != "open"] == ["c"]
        tolerant.goto(f"{served.url}/inbox")
        lead.run("dismiss", "a")
        tolerant.get_by_role("button", name="Promote", exact=True).click()
        expect(tolerant.get_by_text("had 3 open failures when you saw it")).to_be_visible()
    assert not expected_tools(lead)


@pytest.mark.usefixtures("on_each_database")
def test_the_api_can_name_what_it_saw(lead):
    with lead.serving() as served:
        assert served.post("/api/themes/t1/dismiss?label=model=a&open=3").status_code == 409
        assert served.post("/api/themes/t1/dismiss?label=model=a&open=2").json()["failures"] == 2
    assert states(lead) == {"a": "dismissed", "b": "dismissed", "c": "open"}


@pytest.mark.usefixtures("on_each_database")
def test_undo_strikes_out_one_decision(lead):
    lead.run("dismiss", "a")
    (first,) = lead.json("promote", "b")["promotions"]
    (second,) = lead.json("promote", "c")["promotions"]
    lead.run("promote", "a")
    lead.run("undo", second["decision"] + 1)
    lead.run("undo", second["decision"])
    assert states(lead) == {"a": "dismissed", "b": "promoted", "c": "open"}
    (theme,) = lead.json("themes")["themes"]
    assert theme["case_id"] == first["case_id"] and "covered" in theme["marks"]
    lead.run("promote", "t1")
    assert "Its case stays" in lead.run("undo", first["decision"]).stdout
    assert states(lead) == {"a": "dismissed", "b": "open", "c": "promoted"} and expected_tools(lead)


def test_undoing_brings_back_the_mark_that_a_theme_had(team):
    team.write("metrics.py", SAYS_WHY)
    fail(team, failure("old", timestamp=ago(days=5)))
    team.run("promote", "t1")
    assert "back again" in fail(team, failure("new"))[REFUSED]["marks"]
    team.run("promote", "t1")
    team.run("undo", 2)
    assert "back again" in fail(team)[REFUSED]["marks"]


@pytest.mark.usefixtures("on_each_database")
def test_search_reads_all_of_a_conversation_in_any_script(lead):
    history = [
        {"role": "user", "content": "x " * 300 + "Zürich 请取消我的订单 ПРИВЕТ किताब 예약을"}
    ]
    calls = [
        {"name": "look", "arguments": {}, "result": '{"note": "one\\ncaf\\u00e9 gift_card_77"}'}
    ]
    fail(lead, failure("it", history=history, tool_calls=calls, conversation_id="conv-1-2"))
    fail(
        lead,
        failure("other", conversation_id="conv-2-1", history=[{"role": "user", "content": "单订"}]),
    )

    def found(words):
        return [c["exchange_id"] for c in lead.json("candidates", "--search", words)["candidates"]]

    for words in (
        "zurich",
        "订单",
        "привет",
        "किताब",
        "예약",
        "café",
        "card_77",
        "conv-1-2",
        "ZÜRICH refund",
    ):
        assert found(words) == ["it"], words
    for words in ("zeppelin", "zurich zeppelin", '" OR *', "%"):
        assert found(words) == [], words
    assert lead.json("themes", "--search", "订单")["themes"][0]["failures"] == 1


def test_a_whole_triage_needs_no_mouse(lead, page):
    fail(lead, failure("d", NO_SEAT, conversation_id="c-77"))
    with lead.serving() as served:
        page.goto(f"{served.url}/inbox")
        page.get_by_label("week").focus()
        press(page, "ArrowDown")
        press(page, "ArrowUp")
        page.keyboard.press("/")
        page.keyboard.type("c-77")
        press(page, "Enter")
        expect(page.locator(".row.theme")).to_have_count(1)
        page.get_by_label("Decided too").focus()
        page.keyboard.press("j")
        press(page, "n")
        press(page, "2")
        page.keyboard.press("/")
        page.keyboard.press("Escape")
        page.keyboard.press("j")
        press(page, "Enter")
        press(page, "e")
        page.keyboard.press("e")
        page.keyboard.type("refund")
        page.keyboard.press("Escape")
        press(page, "p")
        press(page, "2")
        expect(page.get_by_text("Nothing to triage")).to_be_visible()
    assert expected_tools(lead) == [["refund"]] and states(lead)["d"] == "dismissed"


@pytest.mark.usefixtures("on_each_database")
def test_a_merge_a_split_and_a_title_hold_for_later_failures(lead):
    seats = fail(lead, failure("d", NO_SEAT))[NO_SEAT]["id"]
    lead.run("merge", seats, "t1")
    lead.run("rename", seats, "Refusals")
    assert fail(lead, failure("e", NO_SEAT))["Refusals"]["failures"] == 5
    assert "would move all" in lead.refusal("split", "t1", "a", "d")
    split = lead.json("split", "t1", "d")
    assert fail(lead, failure("f", NO_SEAT))[NO_SEAT]["id"] == split["note"]
    assert f"decision {split['id']} has changed these themes" in lead.refusal("undo", 1)
    for decision in (split["id"], 2, 1):
        lead.run("undo", decision)
    now = {title: (theme["id"], theme["failures"]) for title, theme in fail(lead).items()}
    assert now == {REFUSED: ("t1", 3), NO_SEAT: (seats, 3)}


def test_themes_are_changed_on_their_page(lead, page):
    fail(lead, failure("d", NO_SEAT))
    with lead.serving() as served:
        page.goto(f"{served.url}/themes/t2/edit")
        page.get_by_role("button", name="Merge").click()
        expect(page.get_by_role("status")).to_contain_text("Moved 1 failure from t2 to t1")
        page.wait_for_load_state()
        press(page, "r")
        page.get_by_label(NO_SEAT).check()
        with page.expect_navigation():
            page.get_by_role("button", name="Make a theme").click()
        press(page, "r")
        page.get_by_label("Title").fill("<i>Refunds</i>")
        press(page, "Enter")
        expect(page.get_by_role("heading", level=1)).to_contain_text("<i>Refunds</i>")
    assert fail(lead).keys() == {"<i>Refunds</i>", NO_SEAT}


@pytest.fixture
def reviewer(lead):
    """Their clone, on the review branch, to which the candidate `a` has been promoted."""
    remote = bare_remote(lead)
    lead.configure(promotion={"git": {"remote": str(remote)}})
    lead.run("promote", "a")
    git(remote.parent, "clone", "--branch", BRANCH, remote, "reviewer")
    return remote.parent / "reviewer"


def beyond_main(reviewer):
    git(reviewer, "fetch", "--force", "origin")
    git(reviewer, "merge-base", "--is-ancestor", "origin/main", f"origin/{BRANCH}")
    return git(reviewer, "log", "--format=%s", f"origin/main..origin/{BRANCH}").splitlines()


@pytest.mark.slow
@pytest.mark.parametrize("way", ["--no-ff", "--squash"])
@pytest.mark.parametrize("meanwhile", [[], ["b"]])
def test_a_branch_that_was_merged_is_not_built_on(lead, reviewer, way, meanwhile):
    git(reviewer, "checkout", "main")
    git(reviewer, "merge", way, "--no-commit", BRANCH)
    git(reviewer, "commit", "--message=Merge")
    (case,) = reviewer.glob("golden/*")
    case.write_text(case.read_text().replace("known_failing", "active"))
    git(reviewer, "commit", "--all", "--message=Activate")
    ids = [lead.json("promote", id)["cases"][0] for id in meanwhile]
    git(reviewer, "push", "origin", "main")
    ids += lead.json("promote", "c")["cases"]
    assert beyond_main(reviewer) == [f"Add the golden case {id}" for id in reversed(ids)]
    assert "status: active" in git(reviewer, "show", f"origin/{BRANCH}:golden/{case.name}")


def test_undo_leaves_a_case_that_a_reviewer_has_edited(lead, reviewer, page):
    (case,) = reviewer.glob("golden/*")
    case.write_text(case.read_text() + "# Keep this.\n")
    git(reviewer, "commit", "--all", "--message=Edit")
    git(reviewer, "push")
    with lead.serving() as served:
        page.goto(f"{served.url}/history")
        page.get_by_role("button", name="Undo").click()
        expect(page.get_by_role("status")).to_contain_text(f"A reviewer has edited {case.stem}")
        expect(page.locator("#branch")).to_contain_text(f"It adds golden/{case.name}")
        assert beyond_main(reviewer)[0] == "Edit" and states(lead)["a"] == "open"
        git(reviewer, "push", "origin", "HEAD:main")
        page.get_by_role("button", name="Look again").click()
        expect(page.locator("#branch")).to_contain_text("it held nothing")


@pytest.mark.parametrize("way", ["in a merge commit", "by amending"])
def test_a_reviewer_s_edit_is_never_overwritten(lead, reviewer, way):
    (case,) = reviewer.glob("golden/*")
    git(reviewer, "checkout", "main")
    git(reviewer, "merge", "--squash", BRANCH)
    git(reviewer, "commit", "--message=Squash")
    git(reviewer, "checkout", BRANCH)
    if way == "in a merge commit":
        git(reviewer, "merge", "--no-ff", "--no-commit", "main")
    case.write_text(case.read_text() + "# Keep this.\n")
    git(reviewer, "commit", "--all", "--message=Edit", *["--amend"] * (way == "by amending"))
    git(reviewer, "push", "--force", "origin", "main", BRANCH)
    lead.run("promote", "b")
    lead.run("promote", "c")
    git(reviewer, "fetch", "origin")
    git(reviewer, "merge-base", "--is-ancestor", "HEAD", f"origin/{BRANCH}")
    assert "# Keep this." in git(reviewer, "show", f"origin/{BRANCH}:golden/{case.name}")
    assert len(git(reviewer, "ls-tree", f"origin/{BRANCH}:golden").splitlines()) == 3


def test_a_case_that_is_undone_and_promoted_anew_while_pushes_fail_reaches_the_branch(
    lead, reviewer
):
    (case,), remote = reviewer.glob("golden/*"), reviewer.with_name("remote.git")
    away = remote.rename(remote.with_name("away"))
    lead.run("undo", 1)
    lead.run("promote", "a", "--expect-reply", "Sorry.", code=3)
    away.rename(remote)
    lead.run("promote", "b")
    git(reviewer, "fetch", "origin")
    assert "reply: Sorry." in git(reviewer, "show", f"origin/{BRANCH}:golden/{case.name}")
