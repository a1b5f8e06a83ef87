"""`evaltap digest`: print the week's digest, or send it."""

from typing import Annotated

from typer import Option

from evaltap_service.base.config.loading import load_config
from evaltap_service.health.digest.figures import compile_digest, theme_templates
from evaltap_service.health.digest.text import as_markdown, for_slack, lines
from evaltap_service.health.webhook import post
from evaltap_service.project import Project
from evaltap_service.shell.options import AsJson, ConfigPath
from evaltap_service.shell.terminal import note, show, show_json
from evaltap_service.triage.commands import group_if_writable


def digest(
    send: Annotated[bool, Option("--send", help="Also post it to `digest.webhook`.")] = False,
    as_json: AsJson = False,
    config: ConfigPath = None,
) -> None:
    """Print the latest week's rates, alarms, top themes, new cases and spend, as Markdown."""
    project = Project(load_config(config))
    webhook = project.settings.digest.webhook
    if send:
        project.config.require("digest")
        if not webhook:
            raise project.config.mistake(("digest", "webhook"), "--send needs this key; add it")
    group_if_writable(project, store := project.open_store())
    found = compile_digest(project, store)
    content = list(lines(found, theme_templates(found, project, store)))
    show_json(found.model_dump()) if as_json else show(as_markdown(content, project.external_url))
    if send and webhook:
        post(webhook, "digest.webhook", for_slack(content, project.external_url))
        note("Sent.")
