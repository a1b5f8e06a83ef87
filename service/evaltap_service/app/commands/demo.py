"""`evaltap demo`: serve a starter project with simulated traffic."""

import sys
import tempfile
import threading
import time
from collections.abc import Callable
from contextlib import closing, suppress
from datetime import datetime
from importlib import resources
from pathlib import Path
from typing import Annotated

from typer import Option

from evaltap import yamltext
from evaltap.errors import EvaltapError
from evaltap_service.app import server
from evaltap_service.app.chores import tend_screens
from evaltap_service.app.demo.starter import write_starter
from evaltap_service.app.demo.traffic import BAD_RELEASE_HOURS, RATINGS_HEADER, Traffic, demo_times
from evaltap_service.base import clock
from evaltap_service.base.config.loading import load_config
from evaltap_service.base.git import git
from evaltap_service.base.wording import percent
from evaltap_service.discovery.actions import discover
from evaltap_service.drift.alarms import Drift
from evaltap_service.health.status import current_report
from evaltap_service.ingest.monitor import Monitor
from evaltap_service.judges.queue_runner import JudgeRunner
from evaltap_service.outcomes.upkeep import OutcomeUpkeep
from evaltap_service.project import Project
from evaltap_service.record.rates import WINDOWS
from evaltap_service.shell import terminal
from evaltap_service.shell.options import DEFAULT_HOST, DEFAULT_PORT, AsJson, Host, Port
from evaltap_service.shell.terminal import show, styled, table
from evaltap_service.triage.actions import Triage
from evaltap_service.triage.themes.assignment import group_failures

DAYS = 9
JUDGE_SAMPLE_RATE = 0.005
_LOG, _RATINGS = "logs/simulated.jsonl", "ratings/simulated.csv"
_STAND_IN = "stand_in_judge.py"


def demo(
    model: Annotated[
        str | None,
        Option(metavar="NAME", help="Also run judges with this model, on one exchange in 200."),
    ] = None,
    api_base: Annotated[
        str | None, Option(metavar="URL", help="The address of that model's server.")
    ] = None,
    host: Host = DEFAULT_HOST,
    port: Port = DEFAULT_PORT,
    as_json: AsJson = False,
) -> None:
    """Simulate some days of a support agent with a bad release, grade them, and keep serving."""
    listener = server.listen(host, port)
    if as_json:
        terminal.keep_stdout_for_json()
    now = clock.utcnow()
    start, bad_release = demo_times(now, DAYS)
    traffic = Traffic(bad_release)
    show(
        f"This traffic is simulated: {DAYS} days of a support agent that must make an offer "
        "before it cancels a plan.\n"
        f"A release {BAD_RELEASE_HOURS} hours ago, which has a fifth of the traffic, forgets. "
        "The grading is evaltap's real pipeline.\n"
    )
    with tempfile.TemporaryDirectory(prefix="evaltap-demo-") as scratch:
        folder = Path(scratch)
        lines = list(traffic.between(start, now))
        write_starter(folder, {_LOG: "", _RATINGS: RATINGS_HEADER + traffic.take_ratings()})
        _add_judges(folder, model, api_base)
        _commit(folder)
        monitor = Monitor(Project(load_config(folder)))
        service = server.Service(monitor, listener)
        with terminal.progress() as report:
            _grade_the_past(monitor, folder / _LOG, lines, report, with_the_judge=not model)
            report("joining ratings")
            with closing(OutcomeUpkeep(monitor)) as outcomes:
                for reader in outcomes.readers:
                    reader.read()
                outcomes.join()
                outcomes.reread()
        Drift(monitor.project, monitor.store).update()
        _show_scores(monitor)
        group_failures(monitor.project, monitor.store)
        with (
            closing(Triage(monitor.project, monitor.store)) as triage,
            terminal.progress() as report,
        ):
            discover(monitor.project, monitor.store, triage.drafts, progress=report)
        judges = (
            f"Judges are now asking {model}" if model else "With no --model, code plays a judge"
        )
        show(
            f"\n{judges}. Simulated traffic keeps coming.\n\n",
            styled(f"Open {server.address_of(listener)}", "bold"),
            " and follow the alarm: See why, Compare with 1.4, a conversation, Promote.\n"
            "Outcomes has what went badly and failed no metric, and Discover a metric for it.\n"
            "Prometheus would scrape /metrics there. To run the new case, in another terminal:\n"
            f"  export EVALTAP_CONFIG={folder} PATH={Path(sys.executable).parent}:$PATH\n"
            "  evaltap eval\n"
            "Ctrl-C here removes the demo's project.",
        )
        if as_json:
            terminal.show_json(
                {"url": server.address_of(listener), "project": scratch}, indent=None
            )
        threading.Thread(target=_keep_logging, args=(traffic, folder, now), daemon=True).start()
        service.run()


