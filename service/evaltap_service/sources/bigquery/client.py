"""Run capped and labelled jobs, add up what they are billed, and put their errors into words."""

import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from typing import NamedTuple

from google.api_core.exceptions import BadRequest, Forbidden, GoogleAPIError, NotFound
from google.auth.credentials import AnonymousCredentials
from google.auth.exceptions import GoogleAuthError
from google.cloud import bigquery
from google.cloud.bigquery.retry import DEFAULT_JOB_RETRY

from evaltap_service.base.config.sources import BigQuerySource
from evaltap_service.base.errors import SourceMissing, Unavailable
from evaltap_service.base.wording import size
from evaltap_service.sources.bigquery.sql import Queries, Query

REQUEST_SECONDS = 60
QUERY_SECONDS = 900
RETRY = bigquery.DEFAULT_RETRY.with_timeout(10)
_JOB_RETRY = DEFAULT_JOB_RETRY.with_timeout(10)
"""Left alone, the client waits out an outage for 40 minutes, in silence."""
_WAITING_RETRY = bigquery.DEFAULT_RETRY.with_timeout(2 * REQUEST_SECONDS)
"""A request for results is held open while the query runs, and may fail late."""


class TooLarge(Unavailable):
    """A query was over the cap or one of BigQuery's limits, and cost nothing. Half of it may do."""


class Refused(Unavailable):
    """BigQuery holds the query to be invalid or forbidden, so trying it again will not help."""


class Result(NamedTuple):
    rows: bigquery.table.RowIterator
    began: float
    ended: float
    """By BigQuery's clock. The query saw the table as it was at some moment between the two."""


class Client:
    def __init__(self, config: BigQuerySource) -> None:
        self._config = config
        self._billed = 0

    def queries(self) -> Queries:
        """For the table as it is now."""
        name, matched = self._config.table, []
        dataset, _, pattern = name.rpartition(".")
        with self.explaining_errors():
            if pattern.endswith("*"):
                listed = self.google.list_tables(
                    dataset, page_size=1000, retry=RETRY, timeout=REQUEST_SECONDS
                )
                matched = [each for each in listed if each.table_id.startswith(pattern[:-1])]
                if not matched:
                    raise NotFound("no table has such a name")  # type: ignore[no-untyped-call]
                # BigQuery gives a wildcard the schema of the table that was created last.
                newest = max(matched, key=lambda each: (each.created, each.table_id))
                name = f"{dataset}.{newest.table_id}"
            table = self.google.get_table(name, retry=RETRY, timeout=REQUEST_SECONDS)
        return Queries(self._config, table, [each.table_id for each in matched])

    def run(self, query: Query) -> Result:
        """The rows are fetched as they are used, which belongs inside `explaining_errors`."""
        with self.explaining_errors():
            # Inserted and then awaited, so that the job is known whatever becomes of a request.
            job = self.google.query(
                query.sql,
                self._job(query),
                retry=RETRY,
                timeout=REQUEST_SECONDS,
                job_retry=_JOB_RETRY,
            )
            try:
                rows = job.result(retry=_WAITING_RETRY, timeout=QUERY_SECONDS)
            except BaseException:
                with suppress(GoogleAPIError, OSError):
                    job.cancel(retry=RETRY, timeout=REQUEST_SECONDS)  # its answer says the cost
                raise
            finally:
                self._billed += job.total_bytes_billed or 0
        assert isinstance(rows, bigquery.table.RowIterator)
        return Result(rows, job.created.timestamp(), (job.ended or job.created).timestamp())

    def dry_run(self, query: Query) -> int:
        """The bytes that it would scan."""
        with self.explaining_errors():
            job = self.google.query(
                query.sql,
                self._job(query, dry_run=True),
                retry=RETRY,
                timeout=REQUEST_SECONDS,
                job_retry=None,
            )
        return job.total_bytes_processed or 0

    def take_billed(self) -> int:
        """The bytes billed since this was last called."""
        billed, self._billed = self._billed, 0
        return billed

    def close(self) -> None:
        if "google" in vars(self):
            self.google.close()  # type: ignore[no-untyped-call]

    @contextmanager
    def explaining_errors(self) -> Iterator[None]:
        try:
            yield
        except (GoogleAPIError, GoogleAuthError, OSError) as error:
            raise self._explained(error) from error

    @cached_property
    def google(self) -> bigquery.Client:
        config = self._config
        return bigquery.Client(
            project=config.billing_project or config.table.rsplit(".", 2)[0],
            location=config.location,
            credentials=AnonymousCredentials() if config.api_endpoint else None,  # type: ignore[no-untyped-call]
            client_options={"api_endpoint": config.api_endpoint},
        )

    def _job(self, query: Query, *, dry_run: bool = False) -> bigquery.QueryJobConfig:
        source = re.sub(r"[^a-z0-9_-]", "_", self._config.name.lower())
        return bigquery.QueryJobConfig(
            query_parameters=query.parameters,
            maximum_bytes_billed=self._config.maximum_bytes_billed,
            labels={"app": "evaltap", "evaltap_source": source},
            use_query_cache=False,  # a result must be as new as its job
            **({"dry_run": True} if dry_run else {"job_timeout_ms": 1000 * QUERY_SECONDS}),
        )

    def _explained(self, error: Exception) -> Unavailable:
        cause = getattr(error, "cause", None) or error
        said = re.sub(r"^\d+ (GET|POST) \S+ ", "", str(cause)).partition("\n\n")[0][:500]
        said = " ".join(said.split())
        subject = f"BigQuery, {self._config.table}"
        reasons = {e.get("reason") for e in getattr(cause, "errors", ()) if isinstance(e, dict)}
        if isinstance(error, NotFound):
            return SourceMissing(f"{subject}: {said}; check `table`")
        if "bytesBilledLimitExceeded" in reasons or "limit for bytes billed" in said:
            return TooLarge(f"{subject}: {self._over_the_cap(said)}")
        if reasons & {"resourcesExceeded", "responseTooLarge"}:
            return TooLarge(f"{subject}: {said}; a lower `sample_rate` makes the result smaller")
        may_pass = reasons & {"rateLimitExceeded", "jobRateLimitExceeded", "quotaExceeded"}
        if isinstance(error, BadRequest | Forbidden) and not may_pass:
            return Refused(f"{subject}: {said}")
        return Unavailable(f"{subject}: {said}")

    def _over_the_cap(self, said: str) -> str:
        needed = re.search(r"(\d+) or higher", said)
        least = f" to at least {needed[1]} ({size(int(needed[1]))})" if needed else ""
        return (
            "the next rows cannot be read within `maximum_bytes_billed` "
            f"({size(self._config.maximum_bytes_billed)}). Raise it{least}, and reading goes on "
            "from where it stopped; `evaltap validate` says what a month costs, and why"
        )
