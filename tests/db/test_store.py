import subprocess
import time

import pytest
import sqlalchemy as sa
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from evaltap_service.base import clock
from evaltap_service.base.clock import DAY
from evaltap_service.base.config.settings import Retention
from evaltap_service.db import schema
from evaltap_service.db.engines import engine_for
from evaltap_service.db.features import all_tables
from evaltap_service.db.queries import recall, remember
from evaltap_service.db.store import Store
from evaltap_service.db.tables import meta
from evaltap_service.retention import pruning
from support.conversation import ECHO, LOGGERS
from support.stored import copies_of, tables_holding
from support.team import LOGS, POLITE, ago, chat, chats, counts, outcomes

pytestmark = pytest.mark.usefixtures("on_each_database")


def store_of(team):
    return Store(team.postgresql or "sqlite:///.evaltap/store.db", team.folder)


def is_described(name, kind, _):
    """The index for search is another thing in each database."""
    return not (kind == "table" and name.startswith("search_terms"))


def layout(connection):
    """Each table's columns, key and indexes."""
    inspector = sa.inspect(connection)
    return {
        table: (
            {(c["name"], str(c["type"]), c["nullable"]) for c in inspector.get_columns(table)},
            inspector.get_pk_constraint(table)["constrained_columns"],
            {(i["name"], *i["column_names"]) for i in inspector.get_indexes(table)},
        )
        for table in inspector.get_table_names()
    }


def test_a_new_store_is_what_the_migrations_build(team):
    engine = engine_for(team.postgresql or "sqlite:///migrated.db", team.folder)
    with engine.connect() as connection:  # it is never committed
        schema.migrate(connection)
        context = MigrationContext.configure(connection, opts={"include_name": is_described})
        assert context.get_current_revision() == schema.REVISION
        assert compare_metadata(context, all_tables()) == []
        migrated, noted = layout(connection), connection.scalars(sa.select(meta)).all()
    engine.dispose()
    with store_of(team).reading() as connection:
        assert schema.revision(connection) == schema.REVISION
        assert layout(connection) == migrated
        assert connection.scalars(sa.select(meta)).all() == noted == ["id"]


def test_a_store_from_a_newer_evaltap_is_refused(team):
    team.json("status")
    team.sql("UPDATE alembic_version SET version_num = '9999'")
    assert "upgrade evaltap" in team.refusal("status")


def test_text_is_kept_only_for_failures(team):
    team.configure(conversations={"per_day": 0})
    team.log([chat("kind"), chat("unkind", "rude")])
    team.json("sweep")
    assert team.sql("SELECT exchange_id FROM kept_exchanges") == [("unkind",)]
    assert (copies_of(team, "rude"), copies_of(team, "Hello.")) == (1, 0)


def test_after_pruning_totals_stand_and_a_record_from_that_time_is_expired(team):
    old = chat(1, "rude", timestamp=ago(days=400))
    team.log([old])
    assert counts(team.json("sweep")) == (0, 1, 0, 0)

    clock.advance(31 * DAY)
    pruning.prune(store_of(team), Retention(), clock.now())

    team.log([old, chat(2)])
    swept = team.json("sweep")
    assert (counts(swept), outcomes(swept)) == ((1, 1, 0, 0), {"used": 2, "expired": 1})
    assert tables_holding(team, "rude") == set()


def test_a_reader_sees_one_moment(team):
    store = store_of(team)
    with store.reading() as reader:
        assert recall(reader, "news") is None
        with store.writing() as writer:
            remember(writer, "news", "just in")
        assert recall(reader, "news") is None


def test_half_a_turn_and_its_conversation_wait_in_the_store(team):
    pieces = LOGGERS["adk-events"]
    team.write("metrics.py", ECHO)
    team.configure(LOGS | {"grace": 0})
    team.log(pieces[:-3])
    waiting = team.json("sweep")
    assert (waiting["exchanges"], waiting["sources"]["logs"]["held_turns"]) == (2, 1)
    assert counts(waiting, "whole") == (0, 0, 0, 0)
    team.log([*pieces[-3:], pieces[0], pieces[0] | {"event_id": "another"}])
    swept = team.json("sweep")
    assert outcomes(swept) == {"used": len(pieces) + 1, "duplicate": 1}
    assert (swept["exchanges"], counts(swept, "whole")) == (3, (1, 0, 0, 0))


def test_pages_filter_themes_and_show_recorded_runs(team):
    team.log(chats(20, labels={"model": "m_1"}) + chats(20, start=20, labels={"model": "m-1"}))
    team.run("sweep")
    team.run("themes")
    run = {"metrics": [{"name": "polite", "version": "1", "passed": 3, "failed": 1}]}
    with team.serving() as served:
        (theme,) = served.get("/api/themes?label=model=m_1&q=RUDE").json()["themes"]
        assert theme["failures"] == 4
        assert served.post(f"/api/themes/{theme['id']}/dismiss").json()["failures"] == 8
        assert served.post("/api/runs", json=run | {"time": time.time()}).is_success
        assert served.value("golden_pass_rate") == 0.75
        assert all(served.get(path).is_success for path in ("/", "/inbox?closed=1", "/history"))


@pytest.mark.slow
def test_the_count_of_open_candidates_follows_every_change(team):
    def still_open():
        count = team.json("status")["open_candidates"]
        assert [(count,)] == team.sql("SELECT count(*) FROM candidates WHERE state = 'open'")
        return count

    team.log(chats(25))
    team.run("sweep")
    team.write("metrics.py", POLITE + POLITE.replace("polite", "civil"))
    team.run("backfill", "--since", "1d")
    assert still_open() == 5
    team.run("dismiss", "0", "5")
    team.run("promote", "5")
    assert still_open() == 3
    team.run("undo", 1)
    assert still_open() == 4
    team.run("erase", "5")
    team.run("erase", "10")
    assert still_open() == 3
    clock.advance(31 * DAY)
    pruning.prune(store_of(team), Retention(), clock.now())
    assert still_open() == 0


def test_git_is_told_to_ignore_the_store_wherever_one_is_made(team):
    team.log([chat(1)])
    team.run("sweep")
    for command in (["init", "-q"], ["add", "--all"]):
        subprocess.run(["git", *command], cwd=team.folder, check=True)
    staged = subprocess.check_output(["git", "ls-files"], cwd=team.folder, text=True)
    assert "metrics.py" in staged and ".evaltap" not in staged
