import os
import re

import pytest
from hypothesis import settings

pytest.register_assert_rewrite("support", "servers")

from evaltap_service.base import clock  # noqa: E402
from servers.bigquery_emulator import emulator  # noqa: E402
from servers.postgresql import postgresql_server  # noqa: E402
from servers.scripted_model import ScriptedModel, in_background  # noqa: E402
from support.processes import program, provided  # noqa: E402
from support.team import TONE, Team  # noqa: E402

# Nothing here may find a real account, or go looking for one.
for variable in [name for name in os.environ if name.endswith("_API_KEY")]:
    del os.environ[variable]
os.environ.pop("EVALTAP_CONFIG", None)
os.environ |= {"NO_GCE_CHECK": "true", "HF_HUB_DISABLE_TELEMETRY": "1", "NO_PROXY": "127.0.0.1"}

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

pytest_plugins = ["support.skips", "servers.kafka_fixtures", "servers.webhook"]


def pytest_addoption(parser):
    parser.addoption(
        "--postgresql",
        action="store_true",
        help="run the tests that use `team`, with its store on PostgreSQL",
    )


@pytest.fixture
def team(tmp_path, request):
    team = Team(tmp_path / "project")
    team.processes = request.node.get_closest_marker("process") is not None
    if request.config.getoption("postgresql"):
        _move_to_postgresql(team, request.getfixturevalue("postgres"))
    return team


def _move_to_postgresql(team, postgres):
    if not team.postgresql:
        team.postgresql = postgres.new_database()
        team.configure()


@pytest.fixture(autouse=True)
def clock_set_back(monkeypatch):
    """A test may move the service's clock, for the commands that it runs in its own process."""
    monkeypatch.setattr(clock, "_offset", 0.0)


@pytest.fixture(scope="session")
def postgres():
    with postgresql_server() as server:
        yield server


@pytest.fixture
def on_postgresql(team, postgres):
    """Moves the team's store to a database of its own."""
    _move_to_postgresql(team, postgres)


@pytest.fixture(params=["sqlite", "postgresql"])
def on_each_database(request):
    """For `usefixtures`, which puts it before the fixtures that fill the store."""
    if request.param == "postgresql":
        request.getfixturevalue("on_postgresql")


@pytest.fixture(scope="session")
def warehouse():
    with emulator() as running:
        yield running


@pytest.fixture
def model():
    with in_background(ScriptedModel()) as server:
        yield server


@pytest.fixture
def judged(team, model):
    """A team whose one metric is a judge."""
    team.write("metrics.py", TONE)
    team.configure(judge=model.settings())
    return team


@pytest.fixture
def page():
    from playwright.sync_api import expect, sync_playwright

    expect.set_options(timeout=60_000)
    chromium = program("chromium")
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium).new_page()
        page.set_default_timeout(60_000)
        errors = []
        page.on("pageerror", errors.append)
        page.on("console", lambda message: errors.append(message.text))
        yield page
        assert errors == []


@pytest.fixture(scope="session")
def recordings():
    return provided("EVALTAP_TEST_DATA", "the public recordings")


_SLOW_FIXTURES = {
    "broker",
    "monitored",
    "page",
    "postgres",
    "recordings",
    "warehouse",
    "wired",
    "within",
}


def _can_move_to_postgresql(item):
    is_about_sqlite = item.get_closest_marker("sqlite") or re.search(r"\[.*sqlite", item.name)
    return "team" in item.fixturenames and not is_about_sqlite


@pytest.hookimpl(tryfirst=True)  # before `-m` chooses among them
def pytest_collection_modifyitems(config, items):
    if config.getoption("postgresql"):
        config.hook.pytest_deselected(items=[i for i in items if not _can_move_to_postgresql(i)])
        items[:] = filter(_can_move_to_postgresql, items)
    for item in items:
        on_a_server = re.search(r"\[.*(bigquery|kafka|postgresql)", item.name)  # as a parameter
        if (
            on_a_server
            or _SLOW_FIXTURES & {*item.fixturenames}
            or item.get_closest_marker("process")
        ):
            item.add_marker("slow")
