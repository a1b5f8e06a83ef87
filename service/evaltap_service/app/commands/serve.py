"""`evaltap serve`: run the service until it is stopped."""

from evaltap_service.app import server
from evaltap_service.base.config.loading import load_config
from evaltap_service.ingest.monitor import Monitor
from evaltap_service.project import Project
from evaltap_service.shell import terminal
from evaltap_service.shell.options import DEFAULT_HOST, DEFAULT_PORT, AsJson, ConfigPath, Host, Port


def serve(
    host: Host = DEFAULT_HOST,
    port: Port = DEFAULT_PORT,
    as_json: AsJson = False,
    config: ConfigPath = None,
) -> None:
    """Sweep each source on its schedule, run the judges, and serve /metrics and the pages."""
    monitor = Monitor(Project(load_config(config)))
    if not monitor.configs:
        terminal.note("The config has no `sources`, so there is nothing to sweep.")
    service = server.Service(monitor, listener := server.listen(host, port))
    if as_json:
        terminal.show_json({"url": server.address_of(listener)}, indent=None)
    service.run()
