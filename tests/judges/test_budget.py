import random
import subprocess
from collections import Counter
from contextlib import suppress

import pytest
import sqlalchemy as sa

from evaltap import Verdict
from evaltap.judging.pricing import listed_price, price_with_options
from evaltap_service.base import clock
from evaltap_service.base.config.loading import load_config
from evaltap_service.base.errors import OverBudget
from evaltap_service.judges import judge_queue, judge_spend
from evaltap_service.judges.daily_budget import reserve
from evaltap_service.judges.pacer import Pacer
from evaltap_service.judges.queue_runner import save_answers
from evaltap_service.project import Project
from evaltap_service.record import rates, source_states
from evaltap_service.record.graded import Sample
from evaltap_service.record.metric_versions import register_metrics
from evaltap_service.record.tables import kept_exchanges
from servers.scripted_model import Refuse, Say, against_rudeness
from support.team import EVALTAP, chat, chats, counts

MIDNIGHT = 20_000 * 86400
PRICE = {"input": 1, "output": 10}  # the scripted model's usage then costs $0.002 a call


@pytest.mark.parametrize(("hourly", "peak"), [(200, (9, 10)), (200, (22, 23)), (28, (13, 14))])
@pytest.mark.slow
def test_a_day_with_a_tenfold_peak_uses_the_budget_and_samples_every_hour(judged, hourly, peak):
    """The real queue, pacer and ledger, on a simulated clock. The budget buys 1,000 calls."""
    judged.configure(judge={"model": "openai/m", "daily_budget_usd": 2})
    project = Project(load_config(judged.folder / "evaltap.yaml"))
    store, chance = project.open_store(), random.Random(4)
    id = register_metrics(store, project.metrics.values())["tone"]
    source_states.register(store, "logs")
    pacer = Pacer(store, project.settings.judge, {id: "tone"})
    sampled, passes, answers = Counter(), [], {}
    for now in range(MIDNIGHT, MIDNIGHT + 86400, 180):
        clock.advance(now - clock.now())
        hour = (now - MIDNIGHT) // 3600
        arrivals = int(hourly * (10 if hour in peak else 1) / 20 + chance.random())
        keys = [chance.randbytes(16) for _ in range(arrivals)]
        with store.writing() as connection:
            for key in keys:
                passes.append(chance.random() < (0.5 if hour in peak else 0.9))
                text = {"key": key, "source": "logs", "exchange_id": "", "time": now}
                row = text | {"kept_from": now, "slices": "{}", "tool": "", "words": ""}
                connection.execute(sa.insert(kept_exchanges), row | {"conversation": key})
                answers[key] = passes[-1]
            drawn = [(key, id, Sample("tone", 1, r := chance.random(), r), False) for key in keys]
            judge_queue.enqueue(connection, "logs", drawn, 1, judge_queue.Priority.LIVE)
        pacer.step(now, serving=True)
        with store.writing() as connection:
            jobs, done = judge_queue.claim(connection, [id], 1000), []
        for job in jobs:
            with suppress(OverBudget):
                reserved = reserve(store, project.settings.judge, "tone", 0.012)
                reserved.settle(judge_spend.Spend(0.002, verdicts=1))
                done.append((job, Verdict(answers[job.exchange.key])))
                sampled[hour] += 1
                job.exchange.had_a_row = False  # no sweep has made one
        with store.writing() as connection:
            save_answers(connection, dict(done))
    with store.reading() as connection:
        spent, tally = (
            judge_spend.today(connection, now).dollars,
            rates.tally_between(connection, ["logs"], id, 0),
        )
    assert 1.8 <= spent <= 2
    assert min(sampled[hour] for hour in range(24)) >= 10
    assert tally.pass_rate == pytest.approx(sum(passes) / len(passes), abs=0.08)  # 3 errors


@pytest.mark.usefixtures("on_each_database")
@pytest.mark.slow
def test_history_is_thinned_evenly_to_what_the_budget_buys(judged, model):
    judged.configure(judge=model.settings(daily_budget_usd=0.4, price=PRICE, max_tokens=100))
    judged.log(chats(2000))
    summary = judged.json("sweep")
    assert 0.36 <= summary["spend_today"]["usd"] <= 0.4
    assert summary["spend_today"]["usd"] == pytest.approx(0.002 * len(model.requests))
    low, high = summary["metrics"]["tone"]["interval"]
    assert low <= 0.8 <= high


