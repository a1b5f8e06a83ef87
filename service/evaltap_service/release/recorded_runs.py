"""Runs of the golden set that were sent to the service."""

from collections import defaultdict

import sqlalchemy as sa
from pydantic import BaseModel, ConfigDict, Field

from evaltap.stats import Tally
from evaltap_service.db.queries import Connection, upsert
from evaltap_service.release.tables import runs

_NAME = Field(max_length=100, pattern=r"^[^\x00-\x1f]*$")
_COUNT = Field(ge=0, lt=2**31)


class MetricScore(BaseModel):
    model_config = ConfigDict(extra="forbid")

    name: str = _NAME
    version: str = _NAME
    passed: int = _COUNT
    failed: int = _COUNT


class RunScores(BaseModel):
    model_config = ConfigDict(extra="forbid")

    time: float = Field(gt=0, lt=2**35)
    """Epoch seconds. A run that is sent twice is recorded once."""
    git_commit: str | None = Field(default=None, pattern="^[0-9a-f]{4,64}$")
    metrics: list[MetricScore] = Field(max_length=1000)


def record(connection: Connection, run: RunScores) -> None:
    common = {"time": run.time, "git_commit": run.git_commit}
    graded = {score.name: score for score in run.metrics if score.passed + score.failed}
    upsert(
        connection,
        runs,
        [common | {"metric": name, **s.model_dump(exclude={"name"})} for name, s in graded.items()],
    )


def trends(connection: Connection, limit: int) -> dict[str, dict[int, Tally]]:
    """A tally for each metric in each of the latest `limit` runs, keyed by the run's time."""
    latest = sa.select(runs.c.time).distinct().order_by(runs.c.time.desc()).limit(limit)
    found: dict[str, dict[int, Tally]] = defaultdict(dict)
    for row in connection.execute(
        sa.select(runs).where(runs.c.time.in_(latest)).order_by(runs.c.time)
    ):
        size = row.passed + row.failed
        found[row.metric][int(row.time)] = Tally(
            row.passed, row.failed, weight=size, weight_passed=row.passed, weight_squared=size
        )
    return found
