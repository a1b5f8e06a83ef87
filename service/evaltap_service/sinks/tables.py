"""The tables of what each sink has yet to get."""

from sqlalchemy import BigInteger, Column, Double, Integer, Table

from evaltap_service.db.columns import SERIAL, Text, key, metadata, required
from evaltap_service.db.policies import ONLY_NAMES

# A sink has had every row up to `sent_through`, but for its `sink_changes`.
sinks = Table(
    "sinks",
    metadata,
    key("id", Text),
    required("sent_through", BigInteger),
    required("delivered", BigInteger),
    required("last_seen", Double),  # in a config
    Column("last_success", Double),
    Column("last_error", Text),
    info=ONLY_NAMES,
)

# A verdict that was set or withdrawn after its row had been appended.
sink_changes = Table(
    "sink_changes",
    metadata,
    Column("id", SERIAL, primary_key=True),
    required("sink", Text),
    required("number", BigInteger, index=True),
    required("metric_id", Integer),
    sqlite_autoincrement=True,
    info=ONLY_NAMES,
)
