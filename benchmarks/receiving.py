"""Spans that `serve` receives and grades, beside the same spans that it finds in a file.

Run it from the project's root: PYTHONPATH=tests python -m benchmarks.receiving [TURNS]
"""

import json
import shutil
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import httpx

from benchmarks import logs
from benchmarks.workload import METRICS, workload
from support.processes import eventually
from support.team import Team

SPANS_A_REQUEST, SENDERS = 512, 2
"""The first is the default of OpenTelemetry's SDKs."""


def seconds_to_grade(team: Team, kind: str, bodies: list[bytes], turns: int) -> float:
    shutil.rmtree(team.folder / ".evaltap", ignore_errors=True)
    where = {"path": "spans/*.jsonl"} if kind == "file" else {}
    team.configure({"name": "spans", "kind": kind, "every": "1s", "grace": 0, **where}, workers=2)
    staged = team.write("spans/staged", b"\n".join([*bodies, b""]))
    with team.serving() as served, httpx.Client(trust_env=False, timeout=120) as client:

        def send(body: bytes) -> None:
            headers = {"content-type": "application/json"}
            client.post(f"{served.url}/v1/traces", content=body, headers=headers).raise_for_status()

        began = time.perf_counter()
        if kind == "file":
            staged.rename(staged.with_suffix(".jsonl"))
        else:
            with ThreadPoolExecutor(SENDERS) as senders:
                list(senders.map(send, bodies))
        eventually(lambda: team.sql("SELECT count(*) FROM exchanges")[0][0] >= turns, 900)
        return time.perf_counter() - began


if __name__ == "__main__":
    count = int(sys.argv[1]) if sys.argv[1:] else 20_000
    with workload(count) as work, work.log.open() as log:
        exports = (export for line in log for export in logs.otlp_spans(json.loads(line)))
        spans = [
            span for each in exports for span in each["resourceSpans"][0]["scopeSpans"][0]["spans"]
        ]
        requests = [
            json.dumps(
                {"resourceSpans": [{"scopeSpans": [{"spans": spans[at : at + SPANS_A_REQUEST]}]}]}
            ).encode()
            for at in range(0, len(spans), SPANS_A_REQUEST)
        ]
        ours = Team(work.folder)
        ours.processes = True
        ours.write("metrics.py", METRICS)
        from_a_file, received = (
            seconds_to_grade(ours, kind, requests, count) for kind in ("file", "otlp")
        )
    print(f"{count:,} turns in {len(spans):,} spans of {sum(map(len, requests)) / 1e6:.0f} MB")
    print(
        f"a file: {from_a_file:.1f} s; received: {received:.1f} s, {from_a_file / received:.0%} of the rate"
    )
