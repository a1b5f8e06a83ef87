"""The table of sign-ins that have been ended."""

from sqlalchemy import Double, Table

from evaltap_service.db.columns import Text, key, metadata, required
from evaltap_service.db.policies import ONLY_NAMES

ended_sessions = Table(
    "ended_sessions", metadata, key("session", Text), required("ended_at", Double), info=ONLY_NAMES
)
