"""Say what came of undoing a decision, which later ones may have left with no effect."""

from evaltap_service.base.wording import counted
from evaltap_service.db.queries import Connection
from evaltap_service.triage import decision_log, failure_states, stored_cases
from evaltap_service.triage.decision_log import Decision


def after_undo(connection: Connection, decision: Decision) -> str:
    if decision.action == "rejected":
        return f"{decision.note} is open again."
    if decision.action not in ("promoted", "dismissed"):
        return f"{decision.subject} is as it was."
    said = (
        _of_its_failures(connection, decision) if decision.failures else f"Removed {decision.note}."
    )
    others = decision_log.relying_on(connection, decision.note or "")
    cases = stored_cases.made_by(connection, decision.id)
    if others and decision.action == "promoted":
        said += f" Its case stays, since decision {others[0].id} names it too."
    if any(case.error for case in cases):
        said += " The push failed, so its case stays on the branch until a later one succeeds."
    if left := [case.id for case in cases if case.state == "left"]:
        said += f" A reviewer has edited {', '.join(left)}, which so stays in git."
    return said


def _of_its_failures(connection: Connection, decision: Decision) -> str:
    states = failure_states.counts_under(connection, decision.id)
    reopened = states.pop("open", 0)
    if not states:
        return f"{decision.subject} is open again." if reopened else "Its failures are gone."
    others = " or ".join(sorted(states))
    if not reopened:
        return f"{decision.subject} stays {others}, by another decision."
    return f"{counted(reopened, 'failure')} reopened; the rest stay {others}, by other decisions."
