"""Send verdicts as OpenTelemetry's log event for an evaluation, in protobuf over HTTP."""

from collections import Counter

from google.protobuf.message import DecodeError
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import (
    ExportLogsServiceRequest,
    ExportLogsServiceResponse,
)
from opentelemetry.proto.common.v1.common_pb2 import AnyValue, InstrumentationScope, KeyValue
from opentelemetry.proto.logs.v1.logs_pb2 import (
    SEVERITY_NUMBER_INFO,
    LogRecord,
    ResourceLogs,
    ScopeLogs,
)
from opentelemetry.proto.resource.v1.resource_pb2 import Resource

from evaltap_service.base import clock
from evaltap_service.base.config.sinks import OtlpSink
from evaltap_service.project import Project
from evaltap_service.sinks.http_receiver import HttpReceiver
from evaltap_service.sinks.score_delivery import Receipt, TraceSink
from evaltap_service.sinks.scores import Score, as_otel_id

_PATH = "/v1/logs"
_EVENT = b"gen_ai.evaluation.result"
_EVENT_NAME_FIELD = bytes((12 << 3 | 2, len(_EVENT))) + _EVENT
"""A log record's `event_name` as it is sent, since opentelemetry-proto 1.30 lacks that field."""


class EventSink(TraceSink):
    def __init__(self, config: OtlpSink, project: Project) -> None:
        headers = config.headers | {"Content-Type": "application/x-protobuf"}
        self._receiver = HttpReceiver("OTLP", config.endpoint.removesuffix(_PATH), headers)

    def check(self) -> str:
        self._export([])
        return f"{self._receiver.name} takes logs"

    def write(self, scores: list[Score]) -> Receipt:
        events = [_event(score, id) for score in scores if (id := as_otel_id(score.trace_id, 16))]
        rejected = min(self._export(events), len(events)) if events else 0
        lost = {
            "the trace's id is not one of OpenTelemetry's": len(scores) - len(events),
            # The protocol forbids sending these again, and does not say which they are.
            f"{self._receiver.name} rejected the event": rejected,
        }
        return Receipt(len(events) - rejected, lost=+Counter(lost))

    def delete(self, score: Score) -> bool:
        return False

    def close(self) -> None:
        self._receiver.close()

    def _export(self, events: list[LogRecord]) -> int:
        """Returns how many the receiver rejected."""
        logs = ResourceLogs(
            resource=Resource(attributes=_attributes({"service.name": "evaltap"})),
            scope_logs=[ScopeLogs(scope=InstrumentationScope(name="evaltap"), log_records=events)],
        )
        request = ExportLogsServiceRequest(resource_logs=[logs])
        answer = self._receiver.ask("POST", _PATH, content=request.SerializeToString())
        try:
            response = ExportLogsServiceResponse.FromString(answer.content)
        except DecodeError:  # some receivers say in JSON that all is well
            return 0
        return response.partial_success.rejected_log_records


def _event(score: Score, trace_id: str) -> LogRecord:
    now = round(clock.now() * 1e9)
    attributes = {
        "gen_ai.evaluation.name": score.metric,
        "gen_ai.evaluation.score.value": score.value,
        "gen_ai.evaluation.score.label": score.outcome,
        "gen_ai.evaluation.explanation": score.reason or None,
        "evaltap.score.id": score.id,
        "evaltap.metric.version": score.version,
    }
    event = LogRecord(
        time_unix_nano=now,
        observed_time_unix_nano=now,
        severity_number=SEVERITY_NUMBER_INFO,
        trace_id=bytes.fromhex(trace_id),
        span_id=bytes.fromhex(as_otel_id(score.span_id, 8) or ""),
        attributes=_attributes(attributes),
    )
    event.MergeFromString(_EVENT_NAME_FIELD)
    return event


def _attributes(values: dict[str, str | float | None]) -> list[KeyValue]:
    def typed(value: str | float) -> AnyValue:
        return (
            AnyValue(string_value=value) if isinstance(value, str) else AnyValue(double_value=value)
        )

    return [KeyValue(key=key, value=typed(v)) for key, v in values.items() if v is not None]
