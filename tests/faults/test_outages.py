"""What the service depends on goes away in the middle of a sweep, and comes back."""

import resource
import signal
from pathlib import Path

import pytest
import yaml

from faults.workload import COLUMNS, OFTEN, assert_caught_up, held, release, traffic
from servers.prometheus import prometheus
from servers.relay import Relay
from servers.scripted_model import against_rudeness, in_background
from support.processes import eventually, free_port
from support.team import chat, chats, counts

RULES = Path(__file__).parents[2] / "deploy/prometheus/rules.yaml"
PATIENT = {"check_timeout": "300s"}


def test_the_broker(wired, broker):
    broker.send(topic := broker.topic(), traffic(4000, gate=1000))
    source = broker.source(topic, every="200ms", client={"bootstrap_timeout_ms": 3000})
    wired.configure(source, **PATIENT)
    with wired.serving() as served:
        held(wired)
        with broker.down():
            release(wired)
            eventually(lambda: served.value("source_up") == 0)
        broker.send(topic, traffic(100, start=4000))
        assert_caught_up(wired, served)


def test_bigquery(wired, warehouse):
    warehouse.insert(table := warehouse.table(COLUMNS), traffic(2500, gate=600))
    with in_background(Relay(warehouse.endpoint)) as relay:
        wired.configure(warehouse.source(table, api_endpoint=relay.url, every="1s"), **PATIENT)
        with wired.serving() as served:
            held(wired)
            with relay.down():
                release(wired)
                eventually(lambda: served.value("source_up") == 0)
                warehouse.insert(table, traffic(100, start=2500))
                assert served.value("records_total") <= 2500
            assert_caught_up(wired, served)


@pytest.mark.usefixtures("on_postgresql")
def test_postgresql(wired, postgres):
    wired.log(traffic(3000, gate=1200))
    wired.configure(OFTEN, **PATIENT)
    with wired.serving() as served:
        held(wired)
        with postgres.down():
            release(wired)
            eventually(lambda: "logs: the store at 127.0.0.1" in served.process.output())
            paths = ("/-/healthy", "/-/ready", "/metrics", "/")
            assert [served.get(path).status_code for path in paths] == [200, 503, 503, 503]
            assert "the store at 127.0.0.1" in wired.run("status", code=3).stderr
            served.process.send_signal(signal.SIGHUP)
            eventually(lambda: "not reloaded" in served.process.output())
        assert_caught_up(wired, served)
        with postgres.down():
            assert served.stop() == 0


@pytest.mark.usefixtures("on_postgresql")
@pytest.mark.process
def test_postgresql_while_judges_are_answering(judged, model, postgres):
    outage = []

    def answering_in_the_outage(request):
        if len(model.answered) >= 10:
            eventually(lambda: outage)
        return against_rudeness(request)

    model.script = answering_in_the_outage
    judged.log(chats(50))
    with judged.serving() as served:
        eventually(lambda: len(model.requests) > len(model.answered) >= 10)
        with postgres.down():
            outage.append(True)
            eventually(lambda: "judges: the store at" in served.process.output())
        eventually(lambda: served.value("verdicts_total") == 50)
        assert served.value("judge_calls_total") >= len(model.requests)
    assert counts(judged.json("status"), "tone") == (40, 10, 0, 0)


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="needs Linux")
@pytest.mark.sqlite
def test_a_full_disk(wired):
    """A limit on the size of files fails SQLite's writes as a full disk does."""
    wired.configure(OFTEN)
    wired.log(traffic(100))
    with wired.serving() as served:
        eventually(lambda: served.value("source_up") == 1)
        limit = served.process.pid, resource.RLIMIT_FSIZE
        size = (wired.folder / ".evaltap/store.db-wal").stat().st_size
        usual = resource.prlimit(*limit, (size + 50_000, resource.RLIM_INFINITY))
        wired.log(traffic(3000, start=100))
        eventually(lambda: served.value("source_up") == 0)
        assert served.value("records_total") < 3100 and served.get("/").is_success
        eventually(lambda: "logs: the store at" in served.process.output())
        resource.prlimit(*limit, usual)
        assert_caught_up(wired, served)
    assert wired.sql("PRAGMA integrity_check") == [("ok",)]


def test_offsets_that_expired_while_we_were_down_are_counted_and_alert(team, broker, tmp_path):
    topic, port = broker.topic(partitions=2), free_port()
    team.configure(broker.source(topic, every="200ms"))
    broker.send(topic, [chat("first")])  # the other partition has never been read from
    (rule,) = (
        rule
        for group in yaml.safe_load(RULES.read_text())["groups"]
        for rule in group["rules"]
        if rule["alert"] == "EvaltapRecordsLost"
    )
    with prometheus(tmp_path / "prometheus", port) as server:
        with team.serving(port=port) as served:
            eventually(lambda: server.query("evaltap_exchanges_total == 1"))
            assert not server.query(rule["expr"])
            assert served.stop() == 0
        broker.send(topic, [chat(number) for number in range(40)])
        for partition in (0, 1):
            broker.expire(topic, 8, partition)
        with team.serving(port=port) as served:
            lost = eventually(lambda: served.value("lost_records_total"))
            assert lost == 15
            eventually(lambda: served.value("exchanges_total") == 41 - lost)
            assert [value for _, value in eventually(lambda: server.query(rule["expr"]))] == [lost]
