"""Verdicts on the spans of a real Phoenix."""

import pytest

from evaltap_service.base import clock
from evaltap_service.base.clock import HOUR
from servers.agent_spans import as_record, call_id, root_id, turn
from servers.phoenix import API_KEY, phoenix_server
from support.team import POLITE, TONE

pytestmark = pytest.mark.slow
WHOLE = """
@metric(scope="conversation")
def whole(x):
    return True
"""


@pytest.fixture(scope="module")
def phoenix(tmp_path_factory):
    with phoenix_server(tmp_path_factory.mktemp("phoenix")) as server:
        yield server


def sink(phoenix, project, **more):
    keys = {"endpoint": phoenix.url, "project": project, "api_key": API_KEY}
    return {"name": "out", "kind": "phoenix", **keys, **more}


def shown(phoenix, project):
    found = phoenix.annotations(project)
    return sorted((each["span_id"], each["name"], each["result"]["label"]) for each in found)


def test_verdicts_are_shown_on_the_root_spans_and_a_changed_one_replaces_the_old(
    team, phoenix, model
):
    spans = turn(1) + turn(2, "rude")
    phoenix.receive("shop", spans)
    team.log([as_record(spans)])
    team.write("metrics.py", POLITE + TONE)
    team.configure(sinks=[sink(phoenix, "shop", reasons=True)], judge=model.settings())
    assert "project shop" in team.run("validate").stdout
    assert shown(phoenix, "shop") == []

    assert team.json("sweep")["sinks"]["out"]["delivered"] == 4
    found = {(each["span_id"], each["name"]): each for each in phoenix.annotations("shop")}
    rude = found[root_id(2), "polite"]
    assert rude["result"] == {"label": "fail", "score": 0, "explanation": "it said rude"}
    assert (rude["annotator_kind"], found[root_id(1), "tone"]["annotator_kind"]) == ("CODE", "LLM")

    team.write("metrics.py", POLITE.replace('"rude"', '"Hello"'))
    team.run("backfill", "--since", "1d")
    assert shown(phoenix, "shop") == [
        (root_id(1), "polite", "fail"),
        (root_id(1), "tone", "pass"),
        (root_id(2), "polite", "pass"),
        (root_id(2), "tone", "fail"),
    ]


def test_a_withdrawn_verdict_is_deleted_and_no_other(team, phoenix):
    first, second, other = turn(11, session="s"), turn(12, session="s"), turn(13, session="t")
    phoenix.receive("talks", first + second + other)
    team.write("metrics.py", "from evaltap import metric" + WHOLE)
    team.configure(sinks=[sink(phoenix, "talks")])
    team.log([as_record(first + other)])
    team.run("sweep")
    assert shown(phoenix, "talks") == [(root_id(n), "whole", "pass") for n in (11, 13)]
    clock.advance(HOUR)
    team.log([as_record(second)])
    team.run("sweep")
    assert shown(phoenix, "talks") == [(root_id(n), "whole", "pass") for n in (12, 13)]


def test_a_verdict_waits_for_its_span_and_is_given_up_aloud(team, phoenix, caplog):
    phoenix.receive("late", turn(21))
    team.log([as_record(turn(21) + turn(22) + turn(23))])
    team.configure(sinks=[sink(phoenix, "late")])
    status = team.json("sweep")["sinks"]["out"]
    assert (status["delivered"], status["backlog"], status["error"]) == (1, 2, None)

    phoenix.receive("late", turn(22))
    status = team.json("sweep")["sinks"]["out"]
    assert (status["delivered"], status["backlog"]) == (2, 1)
    assert shown(phoenix, "late") == [(root_id(n), "polite", "pass") for n in (21, 22)]

    clock.advance(HOUR)
    said = team.run("sweep").stderr + caplog.text
    assert f"gave up on 1 verdict: Phoenix at {phoenix.url} never got the span" in said
    status = team.json("sweep")["sinks"]["out"]
    assert (status["delivered"], status["backlog"]) == (2, 0)


def test_a_root_span_that_comes_late_takes_the_verdict_with_it(team, phoenix):
    call, root = turn(31, session="s")
    phoenix.receive("slow", [call, root])
    team.configure(sinks=[sink(phoenix, "slow")])
    team.log([as_record([call])])
    team.run("sweep")
    clock.advance(HOUR / 4)
    team.run("sweep")
    assert shown(phoenix, "slow") == [(call_id(31), "polite", "pass")]
    team.log([as_record([root])])
    team.run("sweep")
    assert shown(phoenix, "slow") == [(root_id(31), "polite", "pass")]


def test_its_own_download_is_graded_but_for_a_name_that_it_refuses(team, phoenix, caplog):
    phoenix.receive("saved", turn(41, "rude"))
    team.log(phoenix.spans("saved"))
    team.write("metrics.py", POLITE + "\n@metric\ndef note(x):\n    return True\n")
    team.configure(sinks=[sink(phoenix, "saved")])
    assert "400 Bad Request, for the metric `note`" in team.run("sweep").stderr + caplog.text
    (only,) = phoenix.annotations("saved")
    assert (only["span_id"], only["name"]) == (root_id(41), "polite")
    assert only["result"]["explanation"] is None


@pytest.mark.parametrize(
    ("given", "says"),
    [({}, "has no project `absent`"), ({"api_key": "wrong-key"}, "401 Unauthorized")],
)
def test_validate_finds_a_wrong_project_or_key(team, phoenix, given, says):
    team.log([as_record(turn(1))])
    team.configure(sinks=[sink(phoenix, "absent") | given])
    result = team.run("validate", code=(2, 3))
    said = " ".join((result.stdout + result.stderr).split())
    assert says in said
    assert API_KEY not in said and "wrong-key" not in said
