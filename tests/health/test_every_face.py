"""Each kind of problem is brought about, seen wherever people look, and seen to end."""

import gzip
import html
import re
from collections.abc import Callable
from dataclasses import dataclass
from zoneinfo import ZoneInfo

import pytest

from evaltap_service.base import clock
from evaltap_service.base.clock import DAY
from evaltap_service.base.problems import KINDS
from servers.scripted_model import Refuse, Say, against_rudeness
from support.conversation import LOGGERS
from support.developer import AGENT, LENIENT, replying
from support.team import LOGS, TONE, ago, chats, lines

FRAGILE = LENIENT.replace("    return", "    open('lookup').close()\n    return")


class World:
    def __init__(self, team, request):
        self.team, self.fixture, self._logged = team, request.getfixturevalue, 0
        team.write("agent.py", AGENT)
        team.write("golden/hello.yaml", "prompt: Hello\n")
        team.write("metrics.py", LENIENT)
        replying(team)
        self.configure()

    def configure(self, source=LOGS, **settings):
        self.team.configure(source, agent="agent.py:respond", **settings)

    def records(self, count=20, **more):
        self._logged += count
        return chats(count, self._logged, **more)

    def log(self, count=20, **more):
        self.team.log(self.records(count, **more))

    def remove(self, name):
        (self.team.folder / name).unlink()

    def judge(self, script=against_rudeness, **settings):
        model = self.fixture("model")
        model.script = script
        self.team.write("metrics.py", LENIENT + TONE)
        self.configure(judge=model.settings(**settings))
        self.log()


def in_tokyo():
    return clock.utcnow().astimezone(ZoneInfo("Asia/Tokyo")).replace(tzinfo=None).isoformat()


def the_file_goes(world):
    world.log()
    world.team.run("sweep")
    world.remove("logs/chat.jsonl")


def a_file_is_cut_short(world):
    world.log()
    world.packed = gzip.compress(lines(world.records(500)).encode())
    world.team.write("logs/old.jsonl.gz", world.packed[:900])


def the_format_changes(world):
    world.log(500)
    world.team.log("<entry>not JSON</entry>\n" * 30)


def the_logger_truncates(world):
    world.configure(LOGS | {"grace": 0})
    world.team.log(
        row | {"timestamp": ago(seconds=99 - n), "is_truncated": True}
        for n, row in enumerate(LOGGERS["adk-events"])
    )


def the_topic_overflows(world):
    broker = world.fixture("broker")
    world.topic = topic = broker.topic(1)
    world.configure(broker.source(topic))
    broker.send(topic, world.records())
    world.team.run("sweep")
    broker.send(topic, world.records())
    broker.expire(topic, 25)


def a_week_passes(world):
    clock.advance(7 * DAY + 60)
    world.fixture("broker").send(world.topic, world.records())


def the_table_is_unusable(world):
    warehouse = world.fixture("warehouse")
    world.table = warehouse.table(
        {"id": "STRING", "prompt": "STRING", "reply": "STRING", "timestamp": "TIMESTAMP"}
    )
    warehouse.insert(world.table, world.records())
    world.configure(warehouse.source(world.table, time_column="written"))


def the_lookup_goes(world):
    world.team.write(
        "metrics.py", FRAGILE.replace("'lookup'", repr(str(world.team.folder / "lookup")))
    )
    world.log()


def a_judge_is_edited(world):
    world.judge()
    world.team.run("sweep")
    world.team.write("metrics.py", LENIENT + TONE.replace("courteous", "kind"))


def a_sink_is(world, table):
    sink = world.fixture("warehouse").source(table, name="warehouse")
    world.configure(sinks=[sink])
    world.log()


def backfill(world):
    world.team.run("backfill", "--since", "1d")


@dataclass
class Story:
    kind: str
    cause: Callable
    cure: Callable
    says: str
    metric: str | None = None
    sweep_exits: int = 0
    gate_exits: int = 0
    """The golden set meets a broken metric too."""


