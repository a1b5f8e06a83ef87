"""`evaltap init`: write a new project, from the starter files or from a team's own log."""

import glob
import shlex
from datetime import timedelta
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from evaltap.errors import EvaltapError
from evaltap_service.app.demo.starter import workflow_for, write_project, write_starter
from evaltap_service.app.demo.traffic import RATINGS_HEADER, Traffic
from evaltap_service.app.onboarding.project_draft import draft_project
from evaltap_service.base import clock
from evaltap_service.shell.terminal import show


def init(
    folder: Annotated[Path, Argument(help="Where to put it.")] = Path(),
    more: Annotated[
        list[Path] | None, Argument(metavar="[FILE]...", help="With --from, more log files.")
    ] = None,
    logs: Annotated[
        list[str] | None,
        Option("--from", metavar="LOG", help="Your log: a file, a folder or a glob; repeatable."),
    ] = None,
    github: Annotated[
        bool, Option("--github", help="Also write a workflow that gates pull requests.")
    ] = False,
    hours: Annotated[
        int | None,
        Option(min=1, max=1000, metavar="N", help="Simulate so much traffic, not just one hour."),
    ] = None,
) -> None:
    """Write a project for your own log, or else an example with an agent, cases and a log.

    With --from, it works out how to read the log, and writes checks that suit it.
    Nothing is overwritten.
    """
    if logs and github:
        raise EvaltapError("--github gates an agent on cases, and a log has neither; leave it out")
    if logs and hours:
        raise EvaltapError("--hours is for the simulated log, and --from reads yours; leave it out")
    if logs:
        _from_logs(logs, [folder, *(more or ())])
    elif more:
        raise EvaltapError("name one folder; to start from logs, put --from before them")
    else:
        _example(folder, github, hours or 1)


def _from_logs(logs: list[str], arguments: list[Path]) -> None:
    # A shell expands `--from logs/*` into one option and several arguments.
    folders = [path for path in arguments if not _is_log(path)] or [Path()]
    if len(folders) > 1:
        raise EvaltapError("name one folder for the project, and each folder of logs with --from")
    folder = folders[0]
    draft = draft_project([*logs, *map(str, filter(_is_log, arguments))], folder)
    written = write_project(folder, draft.files())
    for line in (*draft.findings(), *(f"wrote {path}" for path in written)):
        show(line)
    show(
        "\nThe checks in metrics.py are a first draft, for you to edit. Next:\n"
        + (f"  cd {shlex.quote(str(folder))}\n" if folder != Path() else "")
        + "  evaltap sweep    grade the whole log\n"
        "  evaltap themes   see what failed\n"
        "  evaltap serve    keep grading, and show the pages"
    )


def _is_log(path: Path) -> bool:
    return not path.is_dir() and bool(path.exists() or path.suffix or glob.has_magic(str(path)))


def _example(folder: Path, github: bool, hours: int) -> None:
    now = clock.utcnow()
    traffic = Traffic(bad_release=now - timedelta(minutes=30))
    extra = {"logs/simulated.jsonl": "".join(traffic.between(now - timedelta(hours=hours), now))}
    extra["ratings/simulated.csv"] = RATINGS_HEADER + traffic.take_ratings()
    extra |= workflow_for(folder) if github else {}
    for path in write_starter(folder, extra):
        show(f"wrote {path}")
    show(
        "\nTry it as it is, then point `sources` in evaltap.yaml at your own logs:\n"
        + (f"  cd {folder}\n" if folder != Path() else "")
        + "  evaltap sweep                           grade the simulated log\n"
        "  evaltap themes                          see what failed\n"
        "  evaltap promote t1                      make a golden case of it\n"
        "  evaltap probe                           see that the cases catch broken agents\n"
        "  evaltap gate --accept                   run the agent, and keep that as the baseline\n"
        "  evaltap gate --agent agent.py:upgraded  see a worse agent rejected"
        + ("" if github else "\nWith --github, `init` also writes a GitHub Actions workflow.")
    )
