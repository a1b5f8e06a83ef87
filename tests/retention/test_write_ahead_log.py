"""SQLite's log keeps old pages, and so text that the tables no longer have."""

import sqlite3
from contextlib import closing

import pytest

from evaltap_service.retention import erasure
from support.conversation import Talk, genai_attributes, spans
from support.stored import files_hold
from support.team import LOGS, chat

pytestmark = pytest.mark.sqlite

NAME = "Zebediah"


def test_beside_a_reader_it_says_that_the_log_still_has_the_text(team, monkeypatch):
    monkeypatch.setattr(erasure, "_PATIENCE_SECONDS", 0.1)
    team.log([chat("x", f"rude to {NAME}", conversation_id="c1")])
    team.run("sweep")
    with closing(
        sqlite3.connect(team.folder / ".evaltap/store.db", isolation_level=None)
    ) as reader:
        reader.execute("BEGIN")
        reader.execute("SELECT * FROM kept_exchanges").fetchall()
        assert "write-ahead log" in team.run("erase", "c1", code=3).stderr
        reader.execute("COMMIT")
        team.run("sweep")
        assert not files_hold(team, NAME)


def test_the_spans_that_a_backfill_reads_again_do_not_stay_in_it(team):
    team.configure(LOGS | {"grace": 0})
    team.log(spans(Talk("c1", [(f"I am {NAME}", [], "Hello.")]), genai_attributes))
    team.run("sweep")
    team.run("erase", "c1")
    with closing(sqlite3.connect(team.folder / ".evaltap/store.db")) as other:
        other.execute("SELECT 1 FROM meta").fetchall()  # the last to close would empty the log
        team.run("backfill", "--since", "1d")
        assert not files_hold(team, NAME)
