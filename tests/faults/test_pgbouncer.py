"""The store behind a pooler. Its pool has one session, so whatever is left in that is seen."""

import subprocess
import sys
from contextlib import ExitStack, closing

import pytest

from evaltap_service.db import leases
from evaltap_service.db.leases import JobLocks
from evaltap_service.db.store import Store
from servers.pgbouncer import pgbouncer
from support.processes import eventually, running
from support.team import LOGS, POLITE, TONE, chats, counts

CHORES = 12
LEFT_IN_THE_SESSION = """
SELECT name FROM pg_prepared_statements
UNION ALL SELECT locktype FROM pg_locks WHERE locktype = 'advisory' AND pid = pg_backend_pid()
UNION ALL SELECT name FROM pg_settings WHERE source = 'session' AND name ~ 'timeout|keepalives'
"""
ENDLESS_JOB = """
import pathlib, sys
from evaltap_service.db import leases, store
leases.LEASE_SECONDS = 4
locks = leases.JobLocks(store.Store(sys.argv[1], pathlib.Path()))
locks.run_once_a_period("job", sys.stdin.read)
"""


@pytest.fixture
def pooled(team, postgres):
    with pgbouncer(postgres, pool_size=1) as team.postgresql:
        yield team


def test_a_service_migrates_grades_and_does_its_chores_and_leaves_nothing_behind(pooled, model):
    pooled.write("metrics.py", f"{POLITE}\n{TONE}")
    pooled.configure(LOGS | {"every": "500ms"}, judge=model.settings(daily_budget_usd=10**6))
    pooled.log(chats(20))
    pooled.run("sweep")
    pooled.log(chats(20, start=20))
    with pooled.serving() as served:
        eventually(lambda: served.value("verdicts_total") == 80)
        eventually(lambda: len(pooled.sql("SELECT 1 FROM meta WHERE name LIKE 'job %'")) == CHORES)
    summary = pooled.json("status")
    assert counts(summary) == counts(summary, "tone") == (32, 8, 0, 0)
    assert pooled.sql(LEFT_IN_THE_SESSION) == []


def test_each_transaction_has_the_time_out_and_a_reading_one_its_isolation(pooled):
    names = ("idle_in_transaction_session_timeout", "transaction_isolation")
    ask = "SELECT " + ", ".join(f"current_setting('{name}')" for name in names)
    with closing(Store(pooled.postgresql, pooled.folder)) as store:
        with store.reading() as connection:
            assert connection.exec_driver_sql(ask).one() == ("1min", "repeatable read")
        with store.writing() as connection:
            assert connection.exec_driver_sql(ask).one() == ("1min", "read committed")
    assert pooled.sql(ask) == [("0", "read committed")]


def test_statements_are_prepared_only_without_a_pooler(pooled, postgres):
    def prepares(url):
        with closing(Store(url, pooled.folder)) as store, store.reading() as connection:
            ask = "SELECT count(*) FROM pg_prepared_statements"
            return any(connection.exec_driver_sql(ask).scalar() for _ in range(10))

    assert prepares(postgres.new_database()) and not prepares(pooled.postgresql)


def test_a_job_is_kept_from_others_while_its_replica_lives_and_no_longer(pooled):
    def expiry():
        return max(pooled.sql("SELECT expires FROM job_leases"), default=(0,))[0]

    with closing(Store(pooled.postgresql, pooled.folder)) as store:
        locks = JobLocks(store)
        command = [sys.executable, "-c", ENDLESS_JOB, pooled.postgresql]
        with running(command, expiry, stdin=subprocess.PIPE) as replica:
            first = expiry()
            eventually(lambda: expiry() > first + 4)  # so the first lease is over
            assert not locks.run_once_a_period("job", pytest.fail)
            assert locks.run_once_a_period("another job", lambda: None)
            replica.kill()
            assert eventually(lambda: locks.run_once_a_period("job", lambda: None))


def test_a_replica_whose_lease_ran_out_does_not_end_that_of_the_next(pooled):
    with closing(Store(pooled.postgresql, pooled.folder)) as store, ExitStack() as frozen:
        assert frozen.enter_context(leases.trying_lease(store, "job"))
        pooled.sql("UPDATE job_leases SET holder = 'lapsed', expires = 1")
        with leases.trying_lease(store, "job") as taken_over:
            frozen.close()
            with leases.trying_lease(store, "job") as taken_again:
                assert (taken_over, taken_again) == (True, False)
