"""The options of the commands that run the golden set, and the choice of cases that they make."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Option

from evaltap.errors import EvaltapError, suggest
from evaltap.golden.cases import Case, read_golden_set
from evaltap_service.base.config.settings import EvalSettings
from evaltap_service.base.errors import Unavailable
from evaltap_service.project import Project
from evaltap_service.release.checked_cases import check_names
from evaltap_service.shell.terminal import note

Trials = Annotated[int | None, Option(min=1, metavar="N", help="How often to run each case.")]
CaseIds = Annotated[
    list[str] | None, Option("--case", metavar="ID", help="Only this case; repeatable.")
]
Categories = Annotated[
    list[str] | None, Option("--category", metavar="NAME", help="Only this category; repeatable.")
]
Split = Annotated[Literal["dev", "holdout"] | None, Option(help="Only this split.")]
AgentTarget = Annotated[
    str | None, Option(metavar="AGENT", help="In place of the config's `agent`.")
]
Concurrency = Annotated[int | None, Option(min=1, metavar="N", help="How many cases run at once.")]
Timeout = Annotated[
    float | None,
    Option(min=0, metavar="SECONDS", help="The seconds that the agent has for a case."),
]
Out = Annotated[Path | None, Option(metavar="FILE", help="Write the run to this file.")]
Record = Annotated[str | None, Option(metavar="URL", help="Send the run's scores to this service.")]


def eval_settings(project: Project, **flags: float | None) -> EvalSettings:
    given = {name: value for name, value in flags.items() if value is not None}
    return project.settings.eval.model_copy(update=given)


def selected(
    project: Project,
    ids: list[str] | None = None,
    categories: list[str] | None = None,
    split: str | None = None,
) -> list[Case]:
    golden = read_golden_set(project.golden)
    for warning in filter(None, [golden.warning, *check_names(project, golden.cases)]):
        note(warning)
    cases = {case.id: case for case in golden.cases}
    unknown = min(set(ids or ()) - cases.keys(), default=None)
    if unknown is not None:
        raise EvaltapError(f"there is no case `{unknown}`; {suggest(unknown, cases)}")
    chosen = [
        case
        for case in cases.values()
        if (not ids or case.id in ids)
        and (not categories or case.category in categories)
        and split in (None, case.split)
    ]
    if not cases:
        raise Unavailable(
            f"there are no cases in {project.golden}; write one, or promote a candidate"
        )
    if not chosen:
        raise Unavailable(f"none of the {len(cases):,} cases is in that selection")
    return chosen
