import html
import re

import pytest

from evaltap.golden.cases import read_cases
from support.team import ago, chat

SAFE = "from evaltap import metric\nsafe = metric(lambda x: x.reply != 'rude', critical=True)"


def form_of(page, action):
    """The address and the hidden fields of a page's first such form."""
    address, body = re.search(rf'(?s)action="(/{action}/[^"]+)">(.*?)</form>', page).groups()
    return html.unescape(address), dict(
        re.findall(r'type="hidden" name="(\w+)" value="([^"]*)"', body)
    )


def origins(team):
    return [case.origin.exchange_id for case in read_cases(team.folder / "golden")]


@pytest.fixture
def failing(team):
    """One theme, which began before this week."""
    team.write("metrics.py", SAFE)
    hours = {"old": 240, "b": 5, "a": 2}
    team.log(
        chat(id, "rude", prompt=id, timestamp=ago(hours=back), labels={"model": id})
        for id, back in hours.items()
    )
    team.run("sweep")
    team.run("themes", "--all")
    return team


def test_a_theme_s_case_is_the_exchange_that_the_filters_showed(failing):
    with failing.serving() as served:
        assert "2 critical failures" in served.get("/").text
        assert "only model=b" in served.get("/themes/t1?label=model=b").text
        address, fields = form_of(served.get("/inbox?label=model=b").text, "promote")
        assert served.post(address, data=fields).status_code == 303
        assert served.post("/api/themes/t1/promote?example=a").is_success
        assert "prompt: b\n" in served.get("/api/themes/t1/case").text
    assert origins(failing) == ["b"]


def test_expectations_can_be_added_for_a_whole_theme(failing):
    with failing.serving() as served:
        link = re.search(
            r'href="(/candidates/\w+\?theme=t1[^"]*)"', served.get("/themes/t1?week=all").text
        )[1]
        address, fields = form_of(served.get(html.unescape(link)).text, "promote")
        served.post(address, data=fields | {"tools": "apologise"})
        assert served.get("/api/candidates").json()["total"] == 0
        (case,) = read_cases(failing.folder / "golden")
        assert f"covered by the case <code>{case.id}" in served.get("/candidates/old").text
    assert case.expected.tools == ["apologise"] and case.origin.exchange_id != "old"


def test_two_themes_that_show_one_exchange_share_its_case(team):
    team.write("metrics.py", SAFE + "\nlong = metric(lambda x: len(x.reply) > 9)")
    team.log([chat("x", "rude")])
    team.run("sweep")
    team.run("promote", *(theme["id"] for theme in team.json("themes")["themes"]))
    assert origins(team) == ["x"] and team.json("candidates")["total"] == 0
