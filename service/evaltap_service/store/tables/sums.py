"""Sums over the exchanges' rows. They are a cache of the rows, and outlive them."""

from sqlalchemy import BigInteger, Boolean, Column, Double, Integer, Table

from evaltap.stats import TALLY_FIELDS
from evaltap_service.store.tables.columns import Text, key, metadata, required
from evaltap_service.store.tables.policies import (
    BY_LABEL,
    ONLY_NAMES,
    NoLoggedText,
    declares,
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

# The conversations that ended in a bucket, among checks and the base sample. The label "" has all.
drift_sums = Table(
    "drift_sums",
    metadata,
    key("source", Text),
    key("metric_id", Integer),
    key("start", BigInteger),
    key("label", Text),
    key("value", Text),
    required("conversations", BigInteger),
    required("failed", Double),  # the sum of each one's failed share
    required("verdicts", BigInteger),
    required("scored", BigInteger),  # those with a pass
    required("shortfall", Double),  # the sum of how far each one's passes scored below 1
    sqlite_with_rowid=False,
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
    sqlite_with_rowid=False,
    info=BY_LABEL,
)

# See `model.activity`. The name is a tool's, or a bin of latency. The span 0 holds all time.
activity = Table(
    "activity",
    metadata,
    key("span", Integer),
    key("start", BigInteger),
    *(key(name, Text) for name in ("source", "measure", "name")),
    required("count", BigInteger),
    sqlite_with_rowid=False,
    info=declares(NoLoggedText("it has the names of the agent's tools")),
)
