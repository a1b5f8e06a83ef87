"""The keys of a BigQuery source."""

import re
from typing import Annotated, Literal

from pydantic import AfterValidator, Field

from evaltap_service.base.config.sources.common import CommonSource
from evaltap_service.base.config.times import Schedule, Seconds


def _three_names(table: str) -> str:
    if "${" not in table and not re.fullmatch(r"([\w.-]+:)?[\w-]+\.\w+\.([\w -]+\*?|\*)", table):
        raise ValueError(f"write it as project.dataset.table, not `{table}`")
    return table


TableName = Annotated[str, AfterValidator(_three_names)]


class BigQuerySource(CommonSource):
    kind: Literal["bigquery"]
    table: TableName
    """`project.dataset.table`, a view, or a wildcard such as `project.dataset.events_*`."""
    use_appends: bool = True
    """Read only new rows, with `APPENDS`, where BigQuery allows it. Otherwise it is scanned."""
    time_column: str | None = None
    """Dates the rows. By default `fields.timestamp`, or else the partitioning column."""
    look_back: Seconds = 3600
    """How far behind the newest row a scan still reads a late one. Later ones count as lost."""
    billing_project: str | None = None
    """The project that runs the queries; by default the table's."""
    location: str | None = None
    """The dataset's region, where BigQuery cannot tell it."""
    maximum_bytes_billed: int = Field(default=10 * 2**30, gt=0)
    """BigQuery refuses a query that would cost more."""
    sample_rate: float = Field(default=1, gt=0, le=1)
    """The share of conversations to read. It enters the weights."""
    api_endpoint: str | None = None
    """For an emulator. With it, no credentials are looked for or sent."""
    every: Schedule = "5m"
    """A duration, or a cron line in UTC."""
