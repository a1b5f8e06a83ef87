"""What a sink is sent as rows come, change and go, whatever its kind."""

import threading

import psycopg
import pytest

from evaltap_service.base import clock
from evaltap_service.base.clock import DAY, HOUR
from evaltap_service.base.errors import Unavailable
from evaltap_service.db.store import Store
from evaltap_service.sinks import backlog, delivery, verdict_lines
from support.processes import eventually
from support.team import POLITE, TONE, chat, chats

SINK = {"name": "out", "kind": "kafka", "bootstrap_servers": "127.0.0.1:1", "topic": "verdicts"}
WHOLE = """
from evaltap import metric

@metric(scope="conversation")
def whole(x):
    return True
"""


class Receiver:
    def __init__(self):
        self.lines, self.is_down, self.meanwhile = [], False, lambda: None

    def check(self):
        if self.is_down:
            raise Unavailable("it is down")

    def send(self, lines):
        self.check()
        self.lines += lines
        self.meanwhile()

    def close(self):
        pass

    def take(self, *names):
        taken, self.lines = self.lines, []
        return sorted(tuple(line[name] for name in names) for line in taken)


@pytest.fixture
def sink(team, on_each_database, monkeypatch):
    receiver = Receiver()
    monkeypatch.setattr(delivery, "open_sink", lambda *_: receiver)
    monkeypatch.setattr(verdict_lines, "ROWS_AT_ONCE", 4)
    team.configure(sinks=[SINK])
    return receiver


def test_a_new_sink_starts_with_what_the_store_has_and_gets_it_once(team, sink):
    team.configure()
    team.log(chats(10))
    team.run("sweep")
    team.configure(sinks=[SINK | {"reasons": False}])
    team.run("sweep")
    status = team.json("sweep")["sinks"]["out"]
    assert sink.take("exchange_id", "reason") == [(str(n), None) for n in range(10)]
    assert (status["delivered"], status["backlog"]) == (10, 0)


def test_a_delivery_that_breaks_off_repeats_only_its_last_page(team, sink):
    def break_off():
        if len(sink.lines) == 8:
            raise Unavailable("the answer was lost")

    sink.meanwhile = break_off
    team.log(chats(10))
    assert team.json("sweep", code=3)["sinks"]["out"]["backlog"] == 6
    team.run("sweep")
    keys = sink.take("key")
    assert (len(keys), len(set(keys))) == (14, 10)


@pytest.mark.slow
def test_a_judge_s_later_answer_is_sent_alone(team, sink, model):
    team.log([chat(1)])
    team.run("sweep")
    assert sink.take("metric") == [("polite",)]
    team.write("metrics.py", POLITE + TONE)
    team.configure(sinks=[SINK], judge=model.settings())
    team.run("backfill", "--since", "1d", "--metric", "tone")
    assert sink.take("metric", "outcome") == [("tone", "pass")]


def test_a_verdict_that_moves_is_withdrawn(team, sink):
    team.write("metrics.py", WHOLE)
    team.log([chat(1, conversation_id="c")])
    team.run("sweep")
    ((key,),) = sink.take("key")
    clock.advance(HOUR)
    team.log([chat(2, conversation_id="c")])
    team.run("sweep")
    assert [line["key"] for line in sink.lines if line["exchange_id"] == "1"] == [key]
    assert sink.take("exchange_id", "outcome") == [("1", "withdrawn"), ("2", "pass")]


def test_retention_waits_for_new_rows_and_for_changes(team, sink):
    team.log(chats(2))
    team.run("sweep")
    sink.take("key")
    sink.is_down = True
    team.log([chat("late")])
    team.write("metrics.py", POLITE.replace("rude", "gruff"))
    team.run("sweep", code=3)
    team.wait(100 * DAY)
    team.run("sweep", code=3)
    sink.is_down = False
    team.run("sweep")
    assert sink.take("exchange_id") == [("0",), ("1",), ("late",)]
    assert team.sql("SELECT count(*) FROM exchanges") == [(0,)]


def test_a_sink_that_left_the_config_holds_rows_for_a_week(team, sink, caplog):
    sink.is_down = True
    team.log(chats(3))
    team.run("sweep", code=3)
    team.configure(retention={"verdicts": "1d"})
    clock.advance(2 * DAY)
    team.run("sweep")
    assert team.sql("SELECT count(*) FROM exchanges") == [(3,)]
    team.wait(6 * DAY)
    assert "forgotten with 3 exchanges to go" in team.run("sweep").stderr + caplog.text
    assert team.sql("SELECT count(*) FROM exchanges") == [(0,)]


def test_what_is_erased_while_it_waits_goes_without_ids_labels_or_reason(team, sink):
    sink.is_down = True
    team.log([chat("turn-1", "rude", conversation_id="private", labels={"user": "ada"})])
    team.run("sweep", code=3)
    team.run("erase", "private")
    sink.is_down = False
    team.run("sweep")
    sent = sink.take("exchange_id", "conversation_id", "labels", "reason", "outcome")
    assert sent == [(None, None, {}, None, "fail")]


def test_without_a_sink_no_change_is_noted(team):
    team.log(chats(3))
    team.run("sweep")
    team.write("metrics.py", POLITE.replace("rude", "gruff"))
    team.run("sweep")
    assert team.json("verdicts", "--out", "out.csv")["verdicts"] == 6
    assert team.sql("SELECT count(*) FROM sink_changes") == [(0,)]


@pytest.mark.usefixtures("on_postgresql")
def test_a_delivery_waits_for_a_lower_number_that_is_not_committed_yet(team):
    team.log([chat(1)])
    team.run("sweep")
    columns = "time, arrived_at, source_id, key, grading"
    append = f"INSERT INTO exchanges ({columns}) SELECT {columns} FROM exchanges WHERE number = 1"
    store, seen = Store(team.postgresql, team.folder), []

    def read():
        until = backlog.horizon(store)
        with store.reading() as connection:
            seen.extend(backlog.next_page(connection, "out", until).new)

    with psycopg.connect(team.postgresql) as slow:
        slow.execute("SELECT pg_advisory_xact_lock(hashtext('logs'))")
        slow.execute(append)
        team.sql(append)
        (reader := threading.Thread(target=read)).start()
        eventually(lambda: team.sql("SELECT 1 FROM pg_locks WHERE NOT granted"))
    reader.join()
    store.close()
    assert len(seen) == 3


@pytest.mark.parametrize(
    ("given", "says"),
    [
        ([SINK, SINK], "has the name `out`"),
        ([SINK | {"name": "logs"}], "has the name `logs`"),
        (SINK, "start each sink with a dash"),
        ([SINK | {"topik": "t"}], "topic"),
        ([SINK | {"client": {"linger": 1}}], "linger_ms"),
        ([SINK | {"topic": "${UNSET_TOPIC}"}], "UNSET_TOPIC is not set"),
        ([{"name": "out", "kind": "bigquery", "table": "p.d.t_*"}], "wildcard"),
    ],
    ids=["twice", "a source's name", "no list", "key", "option", "variable", "wildcard"],
)
def test_mistakes_in_the_config_are_explained(team, given, says):
    team.log([chat(1)])
    team.configure(sinks=given)
    assert says in team.refusal("sweep")
