"""The tables of sources, exchanges' rows, their verdicts and the sums over them."""

from sqlalchemy import BigInteger, Boolean, Column, Double, Index, Integer, Table, UniqueConstraint

from evaltap.stats import TALLY_FIELDS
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
    BY_LABEL,
    ONLY_NAMES,
    CopiesFromRow,
    ErasedWith,
    Expires,
    InCode,
    KeepsText,
    KeptWithExchange,
    NoLoggedText,
    declares,
)

sources = Table(
    "sources",
    metadata,
    key("name", Text),
    Column("expired_before", Double),  # ids from before this have been forgotten
    Column("last_success", Double),
    Column("last_error", Text),
    Column("newest_exchange", Double),
    Column("lag", BigInteger),
    Column("id", Integer),
    Column("namespace", Text),  # goes into its keys, and so stays through a rename
    Column("renamed_from", Text),
    Column("upgraded_at", Double),  # the time of the last exchange that was read with no outline
    info=ONLY_NAMES,
)

# See `counts.py`. The span 0 holds all time.
counts = Table(
    "counts",
    metadata,
    key("span", Integer),
    key("start", BigInteger),
    *(key(name, Text) for name in ("source", "measure", "name")),
    required("count", BigInteger),
    sqlite_with_rowid=False,
    info=declares(NoLoggedText("it has the names of metrics and of the agent's tools")),
)

# The latest word on each kind of fault: see `faults.py`. The metric is 0 for a source's own fault,
# and the source is "" for a judge's.
faults = Table(
    "faults",
    metadata,
    key("source", Text),
    key("kind", Text),
    key("metric_id", Integer),
    required("message", Text),
    Column("noted_at", Double),
    Column("faulty", Double),  # this and the next: see `base.problems.FaultRate`
    Column("total", Double),
    info=declares(NoLoggedText("a message names a key, a setting or a provider's refusal")),
)


rejections = Table(
    "rejections",
    metadata,
    Column("id", SERIAL, primary_key=True),
    required("source", Text, index=True),
    required("time", Double),
    required("place", Text),
    required("cause", Text),
    required("excerpt", Text),
    Column("mentions", LargeBinary),  # hashes of the ids anywhere in the record, end to end
    info=declares(
        Expires("text", since="time"), InCode("erasure", "retention.erasure._erase_rejections")
    ),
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

# One row for each exchange, appended as it arrives: see `rows.py`.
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
        InCode("retention", "retention.pruning._Pruner.drop_rows"),
        InCode("erasure", "record.exchanges.erase_details"),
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
    required("tool", Text),  # this and the next: see `gist.py`
    required("words", Text),
    kept_from(),
    info=declares(
        Expires("text"),
        ErasedWith("conversation", "conversation"),
        KeepsText(),
        CopiesFromRow(("conversation", "time", "exchange_id")),
    ),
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


traffic = Table(
    "traffic",
    metadata,
    key("start", BigInteger),
    key("source", Text),
    required("exchanges", BigInteger),
    required("weight", Double),  # more than `exchanges` where the source delivers a sample
    sqlite_with_rowid=False,
    info=ONLY_NAMES,
)

# A tally for each bucket of `span` seconds from `start`. The span 0 holds all time.
rollups = Table(
    "rollups",
    metadata,
    key("span", Integer),
    key("start", BigInteger),
    key("source", Text),
    key("metric_id", Integer),
    *(required(name, BigInteger) for name in TALLY_FIELDS[:4]),
    *(required(name, Double) for name in TALLY_FIELDS[4:]),
    sqlite_with_rowid=False,
    info=ONLY_NAMES,
)

# The same tallies, for each value of a label.
slices = Table(
    "slices",
    metadata,
    key("span", Integer),
    key("start", BigInteger),
    key("source", Text),
    key("metric_id", Integer),
    key("label", Text),
    key("value", Text),
    required("graded", BigInteger),
    required("weight", Double),
    required("weight_passed", Double),
    sqlite_with_rowid=False,
    info=BY_LABEL,
)

# The values that have a slice of their own, and those that come next.
slice_values = Table(
    "slice_values",
    metadata,
    key("source", Text),
    key("label", Text),
    key("value", Text),
    required("last_seen", Double),
    Column("recent", Double),  # a count of its exchanges, in which older ones fade
    Column("has_slot", Boolean),
    info=BY_LABEL,
)

# The agent's latency and tokens in each bucket. The label "" has all.
usage = Table(
    "usage",
    metadata,
    key("start", BigInteger),
    *(key(name, Text) for name in ("source", "label", "value", "model")),
    *(
        required(name, Double)
        for name in ("timed", "seconds", "metered", "input_tokens", "output_tokens")
    ),
    *(
        Column(name, Double, nullable=False, server_default="0")
        for name in ("cached_tokens", "cache_write_tokens")
    ),
    sqlite_with_rowid=False,
    info=BY_LABEL,
)
