"""Put verdicts on Phoenix's spans as annotations."""

from typing import Any
from urllib.parse import quote

import httpx

from evaltap.judging.definition import Judge
from evaltap_service.base import clock
from evaltap_service.base.config.sinks import PhoenixSink
from evaltap_service.base.errors import Unavailable
from evaltap_service.project import Project
from evaltap_service.sinks.http_receiver import HttpReceiver
from evaltap_service.sinks.score_delivery import Receipt, TraceSink
from evaltap_service.sinks.scores import Score, as_otel_id


class AnnotationSink(TraceSink):
    def __init__(self, config: PhoenixSink, project: Project) -> None:
        login = {"Authorization": f"Bearer {config.api_key}"} if config.api_key else {}
        self._receiver = HttpReceiver("Phoenix", config.endpoint, config.headers | login)
        self._config = config
        self._judges = {name for name, each in project.metrics.items() if isinstance(each, Judge)}

    def check(self) -> str:
        self._receiver.value_in(self._ask_project("GET", ""), "data")
        return f"{self._receiver.name}, project {self._config.project}"

    def write(self, scores: list[Score]) -> Receipt:
        receipt, to_send = Receipt(), [score for score in scores if score.span_id]
        receipt.lost["the log names a trace, but no span"] = len(scores) - len(to_send)
        self._delete_from_other_spans([score for score in to_send if score.may_replace])
        while to_send and (unknown := self._annotate(to_send)):
            for score in (score for score in to_send if _span_of(score) in unknown):
                if clock.now() < score.arrived_at + self._config.wait_for_span:
                    receipt.waiting.append(score)
                else:
                    receipt.lost[f"{self._receiver.name} never got the span"] += 1
            to_send = [score for score in to_send if _span_of(score) not in unknown]
        receipt.delivered = len(to_send)
        return receipt

    def delete(self, score: Score) -> bool:
        # `delete_all` only stands in for a range of time: the name and the identifier still hold.
        only = {"name": score.metric, "identifier": _identifier(score), "delete_all": True}
        self._ask_project("DELETE", "/span_annotations", params=only)
        return True

    def close(self) -> None:
        self._receiver.close()

    def _annotate(self, scores: list[Score]) -> set[str]:
        """Returns the spans that Phoenix lacks. If there are any, it has written nothing."""
        # Without `sync`, Phoenix says yes at once, and later drops what has no span.
        request = {"params": {"sync": True}, "json": {"data": list(map(self._annotation, scores))}}
        answer = self._receiver.ask("POST", "/v1/span_annotations", expecting=[404], **request)
        if answer.is_success:
            return set()
        named = answer.text.replace(",", " ").split()
        if unknown := set(map(_span_of, scores)).intersection(named):
            return unknown
        raise Unavailable(f"{self._receiver.name} takes no annotations; check the sink's address")

    def _delete_from_other_spans(self, scores: list[Score]) -> None:
        """A root span that comes late takes over the turn, and Phoenix replaces only within a span."""
        if not (by_identifier := {_identifier(score): score for score in scores}):
            return
        wanted = {"identifier": list(by_identifier), "limit": 2 * len(by_identifier)}
        answer = self._ask_project("GET", "/span_annotations", params=wanted)
        for each in self._receiver.value_in(answer, "data"):
            if each["span_id"] != _span_of(score := by_identifier[each["identifier"]]):
                self.delete(score)

    def _ask_project(self, method: str, path: str, **request: Any) -> httpx.Response:
        project = self._config.project
        path = f"/v1/projects/{quote(project, safe='')}{path}"
        answer = self._receiver.ask(method, path, expecting=[404], **request)
        if answer.status_code == 404:
            raise Unavailable(f"{self._receiver.name} has no project `{project}`")
        return answer

    def _annotation(self, score: Score) -> dict[str, Any]:
        return {
            "span_id": _span_of(score),
            "name": score.metric,
            "identifier": _identifier(score),
            "annotator_kind": "LLM" if score.metric in self._judges else "CODE",
            "result": {"label": score.outcome, "score": score.value, "explanation": score.reason},
            "metadata": {"version": score.version},
        }


def _identifier(score: Score) -> str:
    return f"evaltap-{score.id}"


def _span_of(score: Score) -> str:
    return as_otel_id(score.span_id, 8) or score.span_id or ""
