"""What the pages and the series say of a store at a given time, with nothing else running."""

import html
import re

from fastapi.testclient import TestClient
from prometheus_client.parser import text_string_to_metric_families

from evaltap_service.app.web import create_app
from evaltap_service.base.config.loading import load_config
from evaltap_service.health.collector import Process
from evaltap_service.project import Project
from evaltap_service.shell.access import Access
from evaltap_service.triage.actions import Triage

PAGES = (
    "/",
    "/inbox?closed=1",
    "/themes/t1",
    "/candidates/5",
    "/history",
    "/digests",
    "/drift",
    "/audit",
)


def app_of(team):
    project = Project(load_config(team.folder))
    store, access = project.open_store(), Access(project, "127.0.0.1")
    return create_app(project, store, Triage(project, store), access, Process(""))


def served_answers(app):
    client = TestClient(app, base_url="http://127.0.0.1")
    families = text_string_to_metric_families(client.get("/metrics").text)
    return {
        "series": {
            " ".join([sample.name, *sample.labels.values()]): round(sample.value, 9)
            for family in families
            for sample in family.samples
            if sample.name != "evaltap_info"
        },
        "pages": {path: _figures(_with_trends(client, path)) for path in PAGES},
    }


def _with_trends(client, path):
    """The overview leaves a metric's details to a page of its own."""
    page = client.get(path).raise_for_status().text
    links = re.findall(r'href="(/trend[^"]*)"', page)
    return " ".join([page, *(client.get(html.unescape(link)).text for link in links)])


def _figures(page):
    """Wording and layout may change, and the numbers may not."""
    return sorted(
        set(
            re.findall(
                r"(?<![\w.])\d[\d,.]*%?(?<![,.])", html.unescape(re.sub("<[^>]*>", " ", page))
            )
        )
    )