def _commit(folder: Path) -> None:
    """So that an accepted metric has a branch to go to. All else works without git."""
    (folder / ".gitignore").write_text("logs/\nratings/\n__pycache__/\n")
    identity = "-c", "user.name=evaltap", "-c", "user.email=evaltap@localhost"
    with suppress(EvaltapError):
        git(folder, "init", "--initial-branch=main")
        git(folder, "add", "--all")
        git(folder, *identity, "commit", "--no-gpg-sign", "--no-verify", "--message=Start the demo")


def _add_judges(folder: Path, model: str | None, api_base: str | None) -> None:
    judge = {"model": model, "api_base": api_base, "sample_rate": JUDGE_SAMPLE_RATE}
    if not model:
        stand_in = resources.files("evaltap_service.app.demo").joinpath(_STAND_IN)
        (folder / _STAND_IN).write_bytes(stand_in.read_bytes())
    path = folder / "evaltap.yaml"
    settings = yamltext.Document(path).data | {
        "metrics": ["metrics.py", "judges.py" if model else _STAND_IN],
        "judge": judge if model else {"sampled_call_usd": 0},
    }
    path.write_text(yamltext.dumps(settings), encoding="utf-8")


def _grade_the_past(
    monitor: Monitor,
    log: Path,
    lines: list[str],
    report: Callable[[str], None],
    *,
    with_the_judge: bool,
) -> None:
    """In thirds: a screen is learnt from the first, earns its share on the second, and steers the last."""
    third = len(lines) // 3 + 1
    with closing(JudgeRunner(monitor.project, monitor.store)) as judges:
        for start in range(0, len(lines), third):
            with log.open("a", encoding="utf-8") as file:
                file.writelines(lines[start : start + third])
            report(f"{start:,} of {len(lines):,} exchanges graded")
            monitor.sweep(monitor.configs[0], once=True)
            if with_the_judge:
                judges.drain(patience=60)
                tend_screens(monitor.project, monitor.store)


def _show_scores(monitor: Monitor) -> None:
    (source,) = current_report(monitor.project, monitor.store).sources.values()
    windows = [f"last {window}" for window in reversed(WINDOWS)]
    rows = table("pass rate", *windows, "", right=tuple(windows))
    for name, metric in monitor.project.metrics.items():
        if metric.sampled:
            continue
        tallies = [source.windows.get((name, window)) for window in reversed(WINDOWS)]
        rates = [percent(t.pass_rate) if t and t.pass_rate is not None else "-" for t in tallies]
        news = ["drift alarm"] * source.drift[name].alarmed
        news += ["below its floor"] * source.is_below_floor(metric)
        rows.add_row(name, *rates, styled(", ".join(news), "red"))
    show(rows)
    show(
        f"\n{source.counts['exchanges']:,} exchanges graded; "
        f"{source.open_candidates:,} failed and are candidates for the golden set."
    )
    for name, screen in source.screens.items():
        show(f"The judge {name} grades a sample. {screen.describe()}")


def _keep_logging(traffic: Traffic, folder: Path, start: datetime) -> None:
    with (
        (folder / "logs/live.jsonl").open("a", encoding="utf-8", buffering=1) as log,
        (folder / _RATINGS).open("a", encoding="utf-8", buffering=1) as ratings,
    ):
        while True:
            time.sleep(10)
            end = clock.utcnow()
            log.writelines(traffic.between(start, end))
            ratings.write(traffic.take_ratings())
            start = end
