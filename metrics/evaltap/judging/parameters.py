"""Parameters that a judge can do without, and which of them each model has refused."""

import re
from typing import Any

from evaltap.judging.answer import SCHEMA
from evaltap.judging.prompt import Question

_VALUES = {
    "max_tokens": None,  # without it, the limit goes as `max_completion_tokens`
    "temperature": 0,
    "response_format": {
        "type": "json_schema",
        "json_schema": {"name": "verdict", "schema": SCHEMA, "strict": True},
    },
}
_NAMED_AS = {
    "max_tokens": re.compile("max_completion_tokens"),
    "temperature": re.compile("temperature", re.IGNORECASE),
    "response_format": re.compile(
        "response.?format|json.?schema|json.?mode|structured.?output|response.?schema",
        re.IGNORECASE,
    ),
}


class OptionalParameters:
    """An error that names one may be quoting the exchange, so it is only a suspicion.

    The parameter is left out for good once the same question has been answered without it.
    """

    def __init__(self) -> None:
        self._refused: set[str] = set()
        self._suspected: dict[int, set[str]] = {}

    def to_send(self, question: Question) -> dict[str, Any]:
        left_out = self._refused | self._suspected.pop(hash(question), set())
        return {name: value for name, value in _VALUES.items() if name not in left_out}

    def note_answer(self, sent: dict[str, Any]) -> None:
        self._refused = self._refused | (_VALUES.keys() - sent.keys())

    def note_refusal(self, question: Question, sent: dict[str, Any], error: str) -> bool:
        """Whether to ask again, without a parameter that the error names."""
        for name in sent:
            if _NAMED_AS[name].search(error):
                self._suspected[hash(question)] = _VALUES.keys() - sent.keys() | {name}
                return True
        return False
