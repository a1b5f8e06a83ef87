"""The tables of the drift detectors' input, state and alarms."""

from sqlalchemy import BigInteger, Column, Double, Integer, Table

from evaltap_service.db.columns import LargeBinary, Text, key, metadata, required
from evaltap_service.db.policies import BY_LABEL, ONLY_NAMES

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


drift_series = Table(
    "drift_series",
    metadata,
    key("source", Text),
    key("metric_id", Integer),
    required("checkpoint", LargeBinary),
    required("through", Double),
    Column("touched_from", Double),  # the earliest bucket that has gained since the last run
    Column("baseline", Double),
    required("verdicts_seen", BigInteger),
    required("days_seen", Double),
    info=BY_LABEL,
)

# Rates are pass rates, unless the kind is `coverage` or `score`. `ended_at` is when recovery
# began, which is known at `resolved_at`.
alarms = Table(
    "alarms",
    metadata,
    key("source", Text),
    key("metric_id", Integer),
    key("fired_at", Double),
    *(
        required(name, Double)
        for name in ("baseline_from", "began_at", "rate_before", "rate_after")
    ),
    *(Column(name, Double) for name in ("ended_at", "resolved_at")),
    Column("accepted_by", Text),
    *(Column(name, Text) for name in ("kind", "label", "value")),
    info=BY_LABEL,
)

new_normals = Table(
    "new_normals",
    metadata,
    key("source", Text),
    key("metric_id", Integer),
    key("at", Double),
    required("who", Text),
    info=ONLY_NAMES,
)
