"""Put verdicts on Langfuse's traces as scores. It takes a score before it has the trace."""

import re
from base64 import b64encode
from collections import Counter
from typing import Any

from evaltap.formats.traces.langfuse import OUR_SCORES
from evaltap_service.base.config.sinks import LangfuseSink
from evaltap_service.project import Project
from evaltap_service.sinks.http_receiver import HttpReceiver
from evaltap_service.sinks.score_delivery import Receipt, Refused, TraceSink
from evaltap_service.sinks.scores import Score

_SCORES = "/api/public/scores"
_ENVIRONMENT = re.compile(r"(?!langfuse)[a-z0-9_-]{1,40}")
"""Langfuse refuses a score that names any other."""


class ScoreSink(TraceSink):
    def __init__(self, config: LangfuseSink, project: Project) -> None:
        login = b64encode(f"{config.public_key}:{config.secret_key}".encode()).decode()
        headers = config.headers | {"Authorization": f"Basic {login}"}
        self._receiver = HttpReceiver("Langfuse", config.endpoint, headers)

    def check(self) -> str:
        projects = self._receiver.value_in(
            self._receiver.ask("GET", "/api/public/projects"), "data"
        )
        return f"{self._receiver.name}, project {', '.join(each['name'] for each in projects)}"

    def write(self, scores: list[Score]) -> Receipt:
        bodies = list(map(_body, scores))
        try:
            answer = self._receiver.ask("POST", _SCORES, json=bodies)
        except Refused:
            if len(bodies) > 1:
                raise
            # Langfuse 3 takes one score at a time, and not in a list.
            answer = self._receiver.ask("POST", _SCORES, json=bodies[0])
        if answer.status_code != 207:
            return Receipt(len(scores))
        # It does not say which scores it rejected, and asks that the list not be sent again.
        rejected = self._receiver.value_in(answer, "rejected")
        lost = Counter({f"{self._receiver.name} rejected the score": rejected})
        return Receipt(len(scores) - rejected, lost=lost)

    def delete(self, score: Score) -> bool:
        self._receiver.ask("DELETE", f"{_SCORES}/{OUR_SCORES}{score.id}", expecting=[404])
        return True

    def close(self) -> None:
        self._receiver.close()


def _body(score: Score) -> dict[str, Any]:
    body = {
        # A score replaces one that has the same id, name and timestamp.
        "id": OUR_SCORES + score.id,
        "name": score.metric,
        "timestamp": score.timestamp,
        "traceId": score.trace_id,
        "observationId": score.span_id,
        "dataType": "NUMERIC",
        "value": score.value,
        # Empty rather than absent, so that the reason for a replaced verdict does not stay.
        "comment": score.reason or "",
        "metadata": {"outcome": score.outcome, "version": score.version},
        "environment": score.environment
        if _ENVIRONMENT.fullmatch(score.environment or "")
        else None,
    }
    return {name: value for name, value in body.items() if value is not None}
