"""What a route needs in order to make decisions, and the news of them that tops each page."""

from typing import Annotated, Any

from fastapi import Depends

from evaltap_service.shell.site import RequestContext
from evaltap_service.triage import decision_log, stored_cases
from evaltap_service.triage.actions import Triage
from evaltap_service.triage.undo_news import after_undo


class TriageRequest(RequestContext):
    @property
    def triage(self) -> Triage:
        triage: Triage = self.request.app.state.triage
        return triage


TriageContext = Annotated[TriageRequest, Depends()]


def news_of_decisions(triage: Triage, context: RequestContext) -> dict[str, Any]:
    """The decision that was just made, and pushes that have failed."""
    done = context.request.query_params.get("done", "")
    branch, git = triage.delivery.branch, context.project.settings.promotion.git
    with context.store.reading() as connection:
        decision = decision_log.find(connection, int(done[:9])) if done.isdecimal() else None
        return {
            "decision": decision,
            "undone": decision and decision.undone_by and after_undo(connection, decision),
            "held": decision and triage.delivery.holdings(connection),
            "case": stored_cases.find(connection, decision.note or "") if decision else None,
            "unpushed": [case for case in stored_cases.unpushed(connection) if case.error],
            "branch_url": branch and branch.url,
            "branch": git and git.branch,
        }
