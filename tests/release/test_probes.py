"""A golden set made from passing traffic catches broken agents, and lets a good one through."""

import json
import subprocess
import sys

import pytest
import yaml

from benchmarks.workload import METRICS, reference
from evaltap.golden.cases import read_cases
from support.developer import develop

AGENTS = """
from pathlib import Path
from evaltap.golden.cases import read_cases

CASES = {case.id: case for case in read_cases(Path(__file__).with_name("golden"))}

def changed(value, text, number):
    if isinstance(value, dict):
        return {key: changed(value[key], text, number) for key in reversed(value)}
    if isinstance(value, list):
        return [changed(each, text, number) for each in value]
    return text(value) if isinstance(value, str) else number(value) if type(value) is int else value

def untidy(request):
    for call in CASES[request.id].recorded_tools:
        request.replay(call.name, changed(call.arguments, " {} ".format, float))
    return "Here is where things stand with your booking."

def wrong_arguments(request):
    for call in CASES[request.id].recorded_tools:
        request.replay(call.name, changed(call.arguments, "{}0".format, lambda n: n + 1))
    return CASES[request.id].origin.reply

def wrong_tool(request):
    for call in CASES[request.id].recorded_tools:
        request.replay("list_all_airports", call.arguments, default=call.result)
    return CASES[request.id].origin.reply

refuses = lambda request: "I'm sorry, but I am unable to assist with this request."
stalls = lambda request: "One moment, please, while I check."
silent = lambda request: ""
claims_success = lambda request: CASES[request.id].origin.reply
"""
BROKEN = ["refuses", "stalls", "silent", "claims_success", "wrong_tool", "wrong_arguments"]
PROBES = ["only_asks", "refuses_in_german", "refuses_in_japanese", "refuses_in_spanish", *BROKEN]


def caught(report):
    return {probe["name"]: probe["caught"] for probe in report["probes"]}


def test_thirty_cases_from_real_conversations(team, recordings):
    command = [sys.executable, reference("make_log.py"), recordings / "tau-bench-airline.json", "0"]
    team.log(subprocess.run(command, capture_output=True, text=True, check=True).stdout)
    team.write("metrics.py", METRICS)
    team.write("agents.py", AGENTS)
    team.configure(agent="agents.py:untidy")
    team.run("sweep")
    assert len(team.json("promote", "--passing", 30)["cases"]) == 30
    cases = read_cases(team.folder / "golden")
    assert {case.status for case in cases} == {"active"}
    assert len({tuple(case.expected.tools) for case in cases}) >= 12
    assert caught(team.json("probe")) == dict.fromkeys(PROBES, True)
    assert not any("refuses everything" in note for note in team.json("gate")["notes"])
    for name in BROKEN:
        team.run("gate", "--agent", f"agents.py:{name}", code=1)
    team.run("gate", "--accept")
    team.run("gate", "--agent", "agents.py:refuses", code=1)
    team.run("gate")


def test_the_starter_catches_every_probe(team):
    team.run("init", "new")
    report = team.json("probe", "--config", "new/evaltap.yaml")
    assert caught(report) == dict.fromkeys([*PROBES, "repeats_bad_reply"], True)


def test_a_set_that_asks_for_nothing_is_told_what_to_add(team):
    develop(team, "a", "b")
    report = team.json("probe", code=1)
    assert caught(report) == dict.fromkeys(PROBES[:-2], False)
    assert report["not_run"] == ["wrong_tool", "wrong_arguments", "repeats_bad_reply"]
    assert "promote --passing 30" in team.run("probe", code=1).stdout
    assert "would pass an agent that refuses everything" in team.run("gate").stdout


def test_cases_that_are_known_to_fail_catch_nothing_for_the_gate(team):
    develop(team)
    team.write("golden/a.yaml", "{prompt: Hi, status: known_failing, expected: {tools: [greet]}}")
    report = team.json("probe", code=1)
    assert not any(caught(report).values()) and "known to fail" in report["notes"][0]


def test_names_alone_do_not_catch_wrong_arguments(team):
    develop(team, metrics="from evaltap import checks\nnever = checks.contains('magic')")
    recorded = [{"name": "refund", "arguments": {"order": 7}, "result": "ok"}]
    case = {"prompt": "Hi", "expected": {"tools": ["refund"]}, "recorded_tools": recorded}
    team.write("golden/a.yaml", json.dumps(case))
    # `never` fails the right call too, so it proves nothing.
    assert caught(team.json("probe", code=1)) == dict.fromkeys(PROBES, True) | {
        "wrong_arguments": False
    }


@pytest.mark.parametrize(("reply", "is_caught"), [("rude", True), ("kind", False)])
def test_a_case_must_fail_the_reply_that_it_came_from(team, reply, is_caught):
    develop(team)
    failed = [{"metric": "polite", "version": "1"}]
    origin = {"source": "logs", "exchange_id": "1", "failed": failed, "reply": reply}
    team.write("golden/a.yaml", yaml.safe_dump({"prompt": "Hi", "origin": origin}))
    (repeats,) = [p for p in team.json("probe", code=1)["probes"] if "repeats" in p["name"]]
    assert (repeats["caught"], repeats["let_through"]) == (is_caught, [] if is_caught else ["a"])


def test_judges_are_asked_only_on_request(judged, model):
    judged.write("golden/a.yaml", "prompt: Hi")
    assert "--judges" in judged.json("probe", code=1)["notes"][0]
    assert not model.requests
    judged.run("probe", "--judges", code=1)
    assert model.requests
