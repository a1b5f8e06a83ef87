"""Outcomes, and the metrics that discovery proposes from them."""

from sqlalchemy import BigInteger, Boolean, Column, Double, Index, Integer, Table

from evaltap_service.store.tables.columns import (
    LargeBinary,
    Text,
    kept_from,
    key,
    metadata,
    required,
)
from evaltap_service.store.tables.policies import (
    ONLY_NAMES,
    ErasedWith,
    Expires,
    InCode,
    NoLoggedText,
    declares,
)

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
        InCode("erasure", "store.outcomes.erase"),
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

# Each conversation's outcomes, beside what the metrics made of it: see `model.outcomes.Flag`.
rated = Table(
    "rated",
    metadata,
    key("conversation", LargeBinary),
    key("name", Text),
    required("source", Text),
    required("time", Double),
    required("is_bad", Boolean),
    required("flags", Text),
    Column("delay", Double),
    required("comment", Text),
    required("origin", Text),
    kept_from(),
    Index("ix_rated_flags", "name", "is_bad", "flags", "source", "time"),
    info=declares(
        Expires("text", blank={"comment": ""}),
        Expires("verdicts"),
        ErasedWith("conversation", "conversation", {"comment": ""}),
    ),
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
        InCode("retention", "store.outcomes.save_reading"),
        InCode("erasure", "store.outcomes.erase"),
    ),
)

# Proposed metrics: see `model.proposals`. `decision` accepted or rejected one.
proposals = Table(
    "proposals",
    metadata,
    key("id", Text),
    required("found_at", Double),
    Column("decision", Integer),
    required("body", Text),
    info=declares(NoLoggedText("a rule has only words that many conversations share")),
)
