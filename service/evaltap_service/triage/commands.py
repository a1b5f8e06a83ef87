"""The commands of triage: list themes and candidates, promote, dismiss, regroup and undo."""

from contextlib import closing
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from evaltap.errors import EvaltapError
from evaltap.exchange import Expected
from evaltap_service.base.config.loading import load_config
from evaltap_service.base.errors import ReadOnlyStore, Unavailable
from evaltap_service.base.wording import counted, iso, local_user, one_line, share, when
from evaltap_service.db.store import Store
from evaltap_service.project import Project
from evaltap_service.shell.lookup import find_conversation
from evaltap_service.shell.options import AsJson, ConfigPath, Limit, OneSource
from evaltap_service.shell.terminal import note, show, show_json, styled, table
from evaltap_service.triage import decision_log, inbox
from evaltap_service.triage.actions import (
    JUDGE_WAS_WRONG,
    MOST_PASSING,
    NOT_WORTH_A_CASE,
    Seen,
    Triage,
    is_theme_id,
)
from evaltap_service.triage.case_drafts import Edits
from evaltap_service.triage.decision_log import Decision
from evaltap_service.triage.lists import (
    CandidateQuery,
    StateOrAll,
    ThemeQuery,
    list_candidates,
    list_themes,
)
from evaltap_service.triage.search import index_candidates
from evaltap_service.triage.themes.assignment import group_failures

Ids = Annotated[
    list[str], Argument(metavar="ID...", help="A theme's or candidate's id, or an exchange's.")
]


ThemeId = Annotated[str, Argument(help="Such as t12.")]
Search = Annotated[
    str | None,
    Option(metavar="WORDS", help="Words anywhere in the exchange, its ids or the reason."),
]


def candidates(
    state: Annotated[StateOrAll, Option(help="Which to list.")] = "open",
    metric: Annotated[
        str | None, Option(metavar="NAME", help="Only those that failed this metric.")
    ] = None,
    theme: Annotated[str | None, Option(metavar="ID", help="Only those in this theme.")] = None,
    search: Search = None,
    source: OneSource = None,
    limit: Limit = 20,
    as_json: AsJson = False,
    config: ConfigPath = None,
) -> None:
    """List failing production exchanges, the newest first."""
    project = Project(load_config(config))
    store = project.open_store()
    if theme:
        group_if_writable(project, store)
    _index_for(search, store)
    query = CandidateQuery(state, source, metric, theme, search)
    found, total = listed = list_candidates(project, store, query, limit)
    if as_json:
        return show_json(listed.as_json())
    rows = table("id", "time", "source", "state", "failed")
    for each in found:
        failures = (f"{f.metric}: {one_line(f.reason, 80)}".removesuffix(": ") for f in each.failed)
        rows.add_row(
            styled(each.id, "bold"),
            when(each.time),
            styled(each.source),
            each.state,
            styled("\n".join(failures)),
        )
    show(rows if found else f"There are no {state} candidates.".replace(" all", ""))
    return (
        note(f"{len(found):,} of {total:,}; --limit 0 shows all.") if total > len(found) else None
    )


def themes(
    week: Annotated[int, Option(min=0, metavar="N", help="So many weeks before the latest.")] = 0,
    all_time: Annotated[bool, Option("--all", help="All weeks together.")] = False,
    metric: Annotated[str | None, Option(metavar="NAME", help="Only this metric's.")] = None,
    source: OneSource = None,
    search: Search = None,
    limit: Limit = 20,
    as_json: AsJson = False,
    config: ConfigPath = None,
) -> None:
    """List a week's open failures by theme: critical ones first, then by share of traffic."""
    project = Project(load_config(config))
    group_if_writable(project, store := project.open_store())
    _index_for(search, store)
    query = ThemeQuery("all" if all_time else str(week), source or "", metric or "", q=search or "")
    found, total, *_ = list_themes(project, store, query, limit)
    if as_json:
        return show_json({"themes": list(map(asdict, found)), "total": total})
    rows = table("id", "traffic", "open", "metric", "theme", "", right=("traffic", "open"))
    for theme in found:
        marks = ", ".join(["critical"] * theme.critical + [*theme.marks])
        named = styled(theme.metric), styled(one_line(theme.title, 80)), styled(marks, "yellow")
        rows.add_row(
            styled(theme.id, "bold"), share(theme.share, theme.estimated), f"{theme.open:,}", *named
        )
    period = "" if all_time else " in that week"
    none = f"open failures{period}" if project.metrics else "metrics, so nothing is graded"
    return show(rows if found else f"There are no {none}.")


