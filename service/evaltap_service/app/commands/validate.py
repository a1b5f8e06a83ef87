"""`evaltap validate`: check the config, the metrics, the cases and each connection."""

from typing import Annotated

from typer import Exit, Option

from evaltap.errors import EvaltapError
from evaltap_service.app import validation
from evaltap_service.base.config.loading import load_config
from evaltap_service.base.errors import Unavailable
from evaltap_service.project import Project
from evaltap_service.shell import terminal
from evaltap_service.shell.options import INCONCLUSIVE, USAGE, AsJson, ConfigPath
from evaltap_service.shell.terminal import show, styled


def validate(
    offline: Annotated[
        bool, Option("--offline", help="Connect to no store, source or sink.")
    ] = False,
    as_json: AsJson = False,
    config: ConfigPath = None,
) -> None:
    """Check the config, the metrics, the cases and each connection. No judge is called."""
    project = Project(load_config(config))
    project.require_judges()
    code, findings = 0, []
    for subject, check in validation.checks(project, offline):
        try:
            ok, text = True, check()
        except (EvaltapError, Unavailable) as error:
            ok, text = False, str(error)
            code = USAGE if isinstance(error, EvaltapError) else code or INCONCLUSIVE
            terminal.complain(f"{subject}: {text}")
        findings.append({"subject": subject, "ok": ok, "detail": text})
        if ok and not as_json:
            show(styled("ok ", "green"), styled(subject, "bold"), f": {text}")
    if as_json:
        terminal.show_json({"ok": not code, "checks": findings})
    raise Exit(code)
