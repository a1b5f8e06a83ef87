"""Work out where evaltap cannot see. Every page, command, series and digest asks here."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from functools import partial

from evaltap.definition import Metric
from evaltap.drift.history import MEMORY_DAYS
from evaltap.judging.definition import Judge
from evaltap_service.base import clock
from evaltap_service.base.clock import DAY, HOUR
from evaltap_service.base.config.sources import SourceConfig
from evaltap_service.base.config.times import longest_gap
from evaltap_service.base.problems import FaultRate, Problem
from evaltap_service.base.wording import counted, duration, one_line, when
from evaltap_service.db.queries import Connection
from evaltap_service.drift import stored_alarms
from evaltap_service.health import silence, sink_health, stored_digests
from evaltap_service.health.report import Report
from evaltap_service.judges import judge_spend
from evaltap_service.outcomes.report import outcome_problems
from evaltap_service.project import Project
from evaltap_service.record import faults, rates
from evaltap_service.record.rejections import latest_rejections
from evaltap_service.record.renames import renamed

_REJECTED, _ERRORS, _OMITTED, _AHEAD = 0.5, 0.25, 0.25, 0.1
"""The share of the latest that must have each fault."""
_OF_THE_SERVICE = {
    "reload_failed": (
        "A reload met a mistake, so the old config and metrics still run",
        "Mend it, check with `evaltap validate`, and reload again.",
    ),
    "notify_failing": ("News waits for the webhook", "Check it; the news is tried every minute."),
    "case_unreadable": (
        "A file of the golden set cannot be read, so the gate cannot run",
        "Mend it, and check with `evaltap validate`.",
    ),
}
_STARVED_HOURS = 6


def find_problems(
    project: Project,
    connection: Connection,
    report: Report,
    *,
    unsaved_failures: Collection[str] = (),
    losses_within: float = DAY,
) -> list[Problem]:
    """`unsaved_failures` are sources whose sweeps fail in this process, whatever the store says."""
    if not project.settings.sources:
        step = "Add one under `sources` in evaltap.yaml."
        return [Problem("source_missing", None, None, "There is no source", step)]
    found: list[Problem] = []
    if not project.metrics:
        cause = "There are no metrics, so traffic is counted and nothing is graded"
        found.append(Problem("no_metrics", None, None, cause, project.how_to_add_one))
    for config in project.settings.sources:
        source = _Source(project, connection, report, config)
        found += source.of_reaching_it(config.name in unsaved_failures)
        found += source.of_its_records(losses_within)
        found += source.of_its_metrics()
    for outcomes in project.settings.outcomes:
        found += _of_losses(outcomes.name, faults.notes(connection, outcomes.name), losses_within)
    return [
        *found,
        *outcome_problems(project, connection),
        *_of_judges(project, connection, report),
        *sink_health.problems(project, report),
        *_of_the_service(project, connection),
    ]


def _of_the_service(project: Project, connection: Connection) -> Iterator[Problem]:
    for kind, note in faults.notes(connection, faults.OF_THE_SERVICE).items():
        if kind == "notify_failing" and not project.settings.notify.webhook:
            continue
        cause, step = _OF_THE_SERVICE[kind]
        yield Problem(kind, None, None, cause, step, one_line(note.message, 300))
    for digest in stored_digests.latest(connection, 1) if project.settings.digest.webhook else ():
        if digest.error:
            cause = f"The digest of {when(digest.due)} may not have arrived: {digest.error}"
            step = "Check the webhook; `evaltap digest --send` tries it."
            yield Problem("webhook_failing", None, None, cause, step)
    for name, earlier in renamed(connection, project.metrics.values()).items():
        cause = f"It was called {earlier}, under which its rates and alarms still are"
        yield Problem("metric_changed", None, name, cause, "`evaltap sweep` carries them over.")


def _of_losses(source: str, notes: dict[str, faults.Note], within: float) -> Iterator[Problem]:
    if (note := notes.get("records_lost")) and clock.now() - note.noted_at < within:
        yield Problem("records_lost", source, None, f"Found {when(note.noted_at)}. {note.message}")


class _Source:
    def __init__(
        self, project: Project, connection: Connection, report: Report, config: SourceConfig
    ) -> None:
        self._project, self._connection, self._config = project, connection, config
        self._report, self._known, self._now = report, report.sources[config.name], clock.now()
        self._notes = faults.notes(connection, config.name)
        self._faults = faults.recent_faults(connection, config.name)
        self._problem = partial(Problem, source=config.name, metric=None)
        self._preview = f"`evaltap preview {config.name}`"

    def of_reaching_it(self, failing_here: bool) -> Iterator[Problem]:
        """Each of these explains the ones after it, which are then left out."""
        known, notes, problem = self._known, self._notes, self._problem
        if note := notes.get("file_unreadable"):
            yield problem(
                "file_unreadable",
                cause="Part of it cannot be read",
                quote=note.message,
                next_step="The rest is read as usual.",
            )
        if note := notes.get("source_missing"):
            yield problem("source_missing", cause=note.message)
        elif (known.last_error or failing_here) and "file_unreadable" not in notes:
            yield problem(
                "source_failing",
                cause="The latest sweep failed",
                quote=known.last_error or "the store could not save it",
                is_behind=True,
                next_step="`evaltap validate` tries the connections; sweeps catch up by themselves.",
            )
        elif not known.last_success:
            step = "Run `evaltap serve` or `evaltap sweep`, or wait for the first sweep to end."
            yield problem("source_stale", cause="No sweep has finished yet", next_step=step)
        elif self._now - known.last_success > 2 * longest_gap(self._config.every) + HOUR:
            yield problem(
                "source_stale",
                cause=f"No sweep has finished since {when(known.last_success)}",
                is_behind=True,
                next_step="Check that `evaltap serve` is running. If something else runs "
                "`evaltap sweep`, set the source's `every` to its schedule.",
            )
        elif not self._faults["rejected", 0].exceeds(_REJECTED):
            yield from self._of_silence()

    def _of_silence(self) -> Iterator[Problem]:
        known, config = self._known, self._config
        if not (newest := known.newest_exchange):
            if known.held_turns or "file_unreadable" in self._notes:
                return
            filtered = counted(known.counts["filtered"], "record")
            yield self._problem(
                "source_missing",
                cause=f"It has given no exchange, and {filtered} that `where` or `since` left out"
                if known.counts["filtered"]
                else "It has given no exchange",
                next_step=f"Check that the agent logs there; {self._preview} shows what it holds.",
            )
            return
        until = known.last_success or self._now
        if config.stale_after is not None:
            stale = until - newest > config.stale_after
        else:
            stale = until - newest > silence.BUSY_HOURS * HOUR and silence.is_unusual(
                rates.by_hour(self._connection, config.name, newest - silence.HISTORY, newest),
                newest,
                until,
            )
        if stale:
            yield self._problem(
                "source_stale",
                cause=f"Its newest exchange is from {when(newest)}, {duration(until - newest)} "
                "before the latest sweep",
                next_step="Check that the agent still logs there. If its times are local, set the "
                "source's `timezone`; if this much silence is normal, its `stale_after`.",
            )

    def of_its_records(self, losses_within: float) -> Iterator[Problem]:
        yield from _of_losses(self._config.name, self._notes, losses_within)
        problem = self._problem
        if (rate := self._faults["rejected", 0]).exceeds(_REJECTED):
            latest = latest_rejections(self._connection, [self._config.name], 1)
            yield problem(
                "mostly_rejected",
                cause=f"{_of_the_latest(rate)} records were rejected",
                quote=one_line(latest[0]["cause"], 300) if latest else "",
                is_behind=True,
                next_step=f"Mend `format` or `fields` with {self._preview}; then "
                "`evaltap backfill --since 7d` reads them again.",
            )
        # Even a few matter: they may be the very ones that called a tool.
        if round((rate := self._faults["unread", 0]).faults):
            yield problem(
                "content_unread",
                cause=f"{_of_the_latest(rate)} exchanges were read in part, so metrics skip them",
                quote=one_line(rate.example, 300),
                next_step=f"{self._preview} shows what is read.",
            )
        elif (rate := self._faults["omitted", 0]).exceeds(_OMITTED):
            yield problem(
                "content_unread",
                cause=f"{_of_the_latest(rate)} exchanges lack their content, so metrics skip them",
                quote=one_line(rate.example, 300),
                next_step=f"Have the logger keep it; {self._preview} shows what is read.",
            )
        elif (rate := self._faults["history", 0]).exceeds(_OMITTED):
            yield problem(
                "content_unread",
                cause=f"{_of_the_latest(rate)} exchanges lack some of their history, "
                "so metrics that read it skip them",
                quote=one_line(rate.example, 300),
                next_step="Once that is mended, `evaltap backfill --since 7d` grades them again.",
            )
        if round((rate := self._faults["ambiguous", 0]).faults):
            yield problem(
                "fields_ambiguous",
                cause=f"In {_of_the_latest(rate).lower()} records, {rate.example}",
                next_step="Then `evaltap backfill --since 7d` reads them again.",
            )
        if (rate := self._faults["ahead", 0]).exceeds(_AHEAD):
            yield problem(
                "clock_ahead",
                cause=f"Exchanges arrive dated up to {rate.example} ahead, so rates and alarms "
                "leave them out until then",
                next_step="If the log has local times with no zone, set the source's `timezone`; "
                "otherwise check the logger's clock.",
            )

    def of_its_metrics(self) -> Iterator[Problem]:
        versions = stored_alarms.versions_graded(self._connection, self._config.name)
        for metric in self._project.metrics_of(self._config):
            name, id = metric.name, self._report.metric_ids[metric.name]
            if (rate := self._faults["error", id]).exceeds(_ERRORS):
                is_judge = isinstance(metric, Judge)
                mend = "Check `judge.model` and `judge.api_base`" if is_judge else "Mend the metric"
                yield self._problem(
                    "judge_failing" if is_judge else "metric_erroring",
                    metric=name,
                    cause=f"{_of_the_latest(rate)} verdicts are errors, which no rate counts",
                    quote=one_line(self._known.last_errors.get(name, ""), 300),
                    next_step=f"{mend}; then `evaltap backfill --metric {name} --since 7d` "
                    "replaces them.",
                )
            elif earlier := [v for v in versions if v.metric == name and v.id != id]:
                yield from self._of_an_edit(metric, earlier)

    def _of_an_edit(
        self, metric: Metric, earlier: list[stored_alarms.Version]
    ) -> Iterator[Problem]:
        watched = [v for v in earlier if v.baseline is not None]
        lost_its_baseline = (
            watched
            and self._known.drift[metric.name].baseline is None
            and self._now - watched[-1].watched_until < MEMORY_DAYS * DAY
        )
        if not lost_its_baseline and any(self._known.current[metric.name].counts().values()):
            return
        alarm = " The old version's alarm was still firing." * any(v.alarmed for v in watched[-1:])
        failure = None if metric.sampled else self._notes.get("metric_changed")
        yield self._problem(
            "metric_changed",
            metric=metric.name,
            cause="It was edited, and the new version has no "
            + (f"baseline, so drift would go unseen.{alarm}" if watched else "verdicts yet.")
            + (" Backfilling it failed" if failure else ""),
            quote=failure.message if failure else "",
            next_step=f"`evaltap backfill --metric {metric.name} --since 8d` gives it a past, if "
            "the source still has that; otherwise new traffic does.",
        )


def _of_judges(project: Project, connection: Connection, report: Report) -> Iterator[Problem]:
    for name, trouble in report.troubles.items():
        cause, step = {
            "paused": ("Its provider refuses it", "Check the model and its API key"),
            "failing": ("Its provider does not answer", "Check the provider and its rate limits"),
        }[trouble.state]
        step += "; the work is kept, and tried again."
        yield Problem("judge_failing", None, name, cause, step, one_line(trouble.reason, 300))
    if judge_spend.is_spent(connection, project.settings.judge, clock.now()):
        cause = (
            "Today's judge budget cannot pay for another call, so it grades nothing until 00:00 UTC"
        )
        step = "Raise the daily budget under `judge`, or lower the sample rate."
        for name, metric in project.metrics.items():
            if metric.sampled and project.sources_running(name):
                yield Problem("budget_spent", None, name, cause, step)
    else:
        yield from _of_starved_judges(project, connection, report)


def _of_starved_judges(
    project: Project, connection: Connection, report: Report
) -> Iterator[Problem]:
    now, lately = clock.now(), defaultdict[str, judge_spend.Spend](judge_spend.Spend)
    for hour in judge_spend.by_hour(connection, now - _STARVED_HOURS * HOUR, now).values():
        for name, spend in hour.items():
            lately[name].add(spend)
    for name, spend in lately.items():
        is_served = spend.verdicts or spend.cached or report.queued.get(name)
        if spend.shed and not is_served and name in project.metrics:
            cause = (
                f"For {_STARVED_HOURS} hours the budget has left room for none of its "
                f"{counted(spend.shed, 'sampled exchange')}, so its rate is of earlier traffic"
            )
            step = "Raise the daily budget under `judge`."
            yield Problem("judge_starved", None, name, cause, step)


def _of_the_latest(rate: FaultRate) -> str:
    return f"{rate.share:.0%} of its latest" if rate.share < 1 else "All of its latest"