def promote(
    ids: Annotated[
        list[str] | None, Argument(metavar="[ID]...", help="Of themes, candidates or exchanges.")
    ] = None,
    passing: Annotated[
        int | None,
        Option(min=1, max=MOST_PASSING, metavar="N", help="Make N cases from traffic that passed."),
    ] = None,
    conversation: Annotated[
        list[str] | None,
        Option(
            metavar="ID",
            help="A conversation where it first failed, or else its last turn; or one exchange.",
        ),
    ] = None,
    source: OneSource = None,
    expect_tool: Annotated[
        list[str] | None, Option(metavar="NAME", help="A tool that must be called.")
    ] = None,
    forbid_tool: Annotated[
        list[str] | None, Option(metavar="NAME", help="One that must not be.")
    ] = None,
    expect_reply: Annotated[
        str | None, Option(metavar="TEXT", help="A reference reply, for metrics.")
    ] = None,
    local: Annotated[
        bool, Option("--local", help="Write the file here, even with `promotion.git` set.")
    ] = False,
    dry_run: Annotated[bool, Option("--dry-run", help="Only print the case.")] = False,
    as_json: AsJson = False,
    config: ConfigPath = None,
) -> None:
    """Turn each candidate or theme into one redacted case, which is known to fail.

    With --passing, make active cases from varied traffic that passed, each expecting what
    production did.
    """
    if bool(ids or conversation) == bool(passing) or (
        passing and (expect_tool or forbid_tool or expect_reply)
    ):
        raise EvaltapError("give the ids of what to promote, with any expectations, or --passing N")
    expected = Expected(
        reply=expect_reply, tools=expect_tool or [], forbidden_tools=forbid_tool or []
    )
    edits = Edits(expected=expected)
    project = Project(load_config(config))
    with closing(Triage(project, store := project.open_store(), local=local)) as triage:
        if any(map(is_theme_id, ids or ())):
            group_if_writable(project, store)
        turns = [find_conversation(project, store, id) for id in conversation or ()]
        with store.reading() as connection:
            seen = Seen(
                inbox.week(connection, project.source_names(source), None) if source else None
            )
        if dry_run:
            drafts = [triage.draft(id, edits, seen=seen) for id in ids or ()]
            drafts += [triage.drafts.draft_turn(*each, edits) for each in turns]
            drafts += triage.drafts.from_passing_traffic(passing, source) if passing else []
            cases = [
                {"id": d.case.id, "yaml": d.case.to_yaml(), "warning": d.warning} for d in drafts
            ]
            text = "---\n".join(draft.case.to_yaml() for draft in drafts)
            return show_json({"drafts": cases}) if as_json else show(text)
        done = [triage.promote(id, local_user(), edits, seen=seen) for id in ids or ()]
        done += [triage.promote_turn(*each, local_user(), edits) for each in turns]
        done += triage.promote_passing(passing, local_user(), source) if passing else []
    if passing and len(done) < passing:
        note(f"The sample has only {counted(len(done), 'exchange')} that would make a new case.")
    places = [each.path or each.case_id for each in done]
    show_json({"cases": places, "promotions": list(map(asdict, done))}) if as_json else show(
        "\n".join(places)
    )
    for each in (each for each in done if each.failures > 1):
        note(f"{each.case_id} covers {counted(each.failures, 'failure')}.")
    for each in (each for each in done if each.warning):
        note(f"{each.case_id}: {each.warning}")
    note("Redaction can miss things: read a case before you merge it.")
    if done[-1].push_error:
        raise Unavailable(f"{done[-1].push_error}. The case is kept; promote it again to retry")
    return note(f"Pushed to {done[-1].branch_url}") if done[-1].branch_url else None


