"""Give a label, and take one back."""

from dataclasses import dataclass
from typing import Any, Literal

from evaltap.errors import EvaltapError
from evaltap.jsontext import storable
from evaltap_service.audit import agreement, label_log, labelled_exchanges
from evaltap_service.audit.judge_audit import Audit
from evaltap_service.audit.label_log import Label
from evaltap_service.base import clock
from evaltap_service.base.errors import Changed
from evaltap_service.db.queries import Connection
from evaltap_service.db.store import Store

Word = Literal["pass", "fail", "skip"]
PASSED = {word: passed for passed, word in label_log.WORDS.items()}


@dataclass(frozen=True)
class Given:
    label: Label
    judge: dict[str, str] | None
    """The judge's verdict, which may be shown from now on."""

    def as_json(self) -> dict[str, Any]:
        return self.label.as_json() | {"judge": self.judge}


def verdict_json(said: Any) -> dict[str, str] | None:
    if said is None:
        return None
    return {"outcome": said.latest, "reason": said.reason or "", "version": said.version}


def give(
    store: Store,
    audit: Audit,
    key: bytes,
    word: str,
    who: str,
    version: str = "",
    second_opinion: bool = False,
) -> Given:
    """On an exchange from the sample. `version` is the judge's when the person read its rubric."""
    name = audit.metric.name
    if version not in ("", audit.metric.version):
        raise Changed(f"`{name}` has changed since you read its rubric; reload, and look again")
    with store.writing(labelled_exchanges.LOCK) as connection:
        if not labelled_exchanges.can_label(connection, key, name, audit.metric_id):
            raise EvaltapError(f"`{name}` has not judged this exchange, or its text has expired")
        labelled_exchanges.keep(connection, key, name, audit.metric_id)
        label = append(
            connection, key, name, PASSED[word], who, clock.now(), drawn=not second_opinion
        )[0]
        said = labelled_exchanges.judge_said(connection, name, audit.metric_id, key)
    return Given(label, verdict_json(said.get(key)))


def append(
    connection: Connection,
    key: bytes,
    metric: str,
    passed: bool | None,
    who: str,
    at: float,
    imported_by: str | None = None,
    *,
    drawn: bool,
) -> tuple[Label, bool]:
    """The person's label, and whether it is new. Saying the same again adds nothing."""
    who = storable(who)
    for label in _standing(connection, key, metric):
        if (label.who, label.passed) == (who, passed) and (label.drawn or not drawn):
            return label, False
    label = label_log.append(
        connection,
        key=key,
        metric=metric,
        who=who,
        passed=passed,
        at=at,
        imported_by=imported_by,
        drawn=drawn,
    )
    _update_agreed_label(connection, key, metric, kept_from=at)
    return label, True


def undo(store: Store, id: int, who: str, whole_import: bool = False) -> list[Label]:
    """Whatever the same person said before stands again. Undoing twice changes nothing."""
    with store.writing(labelled_exchanges.LOCK) as connection:
        named = label_log.find(connection, id)
        struck = label_log.imported_with(connection, named) if whole_import else [named]
        label_log.strike_out(connection, [label.id for label in struck], who)
        for label in struck:
            _update_agreed_label(connection, label.key, label.metric)
        return [label_log.find(connection, label.id) for label in struck]


def _standing(connection: Connection, key: bytes, metric: str) -> list[Label]:
    return agreement.standing(label_log.entries(connection, metric, key)).get(key, [])


def _update_agreed_label(connection: Connection, key: bytes, metric: str, **also: Any) -> None:
    passed = agreement.settled(_standing(connection, key, metric))
    log = label_log.entries(connection, metric, key)
    is_random = any(label.drawn and not label.undone_by for label in log)
    labelled_exchanges.update(connection, key, metric, passed=passed, random=is_random, **also)
