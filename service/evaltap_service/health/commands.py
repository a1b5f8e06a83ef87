"""`evaltap status` and `evaltap rejected`: the totals and problems, and the unreadable records."""

from collections.abc import Mapping
from itertools import islice
from typing import Annotated, Any

from typer import Exit, Option

from evaltap_service.base.config.loading import load_config
from evaltap_service.base.problems import kinds_touching
from evaltap_service.base.wording import counted, dollars, one_line, percent, seconds, size
from evaltap_service.db.store import Store
from evaltap_service.drift.alarm_command import show_drift_states
from evaltap_service.health.status import report_with_problems
from evaltap_service.health.status import status as status_of
from evaltap_service.judges import judge_spend
from evaltap_service.project import Project
from evaltap_service.record.rejections import latest_rejections
from evaltap_service.shell.options import INCONCLUSIVE, AsJson, ConfigPath, Limit, OneSource
from evaltap_service.shell.score_table import describe_records, show_scores
from evaltap_service.shell.terminal import show, show_json, show_problems, styled, table


def status(
    source: OneSource = None,
    check: Annotated[bool, Option("--check", help="Exit with 3 if there is a problem.")] = False,
    as_json: AsJson = False,
    config: ConfigPath = None,
) -> None:
    """Show any problems, the totals of each metric, and how each source and judge is doing."""
    project = Project(load_config(config))
    if show_status(project, project.open_store(), source, as_json) and check:
        raise Exit(INCONCLUSIVE)


def rejected(
    source: OneSource = None, limit: Limit = 20, as_json: AsJson = False, config: ConfigPath = None
) -> None:
    """Show the newest rejected records: where each was, why it was rejected, and how it began."""
    project = Project(load_config(config))
    with project.open_store().reading() as connection:
        found = latest_rejections(connection, project.source_names(source), limit or None)
    if as_json:
        return show_json({"rejected": found})
    for each in found:
        show(styled(f"{each['source']} {each['place']}", "bold"), f"  {each['cause']}")
        show(styled(f"  {one_line(each['excerpt'], 200)}", "dim"))
    return None if found else show("No record has been rejected.")


def show_status(project: Project, store: Store, only: str | None, as_json: bool) -> bool:
    """Returns whether there is a problem."""
    report, problems = report_with_problems(project, store)
    summary = status_of(project, report, problems, only)
    problems = [problem for problem in problems if problem.touches(only)]
    sources = [report.sources[name] for name in summary["sources"]]
    if as_json:
        show_json(summary)
        return bool(problems)
    show_problems(problems)
    quoted = {problem.quote for problem in problems}
    errors = {
        m: e for s in sources for m, e in s.last_errors.items() if one_line(e, 300) not in quoted
    }
    marks = {
        name: kinds_touching(problems, project.sources_running(name), name)
        for name in project.metrics
    }
    if project.metrics:
        show_scores(summary["metrics"], errors, marks)
        show("")
    show_activity(summary["activity"], summary["exchanges"])
    for name, entry in summary["sources"].items():
        _show_source(name, entry)
        show_drift_states(name, entry["drift"], problems)
        for metric, figures in entry["metrics"].items():
            if (screen := figures.get("screen")) and screen["state"] != "off":
                show(f"  {metric}: {screen['message']}")
    if retired := summary["retired_sources"]:
        show(
            f"Retired, as they have left the config: {', '.join(retired)}. "
            "To keep a source's history under a new name, use `renamed_from`."
        )
    for name, judge in summary["judges"].items():
        _show_judge(name, judge)
    if summary["judges"]:
        used = judge_spend.share_of_budget(project.settings.judge, today := report.judges_today)
        budget = f", {percent(min(1, used))} of the budget" if used else ""
        show(
            f"Today the judges made {counted(today.calls, 'call')} for {dollars(today.dollars)}{budget}."
        )
    for name, sink in summary["sinks"].items():
        _show_sink(name, sink)
    if summary["open_candidates"]:
        show(f"{counted(summary['open_candidates'], 'open candidate')}: see `evaltap candidates`.")
    return bool(problems)


def _show_judge(name: str, judge: dict[str, Any]) -> None:
    for state in ("paused", "failing"):
        if judge[state]:
            show(styled(f"{name} is {state}.", "red"))
    if judge["queued"]:
        show(f"{name} has {counted(judge['queued'], 'exchange')} waiting.")
    if judge["shed"]:
        shed = counted(judge["shed"], "sampled exchange")
        show(f"{name} shed {shed} for its budget or backlog; the weights allow for that.")


def _show_sink(name: str, sink: dict[str, Any]) -> None:
    waiting = f"; {counted(sink['backlog'], 'exchange')} to go" if sink["backlog"] else ""
    failing = styled("; failing", "red") if sink["error"] else ""
    show(
        styled(name, "bold"), f": has had {counted(sink['delivered'], 'verdict')}{waiting}", failing
    )


def _show_source(name: str, entry: dict[str, Any]) -> None:
    swept = f"last swept {entry['last_success']}" if entry["last_success"] else "never swept"
    show(
        styled(name, "bold"),
        f": {counted(entry['exchanges'], 'exchange')} from {describe_records(entry['records'])}; {swept}",
    )
    if entry["held_turns"]:
        show(f"  waiting for the rest of {counted(entry['held_turns'], 'turn')}")
    if entry["lost_records"]:
        show(styled(f"  {counted(entry['lost_records'], 'record')} left the source unread", "red"))
    if entry["bytes_billed"]:
        show(f"  BigQuery has billed {size(entry['bytes_billed'])} for it so far")
    if entry["rejected"]:
        show("  `evaltap rejected` says why records were rejected")


_TOOLS_SHOWN = 10


def show_activity(activity: Mapping[str, Any], exchanges: int) -> None:
    if not activity["exchanges"]:
        return
    volume = counted(activity["exchanges"], "exchange")
    if activity["exchanges"] < exchanges:
        volume = f"Since the upgrade, {volume}"
    latency, tools = activity["latency"], activity["tools"]
    show(
        f"{volume} in {counted(activity['conversations'], 'conversation')}, with "
        f"{counted(activity['tool_calls'], 'tool call')} and "
        f"{counted(activity['tool_errors'], 'tool error')}. ",
        f"Median latency {seconds(latency['median_seconds'])}; "
        f"95% within {seconds(latency['p95_seconds'])}."
        if latency["exchanges"]
        else "No latency is logged.",
    )
    rows = table("tool", "calls", "errors", "error rate", right=("calls", "errors", "error rate"))
    # A tool that fails must not be hidden by busier ones that work.
    ranked = sorted(tools.items(), key=lambda item: -item[1]["errors"])
    for name, use in islice(ranked, _TOOLS_SHOWN):
        rows.add_row(
            styled(one_line(name, 60)),
            styled(f"{use['calls']:,}"),
            styled(f"{use['errors']:,}", "red" if use["errors"] else "dim"),
            styled(percent(use["errors"] / use["calls"])),
        )
    if tools:
        show(rows)
    if len(tools) > _TOOLS_SHOWN:
        show(styled(f"and {counted(len(tools) - _TOOLS_SHOWN, 'more tool')}; see --json", "dim"))
    show("")
