"""Two processes on one store."""

import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from evaltap_service.base.errors import Unavailable
from evaltap_service.db.leases import JobLocks
from evaltap_service.db.store import Store
from evaltap_service.judges import judge_queue
from faults.workload import COLUMNS, OFTEN, assert_caught_up, held, totals, traffic, undisturbed
from servers.relay import Relay
from servers.scripted_model import (
    Refuse,
    ScriptedModel,
    against_rudeness,
    in_background,
    transcript,
)
from support.processes import eventually
from support.team import ago, chat, chats, counts

on_postgresql = pytest.mark.usefixtures("on_postgresql")


def await_a_sweep(served, source, after):
    eventually(
        lambda: (served.value("last_sweep_success_timestamp_seconds", source=source) or 0) > after
    )


@on_postgresql
def test_a_topic_is_shared_and_one_replica_takes_over_from_another_killed_mid_batch(wired, broker):
    topic = broker.topic()
    wired.configure(broker.source(topic, every="200ms", quiet_after="1s"), check_timeout="300s")
    with wired.serving() as one, wired.serving() as two:

        def both_have_partitions():
            broker.send(topic, [chat(f"{time.time()} {n}") for n in range(4)])
            return all("new exchanges" in each.process.output() for each in (one, two))

        eventually(both_have_partitions)
        broker.send(topic, traffic(2000, gate=1000))
        victim, survivor = (one, two) if held(wired) == one.process.pid else (two, one)

        # Each conversation's last turn, the only kind one, lands in the partition that is held up.
        earlier, last = ago(seconds=0.001), ago(seconds=0)
        turns = [("kind", last), *((f"rude {n}", earlier) for n in range(3))]
        broker.send(
            topic,
            [
                chat(f"{number} {reply}", reply, conversation_id=number, timestamp=at)
                for number in range(20)
                for reply, at in turns
            ],
        )
        await_a_sweep(survivor, "chats", after=time.time() + 2)
        assert survivor.value("source_lag_records") >= 250

        victim.process.kill()

        assert_caught_up(wired, survivor)
        eventually(lambda: survivor.value("source_lag_records") == 0)


@on_postgresql
@pytest.mark.process
def test_the_judge_queue_is_shared_and_a_dead_replica_s_calls_are_made_again(judged, model):
    judged.configure(
        OFTEN, judge=model.settings(api_base="${JUDGE}", concurrency=4, daily_budget_usd=10**6)
    )
    judged.environment["JUDGE"] = model.url
    judged.log(chats(1))
    judged.run("sweep")  # until a judge's cost is known, it gets only a few calls at a time
    with in_background(ScriptedModel()) as silent:
        silent.script = lambda _: eventually(lambda: victim.process.poll()) and Refuse(500)
        model.script = lambda r: eventually(lambda: silent.requests) and against_rudeness(r)
        judged.environment["JUDGE"] = silent.url
        with judged.serving() as victim:
            judged.environment["JUDGE"] = model.url
            with judged.serving() as survivor:
                judged.log(chats(49, start=1))
                eventually(lambda: survivor.value("verdicts_total") >= 44)
                victim.process.kill()
                eventually(lambda: survivor.value("verdicts_total") == 50)
    asked = [transcript(request) for request in model.requests]
    assert len(set(asked)) == len(asked) == 50 and silent.requests
    assert counts(judged.json("status"), "tone") == (40, 10, 0, 0)


@on_postgresql
def test_a_claim_passes_over_the_rows_of_one_that_has_not_committed(team):
    team.write("metrics.py", "import evaltap\nslow = evaltap.metric(sample_rate=1)(lambda x: True)")
    team.configure(judge={"daily_budget_calls": 0})
    team.log(chats(10))
    team.run("sweep")
    team.sql("UPDATE judge_queue SET admitted = true")
    store = Store(team.postgresql, team.folder)
    with closing(store), store.writing() as first, store.writing() as second:
        second.exec_driver_sql("SET LOCAL lock_timeout = '10s'")
        claims = [judge_queue.claim(c, [1], 6) for c in (first, second)]
    assert [len(jobs) for jobs in claims] == [6, 4] and not {*claims[0]} & {*claims[1]}


@on_postgresql
def test_a_table_is_swept_by_one_replica_at_a_time_and_a_dead_one_s_lock_is_freed(wired, warehouse):
    warehouse.insert(table := warehouse.table(COLUMNS), traffic(1200, gate=600))
    source = warehouse.source(table, api_endpoint="${ENDPOINT}", every="500ms")
    wired.configure(source, check_timeout="300s")
    wired.environment["ENDPOINT"] = warehouse.endpoint
    with wired.serving() as first, in_background(Relay(warehouse.endpoint)) as relay:
        held(wired)
        wired.configure(source, OFTEN | {"every": "500ms"})  # the file's sweeps mark the time
        wired.environment["ENDPOINT"] = relay.url
        with wired.serving() as second:
            await_a_sweep(second, "logs", after=time.time() + 2)
            assert relay.connections == 0
            first.process.kill()
            await_a_sweep(second, "table", after=0)
            assert totals(wired.json("status")) == undisturbed(wired)
    jobs = " ".join(name for (name,) in wired.sql("SELECT name FROM meta"))
    assert all(f"job {job}" in jobs for job in ("drift", "pruning", "the digest", "sweep table"))


@pytest.mark.usefixtures("on_each_database")
def test_a_job_runs_once_a_period_and_passes_to_the_other_replica_if_it_stops_or_fails(team):
    url = team.postgresql or "sqlite:///store.db"
    rotas = {name: JobLocks(Store(url, team.folder)) for name in "ab"}

    def runs(turns):
        return "".join(name for name in turns if rotas[name].run_once_a_period("job", lambda: None))

    def fail():
        raise Unavailable("no route")

    assert runs("ab") == "ab"  # as each starts
    assert runs("ababab") == "bbb"
    assert runs("aaa") == "aa"
    assert runs("b") == ""
    with pytest.raises(Unavailable):
        rotas["a"].run_once_a_period("job", fail)
    assert runs("b") == "b"


@pytest.mark.usefixtures("on_each_database")
def test_three_writers_that_start_together_on_a_new_store_count_everything_once(wired):
    wired.log(traffic(6000))
    with ThreadPoolExecutor(3) as shells:
        list(shells.map(wired.run, ["sweep"] * 3))
    assert totals(wired.json("status")) == undisturbed(wired)
