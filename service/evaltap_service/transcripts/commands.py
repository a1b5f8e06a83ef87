"""`evaltap conversations` and `show`: list or search kept conversations, or print one."""

from typing import Annotated, Literal

from typer import Argument, Option

from evaltap.errors import EvaltapError
from evaltap_service.base.config.loading import load_config
from evaltap_service.base.errors import ReadOnlyStore
from evaltap_service.base.wording import one_line, when
from evaltap_service.conversations.search_index import index_conversations
from evaltap_service.conversations.transcript import MISSING_TEXT, KeptConversation
from evaltap_service.project import Project
from evaltap_service.shell import lookup, terminal
from evaltap_service.shell.exchange_text import show_transcript
from evaltap_service.shell.options import AsJson, ConfigPath, Limit, OneSource, Since
from evaltap_service.shell.terminal import note, show_json, styled, table
from evaltap_service.transcripts import listing

Id = Annotated[str, Argument(help="A conversation's, or one of its exchanges'.")]
_COLOURS = {"fail": "red", "error": "yellow", "pass": "green", "skip": "dim"}


def conversations(
    since: Since = None,
    until: Annotated[
        str | None, Option(metavar="TIME", help="A time, or a duration before now.")
    ] = None,
    label: Annotated[
        list[str] | None, Option(metavar="NAME=VALUE", help="Only with this label.")
    ] = None,
    tool: Annotated[
        str | None, Option(metavar="NAME", help="Only those that called this tool.")
    ] = None,
    metric: Annotated[
        str | None, Option(metavar="NAME", help="Only those that this metric graded.")
    ] = None,
    verdict: Annotated[
        Literal["pass", "fail", "skip", "error"] | None,
        Option(help="Only those whose worst verdict, of that metric or of any, is this."),
    ] = None,
    outcome: Annotated[
        str | None, Option(metavar="NAME", help="Only those that have this outcome.")
    ] = None,
    rated: Annotated[
        Literal["good", "bad", "uncaught"] | None,
        Option(help="Only those that went so; uncaught is bad, and failed by no metric."),
    ] = None,
    search: Annotated[
        str | None, Option(metavar="WORDS", help="Words in any turn, tool call or id.")
    ] = None,
    sample: Annotated[bool, Option("--sample", help="Only the uniform sample.")] = False,
    suspects: Annotated[
        bool, Option("--suspects", help="Only those that a screen suspects, and no judge graded.")
    ] = False,
    source: OneSource = None,
    limit: Limit = 20,
    as_json: AsJson = False,
    config: ConfigPath = None,
) -> None:
    """List the conversations whose text is kept, the newest first.

    Those are a daily sample, and all that failed, were judged or have an outcome.
    """
    if label and label[1:]:
        raise EvaltapError("give --label once")
    project = Project(load_config(config))
    store = project.open_store()
    try:
        if search:
            index_conversations(store)
    except ReadOnlyStore:
        note("The store is read-only, so conversations that are not indexed yet are not searched.")
    given = {
        "source": source,
        "since": since,
        "until": until,
        "label": (label or [""])[0],
        "tool": tool,
    }
    given |= {"metric": metric, "outcome": outcome, "q": search}
    texts = {name: value or "" for name, value in given.items()}
    query = listing.Query(
        **texts, verdict=verdict or "", rated=rated or "", sample=sample, suspects=suspects
    )
    page = listing.list_conversations(project, store, query, limit or None)
    if as_json:
        found = [each.as_json() for each in page.conversations]
        return show_json({"conversations": found, "more": page.next is not None})
    rows = table("id", "began", "turns", "failed", "outcome", "opening", right=("turns",))
    for each in page.conversations:
        rows.add_row(
            styled(each.id, "bold"),
            when(each.turns[0].time),
            str(len(each.turns)),
            styled(
                ", ".join([*each.failed, *(f"{n} (a guess)" for n in each.suspected_by)]),
                "red" if each.failed else "dim",
            ),
            styled(", ".join(f"{o.name} {o.value}" for o in each.outcomes)),
            styled(one_line(each.opening, 70)),
        )
    terminal.show(rows if page.conversations else "No kept conversation matches.")
    return None if page.next is None else note("There may be more; --limit 0 shows all.")


def show(id: Id, as_json: AsJson = False, config: ConfigPath = None) -> None:
    """Print a whole conversation, with the verdicts at their turns."""
    project = Project(load_config(config))
    found = lookup.find_conversation(project, project.open_store(), id)[0]
    if as_json:
        return show_json(found.as_json() | {"exchanges": [turn.as_json() for turn in found.turns]})
    for turn in found.turns:
        if turn.shown:
            show_transcript(turn.shown, with_history=True, spaced=False)
        else:
            terminal.show(styled(turn.id, "bold"), styled(f"  {when(turn.time)}; no text", "dim"))
        for verdict in (each for each in turn.verdicts if each.outcome != "skip"):
            said = f"{verdict.metric}: {one_line(verdict.reason, 300)}".removesuffix(": ")
            terminal.show(styled(f"  {verdict.outcome:<8}", _COLOURS[verdict.outcome]), said)
        for name in turn.suspected_by:
            terminal.show(styled(f"  guess   {name}: its screen suspects this; not judged", "dim"))
        terminal.show("")
    return show_outcomes(found)


def show_outcomes(found: KeptConversation) -> None:
    for each in found.outcomes:
        value = styled(each.value, "red" if each.is_bad else "green")
        terminal.show(f"{each.name}: ", value, f", from {each.origin}. {each.comment}")
    if found.missing:
        note(MISSING_TEXT[found.missing])
