"""The keys that every kind of source has."""

import re
from typing import Annotated

from pydantic import AfterValidator, BeforeValidator, Field

from evaltap.formats.options import ReadOptions
from evaltap_service.base.config.times import Moment, Seconds

Strings = Annotated[list[str], BeforeValidator(lambda v: [v] if isinstance(v, str) else v)]


def _fit_for_a_label(name: str) -> str:
    if not re.fullmatch(r"[\w][\w .-]{0,62}", name):
        raise ValueError("use up to 63 letters, digits, dots, dashes and underscores")
    return name


Name = Annotated[str, AfterValidator(_fit_for_a_label)]


class CommonSource(ReadOptions):
    name: Name
    """Names the source in series and in the store. Under a new name it starts afresh."""
    renamed_from: str | None = None
    """The source's former name, whose history and position it takes over."""
    metrics: Strings | None = None
    """The metrics to run on it, and on the cases promoted from it; all by default."""
    agent: str | None = None
    """The agent that runs the cases promoted from it; by default the project's."""
    labels: Strings = Field(default_factory=list)
    """The labels to slice by, besides `model`, `agent_version` and `service_version`."""
    since: Moment | None = None
    """Where to start: a time, or a duration before the first sweep."""
    grace: Seconds = 10
    """How long a turn that looks whole waits for stragglers after its latest piece."""
    turn_timeout: Seconds = 300
    """How long a turn that is not whole waits, before it is graded as unfinished."""
    quiet_after: Seconds = 600
    """How long after its last exchange a conversation counts as over."""
    stale_after: Seconds | None = None
    """The silence that is a problem. By default, three hours that usually have traffic."""
    backfill_edits: bool = True
    """Read the recent past again when a check is new or has been edited, to give it a baseline."""
