"""Run commands and the service inside the test's own process, which spares their start-up."""

import io
import logging
import multiprocessing
import os
import subprocess
import sys
import threading
from contextlib import chdir, contextmanager, redirect_stderr, redirect_stdout
from unittest.mock import patch

import sqlalchemy as sa

from evaltap_service.app import cli, schedule, server
from evaltap_service.base.config.loading import load_config
from evaltap_service.ingest.monitor import Monitor
from evaltap_service.project import Project
from evaltap_service.workers import supervised

multiprocessing.set_forkserver_preload(["evaltap_service.workers.supervised", "pytest"])


@contextmanager
def _noting(module, name):
    """Gives a list of what that function or class makes meanwhile."""
    made, make = [], getattr(module, name)

    def noted(*arguments, **options):
        made.append(one := make(*arguments, **options))
        return one

    with patch.object(module, name, noted):
        yield made


@contextmanager
def _closing_stores():
    """A command leaves that to the end of its process."""
    with _noting(sa, "create_engine") as engines:
        yield
    for engine in engines:
        engine.dispose()


@contextmanager
def _with_environment(variables):
    """Workers are forked from a process that has done their imports, unless they need variables."""
    before = os.environ.copy()
    os.environ.update(variables)
    try:
        with patch.object(supervised, "START_METHOD", "spawn" if variables else "forkserver"):
            yield
    finally:
        # `patch.dict` would empty it and fill it again, which can crash a thread that reads it.
        for name in os.environ.keys() - before.keys():
            del os.environ[name]
        os.environ.update(before.items() - os.environ.items())


def run(arguments, folder, environment, input):
    out, err, code = io.StringIO(), io.StringIO(), 0
    with (
        chdir(folder),
        _with_environment(environment),
        patch.multiple(sys, argv=["evaltap", *arguments], path=sys.path[:]),
        patch.object(sys, "stdin", io.TextIOWrapper(io.BytesIO((input or "").encode()))),
        patch.object(logging.root, "handlers", []),
        redirect_stdout(out),
        redirect_stderr(err),
        _closing_stores(),
    ):
        try:
            cli.run()
        except SystemExit as exit:
            code = exit.code or 0
    return subprocess.CompletedProcess(arguments, code, out.getvalue(), err.getvalue())


@contextmanager
def serving(folder, environment):
    """Gives its URL."""
    listener = server.listen("127.0.0.1", 0)
    with patch.object(sys, "path", sys.path[:]), _with_environment(environment):
        with _noting(schedule, "ThreadPoolExecutor") as executors:
            service = server.Service(Monitor(Project(load_config(folder))), listener)
        thread = threading.Thread(target=service.serve, daemon=True)
        url = server.address_of(listener)
        thread.start()
        try:
            yield url
        finally:
            service.http.should_exit = True
            thread.join(60)
            for executor in executors:  # a job would otherwise run on into the next test
                executor.shutdown(wait=True)
