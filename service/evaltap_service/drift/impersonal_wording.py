"""An alarm in words that may leave the service: with no value of a label that looks personal."""

from evaltap_service.db.queries import Connection
from evaltap_service.drift.explanation import explain
from evaltap_service.drift.stored_alarms import StoredAlarm
from evaltap_service.record import slices
from evaltap_service.redaction.personal_labels import personal_labels


def impersonal_change(connection: Connection, alarm: StoredAlarm) -> str:
    if alarm.label in personal_labels(slices.known_values(connection, [alarm.source])):
        return alarm.change.removesuffix(f"={alarm.value}") + " has one value"
    return alarm.change


def impersonal_explanation(connection: Connection, alarm: StoredAlarm) -> str:
    explanation = explain(connection, alarm)
    culprit = explanation.culprit
    if culprit and culprit.label in personal_labels(
        slices.known_values(connection, [alarm.source])
    ):
        return f"One value of `{culprit.label}` stands out; its page says which."
    return explanation.describe()
