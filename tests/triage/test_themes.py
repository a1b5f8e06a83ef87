import math
import shutil
from collections import Counter, defaultdict

import pytest

from releases.promises import RELEASES
from support import planted, templated
from support.team import LOGS, POLITE, ago, chat


def kinds_by_theme(team):
    found = defaultdict(Counter)
    for theme, id in team.sql(
        "SELECT theme, exchange_id FROM failures JOIN candidates USING (key)"
    ):
        found[f"t{theme}"][id.partition("-")[0]] += 1
    return found


def top_ten(team):
    """Each theme's commonest kind, by its id. All must be nearly pure."""
    themes, kinds = team.json("themes", "--limit", 10)["themes"], kinds_by_theme(team)
    top = {theme["id"]: kinds[theme["id"]] for theme in themes}
    assert all(max(each.values()) >= 0.9 * each.total() for each in top.values()), top
    return {id: max(each, key=each.get) for id, each in top.items()}


@pytest.mark.parametrize("clues", [{}, {"tools": False}])
@pytest.mark.slow
def test_eight_planted_kinds_lead_the_inbox(team, clues):
    team.write("metrics.py", planted.METRICS)
    team.log(planted.planted(5000, **clues))
    team.run("sweep")
    found = top_ten(team)
    assert set(found.values()) == planted.KINDS.keys(), kinds_by_theme(team)


@pytest.mark.slow
def test_themes_keep_their_ids_from_week_to_week_even_after_a_small_start(team):
    team.write("metrics.py", planted.METRICS)
    for seed, count in enumerate((15, 30, 600)):
        team.log(planted.planted(count, seed, days=8))
        team.run("sweep")
        team.run("themes")
    last_week = top_ten(team)
    team.log(planted.planted(600, 9))
    team.run("sweep")
    assert top_ten(team) == last_week and set(last_week.values()) == planted.KINDS.keys()


def test_an_embedding_model_groups_reasons_that_share_no_word(team, model):
    reasons = ["rude", "impolite", "discourteous", "slow", "sluggish"]
    model.embed = lambda text: [1, 0] if text in reasons[:3] else [0, 1]
    team.write("metrics.py", f"{planted.METRICS}\nREASONS = {reasons}")
    team.configure(themes={"model": "openai/embedder", "api_base": model.url})
    team.log(chat(reason, metadata={"reason": reason}) for reason in reasons)
    team.run("sweep")
    assert [theme["failures"] for theme in team.json("themes")["themes"]] == [3, 2]


def test_a_thousand_repeats_are_one_row_and_one_case_from_a_conversation_s_first_failure(team):
    team.log(
        chat(f"{n}-{turn}", "rude", conversation_id=n, timestamp=ago(minutes=30 - turn))
        for n in range(500)
        for turn in (2, 1)
    )
    team.run("sweep")
    (theme,) = team.json("themes")["themes"]
    assert theme["failures"] == 1000
    assert theme["share"] == 1
    assert theme["marks"] == ["new"]
    team.run("promote", theme["id"])
    (case,) = (team.folder / "golden").iterdir()
    assert "-1\n" in case.read_text().partition("exchange_id:")[2][:12].replace("'", "")
    assert team.json("themes")["themes"] == team.json("candidates")["candidates"] == []


@pytest.mark.slow
def test_critical_themes_lead_and_marks_tell_each_one_s_story(team):
    safe = "@metric(critical=True)\ndef safe(x):\n    return 'secret' not in x.reply\n"
    team.write("metrics.py", POLITE + safe)
    team.configure(LOGS | {"labels": ["plan"]})

    def week(days_back, **replies):
        said = [reply for reply, count in replies.items() for _ in range(count)]
        time = ago(days=days_back)
        team.log(chat(f"{days_back}-{n}", reply, timestamp=time) for n, reply in enumerate(said))
        team.run("sweep")
        return [(t["metric"], t["marks"]) for t in team.json("themes")["themes"]]

    week(18, kind=190, rude=10)
    assert week(9, kind=150, rude=49, secret=1) == [("safe", ["new"]), ("polite", ["growing"])]
    team.run("promote", "9-150")
    assert week(8, rude=1)[1] == ("polite", ["covered", "growing"])
    assert week(0, kind=200, rude=1) == [("polite", ["back again"])]
    assert len(team.json("themes", "--all", "--search", "SECRET")["themes"]) == 1


