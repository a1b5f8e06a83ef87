"""Build the plan that tells workers which metrics to run, and which to sample."""

from collections.abc import Mapping, Sequence

from evaltap.definition import Metric
from evaltap.formats.options import ReadOptions
from evaltap_service.conversations.due_turns import Rules
from evaltap_service.workers.tasks import Plan


def turn_plan(
    namespace: str, options: ReadOptions, metrics: Sequence[Metric], rates: Mapping[str, float]
) -> Plan:
    """A sampled metric with no entry in `rates` is left out."""
    return Plan(
        namespace,
        # The reading options alone: a source's other keys may hold secrets.
        ReadOptions(**{name: getattr(options, name) for name in ReadOptions.model_fields}),
        run=tuple(metric.name for metric in metrics if not metric.sampled),
        sample={metric.name: rates[metric.name] for metric in metrics if metric.name in rates},
        of_conversations=frozenset(m.name for m in metrics if m.scope == "conversation"),
        rules=Rules(options.turns),
    )
