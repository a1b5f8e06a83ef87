"""Bring labels in from a spreadsheet: all of its rows, or none."""

from dataclasses import asdict, dataclass
from typing import Any

from evaltap import spreadsheets
from evaltap.errors import EvaltapError, suggest
from evaltap.spreadsheets import Row
from evaltap_service.audit import label_actions, label_log, labelled_exchanges
from evaltap_service.audit.judge_audit import Audit
from evaltap_service.base import clock
from evaltap_service.base.wording import counted, iso, one_line
from evaltap_service.db.queries import Connection
from evaltap_service.db.store import Store
from evaltap_service.record import source_states

_COLUMNS = ("exchange_id", "label", "who", "metric", "source", "version", "drawn", "key")
_OUR_OWN = (
    *("prompt", "reply", "transcript", "rubric", "labelled_at"),
    *("judge_outcome", "judge_reason", "judge_version"),
)
_LABELS: dict[str, bool | None] = {
    **dict.fromkeys(("pass", "passed", "p", "yes", "y", "true", "good", "1", "1.0"), True),
    **dict.fromkeys(("fail", "failed", "f", "no", "n", "false", "bad", "0", "0.0"), False),
    **dict.fromkeys(("skip", "s"), None),
}
_MISTAKES_NAMED = 10


@dataclass(frozen=True)
class Imported:
    added: int
    unchanged: int
    blank: int
    """Rows with no label."""
    hand_picked: int
    """The added labels that take no part in the corrected rate."""
    unread_columns: list[str]
    id: int | None
    """The id of the first label that was added, by which the whole import can be undone."""

    def as_json(self) -> dict[str, Any]:
        return asdict(self)

    def __str__(self) -> str:
        unread = ", ".join(f"`{one_line(name, 40)}`" for name in self.unread_columns)
        picked = f"{self.hand_picked:,} not from a random sample, so not in the corrected rate"
        parts = (
            (True, f"Imported {counted(self.added, 'label')}"),
            (self.unchanged, f"{self.unchanged:,} already there"),
            (self.blank, f"{counted(self.blank, 'row')} with no label"),
            (self.hand_picked, picked),
            (unread, f"columns not read: {unread}"),
        )
        return "; ".join(text for applies, text in parts if applies) + "."


def import_labels(
    store: Store, audits: list[Audit], content: bytes, name: str, who: str, random: bool = False
) -> Imported:
    """`name` is the file's. `random` vouches that its exchanges were drawn at random."""
    if not (rows := spreadsheets.table_in(content, _COLUMNS, name)):
        raise EvaltapError(f"{name} has no rows; it needs the columns `exchange_id` and `label`")
    columns = list(dict.fromkeys(column for row in rows for column in row.cells))
    missing = next((column for column in ("exchange_id", "label") if column not in columns), None)
    if missing is not None:
        raise EvaltapError(f"{name} has no column `{missing}`; it has {', '.join(columns)}")
    filled = [row for row in rows if _cell(row, "label")]
    added, picked, now = [], 0, clock.now()
    with store.writing(labelled_exchanges.LOCK) as connection:
        wanted = _Reader(connection, audits, who).read(filled, name)
        for (audit, key, person), (passed, row) in wanted.items():
            metric, drawn = audit.metric.name, random or _cell(row, "drawn").lower() == "yes"
            labelled_exchanges.keep(connection, key, metric, audit.metric_id)
            label, is_new = label_actions.append(
                connection, key, metric, passed, person, now, who, drawn=drawn
            )
            if is_new:
                added.append(label.id)
                picked += not labelled_exchanges.exchanges(connection, metric, [key])[key].random
    unread = [column for column in columns if column not in (*_COLUMNS, *_OUR_OWN)]
    unchanged, blank = len(filled) - len(added), len(rows) - len(filled)
    return Imported(len(added), unchanged, blank, picked, unread, min(added, default=None))


def _cell(row: Row, column: str) -> str:
    return spreadsheets.from_cell(row.cells.get(column, "").strip())


