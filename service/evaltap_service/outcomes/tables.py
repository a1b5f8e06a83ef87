"""The tables of outcomes, and of the conversations that have one."""

from sqlalchemy import BigInteger, Boolean, Column, Double, Index, Table

from evaltap_service.db.columns import (
    LargeBinary,
    Text,
    index_unless_null,
    kept_from,
    key,
    metadata,
    required,
)
from evaltap_service.db.policies import ONLY_NAMES, Expires, InCode, declares

# What each giver now says of an id, whether or not the id has been seen. A giver is a sheet, a topic,
# a table, or all who use the API and the marks.
outcome_values = Table(
    "outcome_values",
    metadata,
    key("subject", LargeBinary),
    key("name", Text),
    key("giver", Text),
    required("id", Text),
    required("is_exchange", Boolean),
    required("is_bad", Boolean),
    required("time", Double),
    required("is_dated", Boolean),
    required("comment", Text),
    required("origin", Text),
    required("source", Text),
    required("value", Text),
    required("is_assumed", Boolean),
    required("matched", Boolean),
    Column("is_ambiguous", Boolean),  # several sources have the id, and so it counts for none
    kept_from(),
    Index("ix_outcome_values_giver", "giver"),
    index_unless_null("outcome_values", "is_ambiguous"),
    Index("ix_outcome_values_matched", "name", "matched"),
    info=declares(
        Expires("text", blank={"comment": ""}),
        Expires("verdicts"),
        InCode("erasure", "outcomes.stored_outcomes.erase"),
    ),
)

# The key that an outcome's id has in each source. It is stale when that conversation has changed.
outcome_links = Table(
    "outcome_links",
    metadata,
    key("key", LargeBinary),
    key("subject", LargeBinary),
    required("source", Text),
    required("stale", Boolean),
    required("due", Double),  # a stale link waits until then
    required("is_found", Boolean),
    Index("ix_outcome_links_subject", "subject"),
    Index("ix_outcome_links_stale", "source", "stale", "due"),
    sqlite_with_rowid=False,
    info=ONLY_NAMES,
)


# How the reading of each source of outcomes has gone.
outcome_sources = Table(
    "outcome_sources",
    metadata,
    key("name", Text),
    required("lane", Text),
    required("used", BigInteger),
    required("rejected", BigInteger),
    required("last_rejection", Text),
    required("problem_kind", Text),
    required("problem", Text),
    info=declares(
        InCode("retention", "outcomes.readings.save_reading"),
        InCode("erasure", "outcomes.readings.erase"),
    ),
)

# Each file that a source of outcomes has read: see `sheets.py`.
outcome_sheets = Table(
    "outcome_sheets",
    metadata,
    key("id", Text),
    *(
        required(name, Text)
        for name in ("origin", "path", "lane", "stamp", "inode", "host", "hash")
    ),
    *(required(name, BigInteger) for name in ("entries", "used", "rejected")),
    *(required(name, Boolean) for name in ("is_there", "has_changed", "ignores_names")),
    required("modified", Double),
    required("last_rejection", Text),
    info=declares(
        InCode("retention", "outcomes.readings.save_sheet"),
        InCode("erasure", "outcomes.readings.erase"),
    ),
)
