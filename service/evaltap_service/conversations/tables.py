"""The tables that hold the text of conversations, why it is kept, and what waits to be graded."""

from sqlalchemy import BigInteger, Boolean, Column, Double, Index, Integer, Table

from evaltap_service.db.columns import (
    SERIAL,
    LargeBinary,
    Text,
    index_unless_null,
    kept_from,
    key,
    metadata,
    required,
)
from evaltap_service.db.policies import (
    ONLY_NAMES,
    ErasedWith,
    Expires,
    InCode,
    NoLoggedText,
    declares,
)

_BY_NEED = declares(
    InCode("retention", "conversations.text_retention.trim"),
    InCode("erasure", "conversations.text_retention.drop_all"),
)


# The keys of erased conversations, so that no later reading brings their text back. One holds too
# for the same id in any source that is newer than `newest_source`, as that may be the same log.
tombstones = Table(
    "tombstones",
    metadata,
    key("key", LargeBinary),
    Column("newest_source", Integer),
    sqlite_with_rowid=False,
    info=ONLY_NAMES,
)


# What is in `search_terms`, whose shape each database decides: see `search.py`.
search_documents = Table(
    "search_documents",
    metadata,
    Column("number", SERIAL, primary_key=True),
    Column("key", LargeBinary, nullable=False, index=True, unique=True),
    required("version", Double),
    info=declares(
        InCode("retention", "conversations.search.drop"),
        InCode("erasure", "conversations.search.drop"),
    ),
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


# The outline of each conversation. An exchange that is in none counts as one.
conversations = Table(
    "conversations",
    metadata,
    key("key", LargeBinary),
    required("source", Text),
    Column("owner", LargeBinary),
    required("version", Integer),
    kept_from(),
    Column("held_from", Double),
    required("outline", LargeBinary),
    Column("addresses", LargeBinary),
    index_unless_null("conversations", "owner"),
    index_unless_null("conversations", "held_from"),
    info=declares(
        InCode("retention", "retention.pruning._Pruner.drop_outlines"),
        InCode("erasure", "conversations.open_conversation.without_trace"),
    ),
)

# A row has the texts that one transaction added to a conversation. No text is in two of them.
conversation_texts = Table(
    "conversation_texts",
    metadata,
    required("conversation", LargeBinary, index=True),
    Column("kept_from", Double),
    required("body", LargeBinary),
    index_unless_null("conversation_texts", "kept_from"),
    info=_BY_NEED,
)

# System prompts and tools' definitions, each with the number of conversations that have it.
shared_texts = Table(
    "shared_texts",
    metadata,
    key("address", BigInteger),
    required("uses", BigInteger),
    required("body", LargeBinary),
    info=_BY_NEED,
)

waiting_conversations = Table(
    "waiting_conversations",
    metadata,
    key("lane", Text),
    key("key", LargeBinary),
    required("position", BigInteger),
    required("size", BigInteger),
    required("last_time", Double),
    *(Column(name, Double) for name in ("news_at", "quiet_from", "pending_at", "pending_time")),
    required("held_turns", Integer),
    required("held_records", Integer),
    Index("ix_waiting_conversations_order", "lane", "position"),
    Index("ix_waiting_conversations_key", "key"),
    sqlite_with_rowid=False,
    info=ONLY_NAMES,
)

# What lets records with no conversation id find each other: see `ingest.turn_linking`.
links = Table(
    "links",
    metadata,
    Column(
        "name", BigInteger().with_variant(Integer, "sqlite"), primary_key=True, autoincrement=False
    ),
    required("value", LargeBinary),
    kept_from(),
    info=declares(Expires("ids"), NoLoggedText("it has only hashes")),
)

pieced_turns = Table(
    "pieced_turns",
    metadata,
    key("key", LargeBinary),
    required("lane", Text),
    required("piece_ids", LargeBinary),
    kept_from(),
    Column("held_from", Double),
    Column("joined_at", Double),
    required("tried", Boolean),
    required("records", Integer),
    required("size", BigInteger),
    index_unless_null("pieced_turns", "held_from", "key"),
    index_unless_null("pieced_turns", "joined_at"),
    info=ONLY_NAMES,
)

pieces = Table(
    "pieces",
    metadata,
    required("turn", LargeBinary, index=True),
    required("conversation", LargeBinary, index=True),
    required("body", LargeBinary),
    info=declares(
        InCode("retention", "retention.pruning._Pruner.drop_pieces"),
        ErasedWith("conversation", "conversation"),
    ),
)


# Each conversation's outcomes, beside what the metrics made of it: see `ratings.Flag`.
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
