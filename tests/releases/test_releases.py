"""Every release's files still open, and its names still exist. Never edit a release's folder."""

import itertools
import json
import os
import shutil
import signal
import subprocess
import sys
from unittest.mock import patch

import pytest

from evaltap_service.base import clock
from evaltap_service.db.schema import REVISION
from releases.copying import copy_to_postgresql
from releases.promises import RELEASES, lasting_answers, lasting_answers_on_outcomes, public_names
from releases.served import app_of, served_answers
from support.team import counts

KILLED_UPGRADE = """
import itertools, os, pathlib, sys, sqlalchemy
from evaltap_service.db.store import Store

writes = itertools.count(1)

@sqlalchemy.event.listens_for(sqlalchemy.Engine, "after_cursor_execute")
def die(connection, cursor, statement, *_):
    if statement.split()[0].lower() not in ("select", "pragma", "begin") and next(writes) == int(sys.argv[2]):
        os.kill(os.getpid(), 9)

Store(sys.argv[1], pathlib.Path.cwd())
"""


@pytest.fixture(params=sorted(RELEASES.glob("[0-9]*")), ids=lambda folder: folder.name)
def release(request):
    return request.param


@pytest.fixture
def upgraded(release, on_each_database, team, model):
    team.environment |= {"MODEL": model.url, "USER": "lead"}
    return with_files_of(release, team)


def with_files_of(project, team):
    """Which nothing has opened yet."""
    shutil.copytree(project, team.folder, dirs_exist_ok=True)
    (team.folder / "store").rename(team.folder / ".evaltap")
    if team.postgresql:
        copy_to_postgresql(team.folder / ".evaltap/store.db", team.postgresql)
        with (team.folder / "evaltap.yaml").open("a") as config:
            config.write(f"store: {team.postgresql}\n")
    return team


def as_far_as(then, now):
    """`now` without the keys that have been added since."""
    if isinstance(then, dict):
        return {key: as_far_as(value, now[key]) for key, value in then.items()}
    if isinstance(then, list):
        return [as_far_as(old, new) for old, new in zip(then, now, strict=True)]
    return now


def test_no_public_name_has_gone(release):
    assert set((release / "names.txt").read_text().splitlines()) - set(public_names()) == set()


def test_the_store_says_what_it_said(release, upgraded):
    then = json.loads((release / "answers.json").read_text())
    assert as_far_as(then, lasting_answers(upgraded)) == then


def test_the_pages_and_the_series_say_what_they_said(release, upgraded):
    then = json.loads((release / "served.json").read_text())
    clock.advance(then["at"] - clock.now())
    with patch.dict(os.environ, upgraded.environment):
        now = served_answers(app_of(upgraded))
    assert {name: now["series"].get(name) for name in then["series"]} == then["series"]
    then["pages"]["/digests"].remove(
        "0"
    )  # from a customer's words, which a digest no longer quotes
    assert {path: set(old) - set(now["pages"][path]) for path, old in then["pages"].items()} == {
        path: set() for path in then["pages"]
    }


@pytest.mark.slow
def test_an_upgrade_that_is_killed_at_any_step_leaves_the_store_whole(release, upgraded):
    url = upgraded.postgresql or "sqlite:///.evaltap/store.db"
    revision = upgraded.sql("SELECT * FROM alembic_version")
    for statement in itertools.count(1, 4):
        killed = subprocess.run(
            [sys.executable, "-c", KILLED_UPGRADE, url, str(statement)], cwd=upgraded.folder
        )
        if killed.returncode != -signal.SIGKILL:
            break
        assert upgraded.sql("SELECT * FROM alembic_version") == revision
    assert (killed.returncode, statement > 20 or revision == [(REVISION,)]) == (0, True)
    test_the_store_says_what_it_said(release, upgraded)


def test_a_backfill_counts_nothing_that_the_release_had_counted(release, upgraded):
    before = upgraded.json("status")
    for _ in range(2):
        after = upgraded.json("backfill", "--since", "2020-01-01")
        assert (after["exchanges"], after["metrics"]) == (before["exchanges"], before["metrics"])
    metrics = upgraded.folder / "metrics.py"
    metrics.write_text(metrics.read_text().replace('"rude" not', '"rude 1" not'))
    after = upgraded.json("backfill", "--since", "2020-01-01")
    assert (counts(after)[1], sum(counts(after))) == (2, sum(counts(before)))
    assert (
        upgraded.json("candidates", "--metric", "polite")["total"] == 1
    )  # the other was dismissed


def test_work_goes_on_from_where_the_store_was(upgraded):
    upgraded.log((upgraded.folder / "rest-of-the-turn.jsonl").read_text(), "logs/events.jsonl")
    config = upgraded.folder / "evaltap.yaml"
    config.write_text(config.read_text().replace("quiet_after: 36500d", "quiet_after: 0"))
    swept = upgraded.json("sweep")
    assert (swept["exchanges"], swept["records"]["duplicate"]) == (23, 0)
    assert counts(swept, "whole")[0] == 1
    assert "prompt: Hi" in upgraded.run("promote", "15", "--dry-run").stdout
    upgraded.run("undo", 1)
    assert list(upgraded.folder.glob("golden/*")) == []


def test_cases_and_runs_open(upgraded):
    upgraded.run("eval", "--out", "new.json")
    upgraded.run("eval", "--regrade", "run.json", "--out", "regraded.json")
    for run in ("run.json", "regraded.json", "baseline.json"):
        assert "1 case" in upgraded.run("compare", run, "new.json").stdout
    upgraded.run("gate")


@pytest.mark.usefixtures("on_each_database")
@pytest.mark.parametrize(
    "project", sorted(RELEASES.glob("*/outcomes")), ids=lambda p: p.parent.name
)
def test_outcomes_conversations_and_proposals_open(project, team):
    with_files_of(project, team)
    # CHANGELOG.md has these changes: a proposal's keys, and what is said of a metric that never failed.
    then = json.loads((project / "answers.json").read_text().replace('"held_out"', '"rated"'))
    clock.advance(then.pop("at") - clock.now())
    for proposal in then["proposals"]["proposals"]:
        for key in ("tests", "summary"):
            del proposal["evidence"][key]
    for outcome in then["outcomes"]["outcomes"].values():
        for name in outcome["predict_nothing"]:
            outcome["metrics"][name]["worth"] = "too few to tell"
        outcome["predict_nothing"] = []
    assert as_far_as(then, lasting_answers_on_outcomes(team)) == then
    assert team.json("sweep")["records"]["duplicate"] == 0
    assert team.json("outcomes")["outcomes"] == then["outcomes"]["outcomes"]
    team.run("eval", "--out", "new.json")
    assert (
        f"{len(list(project.glob('golden/*')))} cases"
        in team.run("compare", "run.json", "new.json").stdout
    )
