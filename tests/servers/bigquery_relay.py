"""A relay that adds to the emulator what BigQuery documents: APPENDS, ingestion time and billing.

Each table has a hidden column that says when a row was written, by the service's clock.
"""

import json
import math
import re
import uuid
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx
from google.cloud import bigquery

from evaltap_service.base import clock
from evaltap_service.base.clock import DAY, HOUR
from servers.bigquery_emulator import PROJECT
from servers.scripted_model import in_background

MIB, GIB = 2**20, 2**30
COLUMNS = {"id": "STRING", "timestamp": "TIMESTAMP", "prompt": "STRING", "reply": "STRING"}
_ARRIVED = "hidden_arrival"
_APPENDS = re.compile(r"APPENDS\(TABLE (`[^`]+`), @start_time, (@end_time|NULL)\)")


@dataclass
class _Table:
    partitioned_on: str | None
    unit: str
    created: float = field(default_factory=clock.now)
    described: dict = field(default_factory=dict)
    rows: list = field(default_factory=list)
    """When each is dated, and when it arrived."""


@dataclass
class Job:
    sql: str
    billed: int
    time: float


class _Refusal(Exception):
    """Its arguments are the HTTP status, BigQuery's reason, and the message."""


class BilledWarehouse(ThreadingHTTPServer):
    daemon_threads = True

    def __init__(self, warehouse):
        super().__init__(("127.0.0.1", 0), _Handler)
        self._warehouse = warehouse
        self._http = httpx.Client(base_url=warehouse.endpoint, trust_env=False, timeout=60)
        self.tables, self.jobs = {}, {}
        self.row_bytes = 1000
        """What a row's text weighs. Its time weighs a thousandth of that."""
        self.has_row_policy = False
        self.clock_ahead = 0
        self.troubles, self.cancelled = [], []
        """Refusals for the next requests for results; and the ids of jobs that were cancelled."""

    def server_close(self):
        super().server_close()
        self._http.close()

    def table(self, partitioned_on="timestamp", unit="DAY", name=None):
        """It may be partitioned on `_PARTITIONTIME`, or on None."""
        name = name or f"{PROJECT}.logs.t_{uuid.uuid4().hex[:8]}"
        schema = [bigquery.SchemaField(*c) for c in (COLUMNS | {_ARRIVED: "TIMESTAMP"}).items()]
        self._warehouse.client.create_table(bigquery.Table(name, schema))
        self.tables[name] = table = _Table(partitioned_on, unit)
        if partitioned_on:
            column = {} if partitioned_on == "_PARTITIONTIME" else {"field": partitioned_on}
            table.described["timePartitioning"] = {"type": unit, **column}
        return name

    def made_again(self, name):
        self._warehouse.client.delete_table(name)
        return self.table(name=name)

    def insert(self, table, rows, on_time=False):
        """They arrive now, or else each at its own time."""
        now = datetime.fromtimestamp(self._now(), UTC).isoformat()
        rows = [row | {_ARRIVED: row["timestamp"] if on_time else now} for row in rows]
        self._warehouse.insert(table, rows)
        self.tables[table].rows += [(_epoch(r["timestamp"]), _epoch(r[_ARRIVED])) for r in rows]

    def source(self, table, **more):
        endpoint = f"http://127.0.0.1:{self.server_address[1]}"
        return self._warehouse.source(table, api_endpoint=endpoint, **more)

    @property
    def billed(self):
        return sum(job.billed for job in self.jobs.values())

    def answer(self, method, path, body):
        route = path.partition("?")[0].split("/")[5:]
        if route[-1] == "cancel":
            self.cancelled.append(route[1])
            return 200, {"job": self._as_billed(self._http.get(path.replace("/cancel", "")).json())}
        if method == "POST":
            return self._query(path, body)
        if route[0] == "queries" and self.troubles:
            raise _Refusal(*self.troubles.pop())
        response = self._http.get(path)
        answer = response.json()
        if response.is_success and route[0] == "jobs":
            answer = self._as_billed(answer)
        elif response.is_success and len(route) == 4:
            table = self.tables[f"{PROJECT}.{route[1]}.{route[3]}"]
            answer["schema"]["fields"].pop()
            answer |= table.described | {"creationTime": int(table.created * 1000)}
        return response.status_code, answer

    def _as_billed(self, answer):
        job = self.jobs[answer["jobReference"]["jobId"]]
        times = dict.fromkeys(("creationTime", "startTime", "endTime"), int(job.time * 1000))
        return answer | {"statistics": times | {"query": {"totalBytesBilled": str(job.billed)}}}

    def _query(self, path, body):
        is_dry, query = body["configuration"].get("dryRun"), body["configuration"]["query"]
        sql, now = query["query"], self._now()
        given = {p["name"]: p["parameterValue"]["value"] for p in query["queryParameters"]}
        name = re.search(r"(?:FROM|TABLE) `([^`]+)`", sql)[1]
        rows = self._appended(name, given) if "APPENDS" in sql else self._scanned(name, given)
        scanned = rows * self.row_bytes // (1 if "`reply`" in sql else 1000)
        if is_dry:
            statistics = {"query": {"totalBytesProcessed": str(scanned)}}
            return 200, body | {"status": {"state": "DONE"}, "statistics": statistics}
        billed, cap = max(10, math.ceil(scanned / MIB)) * MIB, int(query["maximumBytesBilled"])
        if billed > cap:
            message = f"Query exceeded limit for bytes billed: {cap}. {billed} or higher required."
            raise _Refusal(400, "bytesBilledLimitExceeded", message)
        query["query"] = self._rewritten(sql, name)
        response = self._http.post(path, json=body)
        answer = response.json()
        assert response.is_success, answer
        self.jobs[answer["jobReference"]["jobId"]] = Job(sql, billed, now)
        return 200, self._as_billed(answer)

    def _appended(self, name, given):
        start, end = _epoch(given["start_time"]), _epoch(given.get("end_time"))
        if self.has_row_policy:
            raise _Refusal(403, "accessDenied", "Access Denied: the table has row access policies")
        if start < self._now() - 7 * DAY:
            raise _Refusal(400, "invalidQuery", "The start is outside the time travel window")
        if end and end > self._now():
            raise _Refusal(400, "invalidQuery", "The end is in the future")
        return sum(start <= arrived < (end or math.inf) for _, arrived in self.tables[name].rows)

    def _scanned(self, name, given):
        """How many rows lie in the partitions, or the tables, that the query cannot rule out."""
        if name.endswith("*"):
            first, last = (name[:-1] + end for end in (given["first_0"], given.get("last_0", "~")))
            return sum(len(t.rows) for each, t in self.tables.items() if first <= each <= last)
        table = self.tables[name]
        length = {"HOUR": HOUR, "DAY": DAY}[table.unit]
        if table.partitioned_on == "_PARTITIONTIME":
            first, last = _epoch(given["first_0"]), _epoch(given.get("last_0")) or math.inf
            return sum(first <= arrived // length * length <= last for _, arrived in table.rows)
        if table.partitioned_on:
            start, end = _epoch(given["start_time"]), _epoch(given["end_time"])
            partitions = (time // length * length for time, _ in table.rows if time)
            return sum(start - length < partition < end for partition in partitions)
        return len(table.rows)

    def _rewritten(self, sql, name):
        if appends := _APPENDS.search(sql):
            before = "" if appends[2] == "NULL" else f"AND {_ARRIVED} < @end_time"
            rows = f"FROM {appends[1]} WHERE {_ARRIVED} >= @start_time {before}"
            return sql.replace(appends[0], f"(SELECT *, {_ARRIVED} AS _CHANGE_TIMESTAMP {rows})")
        if "_PARTITIONTIME" not in sql:
            return sql
        length = {"HOUR": HOUR, "DAY": DAY}[self.tables[name].unit]
        partition = f"TIMESTAMP_SECONDS(DIV(UNIX_MICROS({_ARRIVED}), {length}000000) * {length})"
        return sql.replace("_PARTITIONTIME", partition)

    def _now(self):
        return clock.now() + self.clock_ahead


@contextmanager
def at_noon(warehouse):
    """A running relay, with the clock set to where the size of today's partition is known."""
    clock.advance((DAY / 2 - clock.now()) % DAY)
    with in_background(BilledWarehouse(warehouse)) as relay:
        yield relay


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        sent = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        try:
            status, answer = self.server.answer(self.command, self.path, json.loads(sent or "{}"))
        except _Refusal as refusal:
            status, reason, message = refusal.args
            errors = [{"reason": reason, "message": message}]
            answer = {"error": {"code": status, "message": message, "errors": errors}}
        content = json.dumps(answer).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content)

    def do_POST(self):
        self.do_GET()

    def log_message(self, *_):
        pass


def _epoch(text):
    return text and datetime.fromisoformat(text).timestamp()
