"""`evaltap erase`: remove one conversation's text from the store."""

from dataclasses import asdict
from typing import Annotated

from typer import Argument, Option

from evaltap_service.base.config.loading import load_config
from evaltap_service.base.wording import counted, local_user
from evaltap_service.project import Project
from evaltap_service.retention import erasure
from evaltap_service.shell.options import AsJson, ConfigPath
from evaltap_service.shell.terminal import note, show, show_json


def erase(
    conversation: Annotated[str, Argument(help="Its id, or that of one of its exchanges.")],
    source: Annotated[
        str | None, Option(metavar="NAME", help="Needed where more than one source has the id.")
    ] = None,
    as_json: AsJson = False,
    config: ConfigPath = None,
) -> None:
    """Remove one conversation's text from the store, for good. Its verdicts still count in the rates."""
    project = Project(load_config(config))
    erased = erasure.erase(project, project.open_store(), conversation, local_user(), source)
    show_json(asdict(erased)) if as_json else show(
        f"Erased {counted(erased.exchanges, 'stored exchange')}."
    )
    if erased.doubtful:
        note(
            f"{counted(erased.doubtful, 'later exchange')} with no conversation id began with the "
            "same words, as several customers' may, and stayed. To erase the rest of the "
            "conversation, give the id of a later exchange of it."
        )
    if erased.needs_backfill:
        note(
            "An earlier release stored exchanges of this source under no conversation. Run "
            "`evaltap backfill --since 30d` over them once, which erases any that prove to be of this one."
        )
    if erased.cases:
        note(f"These cases came from it, and are yours to remove: {', '.join(erased.cases)}")