STORIES = {
    "no file": Story("source_missing", lambda w: None, World.log, "logs/*"),
    "a file that goes": Story("source_missing", the_file_goes, World.log, "logs/*"),
    "an empty file": Story("source_missing", lambda w: w.log(0), World.log, "only empty files"),
    "a filter that nothing passes": Story(
        "source_missing",
        lambda w: (w.configure(LOGS | {"where": {"env": "prod"}}), w.log()),
        lambda w: w.log(env="prod"),
        "20 records that `where` or `since` left out",
    ),
    "no bigquery table": Story(
        "source_missing",
        lambda w: w.configure(w.fixture("warehouse").source("p-test.logs.nowhere")),
        lambda w: (w.configure(), w.log()),
        "nowhere",
        sweep_exits=3,
    ),
    "a wrong bigquery column": Story(
        "source_failing",
        the_table_is_unusable,
        lambda w: w.configure(w.fixture("warehouse").source(w.table)),
        "no column `written`",
        sweep_exits=2,
    ),
    "old records": Story(
        "source_stale", lambda w: w.log(timestamp=ago(days=21)), World.log, "21 days before"
    ),
    "a broken file": Story(
        "file_unreadable",
        a_file_is_cut_short,
        lambda w: w.team.write("logs/old.jsonl.gz", w.packed),
        "old.jsonl.gz",
        sweep_exits=3,
    ),
    "a new format": Story("mostly_rejected", the_format_changes, World.log, "not JSON"),
    "kafka's retention": Story("records_lost", the_topic_overflows, a_week_passes, "dropped"),
    "truncated content": Story(
        "content_unread", the_logger_truncates, World.log, "max_content_length"
    ),
    "local times": Story(
        "clock_ahead",
        lambda w: w.log(timestamp=in_tokyo()),
        lambda w: (w.configure(LOGS | {"timezone": "Asia/Tokyo"}), w.log(timestamp=in_tokyo())),
        "9 hours ahead",
    ),
    "two names for the conversation": Story(
        "fields_ambiguous",
        lambda w: w.log(session_id="s", thread_id="t"),
        lambda w: (
            w.configure(LOGS | {"fields": {"conversation_id": "thread_id"}}),
            w.log(session_id="s", thread_id="t"),
        ),
        "conversation_id: session_id",
    ),
    "a check that raises": Story(
        "metric_erroring",
        the_lookup_goes,
        lambda w: (w.team.write("lookup", ""), backfill(w)),
        "FileNotFoundError",
        "polite",
        gate_exits=3,
    ),
    "an edited judge": Story("metric_changed", a_judge_is_edited, backfill, "edited", "tone"),
    "a maintenance notice": Story(
        "judge_failing",
        lambda w: w.judge(lambda _: Say("We are down for maintenance.")),
        World.judge,
        "maintenance",
        "tone",
        gate_exits=3,
    ),
    "a bad key": Story(
        "judge_failing",
        lambda w: w.judge(lambda _: Refuse(401, "Incorrect API key")),
        World.judge,
        "API key",
        "tone",
        sweep_exits=3,
        gate_exits=3,
    ),
    "a sink's dataset is missing": Story(
        "sink_failing",
        lambda w: a_sink_is(w, "p-test.absent.verdicts"),
        lambda w: a_sink_is(w, "p-test.logs.verdicts"),
        "absent",
        sweep_exits=3,
    ),
    "a small budget": Story(
        "budget_spent",
        lambda w: w.judge(daily_budget_calls=3),
        lambda w: w.judge(daily_budget_calls=1000),
        "budget",
        "tone",
    ),
}


def faces(team, gate_exits=0):
    """The kinds that each one shows."""

    def named_in(text):
        return {kind for kind in KINDS if kind in text}

    problems = team.json("status")["problems"]
    found = {
        "status --json": {problem["kind"] for problem in problems},
        "status": named_in(team.run("status", "--check", code=3 if problems else 0).stdout),
        "drift": named_in(team.run("drift").stdout),
        "digest": named_in(team.run("digest").stdout),
    }
    with team.serving() as served:
        overview = served.get("/").text
        found |= {
            "overview": named_in(overview),
            "drift page": named_in(served.get("/drift").text),
            "api": {problem["kind"] for problem in served.get("/api/status").json()["problems"]},
            "series": set(
                re.findall(r'^evaltap_problem{kind="(\w+)"', served.get("/metrics").text, re.M)
            ),
            "gate": named_in(team.run("gate", "--production", served.url, code=gate_exits).stdout),
        }
    return found, problems, overview


@pytest.mark.parametrize(
    "name",
    [
        pytest.param(n, marks=[pytest.mark.slow] * (s.kind != "metric_erroring"))
        for n, s in STORIES.items()
    ],
)
def test_a_problem_shows_on_every_face_until_its_cause_is_gone(team, request, name):
    world, story = World(team, request), STORIES[name]
    story.cause(world)
    team.run("sweep", code=story.sweep_exits)
    found, (problem,), overview = faces(team, story.gate_exits)
    assert found == {face: {story.kind} for face in found}
    assert problem["metric"] == story.metric and story.says in problem["message"]
    if story.kind != "sink_failing" and "Nothing has been graded yet" not in overview:
        marks_on_rates = re.findall(r'aria-label="problem" title="([^"]*)"', overview)
        assert any(KINDS[story.kind] in html.unescape(mark) for mark in marks_on_rates)

    story.cure(world)
    team.run("sweep")
    found, _, overview = faces(team)
    assert not any(found.values()) and "⚠" not in overview


@pytest.mark.slow
def test_having_no_metrics_shows_on_every_face_and_stops_the_gate(team, request):
    world = World(team, request)
    world.remove("metrics.py")
    world.log()
    team.run("sweep")
    found, _, _ = faces(team, gate_exits=2)
    assert found == {face: {"no_metrics"} for face in found} | {"gate": set()}


def test_every_kind_has_a_story():
    told_with_their_feature = {
        *("no_metrics", "outcome_unclear", "judge_starved"),
        *("webhook_failing", "notify_failing", "reload_failed", "case_unreadable"),
    }
    assert {story.kind for story in STORIES.values()} | told_with_their_feature == set(KINDS)
