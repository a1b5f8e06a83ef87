"""The table of golden runs that were sent to the service."""

from sqlalchemy import Column, Double, Integer, Table

from evaltap_service.db.columns import Text, key, metadata, required
from evaltap_service.db.policies import ONLY_NAMES

# Runs of the golden set that were sent to the service.
runs = Table(
    "runs",
    metadata,
    key("time", Double),
    key("metric", Text),
    required("version", Text),
    Column("git_commit", Text),
    required("passed", Integer),
    required("failed", Integer),
    info=ONLY_NAMES,
)
