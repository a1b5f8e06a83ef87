"""The exchanges and conversations whose text is kept after its grading, and why."""

from sqlalchemy import BigInteger, Boolean, Column, Double, Index, Integer, Table

from evaltap_service.store.tables.columns import (
    SERIAL,
    LargeBinary,
    Text,
    index_unless_null,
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
    KeptWithExchange,
    declares,
)

# The exchanges that failed or were sampled for a judge. Their text is their conversation's.
kept_exchanges = Table(
    "kept_exchanges",
    metadata,
    key("key", LargeBinary),
    required("source", Text),
    required("exchange_id", Text),
    required("conversation", LargeBinary, index=True),
    required("time", Double),
    required("slices", Text),  # a JSON object
    required("tool", Text),  # this and the next: see `model.gist`
    required("words", Text),
    kept_from(),
    info=declares(Expires("text"), ErasedWith("conversation", "conversation")),
)

verdicts = Table(
    "verdicts",
    metadata,
    key("key", LargeBinary),
    key("metric_id", Integer),
    required("outcome", Text),
    Column("score", Double),
    required("reason", Text),
    required("probability", Double),
    required("base", Boolean),
    sqlite_with_rowid=False,
    info=declares(KeptWithExchange()),
)

# What is in `search_terms`, whose shape each database decides: see `store.search`.
search_documents = Table(
    "search_documents",
    metadata,
    Column("number", SERIAL, primary_key=True),
    Column("key", LargeBinary, nullable=False, index=True, unique=True),
    required("version", Double),
    info=declares(InCode("retention", "store.search.drop"), InCode("erasure", "store.search.drop")),
)

# Conversations that can be listed: those in the sample, with an outcome, or with a kept exchange.
# An exchange that has no conversation counts as one, under its own key.
kept_conversations = Table(
    "kept_conversations",
    metadata,
    key("key", LargeBinary),
    required("source", Text),
    Column("day", Integer),  # of the sample that it is in
    required("rank", BigInteger),
    required("time", Double, index=True),  # of its first turn
    required("facets", Text),  # each between line breaks
    kept_from(),
    Column("missing", Text),  # turns of it are `wanted` from its source, or are `gone` from there
    Column("is_rated", Boolean),  # so all of its text is kept, as in the sample
    Index("ix_kept_conversations_sample", "source", "day", "rank"),
    index_unless_null("kept_conversations", "missing"),
    info=declares(Expires("text"), ErasedWith("conversation", "key")),
)

# The days whose sample is full, each with the rank from which it leaves conversations out.
sample_days = Table(
    "sample_days",
    metadata,
    key("source", Text),
    key("day", Integer),
    required("below", BigInteger),
    info=ONLY_NAMES,
)
