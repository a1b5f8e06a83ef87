"""The route through which `eval --record` sends a run's scores to the service."""

from fastapi import APIRouter

from evaltap_service.release import recorded_runs
from evaltap_service.shell.site import Context

api = APIRouter(prefix="/api")


@api.post("/runs", status_code=204)
def record_run(context: Context, run: recorded_runs.RunScores) -> None:
    """Record the scores of a run of the golden set, as `evaltap eval --record` does."""
    with context.store.writing() as connection:
        recorded_runs.record(connection, run)
