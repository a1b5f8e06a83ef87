"""What `evaltap audit` does with labels besides asking for them: list, export, import and undo."""

from pathlib import Path

from evaltap.errors import EvaltapError
from evaltap_service.audit import label_actions, lists
from evaltap_service.audit.judge_audit import Audit
from evaltap_service.audit.label_import import import_labels
from evaltap_service.audit.lists import Item
from evaltap_service.base.wording import counted, one_line
from evaltap_service.db.store import Store
from evaltap_service.shell.terminal import note, show, show_json, styled


def put_out(name: str, items: list[Item], out: Path | None, as_json: bool) -> None:
    if out:
        as_csv = lists.sample_csv if name == "sample" else lists.labels_csv
        try:
            out.write_bytes(as_csv(items))
        except OSError as error:
            raise EvaltapError(f"cannot write {out}: {error.strerror}") from error
        note(f"Wrote {counted(len(items), 'exchange')} to {out}.")
    if as_json:
        show_json({name: [item.as_json() for item in items]})
    elif not out:
        for item in items:
            _show(item)
        show(f"{counted(len(items), 'exchange')}.")


def _show(item: Item) -> None:
    x = item.exchange
    show(styled(f"{item.audit.metric.name} {x.id}", "bold"), " (people disagree)" * item.disputed)
    show(f"  user: {one_line(x.prompt, 200)}\n  agent: {one_line(x.reply, 200)}")
    if item.judge:
        show("  the judge said {outcome}: {reason}".format(**item.judge))
    for label in item.log:
        fate = f", undone by {label.undone_by}" if label.undone_by else ", changed since"
        show(
            f"  {label.who} said {label.word} (label {label.id}{fate * (label not in item.standing)})"
        )
    show("")


def import_file(
    store: Store, audits: list[Audit], path: Path, who: str, random: bool, as_json: bool
) -> None:
    try:
        content = path.read_bytes()
    except OSError as error:
        raise EvaltapError(f"cannot read {path}: {error.strerror}") from error
    imported = import_labels(store, audits, content, str(path), who, random)
    if as_json:
        return show_json(imported.as_json())
    show(str(imported))
    if imported.id:
        note(f"To take them back: evaltap audit --undo-import {imported.id}")
    return None


def undo(store: Store, id: int, who: str, whole_import: bool, as_json: bool) -> None:
    undone = label_actions.undo(store, id, who, whole_import)
    if as_json:
        return show_json({"undone": [label.as_json() for label in undone]})
    return show(f"Undid {counted(len(undone), 'label')}.")
