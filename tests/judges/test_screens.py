"""A screen steers its judge within the same sample rate, and only the judge's verdicts count."""

import random
import zlib
from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest

from evaltap import Exchange
from evaltap_service.base import clock
from evaltap_service.base.clock import DAY, HOUR
from evaltap_service.judges.screens.calibration import Calibration
from evaltap_service.judges.screens.reserve import FULL, UNIFORM_SHARE, Reserve
from evaltap_service.workers.screen_features import STORED_AS, features_of
from record.rebuilding import assert_the_sums_follow_from_the_rows
from support.screened import SteppedService
from support.team import TONE, counts

RATE = 0.08
_WORDS = ["order", "parcel", "invoice", "refund", "today", "thanks", "shop", "week", "card", "help"]


def traffic(count, *, visible=0.05, hidden=0.0, seed=None, **more):
    """The scripted judge fails what is `rude`. A screen does not read the system prompt."""
    chance = random.Random(seed or int(clock.now() % DAY // HOUR) + count)
    records = []
    for _ in range(count):
        luck, reply = chance.random(), " ".join(chance.choices(_WORDS, k=2))
        reply = "Go away, you rude fool." if luck < visible else reply
        system = "Be rude." if visible <= luck < visible + hidden else "Be kind."
        records.append({"system": system, "prompt": "Hi", "reply": reply, **more})
    return records


@pytest.fixture
def service(team, model):
    """A service whose screen has been learnt, and is on trial."""
    clock.advance(-clock.now() % DAY - 30 * DAY)
    team.write("metrics.py", TONE)
    team.configure(judge=model.settings(sample_rate=0.9, daily_budget_usd=1e4))
    with closing(SteppedService(team)) as first:
        first.step(HOUR, traffic(500, seed=1))
        first.tend()
    team.configure(
        judge=model.settings(sample_rate=RATE, daily_budget_usd=1e4), drift={"warm_up": 200}
    )
    with closing(SteppedService(team)) as service:
        yield service


def let_it_earn(service):
    """Enough traffic to set its threshold, and to have some of its suspects judged."""
    for count in (6000, 5000):
        service.step(2 * HOUR, traffic(count, seed=count))
        service.review()
    assert service.screen().is_steering


@pytest.fixture
def steering(service):
    let_it_earn(service)
    return service


def state_of(team):
    return team.json("status")["metrics"]["tone"]["screen"]["state"]


def test_with_too_few_verdicts_or_switched_off_there_is_no_screen(judged, model):
    judged.log(traffic(100))
    assert judged.json("sweep")["metrics"]["tone"]["screen"]["state"] == "off"  # all are judged
    judged.configure(judge=model.settings(sample_rate=0.5))
    assert "its screen is learnt from 200 verdicts" in judged.run("sweep").stdout
    judged.write("evaltap.yaml", (judged.folder / "evaltap.yaml").read_text() + "  screen: off\n")
    assert state_of(judged) == "off"


@pytest.mark.slow
@pytest.mark.usefixtures("on_each_database")
def test_it_earns_its_share_and_then_finds_more_failures_for_the_same_calls(service):
    team, version = service.team, service.project.metrics["tone"].version
    assert state_of(team) == "on trial"
    began = clock.now() + 300
    let_it_earn(service)
    since = clock.now()
    service.step(3 * HOUR, records := traffic(8000, seed=3))
    tally, true_rate = service.tally(since, clock.now()), 1 - _share_rude(records)
    calls = tally.passed + tally.failed
    assert tally.failed / calls > 2.5 * 0.05
    in_all = service.tally(began, clock.now())  # what the reserve spends, it has saved before
    assert in_all.passed + in_all.failed < RATE * 19_000 * 1.05
    assert tally.interval[0] < true_rate < tally.interval[1]
    assert_the_sums_follow_from_the_rows(team)

    clock.advance(-HOUR)
    status = team.json("status")["metrics"]["tone"]
    assert status["version"] == version and status["screen"]["lift"] > 10
    with team.serving() as served:
        assert served.value("screen_steering") == 1 and served.value("screen_lift") > 10
        assert (
            "Screening all 19,000 a day; its suspects fail" in served.get("/trend?metric=tone").text
        )
        assert "a guess: may fail tone" in served.get("/conversations?suspects=true").text
    guesses = team.json("conversations", "--suspects", "--metric", "tone")["conversations"]
    assert guesses and all(
        each["suspected_by"] == ["tone"] and not each["failed"] for each in guesses
    )
    assert "rude" in team.json("show", guesses[0]["key"])["exchanges"][0]["reply"]


def _share_rude(records):
    return sum("rude" in str(record) for record in records) / len(records)


@pytest.mark.slow
def test_a_misleading_screen_biases_no_rate_and_loses_its_share(steering):
    model = steering.model()
    weights = np.zeros(len(model.weights) // 2, STORED_AS)
    weights[zlib.crc32(b"label side=a") % len(weights)] = 10
    steering.force(replace(model, weights=weights.tobytes(), threshold=1))
    since = clock.now()
    records = traffic(9000, visible=0.1) + traffic(1000, visible=0, labels={"side": "a"})
    random.Random(1).shuffle(records)
    steering.step(6 * HOUR, records)
    low, high = steering.tally(since, clock.now()).interval
    assert low < 1 - _share_rude(records) < high
    steering.review()
    assert state_of(steering.team) == "on trial"


@pytest.mark.slow
def test_only_the_judges_verdicts_on_more_suspects_raise_an_alarm_and_it_ends(steering, model):
    for _ in range(6):
        steering.step(12 * HOUR, traffic(3000))
    judge, model.script = model.script, lambda request: judge({"prompt": "kind"})
    harmless = [r | {"system": "Joke."} for r in traffic(500, visible=0.3)]
    steering.step(2 * HOUR, harmless)
    assert steering.screen().reserve.is_surprised
    model.script = judge
    steering.step(12 * HOUR, traffic(3000))
    assert steering.alarms() == []

    began = clock.now()
    for _ in range(4):
        steering.step(HOUR, traffic(250, visible=0.15))
    (alarm,) = steering.alarms()
    assert alarm.kind == "pass_rate" and began < alarm.fired_at < began + 3 * HOUR
    assert alarm.rate_before - alarm.rate_after == pytest.approx(0.1, abs=0.05)
    for _ in range(2):
        steering.step(DAY, traffic(6000))
    assert [each.state for each in steering.alarms()] == ["resolved"]


@pytest.mark.slow
def test_a_backfill_draws_nothing_anew(steering):
    team = steering.team
    team.log(
        record | {"id": n, "timestamp": clock.now() - HOUR}
        for n, record in enumerate(traffic(3000))
    )
    before = counts(team.json("sweep"), "tone")
    team.run("backfill", "--since", "2h", "--yes")
    assert counts(team.json("status"), "tone") == before


@pytest.mark.slow
def test_an_edited_rubric_has_a_screen_at_once_which_must_earn_its_share_again(steering):
    steering.team.write("metrics.py", TONE.replace("courteous", "polite"))
    assert state_of(steering.team) == "learning"
    steering.team.run("sweep")
    assert state_of(steering.team) == "on trial"


@pytest.mark.slow
def test_no_word_of_one_customer_is_learnt_and_an_erased_one_leaves_at_the_next_learning(
    team, model
):
    team.write("metrics.py", TONE)
    team.configure(judge=model.settings(sample_rate=0.999))

    def weight_of(text):
        weights = np.frombuffer(service.model().weights, STORED_AS)
        own, plain = (set(features_of(Exchange(prompt=p), ()).runs.tolist()) for p in (text, ""))
        return np.count_nonzero(weights[list(own - plain)]) / len(own - plain)

    with closing(SteppedService(team)) as service:
        records = traffic(300, visible=0.1)
        for n, prompt in enumerate(
            ["I am Wojciech Szczepanski", *["We live in Llanfairfechan"] * 3]
        ):
            records[n] |= {"id": f"x{n}", "prompt": prompt, "reply": "rude"}
        service.step(HOUR, records)
        service.tend()
        assert weight_of("I am Wojciech Szczepanski") < 0.1 < weight_of("We live in Llanfairfechan")
        team.run("erase", "x1")
        clock.advance(8 * DAY)
        service.tend()
        assert weight_of("We live in Llanfairfechan") < 0.1


@pytest.mark.parametrize("batch", [1, 40, 5000])
@pytest.mark.parametrize("shares", [(0.02,), (0.02, 0.06), (0.02, 1), (0.02, 0), (0.5, 0.001)])
@pytest.mark.parametrize("rate", [0.01, 0.3])
def test_whatever_the_suspects_do_the_calls_keep_to_the_sample_rate(batch, shares, rate):
    reserve, chance, calls, seen = Reserve(), np.random.default_rng(0), 0, 0
    reserve.begin_with(shares[0])
    for share in shares:
        for suspects in chance.binomial(batch, share, 20_000 // batch).tolist():
            base, of_a_suspect = reserve.allot(rate, batch, suspects, steering=True)
            assert UNIFORM_SHARE * rate * 0.999 <= base <= min(rate, of_a_suspect) * 1.001 <= 1.001
            calls, seen = calls + (batch - suspects) * base + suspects * of_a_suspect, seen + batch
            assert calls < rate * seen + 25
    assert calls > 0.95 * rate * seen - FULL


@pytest.mark.parametrize(
    ("scores", "share"),
    [(range(5000), 0.02), ([9] * 50 + [1] * 4950, 0.01), ([9] * 400 + [1] * 4600, 0.08)],
)
def test_the_traffic_sets_the_threshold_and_no_crowd_of_equals_comes_in_at_its_edge(scores, share):
    calibration = Calibration(0.02)
    calibration.add([*scores, 10_000])
    assert not calibration.missing
    assert sum(score >= calibration.threshold() for score in scores) == share * 5000


def test_a_new_release_opens_half_of_the_reserve():
    reserve = Reserve(calls=FULL)
    reserve.begin_with(0.02)
    for release, at_least, at_most in ((1, 0, 0.2), (2, 1, 1), (1, 1, 1)):
        reserve.note_releases([release])
        assert at_least <= reserve.allot(0.01, 1000, 20, steering=True).of_a_suspect <= at_most
    for release in range(3, 40):
        reserve.note_releases([release])
        reserve.allot(0.01, 1000, 20, steering=True)
    assert reserve.calls >= FULL / 2 - 1


@pytest.mark.slow
def test_a_canary_weighs_the_suspects_verdicts_in(steering):
    records = traffic(4000, labels={"release": "1"}) + traffic(
        4000, visible=0.2, labels={"release": "2"}
    )
    random.Random(1).shuffle(records)
    steering.step(4 * HOUR, records)
    asked = "--label", "release", "--baseline", "1", "--candidate", "2"
    found = steering.team.json("canary", *asked, code=1)["metrics"]["tone"]
    assert found["verdict"] == "worse" and found["interval"][0] < -0.15 < found["interval"][1]