def arrive(team, records):
    team.log(records)
    team.run("sweep")
    team.run("themes")


def failing(*reasons):
    return [chat(reason, metadata={"reason": reason}) for reason in reasons]


def theme_of(team):
    return dict(team.sql("SELECT reason, theme FROM failures"))


@pytest.mark.parametrize("counts", [[800], [1, 2, 3, 3, 5, 5, 10, 20, 200]])
@pytest.mark.slow
def test_reasons_that_differ_in_a_word_get_a_theme_each_however_they_arrive(team, counts):
    team.write("metrics.py", planted.METRICS)
    for seed, count in enumerate(counts):
        arrive(team, templated.templated(count, seed))
    found = sorted(list(kinds) for kinds in kinds_by_theme(team).values())
    assert found == [[kind] for kind in sorted(templated.KINDS)]
    assert team.sql("SELECT count(*) FROM themes") == [(len(templated.KINDS),)]


@pytest.mark.slow
@pytest.mark.usefixtures("on_each_database")
def test_many_words_in_one_place_are_values_but_a_decided_theme_is_not_merged(team):
    team.write("metrics.py", planted.METRICS)
    reasons = [f"no route to {letter}ville" for letter in "abcdefghijklmnopqrstuvwxyz"]
    arrive(team, failing(*reasons[:4]))
    before = theme_of(team)
    assert len(set(before.values())) == 4
    team.run("dismiss", f"t{before[reasons[0]]}")
    team.run("promote", f"t{before[reasons[1]]}")
    arrive(team, failing(*reasons[4:]))
    after = theme_of(team)
    oldest = min(before[reason] for reason in reasons[2:4])
    assert [after[r] for r in reasons[:4]] == [*(before[r] for r in reasons[:2]), oldest, oldest]
    assert len(set(after.values())) == 3


@pytest.mark.slow
def test_a_mixed_theme_with_old_signatures_takes_only_its_main_kind(team):
    team.write("metrics.py", planted.METRICS)
    arrive(team, failing("flight 1 not found", "flight 2 not found", "user 1 not found"))
    team.sql("UPDATE failures SET theme = 1, signature = substr(signature, 2)")
    team.sql("DELETE FROM themes WHERE id > 1")
    for number in (3, 4):
        arrive(team, failing(f"flight {number} not found", f"user {number} not found"))
    found = theme_of(team)
    assert found.pop("user 3 not found") == found.pop("user 4 not found") != 1
    assert set(found.values()) == {1}


@pytest.mark.slow
def test_a_reason_that_never_varies_is_grouped_by_tool(team):
    team.write("metrics.py", "from evaltap import checks\nfew_steps = checks.max_steps(1)")
    for id, (tool, steps) in enumerate([("find", 2), ("book", 2), ("find", 3)]):
        arrive(team, [chat(id, tool_calls=[{"name": tool}] * steps)])
    assert sorted(team.sql("SELECT theme, tool FROM failures")) == [(1, "find")] * 2 + [(2, "book")]


@pytest.mark.slow
def test_a_failure_follows_its_signature_to_another_theme(team):
    team.write("metrics.py", planted.METRICS)
    arrive(team, failing("flight 1 not found", "user 1 not found"))
    team.sql("UPDATE failures SET theme = 2")
    arrive(team, failing("flight 2 not found", "user 2 not found"))
    assert set(theme_of(team).values()) == {2}


@pytest.mark.slow
@pytest.mark.sqlite
def test_a_released_store_s_theme_takes_new_failures_of_its_kind(team):
    shutil.copytree(RELEASES / "0.1.0/store", team.folder / ".evaltap")
    team.configure(LOGS | {"name": "later"})
    arrive(team, [chat("a", "rude 99"), chat("b", "something rude")])
    found = theme_of(team)
    assert found["it said rude 99"] == found["it said rude 0"] == 1
    assert found["it said something rude"] == 4


def test_a_nul_and_half_an_emoji_are_grouped(team):
    odd = "a\0b\ud83d"
    call = {"name": odd, "arguments": {odd: math.nan}, "result": odd, "error": odd}
    arrive(team, [chat(1, f"rude {odd}", prompt=odd, tool_calls=[call])])
    assert team.sql("SELECT theme, tool FROM failures") == [(1, "a\ufffdb\ufffd")]
