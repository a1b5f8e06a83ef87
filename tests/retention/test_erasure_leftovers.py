"""Erasure leaves nothing in any column of any table, and takes nobody else's conversation."""

import itertools
import signal
import subprocess
import sys
import threading
from functools import reduce
from importlib import import_module

import pytest
import sqlalchemy as sa

from evaltap_service.db import columns
from evaltap_service.db.features import all_tables
from evaltap_service.db.policies import ErasedWith, Expires, InCode, KeptWithExchange, NoLoggedText
from record.rebuilding import assert_the_sums_follow_from_the_rows
from servers.scripted_model import Say
from support.conversation import LOGGERS, Talk, logs_of
from support.shapes import SHAPES, with_history
from support.stored import files_hold, tables_holding
from support.team import LOGS, POLITE, chat, chats, counts

pytestmark = pytest.mark.usefixtures("on_each_database")

NAME = "Zebediah"
METRICS = f"""{POLITE}
@metric
def touchy(x):
    raise ValueError(x.prompt)

quoting = metric(lambda x: Verdict(False, reason=x.prompt + x.reply), name="quoting")
whole = metric(lambda x: Verdict(False, reason=x.prompt), scope="conversation", name="whole")
"""
SECRET = Talk(
    "c1",
    [
        (
            f"This is {NAME}, about my plan",
            [("look", {"who": NAME}, {"name": NAME})],
            f"Hi {NAME}.",
        ),
        ("Thanks", [], "Bye."),
    ],
)


def secret(id, **more):
    return chat(id, f"rude to {NAME}", **{"conversation_id": "c1", "prompt": f"{NAME} here"} | more)


def test_every_table_that_could_hold_text_declares_its_retention_and_erasure():
    undeclared = []
    for name, table in all_tables().tables.items():
        if not any(isinstance(c.type, columns.Text | sa.LargeBinary) for c in table.c):
            continue
        duties = set()
        for policy in table.info.get("policies", ()):
            if isinstance(policy, InCode):
                package, module, *names = policy.function.split(".")
                assert callable(
                    reduce(getattr, names, import_module(f"evaltap_service.{package}.{module}"))
                )
                duties.add(policy.duty)
            if isinstance(policy, Expires | KeptWithExchange | NoLoggedText):
                duties.add("retention")
            if isinstance(policy, ErasedWith | KeptWithExchange | NoLoggedText):
                duties.add("erasure")
        if duties != {"retention", "erasure"}:
            undeclared.append(name)
    assert undeclared == []


@pytest.mark.parametrize("name", [*SHAPES, *LOGGERS])
def test_no_column_has_it_however_it_was_logged_and_it_does_not_come_back(team, name):
    team.write("metrics.py", METRICS)
    team.configure(LOGS | {"grace": 0})
    team.log(SHAPES[name](SECRET) if name in SHAPES else logs_of(SECRET)[name])
    before = team.json("sweep")
    team.run("themes", "--search", NAME)
    assert "conversation_texts" in tables_holding(team, NAME)

    assert team.json("erase", "c1")["exchanges"] == 2

    assert tables_holding(team, NAME) == set()
    after = team.json("backfill", "--since", "1d")
    assert (after["exchanges"], after["metrics"]) == (2, before["metrics"])
    assert tables_holding(team, NAME) == set()


def test_a_history_that_is_filed_under_no_conversation_goes_too(team):
    team.write("metrics.py", METRICS)
    calls = logs_of(SECRET)["openai-responses"]
    team.log({k: v for k, v in call.items() if k != "conversation_id"} for call in calls)
    team.run("sweep")
    team.run("erase", calls[-1]["id"])
    assert tables_holding(team, NAME) == set()


def test_with_no_conversation_id_later_records_that_repeat_the_turn_lose_it_too(team):
    team.write("metrics.py", METRICS)
    longer = SECRET._replace(turns=[*SECRET.turns, ("One more thing", [], "Yes?")])
    first, second, third = (
        {k: v for k, v in r.items() if k != "conversation_id"} for r in with_history(longer)
    )
    team.log([first, second, chat("other", "rude to Ann")])
    team.run("sweep")
    team.run("erase", first["id"])
    team.log([third])
    assert team.json("sweep")["exchanges"] == 4
    assert (tables_holding(team, NAME), bool(tables_holding(team, "Ann"))) == (set(), True)


@pytest.mark.process
def test_an_answer_that_a_judge_gives_during_the_erasure_is_not_kept(judged, model):
    asked, erased = threading.Event(), threading.Event()

    def slowly(_request):
        asked.set()
        erased.wait(60)
        return Say(f'{{"reason": "It was rude to {NAME}", "passed": false}}')

    model.script = slowly
    judged.log([secret("x")])
    (sweep := threading.Thread(target=judged.run, args=["sweep"])).start()
    assert asked.wait(60)
    judged.run("erase", "c1")
    erased.set()
    sweep.join()
    assert tables_holding(judged, NAME) == set()


@pytest.mark.parametrize("when", ["before", "after"])
@pytest.mark.parametrize("key", ["conversation_id", "session_id", "ticket"])
def test_a_rejected_record_that_names_it_anywhere_is_not_kept(team, when, key):
    team.configure(LOGS | {"fields": {"conversation_id": "ticket"}} if key == "ticket" else LOGS)
    broken = [{"text": f"{NAME} {'x' * 3000}", key: "c1"}, {"text": "Ann", key: "c2"}]
    team.log([secret("x", ticket="c1"), *(broken if when == "before" else [])])
    team.run("sweep")
    team.run("erase", "c1")
    team.log(broken if when == "after" else [])
    assert team.json("sweep")["rejected"] == 2
    assert (tables_holding(team, NAME), tables_holding(team, "Ann")) == (set(), {"rejections"})


