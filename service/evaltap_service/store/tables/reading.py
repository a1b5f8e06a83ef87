"""Each source, how far it has been read, and what went wrong in reading it."""

from sqlalchemy import BigInteger, Column, Double, Integer, Table

from evaltap_service.store.tables.columns import (
    SERIAL,
    LargeBinary,
    Text,
    key,
    metadata,
    required,
)
from evaltap_service.store.tables.policies import (
    ONLY_NAMES,
    Expires,
    InCode,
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

# Counts that never fall: `exchanges`, `withdrawn`, `lost`, and each outcome of a record.
counters = Table(
    "counters",
    metadata,
    key("source", Text),
    key("name", Text),
    required("count", BigInteger),
    info=ONLY_NAMES,
)

# See `model.problems.FaultRate`. The metric is 0 for a fault of the source's own.
fault_rates = Table(
    "fault_rates",
    metadata,
    key("source", Text),
    key("name", Text),
    key("metric_id", Integer),
    required("faults", Double),
    required("total", Double),
    required("example", Text),
    info=declares(NoLoggedText("an example names a key or a setting")),
)

# A source's latest message for each kind of problem.
source_notes = Table(
    "source_notes",
    metadata,
    key("source", Text),
    key("kind", Text),
    required("message", Text),
    required("noted_at", Double),
    info=ONLY_NAMES,
)

positions = Table(
    "positions",
    metadata,
    key("lane", Text),
    key("name", Text),
    required("value", Text),
    info=ONLY_NAMES,
)

# The rows that a source has read inside its look-back.
marks = Table(
    "marks",
    metadata,
    key("lane", Text),
    key("key", LargeBinary),
    required("time", Double),
    sqlite_with_rowid=False,
    info=ONLY_NAMES,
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
        Expires("text", since="time"), InCode("erasure", "store.erasure._erase_rejections")
    ),
)
