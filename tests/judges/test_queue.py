import itertools
import subprocess
import sys
import threading
import time
from collections import Counter

import pytest

from evaltap_service.judges import pacer
from servers.scripted_model import Refuse, against_rudeness, transcript
from support.processes import eventually
from support.team import LOGS, POLITE, TONE, ago, chat, chats, counts

OFTEN = LOGS | {"every": "200ms"}


def replies(requests):
    return [transcript(request).splitlines()[-1] for request in requests]


@pytest.mark.slow
def test_a_minute_of_429s_and_500s_loses_nothing_and_repeats_nothing(judged, model):
    troubles = itertools.cycle([Refuse(429, headers={"retry-after": "2"}), Refuse(500)])
    began = []

    def with_an_outage(request):
        if len(model.answered) >= 100 and not began:
            began.append(time.monotonic())
        down = began and time.monotonic() < began[0] + 60
        return next(troubles) if down else against_rudeness(request)

    model.script = with_an_outage
    judged.write("metrics.py", f"{POLITE}\n{TONE}")
    judged.configure(OFTEN, judge=model.settings(daily_budget_usd=10_000))
    judged.log(chats(250))
    with judged.serving() as served:
        eventually(lambda: served.value("judge_failing") == 1)
        judged.log(chats(50, start=250))
        eventually(lambda: served.value("verdicts_total", metric="polite") == 300)
        assert served.value("judge_failing") == 1
        eventually(lambda: served.value("verdicts_total", metric="tone") == 300, seconds=150)
        assert served.value("pass_rate", metric="tone", window="1d") == 0.8
        assert served.value("judge_failing") == served.value("judge_queue_length") == 0
        assert served.value("judge_calls_total") == len(model.requests)
    # Three rounds of 16 calls, then probes. An answer that was under way starts the count again.
    assert len(model.requests) - len(model.answered) < 10 * 16
    assert counts(judged.json("status"), "tone") == (240, 60, 0, 0)
    assert set(Counter(replies(model.answered)).values()) == {1}


@pytest.mark.usefixtures("on_each_database")
@pytest.mark.slow
@pytest.mark.process
def test_a_bad_key_pauses_the_judge_with_one_message_and_keeps_its_work(judged, model):
    model.script = lambda _: Refuse(401, "Incorrect API key provided: sk-secret-123")
    judged.configure(judge=model.settings(api_key="sk-secret-123"))
    judged.log(chats(40))
    paused = judged.run("sweep", code=3)
    assert paused.stderr.count("is paused; check") == 1
    assert len(model.requests) < 24  # so many were taken from the queue; those that waited gave up
    assert "sk-secret" not in paused.stdout + paused.stderr
    with judged.serving() as served:
        assert (served.value("judge_paused"), served.value("judge_queue_length")) == (1, 40)
    model.script = against_rudeness
    summary = judged.json("sweep")
    assert (counts(summary, "tone"), summary["judges"]["tone"]["paused"]) == ((32, 8, 0, 0), None)


def test_a_time_out_is_tried_again(judged, model):
    def slow_at_first(request):
        time.sleep(3 if len(model.requests) == 1 else 0)
        return against_rudeness(request)

    model.script = slow_at_first
    judged.configure(judge=model.settings(timeout="1s"))
    judged.log(chats(1))
    assert counts(judged.json("sweep"), "tone") == (0, 1, 0, 0)


@pytest.mark.usefixtures("on_each_database")
@pytest.mark.slow
def test_concurrency_and_the_rate_limit_hold(judged, model, monkeypatch):
    together, arrivals = threading.Barrier(3), []

    def in_threes(request):
        arrivals.append((time.monotonic(), len(model.requests) - len(model.answered)))
        together.wait(timeout=60)
        return against_rudeness(request)

    model.script = in_threes
    monkeypatch.setattr(pacer, "PILOT", 3)
    judged.configure(judge=model.settings(concurrency=3, requests_per_minute=240))
    judged.log(chats(15))
    started = time.monotonic()
    assert counts(judged.json("sweep"), "tone") == (12, 3, 0, 0)
    assert max(in_flight for _, in_flight in arrivals) == 3
    assert all(at - started >= 0.25 * number for number, (at, _) in enumerate(arrivals))


def test_live_work_goes_before_a_backfill_s(judged, model):
    judged.configure(LOGS | {"since": "1d"}, judge=model.settings(concurrency=1))
    judged.log(chats(5, timestamp=ago(days=3)))
    judged.run("sweep")
    model.script = lambda _: Refuse(401)
    judged.run("backfill", "--since", "5d", code=3)
    model.script = against_rudeness
    judged.log([chat("live", "live")])
    assert judged.json("sweep")["metrics"]["tone"]["pass"] == 5
    assert replies(model.answered)[0] == "live"


@pytest.mark.usefixtures("on_each_database")
@pytest.mark.slow
def test_a_bounded_backlog_sheds_at_random_and_the_rest_carry_the_weight(judged, model):
    judged.configure(judge=model.settings(max_backlog=100))
    judged.log(chats(1000))
    summary = judged.json("sweep")
    assert (summary["judges"]["tone"]["shed"], len(model.requests)) == (900, 100)
    ((weight, texts),) = judged.sql(
        "SELECT weight, (SELECT COUNT(*) FROM kept_exchanges) FROM rollups WHERE span = 0"
    )
    assert 750 < weight < 1300 and texts == 100


@pytest.mark.usefixtures("on_each_database")
@pytest.mark.slow
def test_equal_questions_are_asked_once_but_a_tool_call_or_rubric_makes_a_new_one(judged, model):
    looked = [[{"name": "look", "arguments": {}, "result": result}] for result in ("a", "b")]
    judged.log([*map(chat, range(20)), *(chat(20 + n, tool_calls=looked[n]) for n in (0, 1))])
    summary = judged.json("sweep")
    assert (counts(summary, "tone"), len(model.requests)) == ((22, 0, 0, 0), 3)
    assert summary["judges"]["tone"]["cached"] == 19
    judged.write("metrics.py", TONE.replace("courteous", "warm"))
    judged.log([chat("again")])
    judged.run("sweep")
    assert len(model.requests) == 4


@pytest.mark.slow
def test_loading_litellm_connects_to_nothing():
    watched = (
        "import sys; calls = []\n"
        "sys.addaudithook(lambda e, a: e in ('socket.connect', 'socket.getaddrinfo') and calls.append(a))\n"
        "from evaltap.judging.model import load_litellm; load_litellm()\n"
        "from evaltap.judging.pricing import listed_price\n"
        "print(listed_price('openai/gpt-4o-mini').input, calls)"
    )
    assert subprocess.check_output([sys.executable, "-c", watched], text=True) == "0.15 []\n"
