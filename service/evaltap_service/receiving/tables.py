"""The table of export requests."""

from sqlalchemy import BigInteger, Boolean, Index, Table

from evaltap_service.db.columns import LargeBinary, Text, kept_from, key, metadata, required
from evaltap_service.db.policies import Expires, InCode, declares

received = Table(
    "received",
    metadata,
    key("source", Text),
    key("number", BigInteger),  # counts up with no gaps, so that a gap is a loss
    required("hash", LargeBinary),
    required("size", BigInteger),
    required("is_erased", Boolean),  # it goes as soon as it has been read
    kept_from(),
    required("body", LargeBinary),
    Index("ix_received_hash", "source", "hash"),
    info=declares(Expires("history"), InCode("erasure", "receiving.stored_requests.erase")),
)
