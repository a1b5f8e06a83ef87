"""Find a column of rewards or ratings in a log, to offer it as a source of outcomes."""

import re
from typing import Any, NamedTuple

from evaltap.exchange import Exchange
from evaltap.formats.base import Record
from evaltap.formats.mapping import leaves
from evaltap.formats.paths import plain_name
from evaltap.formats.thumbs import read_thumb
from evaltap.messages import as_text

_NAMES = re.compile(r"(user_|customer_)?(reward|rating|stars|csat|thumbs?|feedback|resolved)")
_NUMBERS = re.compile(r"(task|sample|case|run|episode)_id|trial|epoch|attempt")


class RatingColumn(NamedTuple):
    name: str
    fields: dict[str, str]
    """Without an id, if the log has none by which a rating could name its conversation."""
    bad_below: float | None
    is_in_every_record: bool

    @property
    def has_id(self) -> bool:
        return len(self.fields) > 1


def numbering_of(records: list[Record]) -> str | None:
    """For records with no id: a path made of the fields that number them, as `task_id + trial`."""
    keys = [key for key in records[0] if _NUMBERS.fullmatch(plain_name(key))] if records else []
    ids = {tuple(as_text(record.get(key)) for key in keys) for record in records}
    is_everywhere = all(key in record for record in records for key in keys)
    return " + ".join(keys) if keys and is_everywhere and len(ids) == len(records) else None


def rating_column(
    records: list[Record], exchanges: list[Exchange], fields: dict[str, str]
) -> RatingColumn | None:
    """`fields` are those of the log's own source."""
    rows = [dict(leaves(record)) for record in records]
    for path in dict.fromkeys(path for row in rows for path in row):
        name = plain_name(path.rpartition(".")[2])
        values = [row[path] for row in rows if row.get(path) not in (None, "")]
        if not (_NAMES.fullmatch(name) and len(set(map(as_text, values))) > 1):
            continue
        numbers = [number for number in map(_number, values) if number is not None]
        if len(numbers) == len(values) or all(map(read_thumb, values)):
            is_plain = all(path in row and "name" not in row for row in rows)
            id = {"exchange_id": fields["id"]} if "id" in fields else _id_field(rows, exchanges)
            return RatingColumn(name, id | {"value": path}, _bad_below(numbers), is_plain)
    return None


def _number(value: Any) -> float | None:
    try:
        return float(as_text(value))
    except ValueError:
        return None


def _bad_below(numbers: list[float]) -> float | None:
    """The middle of the scale that the values seem to be on."""
    if set(numbers) <= {0, 1}:
        return None
    if min(numbers) < 0:
        return 0
    scales = ((1, 0.5), (5, 3), (10, 6))
    return next((middle for top, middle in scales if max(numbers) <= top), 50)


def _id_field(rows: list[Record], exchanges: list[Exchange]) -> dict[str, str]:
    known: dict[str, set[str | None]] = {
        "conversation_id": {x.conversation_id for x in exchanges},
        "exchange_id": {x.id for x in exchanges},
    }
    for ours, ids in known.items():
        for path in rows[0]:
            if sum(as_text(row.get(path)) in ids for row in rows) > len(rows) / 2:
                return {ours: path}
    return {}
