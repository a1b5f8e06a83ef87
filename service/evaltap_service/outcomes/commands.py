"""`evaltap outcomes`: show how well each metric predicts ratings and other outcomes."""

import shlex
from contextlib import suppress
from typing import Annotated

from typer import Option

from evaltap_service.base.config.loading import load_config
from evaltap_service.base.config.times import epoch_of
from evaltap_service.base.errors import ReadOnlyStore
from evaltap_service.base.wording import counted, local_user, one_line, percent, when, with_interval
from evaltap_service.health.status import report_with_problems
from evaltap_service.outcomes import actions
from evaltap_service.outcomes.outcome_joiner import join_outcomes
from evaltap_service.outcomes.report import OutcomeReport, report_outcomes
from evaltap_service.outcomes.scores import NOT_A_RANDOM_SAMPLE
from evaltap_service.project import Project
from evaltap_service.shell.options import AsJson, ConfigPath, OneSource, Since
from evaltap_service.shell.terminal import note, show, show_json, show_problems, styled, table
from evaltap_service.transcripts.commands import Id, show_outcomes

_DAYS_SHOWN = 7


def outcomes(
    since: Since = None,
    source: OneSource = None,
    remove: Annotated[
        str | None,
        Option(metavar="NAME", help="Forget this outcome, but for what files still say."),
    ] = None,
    as_json: AsJson = False,
    config: ConfigPath = None,
) -> None:
    """Measure each metric against what came of conversations: ratings, refunds, escalations."""
    project = Project(load_config(config))
    store = project.open_store()
    if remove:
        actions.remove(project, store, remove)
        note(f"Removed {remove}.")
    with suppress(ReadOnlyStore):
        join_outcomes(project, store)
    found = report_outcomes(project, store, source, epoch_of(since) or 0)
    problems = report_with_problems(project, store)[1]
    if as_json:
        return show_json(found.as_json() | {"problems": [each.as_json() for each in problems]})
    show_problems(problems)
    for each in (each for each in found.readings if each.rejected):
        cause = one_line(each.last_rejection, 300)
        note(f"{each.name}: {counted(each.rejected, 'record')} rejected, as {cause}")
    for text in found.notes:
        note(text)
    for report in found.reports:
        _show(report)
    if found.reports:
        return show(NOT_A_RANDOM_SAMPLE)
    if any(each.kind == "outcome_unclear" for each in problems):
        return None
    if since:
        return show(
            "No conversation of that period has an outcome; leave out --since for all time."
        )
    step = "run `evaltap sweep`" if project.settings.outcomes else "add a source under `outcomes`"
    return show(f"There are no outcomes yet: {step}, or use `evaltap mark ID bad`.")


def _show(report: OutcomeReport) -> None:
    score = report.score
    rated = counted(score.rated, "conversation")
    rates = f"{score.bad:,} of {rated} went badly, {with_interval(score.bad_rate)}"
    show(
        styled(f"{score.name}: ", "bold"),
        rates if score.rated else "none is matched to a log yet",
        ".",
    )
    if score.unmatched:
        show(f"{score.unmatched:,} more name an id that no log has had, so far.")
    rows = table(
        "metric", "failed", "precision", "recall", "", right=("failed", "precision", "recall")
    )
    for name, each in score.metrics.items():
        figures = (
            f"{each.failed:,} of {each.graded:,}",
            *map(with_interval, (each.precision, each.recall)),
        )
        rows.add_row(
            styled(name),
            *figures,
            styled(each.worth, "green" if each.worth == "predicts" else "dim"),
        )
    if score.rated and score.metrics:
        show("\n", rows, "")
    if days := list(report.by_day.items())[-_DAYS_SHOWN:]:
        show(
            "Good, by day: ",
            ", ".join(f"{when(day)[:6]} {percent(t.pass_rate)}" for day, t in days),
        )
    for release in report.by_release:
        show(
            f"Good, where {release.label}={release.value}: {with_interval(release.good)} of {release.rated:,}"
        )
    if score.uncaught:
        command = f"evaltap conversations --outcome {shlex.quote(score.name)} --rated uncaught"
        show(
            styled(f"{score.uncaught:,} of the bad ones failed no metric.", "bold"),
            f" Read them: {command}",
        )
    show("")


def mark(
    id: Id,
    value: actions.Mark,
    comment: Annotated[
        str | None, Option(metavar="TEXT", help="Why. By default the earlier mark's stays.")
    ] = None,
    as_json: AsJson = False,
    config: ConfigPath = None,
) -> None:
    """Say how a conversation went. That is the outcome `review`, and `none` takes it back."""
    project = Project(load_config(config))
    found = actions.mark(project, project.open_store(), id, value, local_user(), comment)
    show_json(found.as_json()) if as_json else show_outcomes(found)
