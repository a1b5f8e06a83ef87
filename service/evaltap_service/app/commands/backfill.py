"""`evaltap backfill`: grade a past range again, after showing what it will cost."""

import sys
from collections.abc import Iterator
from typing import Annotated

from typer import Option, confirm

from evaltap_service.app import one_off
from evaltap_service.app.commands.sweep import PATIENCE_SECONDS, Patience, conclude
from evaltap_service.base.config.loading import load_config
from evaltap_service.base.errors import Unavailable
from evaltap_service.base.wording import counted, dollars
from evaltap_service.ingest.backfill import Estimate, backfills
from evaltap_service.ingest.monitor import Monitor
from evaltap_service.project import Project
from evaltap_service.shell import terminal
from evaltap_service.shell.options import AsJson, ConfigPath, Sources
from evaltap_service.sources.records import unreadable


def backfill(
    since: Annotated[
        str, Option(metavar="TIME", help="From this time: a date, a time, or a duration back.")
    ],
    until: Annotated[
        str | None, Option(metavar="TIME", help="Up to this time; by default now.")
    ] = None,
    metric: Annotated[
        list[str] | None, Option("--metric", metavar="NAME", help="Only this metric; repeatable.")
    ] = None,
    source: Sources = None,
    estimate: Annotated[
        bool, Option("--estimate", help="Only print what the judges would cost.")
    ] = False,
    yes: Annotated[bool, Option("--yes", help="On a terminal, do not ask first.")] = False,
    patience: Patience = PATIENCE_SECONDS,
    as_json: AsJson = False,
    config: ConfigPath = None,
) -> None:
    """Grade a past range, without moving any source's live position.

    The verdicts of a metric's current version stand, but errors are graded again and a judge's
    sample is filled up to its rate. If it is interrupted, the same command carries on.
    """
    with Monitor(Project(load_config(config)), source) as monitor:
        jobs = backfills(monitor, metric, since, until)
        estimates = {name: job.estimate() for name, job in jobs.items()}
        for name, job in jobs.items():
            span = f"{job.since:%Y-%m-%d %H:%M} to {job.until:%Y-%m-%d %H:%M} UTC"
            terminal.note(f"{name}: {'resuming ' if job.resumed else ''}{span}")
            for line in _described(estimates[name]):
                terminal.note(f"  {line}")
        costly = any(each.dollars for each in estimates.values())
        if estimate or (costly and not yes and sys.stdin.isatty() and not confirm("Go on?")):
            for job in (job for job in jobs.values() if not job.resumed):
                job.forget()
            if as_json:
                terminal.show_json({"estimates": {name: vars(e) for name, e in estimates.items()}})
            return
        failures: list[Exception] = []
        with terminal.progress() as report:
            for name, job in jobs.items():
                swept = job.run(lambda so_far: report(so_far.describe("new or regraded")))
                terminal.note(f"{name}: {swept.describe('new or regraded')}")
                if swept.first_rejection:
                    terminal.note(f"{name}: rejected {swept.first_rejection}")
                if cause := unreadable(swept.problems):
                    failures.append(Unavailable(f"{name}: {cause}"))
            failures += one_off.finish(monitor, patience, report, terminal.note)
    conclude(monitor, failures, as_json)


def _described(estimate: Estimate) -> Iterator[str]:
    if not estimate.calls:
        yield "estimated judge cost: none, as no judge would be called"
    for name, calls in estimate.calls.items():
        cost = f", about {dollars(estimate.dollars[name])}" if name in estimate.dollars else ""
        yield f"estimated cost of {name}: up to {counted(calls, 'call')}{cost}"
