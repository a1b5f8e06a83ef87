import os
import random
import re
import subprocess
import threading
from pathlib import Path

import pytest
import yaml
from playwright.sync_api import expect

from evaltap_service.base import clock
from evaltap_service.base.clock import HOUR
from support.processes import program
from support.team import LOGS

ROLLOUTS = Path(__file__).parents[2] / "deploy/rollouts"
ASK = ("canary", "--label", "agent_version", "--baseline", "1.4", "--candidate", "1.5")
TOKEN = "a-token-for-tests"


def release(name, hours, an_hour, failing, turns=1, **more):
    """In the hours that ended so many hours ago."""
    chance, now = random.Random(f"{name} {hours}"), clock.now() // HOUR * HOUR
    for hour in hours:
        for number in range(an_hour):
            conversation, rude = f"{name} {hour} {number}", chance.random() < failing
            for turn in range(turns):
                yield {
                    "id": f"{conversation} {turn}",
                    "conversation_id": conversation,
                    "timestamp": now - (hour + 1) * HOUR + 3000 * number / an_hour + turn,
                    "labels": {"agent_version": name, "model": "gpt-4o-mini"},
                    "prompt": "Hi",
                    "reply": "rude" if rude else "Hello.",
                    **more,
                }


def asked(team, *records, code, flags=()):
    for each in records:
        team.log(each)
    team.run("sweep")
    return team.json(*ASK, *flags, code=code)


@pytest.mark.usefixtures("on_each_database")
def test_a_worse_release_is_found_with_its_latency_and_cost(team):
    def using(seconds, tokens):
        return {"latency_seconds": seconds, "usage": {"input_tokens": tokens, "output_tokens": 100}}

    old, new = (
        release("1.4", range(3), 300, 0.05, **using(1, 1000)),
        release("1.5", range(3), 100, 0.3, **using(3, 2000)),
    )
    found = asked(team, old, new, code=1)
    polite = found["metrics"]["polite"]
    assert (found["verdict"], polite["verdict"]) == ("worse", "worse")
    assert polite["interval"][0] < -0.25 < polite["interval"][1] < 0
    assert found["conversations"] == {"baseline": 900, "candidate": 300}
    assert found["latency_seconds"]["difference"] == pytest.approx(2)
    assert found["cost_usd"]["difference"] == pytest.approx(1000 * 0.15 / 1e6)
    assert "1.5 is worse than 1.4 on polite" in team.run(*ASK, code=1).stdout
    with team.serving() as served:
        listed = served.get("/api/releases").json()
        assert (listed["releases"], len(listed["unordered"])) == ([], 1)
        new = {"label": "agent_version", "value": "1.5", "window": "1d"}
        assert served.value("mean_latency_seconds", **new) == 3
        assert served.value("mean_input_tokens", label="", window="1d") == 1250
        assert served.value("mean_cost_usd", **new) == pytest.approx(0.00036)


