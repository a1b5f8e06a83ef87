"""What is erased stays erased, and nothing else goes with it."""

import pytest

from evaltap_service.base import clock
from support.conversation import LOGGERS
from support.stored import tables_holding
from support.team import LOGS, POLITE, chat, chats, counts

pytestmark = pytest.mark.usefixtures("on_each_database")

METRICS = f"""{POLITE}
@metric
def touchy(x):
    raise ValueError(x.prompt)

whole = metric(lambda x: Verdict(False, reason=x.prompt), scope="conversation", name="whole")
"""


def secret(id):
    return chat(id, f"rude to Zebediah {id}", conversation_id="c1", prompt="Zebediah here")


def files_hold(team, word):
    return any(word in path.read_bytes() for path in team.folder.glob(".evaltap/*"))


@pytest.mark.sqlite
def test_it_leaves_every_page_of_the_file_and_does_not_come_back(team):
    team.write("metrics.py", METRICS)
    team.log([*chats(300), *map(secret, "xyz"), {"conversation_id": "c1", "Zebediah": 1}])
    team.run("sweep")
    team.run("themes", "--search", "Zebediah")
    team.run("dismiss", "y", "--reason", "Zebediah again")
    (case,) = team.json("promote", "x")["promotions"]
    assert team.json("erase", "c1") == {
        "exchanges": 3,
        "cases": [case["case_id"]],
        "doubtful": 0,
        "needs_backfill": False,
    }
    assert not files_hold(team, b"Zebediah")
    team.write("metrics.py", METRICS.replace("it said", "said"))
    team.log([secret("later")])
    team.run("sweep")
    team.run("backfill", "--since", "1d")
    assert counts(team.json("status"))[1] == 64
    assert not team.json("candidates", "--state", "all", "--search", "Zebediah")["total"]
    assert not files_hold(team, b"Zebediah")
    assert team.json("erase", "c1") == {
        "exchanges": 0,
        "cases": [case["case_id"]],
        "doubtful": 0,
        "needs_backfill": False,
    }


def test_turns_that_come_in_pieces_do_not_come_back(team):
    team.write("metrics.py", METRICS)
    team.configure(LOGS | {"grace": 0})
    team.log(LOGGERS["adk-events"])
    team.run("sweep")
    team.run("erase", LOGGERS["adk-events"][0]["session_id"])
    team.run("backfill", "--since", "1d")
    assert tables_holding(team, "Cancel my plan") == set()


def test_an_unknown_id_deletes_nothing(team):
    team.write("metrics.py", METRICS)
    team.log([secret("x"), {"id": "r1", "text": "a 1 b"}])
    team.run("sweep")
    before = team.json("rejected"), team.sql("SELECT * FROM last_errors"), team.json("history")
    for id in ("1", "", "c"):
        assert "nothing was erased" in team.refusal("erase", id)
    with team.serving() as served:
        assert served.request("DELETE", "/api/conversations/1").status_code == 404
    assert before == (
        team.json("rejected"),
        team.sql("SELECT * FROM last_errors"),
        team.json("history"),
    )


def test_a_known_id_takes_only_its_own_errors_and_rejections(team):
    team.write("metrics.py", METRICS)
    team.log([secret("x")])
    team.run("sweep")
    team.log([chat(1), {"id": "c10", "text": "c1"}, {"session": "c1"}])
    team.run("sweep")
    team.run("erase", "x")  # a turn's id stands for its conversation
    assert team.sql("SELECT exchange_id FROM last_errors") == [("1",)]
    team.run("erase", "c1")
    assert ["c10" in each["excerpt"] for each in team.json("rejected")["rejected"]] == [True]


def test_cases_are_listed_after_the_text_has_expired(team):
    team.log([secret("x")])
    team.run("sweep")
    (case,) = team.json("promote", "x")["promotions"]
    origin = "origin: {source: logs, exchange_id: x}"
    team.write("golden/renamed.yaml", f"prompt: Hi\n{origin}")
    team.write("golden/broken.yaml", "[")
    team.wait(31 * clock.DAY)
    team.run("sweep")
    assert team.json("erase", "c1")["cases"] == [case["case_id"], "renamed"]
