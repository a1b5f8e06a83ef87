"""`evaltap audit`: label judged exchanges in the terminal, and see how far each judge agrees."""

import sys
from contextlib import closing
from pathlib import Path
from typing import Annotated

from typer import Option

from evaltap.errors import EvaltapError
from evaltap_service.audit import label_actions, label_options, lists
from evaltap_service.audit.judge_audit import PERIOD_DAYS, Audit, Findings, VersionRecord, audits
from evaltap_service.base.config.loading import load_config
from evaltap_service.base.errors import OverBudget, Unavailable
from evaltap_service.base.wording import counted, local_user, with_interval
from evaltap_service.db.store import Store
from evaltap_service.judges.calls import Calls
from evaltap_service.project import Project
from evaltap_service.shell import terminal
from evaltap_service.shell.exchange_text import show_transcript
from evaltap_service.shell.options import AsJson, ConfigPath
from evaltap_service.shell.terminal import note, show, styled, table

_ANSWERS = {
    typed: word for word in (*label_actions.PASSED, "undo", "quit") for typed in (word, word[0])
}


def audit(
    metric: Annotated[str | None, Option(metavar="NAME", help="Only this judge.")] = None,
    count: Annotated[
        int, Option(min=0, metavar="N", help="Exchanges to label for each judge.")
    ] = 20,
    days: Annotated[
        float, Option(min=0, metavar="N", help="The period, up to the newest judged exchange.")
    ] = PERIOD_DAYS,
    second_opinion: Annotated[
        bool, Option("--second-opinion", help="Draw from what only others have labelled.")
    ] = False,
    who: Annotated[
        str | None, Option(metavar="NAME", help="Whose labels they are; by default $USER's.")
    ] = None,
    report: Annotated[bool, Option("--report", help="Label nothing; only report.")] = False,
    regrade: Annotated[
        bool, Option("--regrade", help="Grade the labelled exchanges again, and report.")
    ] = False,
    disagreements: Annotated[
        bool, Option("--disagreements", help="List where a person differs from the judge.")
    ] = False,
    labels: Annotated[bool, Option("--labels", help="List every label.")] = False,
    sample: Annotated[bool, Option("--sample", help="List a sample to label elsewhere.")] = False,
    out: Annotated[
        Path | None,
        Option(metavar="FILE", help="Write the list, by default of labels, to this CSV file."),
    ] = None,
    import_from: Annotated[
        Path | None, Option("--import", metavar="FILE", help="Take labels from this CSV file.")
    ] = None,
    random: Annotated[
        bool, Option("--random", help="The imported exchanges were drawn at random.")
    ] = False,
    undo: Annotated[
        int | None, Option(min=1, metavar="ID", help="Take back the label with this id.")
    ] = None,
    undo_import: Annotated[
        int | None,
        Option(min=1, metavar="ID", help="Take back all that were imported with this label."),
    ] = None,
    as_json: AsJson = False,
    config: ConfigPath = None,
) -> None:
    """Label a random sample of judged exchanges, and see how right each judge is.

    The judge's verdict is shown only after yours. After editing a rubric, `--regrade` compares
    it with the old one on the same labels.
    """
    tasks = {
        "--regrade" if regrade else "--report": regrade or report,
        "--disagreements": disagreements,
        "--labels" if labels else "--out": labels or (out and not (disagreements or sample)),
        "--sample": sample,
        "--import": import_from,
        "--undo": undo,
        "--undo-import": undo_import,
    }
    if len(asked := [flag for flag, given in tasks.items() if given]) > 1:
        raise EvaltapError(f"{' and '.join(asked)} do not go together; give one")
    project, who = Project(load_config(config)), (who or "").strip() or local_user()
    store = project.open_store()
    if not (chosen := audits(project, store, metric, days)):
        raise EvaltapError("the project has no judge to audit")
    if import_from:
        return label_options.import_file(store, chosen, import_from, who, random, as_json)
    if id := undo or undo_import:
        return label_options.undo(store, id, who, bool(undo_import), as_json)
    if sample:
        by = who if second_opinion else ""
        items = [item for each in chosen for item in lists.sample(each, count, by)]
        return label_options.put_out("sample", items, out, as_json)
    if disagreements or labels or out:
        items = [i for each in chosen for i in lists.labelled(store, each, disagreements)]
        name = "disagreements" if disagreements else "labelled"
        return label_options.put_out(name, items, out, as_json)
    if regrade:
        _regrade(project, store, chosen)
    elif not (report or as_json):
        all(_label(store, each, count, who, second_opinion) for each in chosen)
    findings = [each.findings() for each in chosen]
    if as_json:
        return terminal.show_json({"judges": {each.metric: each.as_json() for each in findings}})
    for found in findings:
        _show(found)
    return None


