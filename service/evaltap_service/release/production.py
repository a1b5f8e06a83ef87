"""Ask the running service which metrics it has and how they fare, and tell it of a run."""

import os
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import httpx
from prometheus_client.parser import text_string_to_metric_families

from evaltap.golden.gate_policy import GatePolicy
from evaltap.golden.runs import Run
from evaltap_service.base.errors import Unavailable
from evaltap_service.base.problems import KINDS, Problem
from evaltap_service.project import Project


@dataclass
class Production:
    versions: dict[str, str] = field(default_factory=dict)
    rates: dict[str, dict[str, float]] = field(default_factory=lambda: defaultdict(dict))
    """Over the last week, by metric and source."""
    problems: list[Problem] = field(default_factory=list)

    def mismatches(
        self, ours: Mapping[str, str], before: GatePolicy | None
    ) -> Iterator[tuple[str, bool]]:
        """Each with whether it is only this change that differs from the service."""
        for name in sorted(self.versions.keys() | ours.keys()):
            theirs, here = self.versions.get(name), ours.get(name)
            was = before.metrics[name].version if before and name in before.metrics else None
            if theirs != here:
                text = f"{name} is {theirs or 'missing'} in production and {here or 'missing'} here"
                yield text, before is not None and was != here


def read_production(url: str) -> Production:
    found = Production()
    try:
        families = list(text_string_to_metric_families(_request("GET", url, "/metrics").text))
    except ValueError:
        families = []
    for sample in (sample for family in families for sample in family.samples):
        if sample.name == "evaltap_metric_info":
            found.versions[sample.labels["metric"]] = sample.labels["version"]
        elif sample.name == "evaltap_pass_rate" and sample.labels["window"] == "7d":
            found.rates[sample.labels["metric"]][sample.labels["source"]] = sample.value
        elif sample.name == "evaltap_problem":
            source, metric = (sample.labels.get(name) or None for name in ("source", "metric"))
            kind = sample.labels["kind"]
            step = "The service's overview has the cause."
            found.problems.append(Problem(kind, source, metric, KINDS.get(kind, kind), step))
    if not found.versions:
        raise Unavailable("that address serves no series of evaltap's")
    return found


def record(project: Project, run: Run, url: str) -> None:
    """Only counts are sent, and no case."""
    project.config.require("server", "token")
    token = project.settings.server.token or os.environ.get("EVALTAP_TOKEN")
    scores = [
        {"name": name, "version": version, "passed": tally.passed, "failed": tally.failed}
        for name, version in run.metric_versions.items()
        for tally in [run.tally(name)]
    ]
    body = {"time": run.started_at.timestamp(), "git_commit": run.git_commit, "metrics": scores}
    _request(
        "POST",
        url,
        "/api/runs",
        json=body,
        headers={"Authorization": f"Bearer {token}"} if token else {},
    )


def _request(method: str, url: str, path: str, **options: Any) -> httpx.Response:
    try:
        response = httpx.request(
            method, url.rstrip("/").removesuffix("/metrics") + path, timeout=30, **options
        )
    except (httpx.HTTPError, httpx.InvalidURL) as error:
        raise Unavailable(f"the service cannot be reached: {error}") from None
    if not response.is_success:
        hint = "; set EVALTAP_TOKEN" if response.status_code == 401 else ""
        raise Unavailable(f"the service answered {response.status_code} for {path}{hint}")
    return response
