"""The row that each exchange leaves, and its verdicts."""

from sqlalchemy import BigInteger, Boolean, Column, Double, Index, Integer, Table, UniqueConstraint

from evaltap_service.store.tables.columns import (
    SERIAL,
    LargeBinary,
    Text,
    index_unless_null,
    key,
    metadata,
    required,
)
from evaltap_service.store.tables.policies import (
    ONLY_NAMES,
    ErasedWith,
    Expires,
    InCode,
    declares,
)

metric_versions = Table(
    "metric_versions",
    metadata,
    Column("id", Integer, primary_key=True),
    required("name", Text),
    required("version", Text),
    required("first_seen", Double),
    UniqueConstraint("name", "version"),
    info=ONLY_NAMES,
)

# One row for each exchange, appended as it arrives: see `model.rows`.
exchanges = Table(
    "exchanges",
    metadata,
    Column("number", SERIAL, primary_key=True),
    Column("id_hash", BigInteger),  # the start of its id's plain key; null after `retention.ids`
    required("time", Double),
    required("arrived_at", Double),
    required("source_id", Integer),
    required("key", LargeBinary),
    Column("conversation", LargeBinary),  # null where that would be its own plain key
    Column("details", LargeBinary),
    required("grading", LargeBinary),
    index_unless_null("exchanges", "id_hash"),
    index_unless_null("exchanges", "conversation"),
    sqlite_autoincrement=True,
    info=declares(
        InCode("retention", "store.pruning._Pruner.drop_rows"),
        InCode("erasure", "store.exchanges.erase_details"),
    ),
)

# Exchanges that are in the sums but have no row: it expired, or an older evaltap kept none.
rowless_ids = Table(
    "rowless_ids",
    metadata,
    key("key", LargeBinary),
    required("source", Text),
    required("time", Double),
    required("metric_ids", Text),
    required("swept", Boolean),
    required("kept_from", Double),
    Index("ix_graded_kept_from", "kept_from"),
    sqlite_with_rowid=False,
    info=ONLY_NAMES,
)

# Every verdict that was given, the replaced ones too, so that the counts never fall.
verdict_counts = Table(
    "verdict_counts",
    metadata,
    key("source", Text),
    key("metric", Text),
    key("outcome", Text),
    required("count", BigInteger),
    info=ONLY_NAMES,
)

last_errors = Table(
    "last_errors",
    metadata,
    key("source", Text),
    key("metric_id", Integer),
    required("exchange_id", Text),
    required("reason", Text),
    Column("kept_from", Double),
    Column("key", LargeBinary),  # the exchange's
    info=declares(Expires("text"), ErasedWith("exchange", "key")),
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
