"""Pick the exchanges that judges grade, by a hash of what names them.

A rerun picks the same ones, a smaller sample lies inside a larger one, and all judges share
theirs as far as their rates allow, which keeps the least text.
"""

from evaltap.exchange import Exchange
from evaltap.hashing import unit_hash
from evaltap_service.conversations.keys import plain_key
from evaltap_service.model.tasks import Plan, Sample


def draw(metric: str, x: Exchange, key: bytes, plan: Plan, failed_a_check: bool) -> Sample | None:
    # Many exchanges may have one id, but only one of them has the id's plain key.
    name = x.id if key in (b"", plain_key(plan.namespace, x.id)) else key.hex()
    rate, ticket = plan.sample[metric], unit_hash("judge sample", name)
    flagged = failed_a_check or x.error or (x.feedback or 0) < 0
    factors = [plan.oversample_flagged if flagged else 1]
    factors += (by.get(x.labels.get(name, ""), 1) for name, by in plan.oversample_labels.items())
    probability = min(1.0, rate * max(factors))
    if ticket >= probability:
        return None
    return Sample(metric, probability, ticket / probability, ticket / rate)
