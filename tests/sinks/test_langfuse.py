"""Verdicts as Langfuse's scores, and what becomes of those that a receiver will not take."""

import json
import subprocess
from base64 import b64encode

import pytest

from evaltap_service.base import clock
from evaltap_service.base.clock import HOUR
from evaltap_service.base.config.loading import load_config
from servers.agent_spans import root_id, trace_id
from servers.scripted_model import in_background
from servers.tracing_tool import TracingTool
from support.processes import python_with
from support.team import POLITE, chat

LOGIN = b64encode(b"pk-lf-public:sk-lf-secret").decode()
WHOLE = """
from evaltap import metric

@metric(scope="conversation")
def whole(x):
    return True
"""
# Reads scores into the package's own models, and makes with its client the requests that we make.
OFFICIAL_CLIENT = """
import json, sys
from langfuse.api import LangfuseAPI
from langfuse.api.scores import CreateScoreRequest
from langfuse.api.core.serialization import convert_and_respect_annotation_metadata as respelt

url, bodies = sys.argv[1], json.load(sys.stdin)
fields = [respelt(object_=b, annotation=CreateScoreRequest, direction="read") for b in bodies]
scores = [CreateScoreRequest.model_validate(each) for each in fields]
assert not any(score.model_extra for score in scores), scores
client = LangfuseAPI(base_url=url, username="pk-lf-public", password="sk-lf-secret")
client.projects.get()
client.scores.create(request=scores)
client.scores.delete(scores[0].id)
"""


class Langfuse(TracingTool):
    def __init__(self):
        super().__init__(self.as_usual)
        self.scores = {}
        keys = {"endpoint": self.url, "public_key": "pk-lf-public", "secret_key": "sk-lf-secret"}
        self.sink = {"name": "out", "kind": "langfuse", **keys}

    def as_usual(self, request):
        if request.method == "GET":
            project = {"id": "p", "name": "shop", "organization": {"id": "o", "name": "acme"}}
            return 200, {"data": [project | {"metadata": {}}]}
        if request.method == "DELETE":
            self.scores.pop(request.path.rpartition("/")[2], None)
        else:
            listed = request.json if isinstance(request.json, list) else [request.json]
            self.scores |= {score["id"]: score for score in listed}
        return 202, {"message": "Accepted"}

    def shown(self):
        return sorted((s["traceId"], s["name"], s["value"]) for s in self.scores.values())


@pytest.fixture
def langfuse(team):
    with in_background(Langfuse()) as server:
        team.configure(sinks=[server.sink])
        yield server


def traced(number, reply="Hello.", **more):
    return chat(number, reply, trace_id=trace_id(number), span_id=root_id(number), **more)


@pytest.mark.slow
def test_the_requests_are_those_that_its_own_client_makes(team, langfuse):
    team.write("metrics.py", WHOLE.replace("True", "False"))
    team.configure(sinks=[langfuse.sink | {"reasons": True}])
    team.log([traced(1, conversation_id="c", labels={"environment": "production"})])
    assert "project shop" in " ".join(team.run("validate").stdout.split())
    team.run("sweep")
    clock.advance(HOUR)
    team.log([chat(2, conversation_id="c")])
    team.run("sweep")
    ours, langfuse.requests = langfuse.requests, []
    (score,) = ours[1].json
    assert (score["observationId"], score["environment"]) == (root_id(1), "production")

    command = [python_with("loggers"), "-c", OFFICIAL_CLIENT, langfuse.url]
    subprocess.run(command, input=ours[1].body, check=True, timeout=60)

    def essence(request):
        body = request.body and json.loads(request.body.replace(b"+00:00", b"Z"))
        return request.method, request.path, request.headers["authorization"], body

    assert list(map(essence, ours)) == list(map(essence, langfuse.requests))


def test_a_new_version_replaces_the_score_and_a_skip_removes_it(team, langfuse):
    team.log([traced(1), traced(2, "rude")])
    team.run("sweep")
    before = {id: score["timestamp"] for id, score in langfuse.scores.items()}
    assert langfuse.shown() == [(trace_id(1), "polite", 1), (trace_id(2), "polite", 0)]
    assert not any(score["comment"] for score in langfuse.scores.values())

    skipping = "Verdict(True, 0.75) if 'rude' in x.reply else Verdict.skip()"
    team.write("metrics.py", f"{POLITE.partition('return')[0]}return {skipping}")
    team.run("backfill", "--since", "1d")
    assert langfuse.shown() == [(trace_id(2), "polite", 0.75)]
    assert all(before[id] == score["timestamp"] for id, score in langfuse.scores.items())


def test_one_score_that_is_refused_holds_up_no_other(team, langfuse, caplog):
    def refuse_one(request):
        is_bad = trace_id(2).encode() in request.body
        return (400, request.headers) if is_bad else langfuse.as_usual(request)

    langfuse.script = refuse_one
    team.log([traced(n) for n in (1, 2, 3)])
    said = team.run("sweep").stderr + caplog.text
    assert "gave up on 1 verdict" in said and LOGIN not in said
    assert langfuse.shown() == [(trace_id(n), "polite", 1) for n in (1, 3)]
    status = team.json("sweep")["sinks"]["out"]
    assert (status["delivered"], status["backlog"]) == (2, 0)


def test_a_list_that_is_partly_taken_is_not_sent_again(team, langfuse, caplog):
    langfuse.script = lambda _: (207, {"accepted": 1, "rejected": 1, "errors": [{"message": "no"}]})
    team.log([traced(1), traced(2)])
    assert "gave up on 1 verdict" in team.run("sweep").stderr + caplog.text
    assert (team.json("sweep")["sinks"]["out"]["delivered"], len(langfuse.requests)) == (1, 1)


def test_nothing_is_given_up_when_everything_is_refused(team, langfuse):
    langfuse.script = lambda _: (400, {})
    team.log([traced(n) for n in range(25)])
    assert team.json("sweep", code=3)["sinks"]["out"]["backlog"] == 25
    langfuse.script = langfuse.as_usual
    team.run("sweep")
    assert len(langfuse.scores) == 25


def test_a_server_that_takes_no_lists_gets_each_score_alone(team, langfuse):
    langfuse.script = lambda r: (400, {}) if isinstance(r.json, list) else langfuse.as_usual(r)
    team.log([traced(1), traced(2)])
    assert team.json("sweep")["sinks"]["out"]["delivered"] == len(langfuse.scores) == 2


@pytest.mark.usefixtures("on_each_database")
def test_each_delivery_gets_further_under_a_rate_limit(team, langfuse):
    langfuse.script = lambda r: (429, {}) if langfuse.requests[1:] else langfuse.as_usual(r)
    team.log([traced(n) for n in range(250)])
    for code, delivered in ((3, 100), (3, 200), (0, 250)):
        langfuse.requests.clear()
        status = team.json("sweep", code=code)["sinks"]["out"]
        assert (status["delivered"], status["backlog"]) == (delivered, 250 - delivered)
    assert len(langfuse.scores) == 250


def test_keys_are_not_shown_even_if_the_server_echoes_them(team, langfuse, caplog):
    langfuse.script = lambda request: (401, {"message": f"{request.headers} sk-lf-secret"})
    team.log([traced(1)])
    results = [team.run(command, code=(0, 1, 3)) for command in ("sweep", "validate", "status")]
    said = "".join(each.stdout + each.stderr for each in results) + caplog.text
    said += repr(load_config(team.folder).settings) + repr(team.sql("SELECT * FROM sinks"))
    assert "401 Unauthorized" in said
    assert not [secret for secret in (LOGIN, "sk-lf-", "pk-lf-") if secret in said]
