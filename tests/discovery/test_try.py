"""`try` grades kept traffic with a metric as it is now."""

from support.team import POLITE, chat, chats


def test_it_shows_the_rate_the_changes_and_the_outcomes_and_stores_nothing(team):
    team.log(chats(10))
    team.write("r.csv", "exchange_id,value\n0,down\n1,down\n2,up\n")
    team.configure(outcomes=[{"name": "thumbs", "kind": "file", "path": "r.csv"}])
    team.run("sweep")
    before = team.sql("SELECT * FROM metric_versions"), team.sql("SELECT grading FROM exchanges")
    team.write("metrics.py", POLITE.replace('"rude" not in x.reply', 'x.id not in ("0", "1")'))
    tried = team.json("try", "polite")
    changed = {c["exchange_id"]: (c["before"], c["after"], c["reason"]) for c in tried["changed"]}
    assert changed == {
        "1": ("pass", "fail", "it said kind 1"),
        "5": ("fail", "pass", "it said rude 5"),
    }
    thumbs = tried["outcomes"]["thumbs"]
    assert tried["pass_rate"] == 0.8
    assert thumbs["precision"] == 1
    assert thumbs["recall"] == 1
    assert "2 of 10 stored verdicts changed" in team.run("try", "polite").stdout
    assert before == (
        team.sql("SELECT * FROM metric_versions"),
        team.sql("SELECT grading FROM exchanges"),
    )


def test_an_unchanged_metric_changes_nothing_whatever_its_scope(team):
    team.write(
        "metrics.py",
        """
        from evaltap import checks, metric
        first = metric(lambda x: not x.history, name="first")
        short = checks.max_turns(1)
        """,
    )
    team.log(
        [chat(1, conversation_id="a"), chat(2, conversation_id="a"), chat(3, conversation_id="b")]
    )
    team.run("sweep")
    for name, compared in (("first", 3), ("short", 2)):
        tried = team.json("try", name)
        assert (tried["changed"], tried["compared"]) == ([], compared)


def test_failures_outside_the_sample_do_not_sway_the_rate(team):
    team.configure(conversations={"per_day": 0})
    team.log(chats(10))
    team.run("sweep")
    tried = team.json("try", "polite")
    assert (tried["pass_rate"], tried["exchanges"]) == (None, 2)
    assert (
        "no conversation of that time" in team.run("try", "polite", "--since", "1m", code=3).stderr
    )


def test_a_judge_states_its_cost_first(judged, model):
    judged.configure(judge=model.settings(sample_rate=0))
    judged.log(chats(5))
    judged.run("sweep")
    assert judged.json("try", "tone", "--estimate")["calls"] == 5 and not model.requests
    result = judged.run("try", "tone")
    assert "This will take 5 calls" in result.stderr and "80.0%" in result.stdout
