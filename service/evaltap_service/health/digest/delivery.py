"""Make each digest once, and send it once, whatever the restarts and replicas."""

from collections.abc import Callable
from datetime import UTC, datetime, timedelta

from evaltap_service.base.config.settings import DigestSettings
from evaltap_service.base.config.times import trigger
from evaltap_service.base.errors import Unavailable
from evaltap_service.db.queries import recall, remember
from evaltap_service.db.store import Store
from evaltap_service.drift.alarms import Drift
from evaltap_service.health import stored_digests
from evaltap_service.health.digest.figures import Digest, compile_digest, theme_templates
from evaltap_service.health.digest.text import Line, for_slack, lines
from evaltap_service.health.webhook import NoAnswer, ServerError, post
from evaltap_service.project import Project
from evaltap_service.triage.themes.assignment import group_failures

_LOCK = "digest"
_STALE_SECONDS = 3 * 86400


def make_if_due(
    project: Project, store: Store, now: float, caught_up: Callable[[float], bool] = lambda _: True
) -> None:
    """After a long stop, only the latest one that was missed, once its week has been graded."""
    with store.writing(_LOCK) as connection:
        if (made_until := recall(connection, "digests until")) is None:
            remember(connection, "digests until", now)
    due = made_until and _latest_due(project.settings.digest, float(made_until), now)
    if not (due and caught_up(due)):
        return
    Drift(project, store).update(swept_only=True)
    group_failures(project, store)
    body = compile_digest(project, store, due).model_dump_json()
    with store.writing(_LOCK) as connection:
        stored_digests.add(connection, due, body, to_send=bool(project.settings.digest.webhook))
        remember(connection, "digests until", due)


def send_waiting(project: Project, store: Store, now: float) -> bool:
    """Whether all went well. A digest counts as sent before it goes, so a crash cannot repeat it."""
    if not (webhook := project.settings.digest.webhook):
        return True
    went_well = True
    with store.writing(_LOCK) as connection:
        claimed = stored_digests.claim_unsent(connection, now - _STALE_SECONDS)
    for row in claimed:
        digest = Digest.model_validate_json(row.body)
        content = list(lines(digest, theme_templates(digest, project, store)))
        if row.state == "to repeat":
            content.insert(1, Line("text", "This may be a repeat: an earlier try met an error."))
        try:
            post(webhook, "digest.webhook", for_slack(content, project.external_url))
        except Unavailable as error:
            states = {NoAnswer: "unconfirmed", ServerError: "to repeat"}
            with store.writing(_LOCK) as connection:
                state = states.get(type(error), row.state)
                stored_digests.note_failure(connection, row.due, state, str(error))
            went_well = False
    return went_well


def _latest_due(settings: DigestSettings, after: float, now: float) -> int | None:
    cron, latest = trigger(settings.every, settings.timezone or UTC), None
    time = datetime.fromtimestamp(max(after, now - 40 * 86400), UTC)
    while (
        time := cron.get_next_fire_time(None, time.astimezone(UTC) + timedelta(seconds=1))
    ) and time.timestamp() <= now:
        latest = int(time.timestamp())
    return latest
