"""The one list of a project's alarms, whatever has become of their metrics since."""

from dataclasses import replace

from evaltap_service.db.queries import Connection
from evaltap_service.drift import stored_alarms
from evaltap_service.drift.stored_alarms import Series, StoredAlarm
from evaltap_service.project import Project
from evaltap_service.record.metric_versions import OUTCOME_PREFIX, metric_names


def alarms_of(
    project: Project,
    connection: Connection,
    source: str | None = None,
    since: float = 0,
    *,
    with_repeats: bool = False,
) -> list[StoredAlarm]:
    """Those that were open at `since` or fired later, the newest first.

    A repeat is an earlier version's alarm for an incident that a later version has raised too.
    """
    ids = [id for id, name in metric_names(connection).items() if name != OUTCOME_PREFIX]
    stored = stored_alarms.listed_alarms(connection, project.source_names(source), ids, since)
    watched = {alarm for alarm in stored if _is_watched(project, alarm)}
    alarms = [a if a in watched or a.resolved_at else _ended(connection, a) for a in stored]

    def is_repeat(alarm: StoredAlarm) -> bool:
        return alarm not in watched and any(
            (other in watched or other.metric_id > alarm.metric_id) and _overlap(alarm, other)
            for other in alarms
        )

    return [
        alarm
        for alarm in alarms
        if (alarm.resolved_at or since) >= since and (with_repeats or not is_repeat(alarm))
    ]


def _is_watched(project: Project, alarm: StoredAlarm) -> bool:
    running = project.metrics_of(project.source(alarm.source))
    return alarm.metric.startswith(OUTCOME_PREFIX) or any(
        (metric.name, metric.version) == (alarm.metric, alarm.version) for metric in running
    )


def _ended(connection: Connection, alarm: StoredAlarm) -> StoredAlarm:
    series = Series(alarm.source, alarm.metric_id)
    until = max(alarm.fired_at, stored_alarms.watched_until(connection, series))
    return replace(alarm, ended_at=until, resolved_at=until, is_unwatched=True)


def _overlap(one: StoredAlarm, other: StoredAlarm) -> bool:
    ends = (each.ended_at or float("inf") for each in (one, other))
    is_same_series = (one.source, one.metric) == (other.source, other.metric)
    return is_same_series and max(one.began_at, other.began_at) < min(ends)
