"""Volume, tools and latency are shown for every project, even one with no metrics."""

import pytest

from evaltap_service.record.activity import MAX_TOOLS
from support.team import ago, chat, chats

PAGES = ("/", "/inbox", "/audit", "/digests", "/history", "/releases", "/drift", "/api/status")
PAGES += ("/conversations?tool=find", "/outcomes")


@pytest.mark.usefixtures("on_each_database")
def test_each_exchange_and_conversation_counts_once(team):
    calls = [{"name": "find", "result": "ok"}, {"name": "<pay>\0", "error": "declined"}]
    first = chat(1, conversation_id="c", tool_calls=calls, latency_seconds=1)
    team.log([first, chat(2)])
    team.run("sweep")
    team.log([first, chat(3, conversation_id="c", tool_calls=calls[:1], latency_seconds=8)])
    team.run("sweep")
    activity = team.json("backfill", "--since", "1d")["activity"]
    assert (activity["exchanges"], activity["conversations"]) == (3, 2)
    assert [tuple(use.values()) for use in activity["tools"].values()] == [(2, 0), (1, 1)]
    assert activity["latency"] == {"exchanges": 2, "median_seconds": 1, "p95_seconds": 8}
    assert "in 2 conversations, with 3 tool calls and 1 tool error" in team.run("status").stdout
    with team.serving() as served:
        page = served.get("/").text
    assert 'href="/conversations?tool=find"' in page and "&lt;pay&gt;" in page


def test_the_overview_counts_only_its_days(team):
    team.log([chat(1, tool_calls=["old"], timestamp=ago(days=10)), chat(2, tool_calls=["new"])])
    team.run("sweep")
    with team.serving() as served:
        assert ["tool=old" in served.get(f"/?days={n}").text for n in (7, 30)] == [False, True]


def test_tool_names_are_bounded_and_no_call_is_lost(team):
    for start in (0, MAX_TOOLS - 10):
        team.log(
            chat(n, tool_calls=["find", f"t{n}"]) for n in range(start, start + MAX_TOOLS - 10)
        )
        activity = team.json("sweep")["activity"]
    assert len(activity["tools"]) == MAX_TOOLS + 1
    assert activity["tool_calls"] == 2 * activity["tools"]["find"]["calls"] == 4 * (MAX_TOOLS - 10)


@pytest.mark.slow
@pytest.mark.parametrize("way", ["no list", "empty file", "no file"])
def test_with_no_metrics_everything_says_that_nothing_is_graded(team, way):
    if way == "no list":
        team.configure(metrics=[])
    elif way == "empty file":
        team.write("metrics.py", '"""To do."""\nfrom evaltap import checks\n')
    else:
        (team.folder / "metrics.py").unlink()
    team.log(chats(3, tool_calls=["find"]))
    assert "nothing is graded" in team.run("sweep").stdout
    status = team.json("status", "--check", code=3)
    assert [problem["kind"] for problem in status["problems"]] == ["no_metrics"]
    assert (status["metrics"], status["activity"]["tool_calls"]) == ({}, 3)
    assert "nothing will be graded" in team.run("validate").stdout
    assert all("nothing is graded" in team.run(name).stdout for name in ("digest", "themes"))
    if way == "no list":
        assert team.json("grade", "logs")["metrics"] == {}
    else:
        assert "no metrics" in team.refusal("grade", "logs")
    with team.serving() as served:
        assert served.value("problem", kind="no_metrics") == 1
        pages = {path: served.get(path).raise_for_status().text for path in PAGES}
    assert all("nothing is graded" in pages[path] for path in ("/", "/inbox", "/digests"))
    assert "Alarms firing" not in pages["/"] and "tool=find" in pages["/"]


def test_a_metrics_file_that_is_named_must_exist(team):
    team.configure(metrics=["metrics.py"])
    (team.folder / "metrics.py").unlink()
    assert "there is no file" in team.refusal("sweep")