@pytest.mark.slow
def test_an_equal_release_is_undecided_until_it_has_about_the_traffic_that_was_foreseen(team):
    def hours(*ago):
        """Every tenth conversation fails."""
        both = *release("1.4", ago, 400, 0), *release("1.5", ago, 200, 0)
        return [x | {"reply": "rude"} if x["conversation_id"].endswith("0") else x for x in both]

    early = asked(team, hours(20), code=3)
    needed = early["conversations_needed"]
    assert f"{needed:,} more conversations" in early["message"]
    asked(team, hours(*range(needed // 200 - 1)), code=3)
    assert asked(team, hours(18, 19), code=0)["verdict"] == "no_worse"
    team.run(*ASK, "--margin", 0.001, code=3)


def test_a_bad_afternoon_during_a_ramp_is_not_blamed_on_the_release(team):
    morning = release("1.4", range(3, 6), 500, 0.05), release("1.5", range(3, 6), 10, 0.05)
    afternoon = (release(name, range(3), 250, 0.4) for name in ("1.4", "1.5"))
    polite = asked(team, *morning, *afternoon, code=3)["metrics"]["polite"]
    assert abs(polite["difference"]) < 0.05


def test_a_few_long_conversations_count_as_a_few(team):
    found = asked(
        team, release("1.4", [0], 300, 0.05), release("1.5", [0], 5, 1, turns=100), code=3
    )
    assert found["conversations"]["candidate"] == 5


def test_releases_that_never_overlap_get_no_verdict(team):
    found = asked(team, release("1.4", [2], 300, 0), release("1.5", [1], 300, 0.9), code=3)
    assert "never overlap" in found["message"] and found["metrics"]["polite"]["difference"] is None
    with team.serving() as served:
        assert "never overlap" in served.get("/releases").text


def test_a_metric_that_cannot_see_the_candidate_does_not_clear_it(team):
    team.write(
        "metrics.py",
        """
        from evaltap import metric
        is_new = lambda x: x.labels["agent_version"] == "1.5"
        fine = metric(lambda x: True, name="fine")
        never = metric(lambda x: None, name="never")
        renamed = metric(lambda x: None if is_new(x) else True, name="renamed")
        seldom = metric(lambda x: None if is_new(x) and x.id[-3] > "2" else True, name="seldom")
        raises = metric(lambda x: 1 / (not is_new(x) or x.id[-3] in "01234"), name="raises")
        """,
    )
    found = asked(team, release("1.4", [0], 600, 0), release("1.5", [0], 600, 0), code=3)
    assert {name: (each["verdict"], each["reason"]) for name, each in found["metrics"].items()} == {
        "fine": ("no_worse", None),
        "renamed": ("undecided", "it did not apply to 1.5"),
        "seldom": ("undecided", "it applied far less often to 1.5"),
        "raises": ("undecided", "it could not grade much of 1.5"),
    }
    assert found["not_applied"] == ["never"]
    team.run(*ASK, "--metric", "fine", "--metric", "never")
    clock.advance(3 * HOUR)
    assert "has not been read" in team.run(*ASK, "--metric", "fine", code=3).stdout


def test_any_label_will_do_and_its_values_are_matched_whole(team):
    for name, ring, failing in (("a", 'r"1', 0), ("b", 'r"1%', 0.5), ("c", '{"ring":"r"1%"', 0)):
        team.log(x | {"labels": {"ring": ring}} for x in release(name, [0], 100, failing))
    team.run("sweep")
    found = team.json(
        "canary", "--label", "ring", "--baseline", 'r"1', "--candidate", 'r"1%', code=1
    )
    assert found["conversations"] == {"baseline": 100, "candidate": 100}


def test_mistakes_are_named(team):
    found = asked(team, release("1.4", [0], 30, 0), code=3)
    assert "no exchange has agent_version=1.5 yet; lately it has been 1.4" in found["message"]
    for flags, says in (
        (("--label", "agent_versoin"), "did you mean `agent_version`"),
        (("--candidate", "1.4"), "the same"),
        (("--margin", 3), "0.03"),
        (("--wait", "soon"), "not a duration"),
        (("--metric", "polit"), "did you mean `polite`"),
    ):
        assert says in team.refusal(*ASK, *flags)


@pytest.mark.process
def test_it_waits_for_the_traffic_that_decides(team):
    team.configure(LOGS | {"every": "200ms"})
    team.log(release("1.4", [0], 300, 0))
    with team.serving():
        threading.Timer(3, team.log, [release("1.5", [0], 100, 0.5)]).start()
        team.run(*ASK, "--wait", "2m", code=1)


@pytest.mark.parametrize(
    ("count", "failing", "rolls_back", "promotes"),
    [(100, 0.5, True, False), (10, 0, False, False), (500, 0, False, True)],
)
def test_the_examples_for_argo_rollouts_and_flagger(team, count, failing, rolls_back, promotes):
    """Their requests are made as the controllers make them. The controllers are not run."""
    team.configure(server={"token": TOKEN})
    team.log([*release("1.4", [0], 500, 0), *release("1.5", [0], count, failing)])
    team.run("sweep")
    *templates, rollout = yaml.safe_load_all((ROLLOUTS / "argo.yaml").read_text())
    steps = rollout["spec"]["strategy"]["canary"]
    used = [
        each["templates"][0]["templateName"]
        for each in (steps["analysis"], steps["steps"][1]["analysis"])
    ]
    assert used == [template["metadata"]["name"] for template in templates]
    hooks = yaml.safe_load((ROLLOUTS / "flagger.yaml").read_text())["spec"]["analysis"]["webhooks"]
    assert all(re.match(r"http://[\w-]+\.\w+\.svc/", hook["url"]) for hook in hooks)
    assert all(
        10 * t["spec"]["metrics"][0]["consecutiveErrorLimit"] >= 24 * HOUR for t in templates
    )
    with team.serving() as served:

        def holds(template, condition):
            (metric,), values = (
                template["spec"]["metrics"],
                {"baseline": "1.4", "candidate": "1.5", "token": TOKEN},
            )
            assert [argument["name"] for argument in template["spec"]["args"]] == list(values)
            web = yaml.safe_load(
                re.sub(
                    r"{{args.(\w+)}}",
                    lambda m: values[m[1]],
                    yaml.safe_dump(metric["provider"]["web"]),
                )
            )
            headers = {header["key"]: header["value"] for header in web["headers"]}
            answer = served.get(
                web["url"].removeprefix("http://evaltap.evaltap.svc:9470"), headers=headers
            )
            result = answer.raise_for_status().json()[web["jsonPath"].strip("{$.}")]
            return metric[condition] == f'result == "{result}"'

        def succeeds(hook):
            command = hook["metadata"]["cmd"].replace("http://evaltap.evaltap.svc:9470", served.url)
            environment = os.environ | {"EVALTAP_TOKEN": TOKEN}
            return (
                subprocess.run(
                    ["bash", "-c", command], env=environment, capture_output=True
                ).returncode
                == 0
            )

        program("curl")
        assert holds(templates[0], "failureCondition") == rolls_back
        assert holds(templates[1], "successCondition") == promotes
        assert {hook["type"]: succeeds(hook) for hook in hooks} == {
            "rollback": rolls_back,
            "confirm-promotion": promotes,
        }


@pytest.mark.usefixtures("on_each_database")
def test_releases_are_paired_as_they_ran_on_each_source_through_a_rollback(team):
    team.configure(LOGS, LOGS | {"name": "voice", "path": "voice/*"})
    for name, hours in (("1.9", range(9)), ("1.10", [5, 6]), ("1.11", [0, 1])):
        team.log(release(name, hours, 60, 0.4 if name == "1.10" else 0.02))
    team.log(release("7", range(3, 9), 60, 0), "voice/chat.jsonl")
    team.run("sweep")
    with team.serving() as served:
        listed = served.get("/api/releases").json()["releases"]
    pairs = [(each["source"], each["baseline"], each["candidate"]) for each in listed]
    assert pairs == [("logs", "1.9", "1.11"), ("logs", "1.9", "1.10")]
    assert listed[1]["verdict"] == "worse"


def test_where_the_log_begins_with_both_a_person_says_which_is_new(team, page):
    team.log([*release("1.9", range(3), 100, 0.02), *release("1.10", range(3), 100, 0.4)])
    team.run("sweep")
    with team.serving() as served:
        page.goto(f"{served.url}/releases")
        expect(page.locator(".release")).to_have_count(0)
        page.get_by_role("link", name="1.10 is new").click()
        expect(page.get_by_text("1.10 is worse than 1.9")).to_be_visible()
        page.get_by_label("New").select_option("1.9")
        page.get_by_label("Against").select_option("1.10")
        page.get_by_role("button", name="Compare").click()
        expect(page.get_by_text("1.9 is no worse than 1.10")).to_be_visible()
