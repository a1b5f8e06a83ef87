"""Commands that report leave the store as it is, and need no right to write to it."""

import os
import subprocess

import pytest

from support.planted import regression
from support.processes import program
from support.team import EVALTAP, POLITE, TONE

REPORTS = [
    ["status"],
    ["drift"],
    ["rejected"],
    ["candidates"],
    ["history"],
    ["audit", "--report"],
    ["validate"],
    ["promote", "bad 1", "--dry-run"],
]
THAT_GROUP_FIRST = [["themes"], ["digest"]]


@pytest.fixture
def used(team):
    """Since its last sweep the team has edited one metric and added another."""
    team.log(regression())
    team.run("sweep")
    team.write("metrics.py", POLITE.replace("it said", "it wrote") + TONE)
    team.configure(judge={"model": "openai/m", "price": {"input": 1, "output": 1}})
    return team


@pytest.mark.sqlite
def test_no_report_writes(used):
    store = used.folder / ".evaltap/store.db"
    before = store.read_bytes()
    for command in REPORTS:
        used.run(*command)
    assert store.read_bytes() == before


@pytest.mark.usefixtures("on_postgresql")
def test_on_a_database_that_refuses_writes(used, postgres):
    name = used.postgresql.rpartition("/")[2]
    postgres.execute(f"ALTER DATABASE {name} SET default_transaction_read_only = on")
    for command in REPORTS:
        used.run(*command)
    for command in THAT_GROUP_FIRST:
        assert "The store is read-only" in used.run(*command).stderr
    assert "read-only transaction" in used.run("dismiss", "bad 1", code=3).stderr


@pytest.mark.slow
@pytest.mark.sqlite
def test_in_a_folder_that_refuses_writes(used):
    (used.folder / ".evaltap/store.db").chmod(0o400)
    (used.folder / ".evaltap").chmod(0o500)
    # Without this capability, root too is held to the permissions.
    as_a_user = [program("setpriv"), "--bounding-set=-dac_override"] if os.geteuid() == 0 else []

    def run(*command):
        command = [*as_a_user, EVALTAP, *command]
        return subprocess.run(command, cwd=used.folder, capture_output=True, text=True)

    for command in REPORTS + THAT_GROUP_FIRST:
        assert (done := run(*command)).returncode == 0, done.stderr
    assert "388 exchanges" in run("status").stdout
    assert "readonly database" in run("sweep").stderr
