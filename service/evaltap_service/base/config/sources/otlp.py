"""The keys of a source that receives OTLP over HTTP."""

from typing import Literal

from evaltap_service.base.config.sources.common import CommonSource
from evaltap_service.base.config.times import Schedule


class OtlpSource(CommonSource):
    kind: Literal["otlp"]
    every: Schedule = "10s"
    """How often what has been received is graded: a duration, or a cron line in UTC."""
