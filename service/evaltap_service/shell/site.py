"""The context that every web route gets, and how it renders a page."""

import json
import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Annotated, Any
from urllib.parse import urlencode

import jinja2
from fastapi import Depends, Form, Request
from fastapi.responses import HTMLResponse, RedirectResponse
from markupsafe import Markup, escape

from evaltap import jsontext
from evaltap_service.base import wording
from evaltap_service.base.problems import Problem
from evaltap_service.db.store import Store
from evaltap_service.project import Project

_LONGEST_TEXT = 20_000


def _pretty(value: Any) -> str:
    """JSON, or text that holds JSON, indented. A very long value is cut for the page alone."""
    value = jsontext.parsed(value)
    text = (
        value
        if isinstance(value, str)
        else json.dumps(value, indent=2, ensure_ascii=False, default=str)
    )
    return _clipped(text)


def _clipped(text: str, limit: int = _LONGEST_TEXT) -> str:
    more = len(text) - limit
    return text if more <= 0 else f"{text[:limit]}\n… and {more:,} more characters"


def _with_code(text: str) -> Markup:
    """For our own messages, which put commands and keys between backticks."""
    return Markup(re.sub(r"`([^`]+)`", r"<code>\1</code>", str(escape(text))))


@cache
def _templates() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(sorted(Path(__file__).parents[1].glob("*/templates"))),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    shared = ("counted", "dollars", "one_line", "percent", "share", "when", "with_interval")
    environment.filters |= {name: getattr(wording, name) for name in shared}
    environment.filters |= {"pretty": _pretty, "clipped": _clipped, "number": "{:,.0f}".format}
    environment.filters["seconds"] = wording.seconds
    environment.filters["with_code"] = _with_code
    return environment


@dataclass(frozen=True)
class Site:
    project: Project
    store: Store
    problems: Callable[[], list[Problem]]
    """Finds where evaltap cannot see, which every page of figures must say."""
    news: Callable[["RequestContext"], dict[str, Any]]
    """Gives the values of `news.html`, which tops each page that a signed-in person sees."""


def path_of(request: Request) -> str:
    """The request's path, without the root under which the site is served."""
    path: str = request.scope["path"].removeprefix(request.scope["root_path"])
    return path or "/"


class RequestContext:
    """One request to the site."""

    def __init__(self, request: Request) -> None:
        self.request = request
        self.site: Site = request.app.state.site
        self.project, self.store = self.site.project, self.site.store
        self.who: str = getattr(request.state, "user", None) or ""

    @property
    def here(self) -> str:
        """This page's path and query, without the root and any news of a decision."""
        path = path_of(self.request)
        query = urlencode(
            [(k, v) for k, v in self.request.query_params.multi_items() if k != "done"]
        )
        return f"{path}?{query}" if query else path

    def here_from(self, start: int) -> str:
        """A link to this list, from another row on."""
        query = {k: v for k, v in self.request.query_params.items() if k not in ("done", "start")}
        return self.link(path_of(self.request)) + "?" + urlencode(query | {"start": start})

    def link(self, path: str, **query: Any) -> str:
        given = urlencode({name: value for name, value in query.items() if value not in (None, "")})
        joint = "&" if "?" in path else "?"
        return f"{self.request.scope['root_path']}{path}{joint + given if given else ''}"

    def redirect(self, path: str, **query: Any) -> RedirectResponse:
        """Never to another site, whatever a form says."""
        is_ours = re.match(r"/(?![/\\\s])", path)
        return RedirectResponse(self.link(path if is_ours else "/", **query), 303)

    def page(self, template: str, status: int = 200, **values: Any) -> HTMLResponse:
        common = {
            "link": self.link,
            "here": self.here,
            "here_from": self.here_from,
            "who": self.who,
            "has_session": getattr(self.request.state, "has_session", False),
            "project": self.project.settings.project,
        }
        news = self.site.news(self) if self.who and status == 200 else {}
        html = (
            _templates().get_template(f"{template}.html").render(common | {"news": news} | values)
        )
        return HTMLResponse(jsontext.storable(html), status)


Context = Annotated[RequestContext, Depends()]


Text = Annotated[str, Form()]
