"""`evaltap init`: write a new project, from the starter files or from a team's own log."""

import glob
import shlex
from datetime import timedelta
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from evaltap.errors import EvaltapError
from evaltap_service.app.demo.starter import (
    install_skill,
    workflow_for,
    write_project,
    write_starter,
)
from evaltap_service.app.demo.traffic import RATINGS_HEADER, Traffic
from evaltap_service.app.onboarding.project_draft import draft_project
from evaltap_service.base import clock
from evaltap_service.shell.options import AsJson
from evaltap_service.shell.terminal import show, show_json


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
    skill: Annotated[
        bool, Option("--skill", help="Install the skill for coding agents; alone, only that.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Write a project for your own log, or else an example with an agent, cases and a log.

    With --from, it works out how to read the log, and writes checks that suit it.
    Nothing is overwritten.
    """
    if logs and github:
        raise EvaltapError("--github gates an agent on cases, and a log has neither; leave it out")
    if logs and hours:
        raise EvaltapError("--hours is for the simulated log, and --from reads yours; leave it out")
    if more and not logs:
        raise EvaltapError("name one folder; to start from logs, put --from before them")
    if logs:
        folder, written, said = _from_logs(logs, [folder, *(more or ())])
    elif skill and not (github or hours):
        written, said = [], []
    else:
        written, said = _example(folder, github, hours or 1)
    if skill:
        written.append(install_skill(folder))
        said.append(f"wrote {written[-1]}")
    show_json({"written": list(map(str, written))}) if as_json else show("\n".join(said))


def _from_logs(logs: list[str], arguments: list[Path]) -> tuple[Path, list[Path], list[str]]:
    # A shell expands `--from logs/*` into one option and several arguments.
    folders = [path for path in arguments if not _is_log(path)] or [Path()]
    if len(folders) > 1:
        raise EvaltapError("name one folder for the project, and each folder of logs with --from")
    folder = folders[0]
    draft = draft_project([*logs, *map(str, filter(_is_log, arguments))], folder)
    written = write_project(folder, draft.files())
    steps = (
        "\nThe checks in metrics.py are a first draft, for you to edit. Next:\n"
        + (f"  cd {shlex.quote(str(folder))}\n" if folder != Path() else "")
        + "  evaltap sweep    grade the whole log\n"
        "  evaltap themes   see what failed\n"
        "  evaltap serve    keep grading, and show the pages"
    )
    return folder, written, [*draft.findings(), *(f"wrote {path}" for path in written), steps]


def _is_log(path: Path) -> bool:
    return not path.is_dir() and bool(path.exists() or path.suffix or glob.has_magic(str(path)))


def _example(folder: Path, github: bool, hours: int) -> tuple[list[Path], list[str]]:
    now = clock.utcnow()
    traffic = Traffic(bad_release=now - timedelta(minutes=30))
    extra = {"logs/simulated.jsonl": "".join(traffic.between(now - timedelta(hours=hours), now))}
    extra["ratings/simulated.csv"] = RATINGS_HEADER + traffic.take_ratings()
    extra |= workflow_for(folder) if github else {}
    written = write_starter(folder, extra)
    steps = (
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
    return written, [*(f"wrote {path}" for path in written), steps]
