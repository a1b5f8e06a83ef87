"""The keys of a source of files."""

from typing import Literal

from evaltap_service.base.config.sources.common import CommonSource
from evaltap_service.base.config.times import Schedule


class FileSource(CommonSource):
    kind: Literal["file"]
    path: str
    """A file or a glob; `**` goes into folders."""
    every: Schedule = "10s"
    """A duration, or a cron line in UTC."""
