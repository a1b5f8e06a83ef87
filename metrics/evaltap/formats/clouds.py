"""What clouds log of model calls: Bedrock, Vertex AI's batches and Azure API Management."""

from collections.abc import Iterator
from typing import Any

from evaltap import jsontext
from evaltap.formats import bodies
from evaltap.formats.amounts import read_amount
from evaltap.formats.base import Format, PassedOver, Record, Transcript
from evaltap.formats.details import filled, first, read_error
from evaltap.formats.model_calls import model_call, without_conversation
from evaltap.formats.times import read_time

_IN_S3 = "Bedrock put a body over 100 kB in S3, which evaltap does not fetch"
_NO_TEXT = "Bedrock logged no text: switch on text delivery"
_APIM_COLUMNS = (
    *("BackendRequestBody", "BackendResponseBody", "RequestBody", "ResponseBody", "ResponseCode"),
    *("TimeGenerated", "CorrelationId", "TotalTime"),
)
# In lower case and without underscores, since each way out of Azure spells them differently.
_APIM_BODIES = (("backendrequestbody", "backendresponsebody"), ("requestbody", "responsebody"))
_APIM_LIMIT = "API Management logs at most 8,192 bytes of a body: log larger ones to an event hub"


def _read_bedrock(record: Record) -> Iterator[Transcript]:
    sent, received = (jsontext.parsed(record.get(side)) or {} for side in ("input", "output"))
    if "embed" in str(record.get("modelId")) or record.get("operation") == "CountTokens":
        raise without_conversation(None)
    if not (request := jsontext.parsed(sent.get("inputBodyJson"))):
        raise PassedOver(_IN_S3 if sent.get("inputBodyS3Path") else _NO_TEXT)
    response = jsontext.parsed(received.get("outputBodyJson"))
    if "messages" not in request:
        request, response = _completion(request, response)
    metrics = response.get("metrics") if isinstance(response, dict) else None
    details = filled(
        id=record.get("requestId"),
        timestamp=read_time(record.get("timestamp")),
        latency_seconds=metrics and read_amount("latencyMs", metrics.get("latencyMs"), per=1000),
        labels=filled(model=str(record.get("modelId") or "").rpartition("/")[2]),
        error=record.get("errorCode"),
        omitted=received.get("outputBodyS3Path") and _IN_S3,
    )
    yield model_call(
        request | {"labels": jsontext.parsed(record.get("requestMetadata"))}, response, details
    )


def _completion(request: Record, response: Any) -> tuple[Record, Record]:
    """`InvokeModel` on Titan, Llama, Mistral and Cohere, which take and give bare text."""
    if (prompt := first(request, "prompt", "inputText", "message")) is None:
        raise without_conversation(request)
    texts = []
    for chunk in response if isinstance(response, list) else [response or {}]:
        option = (first(chunk, "results", "outputs", "generations", "choices") or [chunk])[0]
        texts.append(first(option, "outputText", "generation", "completion", "text") or "")
    return {"messages": [{"role": "user", "content": prompt}]}, {"content": "".join(texts)}


def _read_vertex_batch(record: Record) -> Iterator[Transcript]:
    details = filled(
        id=first(record, "id", "key", "custom_id"),
        timestamp=read_time(record.get("processed_time")),
        error=read_error(jsontext.parsed(record.get("status"))),
    )
    yield model_call(jsontext.parsed(record["request"]), record.get("response"), details)


def _apim_fields(record: Record) -> Record:
    properties = jsontext.parsed(record.get("properties"))
    merged = record | (properties if isinstance(properties, dict) else {})
    return {name.lower().removesuffix("_s").replace("_", ""): v for name, v in merged.items()}


def _is_apim(record: Record) -> bool:
    return first(record, "category", "Category") == "GatewayLogs" or not record.keys().isdisjoint(
        ("BackendRequestBody", "backendrequestbody")
    )


def _read_apim(record: Record) -> Iterator[Transcript]:
    fields = _apim_fields(record)
    logged = next(((fields[a], fields.get(b)) for a, b in _APIM_BODIES if fields.get(a)), None)
    if logged is None and "completions" not in str(fields.get("url", "completions")):
        raise without_conversation(None)
    if logged is None:
        raise PassedOver("API Management logged no body: set the payload bytes in its diagnostics")
    request, response = map(jsontext.parsed, logged)
    if _is_cut_short(request):
        raise PassedOver(_APIM_LIMIT)
    is_embedding = "embeddings" in str(fields.get("url"))
    if is_embedding or not (isinstance(request, dict) and request.keys() & set(bodies.INPUT_KEYS)):
        raise without_conversation(request)
    status = read_amount("responseCode", fields.get("responsecode")) or 200
    details = filled(
        id=fields.get("correlationid"),
        timestamp=read_time(first(fields, "time", "timegenerated")),
        latency_seconds=read_amount(
            "durationMs", first(fields, "durationms", "totaltime"), per=1000
        ),
        error=status >= 400 and f"the gateway answered {status:.0f}",
        omitted=_is_cut_short(response) and _APIM_LIMIT,
    )
    yield model_call(request, None if details.keys() & {"error", "omitted"} else response, details)


def _is_cut_short(body: Any) -> bool:
    return isinstance(body, str) and (
        body.startswith("{") or (body.startswith("data:") and len(body.encode()) >= 8190)
    )


BEDROCK = Format(
    "bedrock",
    recognises=lambda record: record.get("schemaType") == "ModelInvocationLog",
    read=_read_bedrock,
    columns=(
        *("schemaType", "timestamp", "requestId", "operation", "modelId", "requestMetadata"),
        *("input", "output", "errorCode"),
    ),
)
VERTEX_BATCH = Format(
    "vertex_batch",
    recognises=lambda record: "processed_time" in record and "request" in record,
    read=_read_vertex_batch,
    columns=("processed_time", "request", "response", "status", "id", "key", "custom_id"),
)
APIM = Format(
    "apim",
    recognises=_is_apim,
    read=_read_apim,
    columns=(*_APIM_COLUMNS, "Url", "category", "properties", "time", "durationMs"),
)
