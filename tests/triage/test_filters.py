from contextlib import nullcontext

import pytest

from servers.postgresql import postgresql
from support.team import LOGS, POLITE, ago, chat

BRIEF = "@metric\ndef brief(x):\n    return Verdict(passed=len(x.reply) < 9, reason='too long')\n"


@pytest.mark.parametrize("database", [lambda: nullcontext("sqlite:///store.db"), postgresql])
@pytest.mark.slow
def test_each_filter_narrows_the_themes_and_the_candidates(team, database):
    team.write("metrics.py", POLITE + BRIEF)
    team.log(
        [
            chat("old", "rude", timestamp=ago(days=9), labels={"model": "a"}),
            chat("both", "rude, and at length", timestamp=ago(hours=3), labels={"model": "a"}),
            chat("long", "100% of the Kettle", timestamp=ago(hours=2), labels={"model": "b"}),
        ]
    )
    team.log([chat("mailed", "a lengthy letter")], "mail.jsonl")
    with database() as url:
        team.configure(LOGS, {"name": "mail", "kind": "file", "path": "mail.jsonl"}, store=url)
        team.run("sweep")
        brief = team.json("themes", "--metric", "brief")["themes"][0]["id"]
        with team.serving() as served:

            def themes(**query):
                found = served.get("/api/themes", params=query).json()["themes"]
                return {theme["metric"]: theme["failures"] for theme in found}

            def candidates(**query):
                found = served.get("/api/candidates", params=query).json()
                return [each["exchange_id"] for each in found["candidates"]], found["total"]

            assert themes() == {"brief": 3, "polite": 1}
            assert themes(week=1) == {"polite": 1}
            assert themes(label="model=a") == {"brief": 1, "polite": 1}
            assert themes(source="mail") == themes(q="kETTLE long") == themes(q="%") == {"brief": 1}
            assert themes(q="kettle", label="model=a") == {}
            assert candidates(limit=3) == (["mailed", "long", "both"], 4)
            assert candidates(metric="polite") == (["both", "old"], 2)
            assert candidates(theme=brief, source="logs", limit=1) == (["long"], 2)
            served.post(f"/api/themes/{brief}/dismiss")
            assert (candidates(), candidates(theme=brief)) == ((["both", "old"], 2), ([], 0))


@pytest.mark.usefixtures("on_each_database")
def test_a_dismissal_by_label_leaves_the_same_word_in_another_letter_case(team):
    team.log([chat(model, "rude", labels={"model": model}) for model in ("pro", "Pro")])
    team.run("sweep")
    (theme,) = team.json("themes")["themes"]
    with team.serving() as served:
        served.post(f"/api/themes/{theme['id']}/dismiss", params={"label": "model=pro"})
    assert [each["exchange_id"] for each in team.json("candidates")["candidates"]] == ["Pro"]


def test_a_filter_that_cannot_be_applied_is_refused_and_is_no_all_clear(team):
    team.log([chat(1, "rude", labels={"region": "eu"})])
    team.run("sweep")
    assert "once" in team.refusal("conversations", "--label", "a=b", "--label", "region=eu")
    with team.serving() as served:
        answer = served.get("/api/themes", params={"label": "region=eu"})
    assert answer.status_code == 400 and "the source's `labels`" in answer.json()["detail"]
