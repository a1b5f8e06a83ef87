"""`evaltap canary`: say whether one release is worse than another on live traffic."""

import time
from typing import Annotated

from typer import Exit, Option

from evaltap.errors import EvaltapError
from evaltap_service.base.config.loading import load_config
from evaltap_service.base.config.times import seconds
from evaltap_service.base.wording import when
from evaltap_service.drift.canary import MARGIN, Canary, Question, ask
from evaltap_service.drift.releases import cost_rows, rate_cells
from evaltap_service.health.status import report_with_problems
from evaltap_service.project import Project
from evaltap_service.shell.options import FAILED, INCONCLUSIVE, AsJson, ConfigPath, OneSource
from evaltap_service.shell.terminal import progress, show, show_json, show_problems, styled, table

_ASKING_SECONDS = 5
_COLOURS = {"worse": "red", "no_worse": "green", "undecided": "yellow"}


def canary(
    label: Annotated[
        str, Option(metavar="NAME", help="The label that names an exchange's release.")
    ],
    baseline: Annotated[
        str, Option(metavar="VALUE", help="Its value for the release that is known to be good.")
    ],
    candidate: Annotated[str, Option(metavar="VALUE", help="Its value for the new one.")],
    margin: Annotated[
        float, Option(metavar="RATE", help="The drop in a pass rate that is no worse.")
    ] = MARGIN,
    wait: Annotated[
        str,
        Option(metavar="DURATION", help="Keep asking for up to this long, until it is decided."),
    ] = "0s",
    metric: Annotated[
        list[str] | None, Option("--metric", metavar="NAME", help="Only this metric; repeatable.")
    ] = None,
    source: OneSource = None,
    as_json: AsJson = False,
    config: ConfigPath = None,
) -> None:
    """Is the candidate worse on live traffic? Exit 1 if so, 0 if no worse, and 3 if undecided.

    The answer is valid however often it is asked. It reads the store, so `serve` or `sweep` must
    keep that up to date.
    """
    try:
        deadline = time.monotonic() + seconds(wait)
    except ValueError as error:
        raise EvaltapError(f"--wait: {error}") from None
    project = Project(load_config(config))
    store, question = (
        project.open_store(),
        Question(label, baseline, candidate, margin, source, tuple(metric or ())),
    )
    with progress() as report:
        while True:
            found = ask(project, store, question, report_with_problems(project, store)[1])
            if found.verdict != "undecided" or (left := deadline - time.monotonic()) <= 0:
                break
            report(found.describe())
            time.sleep(min(left, _ASKING_SECONDS))
    if as_json:
        show_json(found.as_json())
    else:
        show_problems(found.problems)
        _show(found)
    raise Exit({"no_worse": 0, "worse": FAILED, "undecided": INCONCLUSIVE}[found.verdict])


def _show(found: Canary) -> None:
    asked = found.question
    if found.period and not found.obstacle:
        columns = "baseline", "candidate", "difference"
        rows = table("metric", *columns, "95% interval", "verdict", right=columns)
        for name, each in found.rows.items():
            verdict = ": ".join(filter(None, (each.verdict.replace("_", " "), each.reason)))
            cells = map(styled, (name, *rate_cells(each.comparison)))
            rows.add_row(*cells, styled(verdict, _COLOURS[each.verdict]))
        for row in cost_rows(found):
            rows.add_row(*(styled(cell, "dim") for cell in row))
        old, new = found.conversations
        show(rows, "")
        show(
            f"From {old:,} conversations of {asked.baseline} and {new:,} of {asked.candidate}, "
            f"since {when(found.period[0])}."
        )
    if found.not_applied:
        show(f"Left out, as they applied to neither: {', '.join(found.not_applied)}.")
    show(styled(found.describe(), f"bold {_COLOURS[found.verdict]}"))
