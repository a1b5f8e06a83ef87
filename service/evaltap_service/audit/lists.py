"""The lists of an audit, as JSON and as CSV: a sample, the labels, and the disagreements."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

from evaltap import spreadsheets
from evaltap.exchange import Exchange
from evaltap_service.audit import agreement, label_log, labelled_exchanges
from evaltap_service.audit.judge_audit import Audit
from evaltap_service.audit.label_actions import verdict_json
from evaltap_service.audit.label_log import WORDS, Label
from evaltap_service.base.wording import iso
from evaltap_service.db.store import Store

_BLIND = ("metric", "version", "source", "exchange_id", "prompt", "reply", "transcript", "label")
_LONGEST_CELL = 32_000
"""Excel spills a longer one into the rows below."""


@dataclass(frozen=True)
class Item:
    """An exchange in one judge's audit."""

    audit: Audit
    key: bytes
    source: str
    exchange: Exchange
    log: list[Label] = field(default_factory=list)
    judge: dict[str, str] | None = None

    @property
    def standing(self) -> list[Label]:
        return agreement.standing(self.log).get(self.key, [])

    @property
    def label(self) -> str | None:
        return WORDS[agreement.settled(self.standing)] if self.standing else None

    @property
    def disputed(self) -> bool:
        return agreement.is_disputed(self.standing)

    def identity(self) -> dict[str, str]:
        return {
            "metric": self.audit.metric.name,
            "version": self.audit.metric.version,
            "key": self.key.hex(),
            "source": self.source,
            "exchange_id": self.exchange.id,
        }

    def as_json(self) -> dict[str, Any]:
        shown = self.identity() | {"exchange": self.exchange.model_dump(mode="json")}
        if not self.log:
            return shown | {"rubric": self.audit.rubric}
        labels = [each.as_json() | {"stands": each in self.standing} for each in self.log]
        said = {"label": self.label, "disputed": self.disputed, "judge": self.judge}
        return shown | said | {"labels": labels}


def sample(audit: Audit, count: int, second_opinion_by: str = "", reviewer: str = "") -> list[Item]:
    """With nobody's verdict."""
    rows = audit.drawn(count, second_opinion_by, reviewer)
    return [Item(audit, row.key, row.source, x) for row, x in audit.with_text(rows)]


def labelled(
    store: Store, audit: Audit, only_disagreements: bool = False, limit: int | None = None
) -> list[Item]:
    """The most recently labelled first. In a disagreement, someone differs from the judge."""
    name = audit.metric.name
    with store.reading() as connection:
        said = labelled_exchanges.judge_said(connection, name, audit.metric_id)
        logs: dict[bytes, list[Label]] = {}
        for label in label_log.entries(connection, name):
            logs.setdefault(label.key, []).append(label)
        keys = sorted(logs, key=lambda key: -logs[key][-1].id)
        if only_disagreements:
            keys = [key for key in keys if key in said and _differs(logs[key], said[key].latest)]
        rows = labelled_exchanges.exchanges(connection, name, keys := keys[:limit])
    return [
        Item(audit, row.key, row.source, x, logs[row.key], verdict_json(said.get(row.key)))
        for row, x in audit.with_text([rows[key] for key in keys])
    ]


def _differs(log: list[Label], outcome: str) -> bool:
    standing = agreement.standing(log).get(log[0].key, [])
    return any(label.word not in ("skip", outcome) for label in standing)


def sample_csv(items: Iterable[Item]) -> bytes:
    """`label` and `who` are for a person to fill in."""
    rows = (_cells(item) | {"rubric": item.audit.rubric, "drawn": "yes"} for item in items)
    return spreadsheets.as_csv((*_BLIND, "who", "rubric", "drawn", "key"), rows)


def labels_csv(items: Iterable[Item]) -> bytes:
    """A row for each label that stands."""
    rows = (
        _cells(item)
        | {"label": label.word, "who": label.who, "labelled_at": iso(label.at)}
        | {f"judge_{name}": value for name, value in (item.judge or {}).items()}
        for item in items
        for label in item.standing
    )
    columns = (*_BLIND, "who", "labelled_at", "judge_outcome", "judge_reason", "judge_version")
    return spreadsheets.as_csv([name for name in columns if name != "version"], rows)


def _cells(item: Item) -> dict[str, str]:
    x = item.exchange
    texts = {"prompt": x.prompt, "reply": x.reply, "transcript": "\n".join(_transcript(x))}
    return item.identity() | {name: _fitted(text) for name, text in texts.items()}


def _transcript(x: Exchange) -> Iterator[str]:
    for message in (*x.history, *x.messages):
        if text := message.error or message.content:
            yield f"{message.role}: {text}"
        for call in message.tool_calls:
            yield f"call: {call.function.name} {call.function.arguments}"


def _fitted(text: str) -> str:
    more = len(text) - _LONGEST_CELL
    return text if more <= 0 else f"{text[:_LONGEST_CELL]}… and {more:,} more characters"
