"""The table of proposed metrics."""

from sqlalchemy import Column, Double, Integer, Table

from evaltap_service.db.columns import Text, key, metadata, required
from evaltap_service.db.policies import NoLoggedText, declares

# Proposed metrics: see `proposal.py`. `decision` accepted or rejected one.
proposals = Table(
    "proposals",
    metadata,
    key("id", Text),
    required("found_at", Double),
    Column("decision", Integer),
    required("body", Text),
    info=declares(NoLoggedText("a rule has only words that many conversations share")),
)
