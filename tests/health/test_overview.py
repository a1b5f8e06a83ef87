import pytest
from playwright.sync_api import expect

from support.planted import regression
from support.team import LOGS, POLITE, chats

FILLERS = "".join(f"@metric\ndef a_long_name_for_check_{n}(x): return True\n" for n in range(18))
UNDER_ITS_FLOOR = "@metric(alert_below=0.95)\ndef civil(x): return 'rude' not in x.reply\n"


def test_twenty_metrics_on_three_sources_fit_a_phone_with_the_trouble_first(team, page):
    team.write("metrics.py", "from evaltap import metric\n" + FILLERS + UNDER_ITS_FLOOR + POLITE)
    others = (LOGS | {"name": name, "path": f"{name}/*"} for name in ("voice", "email"))
    team.configure(LOGS, *others, drift={"warm_up": 50})
    team.log(regression())
    team.log(chats(20), "voice/chat.jsonl")
    team.run("sweep")
    page.set_viewport_size({"width": 375, "height": 700})
    with team.serving() as served:
        page.goto(served.url)
        problems, alarm, table = (
            page.locator(css).first for css in (".problems", ".notice", ".rates")
        )
        assert problems.bounding_box()["y"] < alarm.bounding_box()["y"] < table.bounding_box()["y"]
        assert table.bounding_box()["width"] <= page.evaluate("document.body.scrollWidth") == 375
        expect(problems.locator("p code")).to_have_text(["path"])
        rows = table.locator("tr:has(td)")
        expect(rows).to_have_count(20)
        expect(rows.first).to_contain_text("below its floor")
        assert rows.last.bounding_box()["height"] < 64
        rows.first.get_by_text("civil").click()
        expect(page.locator("svg.chart")).to_have_count(3)


@pytest.mark.usefixtures("on_each_database")
def test_the_pages_and_status_share_the_alert_s_rule_for_the_floor(team):
    team.log(chats(100))  # 80%, and at most 87%
    for floor, marked in ((0.81, False), (0.9, True)):
        team.write("metrics.py", POLITE.replace("@metric", f"@metric(alert_below={floor})"))
        assert team.json("sweep")["sources"]["logs"]["drift"]["polite"]["below_floor"] == marked
        with team.serving() as served:
            for path in ("/", "/trend?metric=polite"):
                assert ("below its floor" in served.get(path).text) == marked


def test_a_mistake_in_an_address_gets_a_page_and_in_the_api_json(team):
    mistakes = {
        "/?days=x": (422, "<code>days</code>"),
        "/inbox?week=<b>": (422, "<code>week</code>"),
        "/drift?fired_at=x": (422, "<code>fired_at</code>"),
        "/trend?metric=polit": (404, "did you mean <code>polite</code>"),
        "/trend?metric=<b>": (404, "&lt;b&gt;"),
        "/drift?metric=polit": (404, "did you mean"),
        "/nowhere": (404, "Not Found"),
    }
    with team.serving() as served:
        for path, (status, says) in mistakes.items():
            page = served.get(path)
            assert (page.status_code, page.text[:9]) == (status, "<!doctype") and says in page.text
        assert served.get("/api/themes?limit=x").json()["detail"][0]["loc"] == ["query", "limit"]
