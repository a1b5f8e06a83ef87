"""The digest as lines, and those as Markdown or for Slack. Logged text stays text in both."""

from collections.abc import Iterator, Mapping
from datetime import UTC, datetime
from typing import Literal, NamedTuple
from urllib.parse import urlencode

from evaltap_service.base.problems import Problem
from evaltap_service.base.wording import counted, dollars, markdown_text, one_line, percent, share
from evaltap_service.health.digest.figures import Digest, Rate


class Line(NamedTuple):
    kind: Literal["title", "heading", "text", "item"]
    text: str
    path: str | None = None
    """The page that it links to."""


def lines(digest: Digest, templates: Mapping[str, str]) -> Iterator[Line]:
    yield Line(
        "title",
        f"{digest.project}: the week to {datetime.fromtimestamp(digest.until, UTC):%b %d, %Y}",
    )
    yield Line(
        "text", f"{counted(digest.exchanges, 'exchange')}. Judges cost {dollars(digest.dollars)}."
    )
    if digest.problems:
        yield Line("heading", "Problems: these figures are incomplete")
    for problem in digest.problems:
        subject = Problem(problem.kind, problem.source, problem.metric).subject
        yield Line("item", f"{subject} ({problem.kind}): {problem.message}", "/")
    yield Line("heading", "Pass rates" if digest.rates else "No pass rates: nothing is graded")
    for rate in digest.rates:
        doubt = f", but see {rate.problems}" if rate.problems else ""
        edit = ", in part by an earlier version" * rate.spans_an_edit
        yield Line("item", _against_last_week(rate) + edit + doubt)
    none = "No alarms in what evaltap can see" if digest.problems else "No alarms"
    yield Line("heading", "Alarms" if digest.alarms else none)
    for alarm in digest.alarms:
        fall = alarm.change or f"fell from {percent(alarm.before)} to {percent(alarm.after)}"
        ending = "accepted as normal" if alarm.accepted else "resolved"
        ending = "no longer watched" if alarm.is_unwatched else ending
        state = ending if alarm.resolved else "still firing"
        text = f"{alarm.metric} on {alarm.source} {fall} ({state}). {alarm.explanation}"
        which = {
            "source": alarm.source,
            "metric": alarm.metric,
            "fired_at": int(alarm.fired_at or 0),
        }
        yield Line("item", text, "/drift?" + urlencode(which))
    yield Line("heading", "Top themes" if digest.themes else "No open themes")
    for theme in digest.themes:
        facts = ", ".join(
            [
                counted(theme.failures, "failure"),
                f"{share(theme.share, theme.estimated)} of traffic",
                *theme.marks,
            ]
        )
        title = f"{theme.metric}: {one_line(templates.get(theme.id, ''), 160)}".removesuffix(": ")
        yield Line("item", f"{title} ({facts})", f"/themes/{theme.id}")
    if digest.proposed:
        yield Line("heading", f"{counted(len(digest.proposed), 'metric')} proposed")
    yield from (Line("item", each, "/discover") for each in digest.proposed)
    yield Line("heading", f"{counted(len(digest.cases_added), 'case')} added")
    yield from (Line("item", case) for case in digest.cases_added[:20])


def _against_last_week(rate: Rate) -> str:
    if rate.now is None or rate.before is None:
        return f"{rate.metric}: {'no verdicts' if rate.now is None else percent(rate.now)}"
    if percent(rate.now) == percent(rate.before):
        return f"{rate.metric}: {percent(rate.now)} (as last week)"
    points = 100 * (round(rate.now, 3) - round(rate.before, 3))
    return f"{rate.metric}: {percent(rate.now)} ({points:+.1f} points on {percent(rate.before)} last week)"


def as_markdown(content: list[Line], url: str | None) -> str:
    layouts = {"title": "# {}\n", "heading": "\n## {}\n", "text": "{}", "item": "- {}"}
    return "\n".join(
        layouts[line.kind].format(
            markdown_text(line.text) + (f" [Open]({url}{line.path})" if url and line.path else "")
        )
        for line in content
    )


def for_slack(content: list[Line], url: str | None) -> dict[str, object]:
    layouts = {"title": "*{}*", "heading": "\n*{}*", "text": "{}", "item": "• {}"}
    text = "\n".join(
        layouts[line.kind].format(
            _slack_text(line.text) + (f" <{url}{line.path}|Open>" if url and line.path else "")
        )
        for line in content
    )
    return {"text": text, "unfurl_links": False, "unfurl_media": False}


def _slack_text(text: str) -> str:
    """The zero-width spaces stop mentions and links in chats that take them without brackets."""
    escaped = text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
    return escaped.replace("@", "@\u200b").replace("](", "]\u200b(").replace("://", ":\u200b//")