def test_the_value_of_a_sliced_label_goes_unless_others_have_it(team):
    team.configure(LOGS | {"labels": ["user"]})
    labels = {"user": NAME, "model": "m1"}
    team.log(
        [
            secret("x", labels=labels, latency_seconds=1),
            chat(1, labels={"user": "ann", "model": "m1"}),
        ]
    )
    team.run("sweep")
    assert {"slices", "drift_sums", "usage", "exchanges"} <= tables_holding(team, NAME)
    team.run("erase", "c1")
    team.log([secret("later", labels=labels)])
    assert counts(team.json("sweep")) == (1, 2, 0, 0)
    assert tables_holding(team, NAME) == set()
    assert set(team.sql("SELECT value FROM slices")) == {("m1",), ("ann",), ("(other)",)}
    assert_the_sums_follow_from_the_rows(team)


@pytest.mark.parametrize(
    "renamed", [{"name": "new"}, {"name": "new", "renamed_from": "logs"}], ids=str
)
def test_it_does_not_come_back_under_another_name_of_the_source(team, renamed):
    team.log([secret("x"), {"conversation_id": "c1", NAME: 1}, chat(1, "rude to Ann")])
    team.run("sweep")
    team.run("erase", "c1")
    team.configure(LOGS | renamed)
    team.run("sweep")
    assert counts(team.json("backfill", "--since", "1d")) == (0, 2, 0, 0)
    assert (tables_holding(team, NAME), team.json("candidates")["total"]) == (set(), 1)


KILLED_ERASURE = """
import itertools, os, sys, sqlalchemy
from evaltap_service.app.cli import run

writes, fatal = itertools.count(1), int(sys.argv.pop())

@sqlalchemy.event.listens_for(sqlalchemy.Engine, "before_cursor_execute")
def die(connection, cursor, statement, *_):
    if statement.split()[0].lower() not in ("select", "begin", "set") and next(writes) == fatal:
        os.kill(os.getpid(), 9)

run()
"""


@pytest.mark.slow
def test_a_kill_leaves_it_whole_or_erased_and_the_next_sweep_finishes_the_work(team):
    team.write("metrics.py", METRICS)
    team.log([secret("x"), *chats(20)])
    team.run("sweep")
    whole = tables_holding(team, NAME)
    for statement in itertools.count(1, 2):
        command = [sys.executable, "-c", KILLED_ERASURE, "erase", "c1", str(statement)]
        ended = subprocess.run(command, cwd=team.folder, capture_output=True).returncode
        left = tables_holding(team, NAME)
        assert left in (whole, set())
        if not left:
            break
        assert ended == -signal.SIGKILL
    team.run("sweep")
    assert (statement > 10, files_hold(team, NAME)) == (True, False)


def test_an_id_that_two_sources_have_needs_its_source(team):
    team.configure(*({"name": name, "kind": "file", "path": name} for name in ("air", "shop")))
    team.log([secret("x")], "air")
    team.log([chat("x", "rude to Ann", conversation_id="c1")], "shop")
    team.run("sweep")
    assert "--source" in team.refusal("erase", "c1")
    with team.serving() as served:
        assert served.request("DELETE", "/api/conversations/c1").status_code == 400
    assert tables_holding(team, NAME)

    team.run("erase", "c1", "--source", "air")
    team.log([chat("y", "rude again", conversation_id="c1")], "shop")
    assert (team.json("sweep")["open_candidates"], tables_holding(team, NAME)) == (2, set())


@pytest.mark.parametrize("conversations", [("c1", "c2"), (None, None)])
def test_an_exchange_s_id_that_two_customers_have_erases_neither(team, conversations):
    ours, theirs = conversations
    team.log([secret(1, conversation_id=ours), chat(1, "rude to Ann", conversation_id=theirs)])
    team.run("sweep")
    assert "nothing was erased" in team.refusal("erase", "1")
    (listed,) = team.json("conversations", "--search", NAME)["conversations"]
    team.run("erase", listed["key"])
    team.run("backfill", "--since", "1d")
    assert (tables_holding(team, NAME), team.json("candidates")["total"]) == (set(), 1)


@pytest.mark.parametrize("without_the_id", [0, 1, 2])
def test_a_record_that_lacks_the_conversation_s_id_goes_with_it(team, without_the_id):
    records, history = [], []
    for n in range(3):
        named = {} if n == without_the_id else {"conversation_id": "c1"}
        said = {"prompt": f"{NAME} asks for the {n}th time", "history": history}
        records.append(chat(n, f"rude {n}", **said, **named))
        history = [
            *history,
            {"role": "user", "content": said["prompt"]},
            {"role": "assistant", "content": f"rude {n}"},
        ]
    team.log([*reversed(records), chat("other", "rude", conversation_id="c2")])
    team.run("sweep")
    team.run("erase", "c1")
    assert tables_holding(team, NAME) == set()
    assert [c["exchange_id"] for c in team.json("candidates")["candidates"]] == ["other"]
