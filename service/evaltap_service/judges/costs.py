"""Price a judge's call: what to reserve before it, and what it came to."""

from evaltap.definition import Metric
from evaltap.exchange import Exchange
from evaltap.judging.definition import Judge
from evaltap.judging.pricing import most_tokens
from evaltap.verdict import Verdict
from evaltap_service.project import Project


class Costs:
    """In US dollars. Sampled code that is no judge has a flat price, since its calls are its own."""

    def __init__(self, project: Project) -> None:
        self._project = project
        self._highest: dict[str, float] = {}

    def at_most(self, metric: Metric, exchange: Exchange) -> float:
        if not isinstance(metric, Judge):
            return self._project.settings.judge.sampled_call_usd
        tokens = most_tokens(metric.function.question(exchange)), metric.model.most_output_tokens
        return max(
            self._highest.get(metric.name, 0.0), self._project.price_of(metric.model).of(*tokens)
        )

    def in_fact(self, metric: Metric, verdict: Verdict, reserved: float) -> float:
        call = verdict.call
        if not (isinstance(metric, Judge) and call and call.input_tokens is not None):
            return reserved
        cost = self._project.price_of(metric.model).of(call.input_tokens, call.output_tokens or 0)
        if cost > reserved:  # the provider ignores `max_tokens`, or counts more than was sent
            self._highest[metric.name] = cost
        return cost
