"""The tables of failures, their themes, what people decided, and the cases that result."""

from sqlalchemy import Boolean, Column, Double, Index, Integer, Table

from evaltap_service.db.columns import LargeBinary, Text, kept_from, key, metadata, required
from evaltap_service.db.policies import (
    ONLY_NAMES,
    CopiesFromRow,
    ErasedWith,
    InCode,
    KeptWithExchange,
    NoLoggedText,
    declares,
)

candidates = Table(
    "candidates",
    metadata,
    key("key", LargeBinary),
    required("source", Text),
    required("exchange_id", Text),
    required("time", Double),
    required("state", Text),
    Column("note", Text),
    # A B-tree in PostgreSQL refuses a value of more than about 2,700 bytes.
    Index("ix_candidates_exchange_id", "exchange_id", postgresql_using="hash"),
    Index("ix_candidates_state", "state", "source", "time"),
    Index("ix_candidates_time", "time"),
    info=declares(KeptWithExchange(), CopiesFromRow(("time", "exchange_id"))),
)

# A candidate has a row for each metric that it failed, and is open while any of them is.
failures = Table(
    "failures",
    metadata,
    key("key", LargeBinary),
    key("metric", Text),
    required("source", Text),
    Column("conversation", LargeBinary),
    required("time", Double),
    required("weight", Double),
    required("state", Text),
    Column("decision", Integer, index=True),
    Column("theme", Integer),
    Column("signature", LargeBinary, index=True),
    required("slices", Text),
    required("reason", Text),
    Column("tool", Text),
    Column("words", Text),  # the start of the prompt and the reply
    Column("obsolete", Boolean),  # someone decided on it, and it has since been regraded as fine
    Column("grouping", Integer),  # the number of the regrouping that put it in its theme
    Index("ix_failures_theme", "theme", "time", "state", "weight", "source"),
    info=declares(KeptWithExchange(), CopiesFromRow(("conversation", "time"))),
)

themes = Table(
    "themes",
    metadata,
    Column("id", Integer, primary_key=True),
    required("metric", Text),
    required("first_seen", Double),
    required("last_seen", Double),
    required("example", LargeBinary),
    Column("case_id", Text),
    Column("back_at", Double),
    Column("merged_into", Integer),
    Column("title", Text),  # if a person has renamed it
    sqlite_autoincrement=True,
    info=declares(
        NoLoggedText("a title is a person's"), InCode("erasure", "triage.erasure.erase_quotations")
    ),
)

# The log of triage. The states of failures and candidates, and themes' marks, are a cache of it.
decisions = Table(
    "decisions",
    metadata,
    Column("id", Integer, primary_key=True),
    required("at", Double),
    required("who", Text),
    required("action", Text),
    required("subject", Text),
    Column("note", Text),
    required("failures", Integer),
    Column("undone_by", Text),
    sqlite_autoincrement=True,
    info=declares(
        NoLoggedText("a note is a person's"), InCode("erasure", "triage.erasure.erase_quotations")
    ),
)

# The failures that each promotion and dismissal was about.
decided = Table(
    "decided",
    metadata,
    key("key", LargeBinary),
    key("metric", Text),
    key("decision", Integer),
    Index("ix_decided_decision", "decision"),
    sqlite_with_rowid=False,
    info=declares(KeptWithExchange()),
)

# The themes that each promotion covered, and when each had come back before that.
covered_themes = Table(
    "covered_themes",
    metadata,
    key("theme", Integer),
    key("decision", Integer),
    Column("back_at", Double),
)

# The kinds of failure that each split and merge moved.
moves = Table(
    "moves",
    metadata,
    key("signature", LargeBinary),
    key("decision", Integer),
    required("from_theme", Integer),
    required("to_theme", Integer),
    info=ONLY_NAMES,
)

# Promoted cases. `state` is `written`, or for git `to push`, `pushed`, `to remove` or `left`.
cases = Table(
    "cases",
    metadata,
    key("id", Text),
    required("content", LargeBinary, index=True),
    required("key", LargeBinary, index=True),
    required("decision", Integer),
    required("state", Text),
    Column("error", Text),
    Column("warning", Text),
    kept_from(),
    Column("yaml", Text),
    Column("checksum", LargeBinary),  # of `yaml`, which outlasts it
    Column("earlier_checksums", LargeBinary),  # end to end, of texts that the branch may still have
    info=declares(
        InCode("retention", "retention.pruning._Pruner.drop_delivered_cases"),
        ErasedWith("exchange", "key", {"yaml": None, "warning": None}),
    ),
)