class _Reader:
    def __init__(self, connection: Connection, audits: list[Audit], who: str) -> None:
        self._connection, self._who = connection, who
        self._audits = {audit.metric.name: audit for audit in audits}
        self._sources = source_states.by_name(connection)

    def read(
        self, rows: list[Row], name: str
    ) -> dict[tuple[Audit, bytes, str], tuple[bool | None, Row]]:
        """By judge, exchange and person."""
        wanted: dict[tuple[Audit, bytes, str], tuple[bool | None, Row]] = {}
        mistakes = []
        for row in rows:
            try:
                audit, passed = self._audit(row), self._label(row)
                whose = audit, self._key(row, audit), _cell(row, "who")[:100] or self._who
                self._require_current(row, *whose, passed)
                earlier, other = wanted.setdefault(whose, (passed, row))
                if earlier != passed:
                    raise EvaltapError(
                        f"line {other.line} gives the same exchange another label; "
                        "if they are two people's, name them in a column `who`"
                    )
            except EvaltapError as error:
                mistakes.append(f"line {row.line}: {error}")
        if mistakes:
            more = len(mistakes) - _MISTAKES_NAMED
            named = mistakes[:_MISTAKES_NAMED] + [f"and {more:,} more"] * (more > 0)
            raise EvaltapError("\n".join([f"nothing was imported from {name}:", *named]))
        return wanted

    def _require_current(
        self, row: Row, audit: Audit, key: bytes, who: str, passed: bool | None
    ) -> None:
        """An old file must not take back a label that its author has corrected since."""
        log = label_log.entries(self._connection, audit.metric.name, key)
        theirs = [label for label in log if label.who == who and not label.undone_by]
        exported = who, passed, _cell(row, "labelled_at")
        same = [label for label in log if (label.who, label.passed, iso(label.at)) == exported]
        if same and all(label.undone_by for label in same):
            raise EvaltapError("this label has since been undone; remove the row, or export again")
        if not theirs or (latest := theirs[-1]).passed == passed:
            return
        if seen := _cell(row, "labelled_at"):
            is_old = seen != iso(latest.at)
        else:
            was_imported = any(label.imported_by and label.passed == passed for label in theirs)
            is_old = was_imported and not latest.imported_by
        if is_old:
            raise EvaltapError(
                f"{who} has since changed this label to {latest.word}; "
                "remove the row, or export the labels again"
            )

    def _label(self, row: Row) -> bool | None:
        if (word := _cell(row, "label").lower()) not in _LABELS:
            raise EvaltapError(
                f"`{one_line(word, 40)}` is no label; {suggest(word, label_actions.PASSED)}"
            )
        return _LABELS[word]

    def _audit(self, row: Row) -> Audit:
        if not (name := _cell(row, "metric")) and len(self._audits) > 1:
            raise EvaltapError("there are several judges; name one in a column `metric`")
        if not (audit := self._audits.get(name or next(iter(self._audits), ""))):
            raise EvaltapError(
                f"`{name}` is not a judge in this audit; {suggest(name, self._audits)}"
            )
        if _cell(row, "version") not in ("", audit.metric.version):
            raise EvaltapError(
                f"`{audit.metric.name}` has changed since this sample was drawn; "
                "if the labels still hold, remove the column `version`"
            )
        return audit

    def _key(self, row: Row, audit: Audit) -> bytes:
        id, source, metric = _cell(row, "exchange_id"), _cell(row, "source"), audit.metric.name
        if source and source not in self._sources:
            raise EvaltapError(f"there is no source `{source}`; {suggest(source, self._sources)}")
        keys = [
            key
            for name, known in self._sources.items()
            if source in ("", name)
            for key in labelled_exchanges.keys_with_id(self._connection, known, id)
            if key.hex().startswith(_cell(row, "key"))
            and labelled_exchanges.can_label(self._connection, key, metric, audit.metric_id)
        ]
        if len(keys) > 1:
            raise EvaltapError(
                f"several exchanges have the id `{id}`; name one's source in a column `source`, "
                "or keep the column `key` of the sheet that evaltap wrote"
            )
        if not keys:
            raise EvaltapError(
                f"`{metric}` has not judged an exchange `{one_line(id)}`, or its text has expired"
            )
        return keys[0]
