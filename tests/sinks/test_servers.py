"""Delivery to a broker and a warehouse, through an outage."""

import json
import re
import uuid
from contextlib import closing
from pathlib import Path

import pytest

from evaltap_service.base.config.sinks import KafkaSink
from evaltap_service.base.errors import Unavailable
from evaltap_service.sinks import bigquery, kafka
from servers.relay import Relay
from servers.scripted_model import in_background
from support.processes import eventually
from support.team import chats

MANUAL = Path(__file__).parents[2] / "docs/verdicts.md"


def test_a_topic_gets_everything_after_an_outage(team, broker):
    topic = broker.topic()
    client = {"bootstrap_timeout_ms": 3000, "compression_type": "gzip"}
    team.configure(sinks=[broker.source(topic, name="stream", every="1s", client=client)])
    team.log(chats(10))
    assert f"topic {topic}: 4 partitions" in team.run("validate").stdout
    assert "stream: delivered 10 verdicts" in team.run("sweep").stderr

    team.log(chats(10, 10))
    with broker.down():
        status = team.json("sweep", code=3)
    assert (status["exchanges"], status["sinks"]["stream"]["backlog"]) == (20, 10)
    assert [(p["kind"], p["source"]) for p in status["problems"]] == [("sink_failing", "stream")]
    with team.serving() as served:
        eventually(lambda: served.value("sink_verdicts_total", sink="stream") == 20)
        assert (served.value("sink_up"), served.value("sink_backlog_exchanges")) == (1, 0)

    lines = {each.key.decode(): json.loads(each.value) for each in broker.messages(topic, 20)}
    assert all(key == line["key"] for key, line in lines.items())
    assert sorted(int(line["exchange_id"]) for line in lines.values()) == list(range(20))


def test_a_broker_that_goes_in_mid_delivery_is_sent_nothing_later(broker, tmp_path, monkeypatch):
    monkeypatch.setattr(kafka, "DELIVERY_SECONDS", 2)
    config = KafkaSink(**broker.source(broker.topic()))
    with closing(kafka.TopicSink(config, tmp_path, None)) as sink:
        sink.send([{"key": "first"}])
        with broker.down():
            with pytest.raises(Unavailable, match="no answer"):
                sink.send([{"key": "second"}])
            sink.close()
            eventually(lambda: not sink._producer._sender.is_alive())


def test_a_table_is_created_and_gets_everything_after_an_outage(team, warehouse, monkeypatch):
    monkeypatch.setattr(bigquery, "RETRY", None)
    table = f"p-test.logs.verdicts_{uuid.uuid4().hex[:8]}"
    with in_background(Relay(warehouse.endpoint)) as relay:
        cut_off = warehouse.source(table, name="cut off", api_endpoint=relay.url)
        team.configure(sinks=[cut_off, warehouse.source(f"{table}_2", name="other")])
        team.log(chats(10, labels={"plan": "pro"}))
        assert "the first delivery will create" in team.run("validate").stdout
        with relay.down():
            sinks = team.json("sweep", code=3)["sinks"]
            assert "sink cut off" in team.run("validate", code=3).stderr
        assert (sinks["cut off"]["delivered"], sinks["other"]["delivered"]) == (0, 10)
        team.run("sweep")
        team.sql("UPDATE sinks SET sent_through = 0")  # as if its progress had not been saved
        assert team.json("sweep")["problems"] == []

    query = re.search(r"```sql(.*?)```", MANUAL.read_text(), re.DOTALL)[1]
    rows = list(warehouse.client.query_and_wait(query.replace("acme.quality.verdicts", table)))
    assert sorted(int(row["exchange_id"]) for row in rows) == list(range(10))
    assert {row["labels"]["plan"] for row in rows} == {"pro"}
    assert sum(row["outcome"] == "fail" for row in rows) == 2


def test_a_table_with_other_columns_is_left_alone(team, warehouse):
    team.configure(sinks=[warehouse.source(warehouse.table({"id": "STRING"}))])
    team.log(chats(1))
    assert "lacks the columns as_of TIMESTAMP" in team.run("sweep", code=3).stderr
