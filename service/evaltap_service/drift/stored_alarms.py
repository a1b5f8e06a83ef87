"""What the drift detectors read, where they have got to, and the alarms that they raised."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import sqlalchemy as sa
from sqlalchemy import Connection, Table

from evaltap.drift.signals import Kind
from evaltap_service.base.clock import HOUR
from evaltap_service.base.wording import percent
from evaltap_service.db.queries import upsert
from evaltap_service.drift.tables import alarms, drift_series, new_normals
from evaltap_service.record.tables import metric_versions, rollups


class Series(NamedTuple):
    source: str
    metric_id: int

    def within(self, table: Table) -> Any:
        return sa.and_(table.c.source == self.source, table.c.metric_id == self.metric_id)


@dataclass(frozen=True)
class StoredAlarm:
    source: str
    metric_id: int
    fired_at: float
    baseline_from: float
    began_at: float
    rate_before: float
    rate_after: float
    ended_at: float | None
    resolved_at: float | None
    accepted_by: str | None
    kind: Kind
    label: str
    value: str
    """The label and the value name the slice, if that is the alarm's kind."""
    metric: str
    version: str
    is_unwatched: bool = False
    """It was firing when its metric was edited, deleted, or taken off its source."""

    @property
    def state(self) -> Literal["firing", "accepted", "resolved", "no longer watched"]:
        if self.is_unwatched:
            return "no longer watched"
        return "accepted" if self.accepted_by else "resolved" if self.resolved_at else "firing"

    @property
    def change(self) -> str:
        """What the metric did, to follow its name."""
        if self.kind == "score":
            return (
                f"fell in score from {self.rate_before:.2f} to {self.rate_after:.2f}, while passing"
            )
        fall = f"from {percent(self.rate_before)} to {percent(self.rate_after)}"
        if self.kind == "coverage":
            return f"went {fall} in how often it applies"
        return f"fell {fall}" + (
            f" where {self.label}={self.value}" if self.kind == "slice" else ""
        )


_OPEN_ALARMS = (
    sa.select(sa.func.count())
    .where(
        alarms.c.source == drift_series.c.source,
        alarms.c.metric_id == drift_series.c.metric_id,
        alarms.c.resolved_at.is_(None),
    )
    .correlate(drift_series)
    .scalar_subquery()
)
_TOUCH = (
    sa.update(drift_series)
    .where(drift_series.c.source == sa.bindparam("of_source"))
    .where(drift_series.c.metric_id == sa.bindparam("of_metric"))
    .where(sa.func.coalesce(drift_series.c.touched_from, 1e18) > sa.bindparam("earliest"))
    .values(touched_from=sa.bindparam("earliest"))
)


def note_additions(connection: Connection, source: str, earliest: Mapping[int, int]) -> None:
    """`earliest` maps each metric id to the earliest bucket that has gained a verdict."""
    if touched := [
        {"of_source": source, "of_metric": id, "earliest": start} for id, start in earliest.items()
    ]:
        connection.execute(_TOUCH, touched)


def listed_alarms(
    connection: Connection, sources: Collection[str], metric_ids: Collection[int], since: float = 0
) -> list[StoredAlarm]:
    """The alarms that were open at `since` or fired later, the newest first."""
    versions = metric_versions.c
    query = sa.select(alarms, versions.name.label("metric"), versions.version)
    query = query.join_from(alarms, metric_versions, versions.id == alarms.c.metric_id)
    query = query.where(alarms.c.source.in_(sources), alarms.c.metric_id.in_(metric_ids))
    query = query.where(sa.or_(alarms.c.resolved_at.is_(None), alarms.c.resolved_at >= since))
    rows = connection.execute(query.order_by(alarms.c.fired_at.desc())).mappings()
    return [StoredAlarm(**row) for row in rows]


@dataclass(frozen=True)
class DetectorState:
    """What reports need to know of one series' detector."""

    baseline: float | None = None
    open_alarms: int = 0
    verdicts_seen: int = 0
    days_seen: float = 0.0

    @property
    def alarmed(self) -> bool:
        return self.open_alarms > 0


def detector_states(
    connection: Connection, metric_ids: Collection[int]
) -> dict[Series, DetectorState]:
    series = drift_series.c
    figures = series.baseline, _OPEN_ALARMS, series.verdicts_seen, series.days_seen
    query = sa.select(series.source, series.metric_id, *figures)
    rows = connection.execute(query.where(series.metric_id.in_(metric_ids)))
    return {Series(*row[:2]): DetectorState(*row[2:]) for row in rows}


class Version(NamedTuple):
    """A metric's version, and what its detector last knew on one source."""

    id: int
    metric: str
    version: str
    baseline: float | None
    alarmed: bool
    watched_until: float
    verdicts_a_day: float


def versions_graded(connection: Connection, source: str) -> list[Version]:
    """The metric versions with a verdict in this source, the most recently watched last."""
    versions = metric_versions.c
    series = drift_series.c
    graded = rollups.c.span == 0, rollups.c.start == 0, rollups.c.source == source
    same = series.source == source, series.metric_id == versions.id
    speed = series.verdicts_seen / sa.case((series.days_seen > 1, series.days_seen), else_=1)
    query = (
        sa.select(*versions["id", "name", "version"], series.baseline, _OPEN_ALARMS > 0)
        .add_columns(until := sa.func.coalesce(series.through, 0), sa.func.coalesce(speed, 0))
        .outerjoin_from(metric_versions, drift_series, sa.and_(*same))
        .where(versions.id.in_(sa.select(rollups.c.metric_id).where(*graded)))
    )
    return [Version(*row) for row in connection.execute(query.order_by(until, versions.id))]


def saved_detector(connection: Connection, series: Series) -> Any:
    """The series' row of `drift_series`, or None if its detector has never run."""
    return connection.execute(sa.select(drift_series).where(series.within(drift_series))).first()


def watched_until(connection: Connection, series: Series) -> float:
    query = sa.select(drift_series.c.through).where(series.within(drift_series))
    return connection.scalar(query) or 0


def save_detector(connection: Connection, series: Series, **values: object) -> None:
    upsert(connection, drift_series, [series._asdict() | values | {"touched_from": None}])


def save_alarm(connection: Connection, series: Series, **values: object) -> None:
    upsert(connection, alarms, [series._asdict() | values])


def drop_alarms(connection: Connection, series: Series, since: float, until: float) -> None:
    """Delete the alarms that fired from `since` to `until`, both included."""
    fired = alarms.c.fired_at.between(since, until)
    connection.execute(sa.delete(alarms).where(series.within(alarms), fired))


def accept(connection: Connection, series: Series, at: float, who: str) -> None:
    upsert(connection, new_normals, [series._asdict() | {"at": at, "who": who}])


def accepted(connection: Connection, series: Series, since: float) -> list[tuple[float, str]]:
    """When a rate was taken as the new normal, and by whom; in order. It holds through an edit."""
    versions = metric_versions.c
    normals = new_normals.c
    name = sa.select(versions.name).where(versions.id == series.metric_id).scalar_subquery()
    any_version = normals.metric_id.in_(sa.select(versions.id).where(versions.name == name))
    query = sa.select(new_normals).where(
        normals.source == series.source, any_version, normals.at >= since
    )
    return sorted((row.at, row.who) for row in connection.execute(query))


def first_bucket(connection: Connection, series: Series) -> float | None:
    query = sa.select(sa.func.min(rollups.c.start)).where(series.within(rollups))
    first: float | None = connection.scalar(query.where(rollups.c.span == HOUR))
    return first
