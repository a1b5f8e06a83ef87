"""Databases and connections that are not as they should be."""

from contextlib import closing

import pytest

from evaltap_service.base.errors import Unavailable
from evaltap_service.db.queries import recall, remember
from evaltap_service.db.store import Store
from support.processes import eventually


def test_an_encoding_that_cannot_hold_every_text_is_refused(team, postgres):
    team.configure(store=postgres.new_database("TEMPLATE template0 ENCODING LATIN1 LOCALE 'C'"))
    assert "create it with ENCODING 'UTF8'" in team.refusal("sweep")


def test_a_missing_privilege_is_explained(team, postgres):
    postgres.execute("CREATE USER visitor PASSWORD 'visitor'")
    team.configure(store=(url := postgres.new_database()))
    team.run("status")
    team.configure(store=url.replace("evaltap@", "visitor:visitor@"))
    assert "permission denied" in team.run("status", code=3).stderr


def test_a_replica_that_freezes_in_a_transaction_loses_it_and_its_locks(tmp_path, postgres):
    url, setting = postgres.new_database(), "idle_in_transaction_session_timeout"
    with closing(Store(url, tmp_path)) as other:
        frozen = Store(f"{url}?options=-c{setting}=1s", tmp_path)
        with pytest.raises(Unavailable), frozen.writing("logs") as connection:
            remember(connection, "writer", "frozen")
            with other.writing("logs") as after:
                assert after.exec_driver_sql(f"SHOW {setting}").scalar() == "1min"
        with other.reading() as connection:
            assert recall(connection, "writer") is None


def test_a_job_that_outlasts_a_closed_store_leaves_no_connection(team, postgres):
    team.postgresql = postgres.new_database()
    store = Store(team.postgresql, team.folder)
    with store.reading():
        store.close()
    with store.writing():
        pass
    ours = "SELECT pid FROM pg_stat_activity WHERE datname = current_database()"
    eventually(lambda: len(team.sql(f"{ours} AND application_name = 'evaltap'")) == 0, seconds=30)
