"""The tables of how far each lane has read.

A lane is one pass over a source: the live one, named by the source's namespace, or a backfill.
"""

from sqlalchemy import Double, Table

from evaltap_service.db.columns import LargeBinary, Text, key, metadata, required
from evaltap_service.db.policies import ONLY_NAMES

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
