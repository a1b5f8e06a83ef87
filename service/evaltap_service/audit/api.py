"""The JSON API for audits. Without `metric`, a request is about every judge."""

from typing import Annotated, Any, Literal

from fastapi import APIRouter, Depends, Query, Request, Response
from pydantic import Field

from evaltap_service.audit import label_actions, lists
from evaltap_service.audit.judge_audit import PERIOD_DAYS, audits
from evaltap_service.audit.label_import import import_labels
from evaltap_service.audit.lists import Item
from evaltap_service.shell.site import Context
from evaltap_service.shell.strict_requests import StrictBody

api = APIRouter(prefix="/api/audit")

KEY = "^[0-9a-f]{32}$"
Days = Annotated[float, Query(ge=0, le=36500, description="Up to the newest judged exchange.")]
Format = Literal["json", "csv"]
_CSV_BODY = {"requestBody": {"content": {"text/csv": {"schema": {"type": "string"}}}}}


@api.get("")
def get_audit(context: Context, metric: str = "", days: Days = PERIOD_DAYS) -> dict[str, Any]:
    """What `evaltap audit --json` prints."""
    chosen = audits(context.project, context.store, metric, days)
    return {"judges": {audit.metric.name: audit.findings().as_json() for audit in chosen}}


@api.get("/sample")
def get_sample(
    context: Context,
    metric: str = "",
    count: Annotated[int, Query(ge=1, le=10_000, description="For each judge.")] = 20,
    days: Days = PERIOD_DAYS,
    second_opinion: Annotated[bool, Query(description="What only others have labelled.")] = False,
    who: Annotated[str, Query(description="Whose sample, or second opinion.")] = "",
    format: Format = "json",
) -> Any:
    """Random exchanges to label, with nobody's verdict."""
    by = (who or context.who) if second_opinion else ""
    chosen = audits(context.project, context.store, metric, days)
    items = [
        item for audit in chosen for item in lists.sample(audit, count, by, who or context.who)
    ]
    return _listed("sample", items, format)


@api.get("/labels")
def list_labels(context: Context, metric: str = "", format: Format = "json") -> Any:
    """Each labelled exchange, with every label that it was given."""
    chosen = audits(context.project, context.store, metric)
    items = [item for audit in chosen for item in lists.labelled(context.store, audit)]
    return _listed("labelled", items, format)


@api.get("/disagreements")
def list_disagreements(context: Context, metric: str = "", format: Format = "json") -> Any:
    """The exchanges on which someone differs from the judge, with the judge's reason."""
    chosen = audits(context.project, context.store, metric)
    items = [item for audit in chosen for item in lists.labelled(context.store, audit, True)]
    return _listed("disagreements", items, format)


class GivenLabel(StrictBody):
    metric: str = Field(min_length=1)
    key: str = Field(pattern=KEY)
    label: label_actions.Word
    version: str = Field("", description="The judge's, as the sample gave it.")
    who: str = Field("", max_length=100)
    second_opinion: bool = False


@api.post("/labels")
def give_label(context: Context, given: GivenLabel) -> dict[str, Any]:
    """Label an exchange from the sample. The answer has the judge's verdict."""
    (audit,) = audits(context.project, context.store, given.metric)
    person, key = given.who.strip() or context.who, bytes.fromhex(given.key)
    return label_actions.give(
        context.store, audit, key, given.label, person, given.version, given.second_opinion
    ).as_json()


@api.post("/labels/{id}/undo")
def undo_label(context: Context, id: int, whole_import: bool = False) -> dict[str, Any]:
    """Strike out a label, or all that were imported with it."""
    undone = label_actions.undo(context.store, id, context.who, whole_import)
    return {"undone": [label.as_json() for label in undone]}


async def _content(request: Request) -> bytes:
    return await request.body()


@api.post("/import", openapi_extra=_CSV_BODY)
def import_csv(
    context: Context,
    content: Annotated[bytes, Depends(_content)],
    metric: str = "",
    random: Annotated[bool, Query(description="The exchanges were drawn at random.")] = False,
) -> dict[str, Any]:
    """Labels from a CSV file with `exchange_id` and `label`: all of them, or none."""
    chosen = audits(context.project, context.store, metric)
    return import_labels(context.store, chosen, content, "the file", context.who, random).as_json()


def _listed(name: str, items: list[Item], format: Format) -> Any:
    if format == "json":
        return {name: [item.as_json() for item in items]}
    return Response(
        lists.sample_csv(items) if name == "sample" else lists.labels_csv(items),
        media_type="text/csv",
        headers={"Content-Disposition": f'attachment; filename="{name}.csv"'},
    )
