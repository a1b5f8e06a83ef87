"""The tables of outcomes, and of the conversations that have one."""

from sqlalchemy import BigInteger, Boolean, Double, Index, Table

from evaltap_service.db.columns import LargeBinary, Text, kept_from, key, metadata, required
from evaltap_service.db.policies import ONLY_NAMES, Expires, InCode, declares

# The latest value that each id has had for an outcome, whether or not the id has been seen.
outcome_values = Table(
    "outcome_values",
    metadata,
    key("subject", LargeBinary),
    key("name", Text),
    required("id", Text),
    required("is_exchange", Boolean),
    required("is_bad", Boolean),
    required("time", Double),
    required("is_dated", Boolean),
    required("comment", Text),
    required("origin", Text),
    required("matched", Boolean),
    kept_from(),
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
    Index("ix_outcome_links_subject", "subject"),
    Index("ix_outcome_links_stale", "source", "stale"),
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
        InCode("retention", "outcomes.stored_outcomes.save_reading"),
        InCode("erasure", "outcomes.stored_outcomes.erase"),
    ),
)
