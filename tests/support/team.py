"""A team's folder, and the `evaltap` command run in it as they would run it."""

import json
import os
import sqlite3
import subprocess
import sys
import textwrap
import threading
from contextlib import closing, contextmanager
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path

import httpx
import psycopg
import yaml
from prometheus_client.parser import text_string_to_metric_families

from evaltap_service.base import clock
from support import in_process
from support.processes import free_port, running

EVALTAP = str(Path(sys.executable).with_name("evaltap"))
LOGS = {"name": "logs", "kind": "file", "path": "logs/*"}
POLITE = """
from evaltap import Verdict, metric

@metric
def polite(x):
    return Verdict(passed="rude" not in x.reply, reason=f"it said {x.reply}")
"""
TONE = "from evaltap import judge\ntone = judge('tone', rubric='It is courteous.')"


def ago(**duration):
    return (clock.utcnow() - timedelta(**duration)).isoformat()


def chat(id, reply="Hello.", **more):
    return {"id": str(id), "timestamp": ago(minutes=20), "prompt": "Hi", "reply": reply, **more}


def chats(count, start=0, **more):
    """All different, so that no verdict comes from the cache; every fifth is rude."""
    return [
        chat(n, f"{'kind' if n % 5 else 'rude'} {n}", **more) for n in range(start, start + count)
    ]


def lines(records):
    return "".join(json.dumps(record) + "\n" for record in records)


def counts(summary, metric="polite"):
    """Pass, fail, skip and error."""
    return tuple(
        summary["metrics"][metric][outcome] for outcome in ("pass", "fail", "skip", "error")
    )


def outcomes(summary):
    return {outcome: count for outcome, count in summary["records"].items() if count}


@dataclass
class Served:
    url: str
    process: subprocess.Popen

    def get(self, path, **options):
        return httpx.get(self.url + path, trust_env=False, timeout=30, **options)

    def post(self, path, **options):
        return httpx.post(self.url + path, trust_env=False, timeout=90, **options)

    def request(self, method, path, **options):
        return httpx.request(method, self.url + path, trust_env=False, timeout=90, **options)

    def value(self, name, /, **labels):
        """The sum of the series with these labels; None if there is none."""
        values = [
            sample.value
            for family in text_string_to_metric_families(self.get("/metrics").text)
            for sample in family.samples
            if sample.name == f"evaltap_{name}" and labels.items() <= sample.labels.items()
        ]
        return sum(values) if values else None

    def stop(self):
        self.process.terminate()
        return self.process.wait(timeout=60)


class Team:
    def __init__(self, folder):
        self.folder = folder
        self.environment = {}
        self.processes = False
        """Whether each command must be a process, as where that is what a test is about."""
        self.postgresql = None
        """The URL of the store, unless that is SQLite."""
        self.write("metrics.py", POLITE)
        self.configure()

    def write(self, name, content):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(
            content if isinstance(content, bytes) else textwrap.dedent(content).encode()
        )
        return path

    def without_a_project(self):
        for name in ("metrics.py", "evaltap.yaml"):
            (self.folder / name).unlink()
        return self

    def log(self, records, name="logs/chat.jsonl"):
        """Append to a log."""
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("a", encoding="utf-8") as file:
            file.write(records if isinstance(records, str) else lines(records))
        return path

    def configure(self, *sources, **settings):
        store = {"store": self.postgresql} if self.postgresql else {}
        config = {"workers": 1, "sources": list(sources or [LOGS]), **store, **settings}
        self.write("evaltap.yaml", yaml.safe_dump(config, sort_keys=False))

    def run(self, *arguments, code=0, input=None):
        arguments = list(map(str, arguments))
        if self._needs_a_process():
            options = {"env": os.environ | self.environment, "input": input, "timeout": 150}
            result = subprocess.run(
                [EVALTAP, *arguments], cwd=self.folder, capture_output=True, text=True, **options
            )
        else:
            result = in_process.run(arguments, self.folder, self.environment, input)
        assert result.returncode in (code if isinstance(code, tuple) else [code]), (
            result.stdout + result.stderr
        )
        assert "Traceback" not in result.stderr, result.stderr
        return result

    def json(self, *arguments, **options):
        return json.loads(self.run(*arguments, "--json", **options).stdout)

    def refusal(self, *arguments):
        """What a command says when it exits for bad usage, config or input."""
        return self.run(*arguments, code=2).stderr

    def wait(self, seconds):
        """So much time passes, and the store's clock sees it pass, as under a running service."""
        clock.advance(seconds)
        self.sql(f"UPDATE meta SET value = '{clock.now()}' WHERE name = 'pruning clock'")

    def sql(self, statement):
        if self.postgresql:
            with psycopg.connect(self.postgresql) as database:
                cursor = database.execute(statement)
                return cursor.fetchall() if cursor.description else []
        with closing(sqlite3.connect(self.folder / ".evaltap/store.db")) as database, database:
            return database.execute(statement).fetchall()

    @contextmanager
    def serving(self, *arguments, port=None):
        if not (arguments or port or self._needs_a_process()):
            with in_process.serving(self.folder, self.environment) as url:
                yield Served(url, None)
            return
        port = port or free_port()
        url = f"http://127.0.0.1:{port}"
        command = [EVALTAP, "serve", "--port", port, *arguments]
        environment = os.environ | self.environment
        with running(command, f"{url}/-/ready", cwd=self.folder, env=environment) as process:
            yield Served(url, process)

    def _needs_a_process(self):
        in_a_thread = threading.current_thread() is not threading.main_thread()
        return self.processes or in_a_thread
