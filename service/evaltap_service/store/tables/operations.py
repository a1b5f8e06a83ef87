"""The service's own state: notes, job locks, digests and sinks."""

from sqlalchemy import BigInteger, Column, Double, Integer, Table

from evaltap_service.store.tables.columns import (
    SERIAL,
    Text,
    key,
    metadata,
    required,
)
from evaltap_service.store.tables.policies import (
    ONLY_NAMES,
    InCode,
    NoLoggedText,
    declares,
)

meta = Table("meta", metadata, key("name", Text), required("value", Text), info=ONLY_NAMES)

job_leases = Table(
    "job_leases",
    metadata,
    key("job", Text),
    required("holder", Text),
    required("expires", Double),  # by the database's clock
    info=ONLY_NAMES,
)

digests = Table(
    "digests",
    metadata,
    key("due", BigInteger),
    required("state", Text),
    Column("error", Text),
    required("body", Text),
    info=declares(
        NoLoggedText("a digest has rates and themes, and looks their examples up when shown"),
        InCode("erasure", "store.label_erasure.erase_values"),
    ),
)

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
