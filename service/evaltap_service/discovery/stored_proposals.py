"""Save and load proposed metrics, each with the state that the decision on it gives it."""

import sqlalchemy as sa

from evaltap.errors import suggest
from evaltap_service.base.errors import NotFound
from evaltap_service.db.queries import (
    Connection,
    delete_with,
    recall,
    remember,
    update_with,
    upsert,
)
from evaltap_service.discovery.proposal import Look, Proposal
from evaltap_service.discovery.tables import proposals
from evaltap_service.triage.decision_log import STANDS
from evaltap_service.triage.tables import decisions

LOCK = "proposals"
_LOOK = "latest look"


def listed(connection: Connection) -> list[Proposal]:
    """Those that catch most first, then segments, and leads last."""
    stands = sa.and_(decisions.c.id == proposals.c.decision, STANDS)
    query = sa.select(proposals, decisions.c.action).outerjoin_from(proposals, decisions, stands)
    found = [
        Proposal.model_validate_json(row.body).model_copy(
            update={"state": row.action or "open", "found_at": row.found_at}
        )
        for row in connection.execute(query)
    ]
    return sorted(
        found,
        key=lambda p: (
            p.lead or 0,
            p.kind == "segment",
            -(p.evidence.flagged_bad if p.evidence else 0),
            p.name,
        ),
    )


def find(connection: Connection, wanted: str) -> Proposal:
    """Find a proposal by its id or its name."""
    known = listed(connection)
    each = next((each for each in known if wanted in (each.id, each.name)), None)
    if each is not None:
        return each
    raise NotFound(
        f"there is no proposal `{wanted}`; {suggest(wanted, (each.name for each in known))}"
    )


def save(connection: Connection, look: Look, found: list[Proposal], *, with_judges: bool) -> None:
    """Replace the open proposals. Judges cost money to find, so only a look for judges drops them."""
    known = listed(connection)
    ids = {each.id for each in found}
    outdated = [p.id for p in known if p.state == "open" and (with_judges or p.kind != "judge")]
    delete_with(connection, proposals.c.id, set(outdated) - ids)
    rows = [{"id": each.id, "found_at": look.at, "body": each.model_dump_json()} for each in found]
    # A lead that has been proved is news.
    were_leads = {each.id for each in known if each.lead and each.state == "open"}
    delete_with(connection, proposals.c.id, were_leads)
    upsert(connection, proposals, rows, only=["body"])
    remember(connection, _LOOK, look.model_dump_json())


def latest_look(connection: Connection) -> Look | None:
    known = recall(connection, _LOOK)
    return Look.model_validate_json(known) if known else None


def decide(connection: Connection, id: str, decision: int) -> None:
    update_with(connection, proposals.c.id, [id], decision=decision)
