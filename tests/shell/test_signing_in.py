import pytest
from playwright.sync_api import expect

from evaltap_service.base import clock
from evaltap_service.shell import wrong_tokens
from evaltap_service.shell.wrong_tokens import FREE_TRIES, LONGEST_WAIT, WrongTokens
from support.team import Team, chat, chats

TOKEN = "a-long-enough-token"


@pytest.fixture
def tab(page):
    """One in which a 401 is no failure of the test."""
    tab = page.context.browser.new_page()
    tab.set_default_timeout(60_000)
    return tab


def sign_in(tab, token=TOKEN):
    tab.get_by_label("Your name").fill("Zoë")
    tab.get_by_label("Token").fill(token)
    tab.get_by_role("button", name="Sign in").click()


def test_what_was_typed_survives_signing_in_and_waits_to_be_confirmed(judged, tab):
    judged.environment["EVALTAP_TOKEN"] = TOKEN
    judged.log(chats(2))
    judged.run("sweep")
    typed = 'Désolé, "<b>"\nand a second line'
    with judged.serving() as served:
        tab.goto(f"{served.url}/candidates/0")
        sign_in(tab)
        reply = tab.locator("[name=reply]")
        reply.evaluate("field => field.closest('details')?.setAttribute('open', '')")
        reply.fill(typed)
        tab.context.clear_cookies()
        reply.evaluate("field => field.form.requestSubmit()")
        sign_in(tab, "a wrong token")
        expect(tab.get_by_role("alert")).to_contain_text("not this service's token")
        sign_in(tab)
        expect(tab.get_by_label("Reply")).to_have_value(typed)
        assert not list(judged.folder.glob("golden/*"))
        with tab.expect_navigation():
            tab.get_by_role("button", name="Send").click()
        (case,) = judged.folder.glob("golden/*")
        assert "and a second line" in case.read_text()

        labels = judged.write("labels.csv", "exchange_id,label\n1,pass")
        tab.goto(f"{served.url}/audit?view=spreadsheet")
        tab.get_by_label("CSV file").set_input_files(labels)
        tab.context.clear_cookies()
        tab.get_by_role("button", name="Import").click()
        sign_in(tab)
        tab.get_by_label("Choose labels.csv again").set_input_files(labels)
        tab.get_by_role("button", name="Send").click()
        expect(tab.get_by_text("Imported 1 label")).to_be_visible()

        tab.get_by_role("button", name="Sign out").click()
        expect(tab.get_by_label("Token")).to_be_visible()
        tab.goto(f"{served.url}/api/audit/labels?format=csv")
        expect(tab.get_by_label("Token")).to_be_visible()


def test_a_held_form_goes_to_no_other_site(team):
    team.environment["EVALTAP_TOKEN"] = TOKEN
    with team.serving() as served:
        for action in ("//elsewhere.test", "https://elsewhere.test", "/\\elsewhere.test"):
            answer = served.post("/sign-in", data={"token": TOKEN, "action_held": action})
            assert answer.headers["location"] == "/"
        foreign = served.post("/push", headers={"origin": "https://elsewhere.test"})
        assert foreign.status_code == 403


def test_a_name_from_the_proxy_is_read_however_it_is_encoded(team):
    team.configure(server={"identity_header": "X-User"})
    team.log([chat(1, "rude")])
    team.run("sweep")
    spellings = ("Zoë".encode(), "Zoë".encode("latin-1"), b"Zo%C3%AB", b"=?utf-8?q?Zo=C3=AB?=")
    with team.serving() as served:
        for name in spellings:
            assert ">Zoë<" in served.get("/history", headers={"x-user": name}).text
        served.post("/api/candidates/1/dismiss", headers={"x-user": "李明".encode()})
        history = served.get("/history", headers={"x-user": "100%"}).text
        assert "李明" in history and "Sign out" not in history
        lapsed = served.post("/dismiss/1", data={"reason": "typed with care"})
        assert lapsed.status_code == 401 and "typed with care" in lapsed.text


def test_wrong_tokens_are_limited_and_the_right_one_still_gets_in(team, monkeypatch):
    monkeypatch.setattr(wrong_tokens, "SECONDS_A_TRY", 1000.0)
    monkeypatch.setattr(wrong_tokens, "LONGEST_WAIT", 0.01)
    team.environment["EVALTAP_TOKEN"] = TOKEN
    with team.serving() as served:

        def statuses(token):
            bearer = served.get("/api/status", headers={"authorization": f"Bearer {token}"})
            return bearer.status_code, served.post("/sign-in", data={"token": token}).status_code

        assert [statuses(f"guess {n}") for n in range(6)] == [(401, 401)] * 5 + [(429, 429)]
        assert statuses(TOKEN) == (200, 303)


def test_the_wait_grows_with_wrong_tokens_alone_and_passes():
    tries = WrongTokens()
    waits = [tries.wait_for(f"2001:db8::{n}", False) for n in range(100)]
    assert waits[:FREE_TRIES] == [0] * FREE_TRIES and max(waits) == LONGEST_WAIT
    assert tries.wait_for("2001:db8::1", True) > 0
    assert {tries.wait_for("192.0.2.1", True) for _ in range(100)} == {0}
    clock.advance(LONGEST_WAIT + 1)
    assert tries.wait_for("2001:db8::1", True) == 0


def test_a_copy_of_the_cookie_ends_with_the_sign_out_and_other_sign_ins_go_on(team):
    team.environment["EVALTAP_TOKEN"] = TOKEN
    with team.serving() as served:
        first, second = (
            {
                "cookie": served.post("/sign-in", data={"token": TOKEN})
                .headers["set-cookie"]
                .split(";")[0]
            }
            for _ in range(2)
        )
        assert served.get("/api/status", headers=first).status_code == 200
        served.post("/sign-out", headers=first)
    with team.serving() as restarted:
        assert restarted.get("/api/status", headers=first).status_code == 401
        assert restarted.get("/api/status", headers=second).status_code == 200


def test_two_services_on_one_host_name_have_a_cookie_each(team, tmp_path):
    names = set()
    for each in (team, Team(tmp_path / "other")):
        each.environment["EVALTAP_TOKEN"] = TOKEN
        with each.serving() as served:
            names.update(served.post("/sign-in", data={"token": TOKEN}).cookies)
    assert len(names) == 2
