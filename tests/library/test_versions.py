"""Each version is computed in a process of its own, as on a laptop and on a server."""

import copy
import json
import os
import re
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy
import pytest

import evaltap
from support.processes import provided
from support.tools import fetched

METRICS = '''
import os, re, time
from evaltap import checks, judge, metric
from helpers import is_short

WORDS = {"sorry", "regret", "apologies"}
PATTERN = re.compile(r"\\d+% off")
UNUSED = 1
STARTED = time.time()

class Tone:
    def kind(self, text):
        return not any(word in text for word in WORDS)

@metric(threshold=0.9)
def good(x):
    """It is short and kind."""
    label = f"{x.reply!r:>{10}} at {STARTED}"
    return is_short(x.reply) and Tone().kind(label) and bool(PATTERN.search(x.reply))

def at_most(limit):
    return metric(lambda x: len(x.tool_calls) <= limit)

made = at_most(3)
bounded = checks.max_steps(6, when=lambda x: x.reply)
tone = judge("tone", rubric="It is courteous.", model="openai/a")
'''
HELPERS = "LIMIT = 100\n\ndef is_short(text):\n    return len(text) < LIMIT\n"
PRINT = """
import json, pathlib
from evaltap.project import ProjectCode
print(json.dumps({m.name: m.version for m in ProjectCode(pathlib.Path()).metrics(["metrics.py"])}))
"""


def versions(folder, old="", new="", python=sys.executable):
    assert old in METRICS + HELPERS
    for name, text in {"metrics.py": METRICS, "helpers.py": HELPERS}.items():
        (folder / name).write_text(text.replace(old, new) if old else text)
    environment = os.environ | {"PYTHONPATH": str(Path(evaltap.__file__).parents[1])}
    return json.loads(subprocess.check_output([python, "-c", PRINT], cwd=folder, env=environment))


@pytest.fixture(scope="module")
def before(tmp_path_factory):
    return versions(tmp_path_factory.mktemp("before"))


@pytest.mark.parametrize(
    ("old", "new", "changed"),
    [
        ("", "", []),
        ("UNUSED = 1", "UNUSED = 2  # a comment\n\n", []),
        ("It is short and kind.", "Another docstring.", []),
        ("threshold=0.9", "threshold=0.5, alert_below=0.4, critical=True", []),
        ("len(text) < LIMIT", "(\n        len(text)\n        < LIMIT\n    )", []),
        ('"sorry"', "'sorry'", []),
        ("LIMIT = 100", "LIMIT = 101", ["good"]),
        ("len(text) < LIMIT", "len(text) <= LIMIT", ["good"]),
        ('"regret"', '"alas"', ["good"]),
        ("% off", "% less", ["good"]),
        ("not any", "any", ["good"]),
        ("threshold=0.9", "pass_score=0.9", ["good"]),
        ("at_most(3)", "at_most(4)", ["made"]),
        ("max_steps(6", "max_steps(7", ["bounded"]),
        ("lambda x: x.reply", "lambda x: x.prompt", ["bounded"]),
        ("courteous", "brief", ["tone"]),
        ("openai/a", "openai/b", ["tone"]),
    ],
)
def test_a_version_follows_what_decides_verdicts_and_nothing_else(
    before, tmp_path, old, new, changed
):
    after = versions(tmp_path, old, new)
    assert [name for name in before if before[name] != after[name]] == changed


def test_a_version_can_be_pinned(tmp_path):
    assert versions(tmp_path, "threshold=0.9", "version='v1'")["good"] == "v1"


def test_another_python_gives_the_same_versions(before, tmp_path):
    python = provided("EVALTAP_TEST_PYTHON", "a second Python", fetched("python", "bin/python"))
    theirs = subprocess.check_output([python, "-c", "import sys; print(sys.version_info[1])"])
    assert int(theirs) != sys.version_info[1]
    assert versions(tmp_path, python=python) == before


def test_an_upgrade_of_evaltap_keeps_these_versions(before):
    """If this fails, every user's baselines start afresh."""
    assert before == {
        "good": "966377f1",
        "made": "acda223a",
        "bounded": "ca13f0e9",
        "tone": "dec10754",
    }


def given(value):
    return evaltap.metric(lambda x: value).version


@pytest.mark.parametrize(
    ("one", "other"),
    [
        (SimpleNamespace(limit=1), SimpleNamespace(limit=999)),
        (numpy.array([1, 2]), numpy.array([1, 3])),
        ({"a": 1, "b": 2}, {"b": 2, "a": 1}),
    ],
)
def test_what_a_factory_is_given_is_in_the_version(one, other):
    assert given(one) != given(other)
    assert given(one) == given(copy.deepcopy(one))


def test_a_data_file_as_windows_saves_it_gives_the_same_version(tmp_path):
    reading = "len(text) < LIMIT", "text not in open('banned.txt').read()"
    found = []
    for content in (b"a\nb\n", b"\xef\xbb\xbfa\r\nb\r\n", b""):
        (tmp_path / "banned.txt").write_bytes(content)
        found.append(versions(tmp_path, *reading)["good"])
    assert found[0] == found[1] != found[2]


def test_a_data_file_above_the_project_counts(tmp_path):
    (project := tmp_path / "evals").mkdir()
    reading = "len(text) < LIMIT", "text not in open('../banned.txt').read()"
    found = set()
    for content in ("a", "b"):
        (tmp_path / "banned.txt").write_text(content)
        found.add(versions(project, *reading)["good"])
    assert len(found) == 2


def test_what_differs_between_machines_and_runs_does_not_count(tmp_path):
    for folder in ("laptop", "server"):
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "banned.txt").write_text("a")
    assert given(str(tmp_path / "laptop/banned.txt")) == given(str(tmp_path / "server/banned.txt"))
    words = ["sorry", "regret"]
    assert given(re.compile("|".join(words))) == given(re.compile("|".join(reversed(words))))
