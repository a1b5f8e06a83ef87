"""The table of digests."""

from sqlalchemy import BigInteger, Column, Table

from evaltap_service.db.columns import Text, key, metadata, required
from evaltap_service.db.policies import InCode, NoLoggedText, declares

digests = Table(
    "digests",
    metadata,
    key("due", BigInteger),
    required("state", Text),
    Column("error", Text),
    required("body", Text),
    info=declares(
        NoLoggedText("a digest has rates and themes, and looks their examples up when shown"),
        InCode("erasure", "retention.label_erasure.erase_values"),
    ),
)