def _regrade(project: Project, store: Store, chosen: list[Audit]) -> None:
    project.require_judges()
    with closing(Calls(project, store)) as calls, terminal.progress() as progress:
        try:
            for each in chosen:
                each.regrade(calls, 0, progress)
        except OverBudget as error:
            raise Unavailable(f"{error}; what was regraded until then is kept") from None


def _label(store: Store, audit: Audit, count: int, who: str, second_opinion: bool) -> bool:
    """False once the person has had enough."""
    sample = audit.sample(count, who if second_opinion else "")
    ids: list[int] = []
    while len(ids) < len(sample):
        key, exchange = sample[len(ids)]
        show_transcript(exchange, with_history=True)
        show(
            styled(f"{audit.metric.name}, {len(ids) + 1} of {len(sample)}: ", "bold"), audit.rubric
        )
        if (answer := _ask(can_undo=bool(ids))) == "quit":
            return False
        if answer == "undo":
            label_actions.undo(store, ids.pop(), who)
            continue
        given = label_actions.give(store, audit, key, answer, who, second_opinion=second_opinion)
        ids.append(given.label.id)
        said = given.judge and "The judge said {outcome}: {reason}".format(**given.judge)
        show(styled(f"Label {given.label.id}. {said or ''}\n", "dim"))
    return True


def _ask(can_undo: bool) -> str:
    while True:
        note(f"[p]ass, [f]ail, [s]kip if you cannot say, {'[u]ndo the last, ' * can_undo}or [q]uit")
        answer = _ANSWERS.get((sys.stdin.readline() or "q").strip().lower())
        if answer and (can_undo or answer != "undo"):
            return answer


def _show(found: Findings) -> None:
    show(styled(found.metric, "bold"))
    if records := [*found.other_versions, *filter(None, [found.current])]:
        rows = table("version", "labels", "agreement", "sensitivity", "specificity", "")
        for record in records:
            figures = map(with_interval, vars(record.accuracy).values())
            version = record.version + (" (current)" if record is found.current else "")
            rows.add_row(styled(version), str(record.labels), *figures, _changes(record))
        show(rows)
    if found.other_versions and not found.current:
        show("This version has not graded the labelled exchanges; --regrade has it do so.")
    if (people := found.between_people).exchanges:
        shared = counted(people.exchanges, "exchange")
        show(f"agreement between people, on {shared}: {with_interval(people.agreement)}")
    show(f"pass rate as judged: {with_interval(found.judged_rate)}")
    if found.labels_needed:
        show(f"Too few labels to correct it: the period needs {found.labels_needed} more.\n")
    else:
        labels = counted(found.labels_in_period, "label")
        show(f"corrected with {labels}: {with_interval(found.corrected_rate)}\n")


def _changes(record: VersionRecord) -> str:
    parts = []
    if record.fixed or record.broke:
        parts.append(f"fixes {record.fixed} and breaks {record.broke} of the version before")
    if record.now_fails or record.now_passes:
        lead = "the judge has moved" if record.moved else "on regrading"
        parts.append(f"{lead}: {record.now_fails} now fail, {record.now_passes} now pass")
    return "; ".join(parts)
