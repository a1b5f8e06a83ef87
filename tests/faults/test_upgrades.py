"""Two versions of one metric on one store."""

import pytest

from evaltap_service.base import clock
from evaltap_service.base.clock import DAY
from evaltap_service.base.config.settings import Retention
from evaltap_service.db.store import Store
from evaltap_service.retention import pruning
from faults.workload import OFTEN
from support.processes import eventually
from support.team import chats

pytestmark = [pytest.mark.usefixtures("on_postgresql"), pytest.mark.process]

OLD = """
import os, time
from evaltap import Verdict, metric

@metric
def polite(x):
    return Verdict(passed="rude" not in x.reply, reason="old")

@metric(sample_rate=1)
def tone(x):
    while os.path.exists("wait"):
        time.sleep(0.05)
    return Verdict(passed="rude" not in x.reply, reason="old")
"""
NEW = OLD.replace('"old"', '"new"')


def test_each_exchange_is_graded_by_one_version_and_stored_under_it(team):
    team.configure(OFTEN | {"backfill_edits": False}, judge={"concurrency": 1})
    team.write("metrics.py", OLD)
    wait = team.write("wait", "")
    team.log(chats(20))
    with team.serving() as old:
        eventually(lambda: old.value("judge_queue_length") == 20)
        team.write("metrics.py", NEW)
        with team.serving() as new:
            assert (new.value("judge_queue_length"), new.value("judge_stranded")) == (0, 20)
            logged = 20

            def the_new_one_has_work():
                nonlocal logged
                team.log(chats(5, start=logged))
                logged += 5
                return new.value("judge_queue_length")

            eventually(the_new_one_has_work)
            wait.unlink()
            eventually(lambda: new.value("verdicts_total") == 2 * logged)
            for replica in (old, new):
                assert replica.value("verdicts_total", metric="tone", outcome="fail") == logged / 5
                assert replica.value("records_total") == replica.value("exchanges_total") == logged
            assert old.stop() == 0
            team.log(chats(5, start=logged))
            eventually(lambda: new.value("verdicts_total") == 2 * logged + 10)
    said = "SELECT DISTINCT metric_id, reason FROM verdicts ORDER BY metric_id"
    assert [reason for _, reason in team.sql(said)] == ["old", "old", "new", "new"]
    assert not team.sql("SELECT key FROM verdicts GROUP BY key HAVING COUNT(DISTINCT reason) > 1")


def test_work_that_the_old_version_leaves_is_shown_and_at_last_counted_as_shed(team):
    team.configure(judge={"daily_budget_calls": 0})
    team.write("metrics.py", OLD)
    team.log(chats(20))
    team.run("sweep")
    team.write("metrics.py", NEW)
    with team.serving() as served:
        assert (served.value("judge_stranded"), served.value("judge_shed_total")) == (20, 0)
        clock.advance(31 * DAY)
        pruning.prune(Store(team.postgresql, team.folder), Retention(), clock.now())
        assert (served.value("judge_stranded"), served.value("judge_shed_total")) == (None, 20)