def dismiss(
    ids: Ids,
    judge_wrong: Annotated[bool, Option("--judge-wrong", help="The verdict was wrong.")] = False,
    reason: Annotated[
        str | None, Option(metavar="TEXT", help="Any other reason, for the record.")
    ] = None,
    as_json: AsJson = False,
    config: ConfigPath = None,
) -> None:
    """Take candidates or themes off the open list. Their verdicts still count in the rates."""
    why = reason or (JUDGE_WAS_WRONG if judge_wrong else NOT_WORTH_A_CASE)
    with _triage(config, *ids) as triage:
        made = [triage.dismiss(id, local_user(), why) for id in ids]
    dismissed, failures = [each.subject for each in made], sum(each.failures for each in made)
    if as_json:
        return show_json({"dismissed": dismissed, "failures": failures})
    return show(f"Dismissed {', '.join(dismissed)}: {counted(failures, 'failure')}.")


def rename(theme: ThemeId, title: str, as_json: AsJson = False, config: ConfigPath = None) -> None:
    """Give a theme a title of your own."""
    with _triage(config, theme) as triage:
        decision = triage.rename(theme, title, local_user())
    show_json(asdict(decision)) if as_json else show(f"Renamed {decision.subject}.")


def merge(
    theme: ThemeId,
    into: Annotated[str, Argument(help="The theme that takes it in, and keeps its id.")],
    as_json: AsJson = False,
    config: ConfigPath = None,
) -> None:
    """Make one theme of two. Later failures of either kind join it too."""
    with _triage(config, theme) as triage:
        _show_move(triage.merge(theme, into, local_user()), as_json)


def split(
    theme: ThemeId,
    like: Annotated[list[str], Argument(metavar="CANDIDATE...", help="Examples of what moves.")],
    as_json: AsJson = False,
    config: ConfigPath = None,
) -> None:
    """Move the failures that are like these into a new theme. Later ones join that too."""
    with _triage(config, theme) as triage:
        _show_move(triage.split(theme, local_user(), like=like), as_json)


def _show_move(decision: Decision, as_json: bool) -> None:
    said = (
        f"Moved {counted(decision.failures, 'failure')} from {decision.subject} to {decision.note}."
    )
    show_json(asdict(decision)) if as_json else show(said)


def history(limit: Limit = 20, as_json: AsJson = False, config: ConfigPath = None) -> None:
    """List who promoted, dismissed and erased what, the newest first."""
    with Project(load_config(config)).open_store().reading() as connection:
        found = decision_log.listed(connection, limit or None)
    if as_json:
        return show_json({"decisions": [asdict(each) | {"at": iso(each.at)} for each in found]})
    rows = table("decision", "time", "who", "did", "")
    for each in found:
        did = f"{each.action} {each.subject}: {each.note or ''}".removesuffix(": ")
        undone = f"undone by {each.undone_by}" if each.undone_by else ""
        rows.add_row(str(each.id), when(each.at), *map(styled, (each.who, did, undone)))
    return show(rows if found else "Nothing has been decided yet.")


def undo(
    decision: Annotated[int, Argument(help="Its number in `evaltap history`.")],
    as_json: AsJson = False,
    config: ConfigPath = None,
) -> None:
    """Strike out one decision: reopen what it closed, and remove the case that it made."""
    with _triage(config) as triage:
        undone = triage.undo(decision, local_user())
        show_json(asdict(undone)) if as_json else show(triage.news_of_undoing(undone))


def group_if_writable(project: Project, store: Store) -> None:
    try:
        group_failures(project, store)
    except ReadOnlyStore:
        note("The store is read-only, so failures that have no theme yet are left out.")


def _index_for(search: str | None, store: Store) -> None:
    try:
        if search:
            index_candidates(store)
    except ReadOnlyStore:
        note("The store is read-only, so the latest failures are searched by their reasons alone.")


def _triage(config: Path | None, *ids: str) -> closing[Triage]:
    project = Project(load_config(config))
    store = project.open_store()
    if any(map(is_theme_id, ids)):
        group_if_writable(project, store)
    return closing(Triage(project, store))