@pytest.mark.usefixtures("on_each_database")
@pytest.mark.slow
def test_the_cap_counts_retries_and_holds_across_replicas_and_restarts(judged, model):
    model.script = lambda r: against_rudeness(r) if len(model.requests) % 4 else Refuse(500)
    judged.configure(judge=model.settings(daily_budget_calls=40))
    judged.log(chats(300))
    judged.run("status")
    replicas = [subprocess.Popen([EVALTAP, "sweep"], cwd=judged.folder) for _ in range(2)]
    assert [replica.wait(timeout=120) for replica in replicas] == [0, 0]
    judged.log(chats(300, start=300))
    assert 36 <= judged.json("sweep")["spend_today"]["calls"] == len(model.requests) <= 40


def test_no_price_and_no_usage_do_not_void_the_cap(judged, model):
    model.script = lambda request: Say(against_rudeness(request).text, usage=None)
    judged.configure(judge=model.settings(daily_budget_usd=1))
    judged.log(chats(100))
    assert "has no known price" in judged.run("validate").stdout
    assert 0.5 < judged.json("sweep")["spend_today"]["usd"] <= 1
    assert 1 <= len(model.requests) <= 13  # at the assumed price, 1,000 tokens out cost $0.075


@pytest.mark.slow
def test_flagged_exchanges_and_rare_slices_are_oversampled_without_bias(judged, model):
    oversample = {"flagged": 10, "labels": {"language": {"de": 10}}}
    judged.configure(judge=model.settings(sample_rate=0.1, oversample=oversample))
    flagged = [chat | {"feedback": -1} if "rude" in chat["reply"] else chat for chat in chats(500)]
    judged.log(flagged + chats(20, start=500, labels={"language": "de"}))
    summary = judged.json("sweep")
    passed, failed, *_ = counts(summary, "tone")
    assert failed == 104 and 40 < passed < 75
    assert summary["metrics"]["tone"]["pass_rate"] == pytest.approx(0.8, abs=0.06)
    ((base,),) = judged.sql("SELECT COUNT(*) FROM verdicts WHERE base")
    assert 35 < base < 70


def test_a_rate_of_zero_is_exact_even_for_flagged_exchanges(judged, model):
    judged.configure(judge=model.settings(sample_rate=0, oversample={"flagged": 10}))
    judged.log(chats(200, feedback=-1))
    assert (counts(judged.json("sweep"), "tone"), model.requests) == ((0, 0, 0, 0), [])


def test_with_no_budget_set_an_old_log_gets_an_estimate_and_costs_at_most_ten_dollars(
    judged, model
):
    judged.configure(judge=model.settings(price={"input": 100, "output": 100}))  # $0.11 a call
    judged.log(chats(300))
    swept = judged.run("sweep")
    assert "estimated judge cost: up to 300 calls" in swept.stderr
    assert "the day's budget of $10" in swept.stderr
    assert 5 < 0.11 * len(model.answered) <= 10


def test_sampled_code_counts_against_the_budget(team):
    team.write(
        "metrics.py",
        "from evaltap import metric\npaid = metric(lambda x: True, name='paid', sampled=True)",
    )
    team.configure(judge={"sample_rate": 1, "daily_budget_usd": 0.02})
    team.log(chats(50))
    assert 4 <= sum(counts(team.json("sweep"), "paid")) <= 10


def test_a_faster_tier_costs_more():
    usual = listed_price("openai/gpt-4o-mini")
    for options in ({"service_tier": "priority"}, {"extra_body": {"service_tier": "priority"}}):
        assert price_with_options("openai/gpt-4o-mini", options).input > 1.5 * usual.input
    assert price_with_options("openai/unlisted", {"service_tier": "priority"}).input == 30
    assert price_with_options("openai/gpt-4o-mini", {"service_tier": "default"}) == usual


def test_embeddings_are_paid_from_the_budget_and_words_serve_once_it_is_spent(team, model):
    model.embed = lambda text: [1, 0]
    themes = {"model": "openai/embedder", "api_base": model.url}
    team.configure(themes=themes, prices={"openai/embedder": {"input": 1000, "output": 0}})
    team.log([chat(1, "rude"), chat(2, "very rude")])
    team.run("sweep")
    team.run("themes")
    assert team.sql("SELECT calls, dollars > 0 FROM judge_hours WHERE start = 0") == [(1, 1)]
    team.configure(themes=themes, judge={"daily_budget_usd": 0})
    team.log([chat(3, "so rude again")])
    team.run("sweep")
    assert sum(theme["failures"] for theme in team.json("themes")["themes"]) == 3
    assert len(model.requests) == 1
