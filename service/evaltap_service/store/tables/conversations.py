"""All the text of conversations, and what waits to be graded. See `store.shelf` for the rows."""

from sqlalchemy import BigInteger, Boolean, Column, Double, Index, Integer, Table

from evaltap_service.store.tables.columns import (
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
    NoLoggedText,
    declares,
)

_BY_NEED = declares(
    InCode("retention", "store.text_retention.trim"),
    InCode("erasure", "store.text_retention.drop_all"),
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
        InCode("retention", "store.pruning._Pruner.drop_outlines"),
        InCode("erasure", "conversations.changing.without_trace"),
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

# What lets records with no conversation id find each other: see `ingest.linking`.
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
        InCode("retention", "store.pruning._Pruner.drop_pieces"),
        ErasedWith("conversation", "conversation"),
    ),
)
