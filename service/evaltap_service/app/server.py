"""Serve until SIGTERM or Ctrl-C, reloading on SIGHUP."""

import logging
import os
import signal
import socket
import threading
from contextlib import suppress
from typing import Any

import uvicorn
from starlette.types import Receive, Scope, Send

from evaltap.errors import EvaltapError
from evaltap_service.app.schedule import Schedule
from evaltap_service.app.web import create_app
from evaltap_service.base.config.loading import load_config
from evaltap_service.base.errors import Unavailable
from evaltap_service.health.collector import Process
from evaltap_service.ingest.monitor import Monitor
from evaltap_service.project import Project
from evaltap_service.record import faults
from evaltap_service.shell.access import Access, is_loopback
from evaltap_service.triage.actions import Triage

log = logging.getLogger(__name__)


def listen(host: str, port: int) -> socket.socket:
    try:
        return socket.create_server(
            (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET
        )
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno and error.errno > 0 else error
        raise EvaltapError(
            f"cannot listen on {host}:{port}: {cause}; try another --port or --host"
        ) from error


def address_of(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


class _Generation:
    """The service under one reading of the config and the metrics."""

    def __init__(self, monitor: Monitor, host: str, process: Process) -> None:
        access = Access(monitor.project, host)
        self._store, self._triage = monitor.store, Triage(monitor.project, monitor.store)
        self.store = monitor.store
        self.schedule = Schedule(monitor, self._triage, process.failing_sources)
        self.app = create_app(monitor.project, monitor.store, self._triage, access, process)

    def stop(self) -> bool:
        stopped = self.schedule.stop()
        self._triage.close()
        self._store.close()
        return stopped


class Service:
    def __init__(self, monitor: Monitor, listener: socket.socket) -> None:
        self._listener, self._host = listener, listener.getsockname()[0]
        self._config_path = monitor.project.config.path
        self._process = Process(address_of(listener) if is_loopback(self._host) else "")
        self._current = _Generation(monitor, self._host, self._process)
        self._changing = threading.Lock()
        # With proxy headers off, the peer's address is the real one, which `trusted_proxies` needs.
        quiet: dict[str, Any] = {"log_config": None, "access_log": False, "proxy_headers": False}
        self.http = uvicorn.Server(
            uvicorn.Config(self, lifespan="off", timeout_graceful_shutdown=3, **quiet)
        )

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await self._current.app(scope, receive, send)

    def run(self) -> None:
        """As the whole of a process, which signals stop and reload."""
        # uvicorn raises the signal again when it is done; with its own handler that is harmless.
        for stop in (signal.SIGINT, signal.SIGTERM):
            signal.signal(stop, self.http.handle_exit)
        signal.signal(
            signal.SIGHUP, lambda *_: threading.Thread(target=self._reload, daemon=True).start()
        )
        if not self.serve():
            # A job is stuck in a network call, and Python would wait for its thread.
            os._exit(0)

    def serve(self) -> bool:
        """Until `http` is told to exit. Returns whether every job stopped in time."""
        self._note_reload(None)
        self._current.schedule.start()
        log.info("serving %s", address_of(self._listener))
        try:
            self.http.run([self._listener])
        finally:
            self._process.stopping = True
            with self._changing:
                stopped = self._current.stop()
        log.info("stopped")
        return stopped

    def _reload(self) -> None:
        with self._changing:
            if self._process.stopping:
                return
            try:
                monitor = Monitor(Project(load_config(self._config_path)))
                new = _Generation(monitor, self._host, self._process)
            except Exception as error:
                foreseen = isinstance(error, EvaltapError | Unavailable)
                message = "not reloaded, so the old config and metrics stay: %s"
                log.error(message, error, exc_info=not foreseen)
                self._note_reload(str(error) or type(error).__name__)
                return
            old, self._current = self._current, new
            old.stop()
            new.schedule.start()
            self._note_reload(None)
            log.info("reloaded the config and the metrics")

    def _note_reload(self, failure: str | None) -> None:
        """In the store too, so that `status` and the digest have it."""
        self._process.reloaded_well = not failure
        with suppress(Unavailable), self._current.store.writing() as connection:
            faults.set_notes(connection, faults.OF_THE_SERVICE, {"reload_failed": failure})
