"""The list of packages that have tables, or that follow changes to exchanges' rows.

They are imported by name, since most lie above the code that creates tables and writes rows.
"""

from functools import cache
from importlib import import_module

from sqlalchemy import MetaData

from evaltap_service.db.columns import metadata

WITH_TABLES = (
    *("db", "record", "conversations", "judges", "ingest", "triage", "audit", "drift"),
    *("outcomes", "discovery", "release", "sinks", "health", "shell", "receiving"),
)
"""Each of these packages has a `tables.py`."""
WITH_A_FOLLOWER = ("conversations", "judges", "triage", "drift", "outcomes", "sinks")
"""Each of these has a `follower.py`, whose `FOLLOWER` is a `record.followers.Follower`."""


@cache
def all_tables() -> MetaData:
    for package in WITH_TABLES:
        import_module(f"evaltap_service.{package}.tables")
    return metadata
