"""The tables that belong to no feature: the store's own settings, and leases."""

from sqlalchemy import Double, Table

from evaltap_service.db.columns import Text, key, metadata, required
from evaltap_service.db.policies import ONLY_NAMES

meta = Table("meta", metadata, key("name", Text), required("value", Text), info=ONLY_NAMES)

job_leases = Table(
    "job_leases",
    metadata,
    key("job", Text),
    required("holder", Text),
    required("expires", Double),  # by the database's clock
    info=ONLY_NAMES,
)
