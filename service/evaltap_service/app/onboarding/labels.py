"""The labels that are worth slicing by, and the fields of a plain record that should be labels."""

import re
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from evaltap.exchange import Exchange
from evaltap.formats.base import Record
from evaltap.formats.guessing import Fields
from evaltap.formats.mapping import FIELD_NAMES, leaves
from evaltap.formats.paths import plain_name
from evaltap_service.ingest.monitor import USUAL_SLICES

_MOST_LABELS = 5
_MOST_VALUES = 20
_LATENCY = re.compile(r"(latency|duration|elapsed|response_time)_(s|secs?|seconds)")
_PERSONAL = re.compile(r"(^|[_.])(id|user|username|customer|email|phone|ip|key|token|session)$")
_TIME = re.compile(r"\d{4}-\d\d-\d\d")


def worth_slicing(exchanges: list[Exchange]) -> dict[str, int]:
    """With how many values each has."""
    values = defaultdict(list)
    for x in exchanges:
        for name, value in x.labels.items():
            values[name].append(value)
    names = [n for n in values if n not in USUAL_SLICES and _divides(n, values[n], len(exchanges))]
    names.sort(key=lambda name: (-len(values[name]), name))
    return {name: len(set(values[name])) for name in names[:_MOST_LABELS]}


def further_details(records: list[Record], fields: Fields, exchanges: list[Exchange]) -> Fields:
    """A mapping for the latency and the labels that plain records hold under their own names."""
    values = defaultdict(list)
    for path, value in (leaf for record in records for leaf in leaves(record)):
        top = plain_name(path).partition(".")[0]
        is_free = path not in fields.values() and (top == "metadata" or top not in FIELD_NAMES)
        if is_free and value not in (None, ""):
            values[path].append(value)
    latency, labels = Fields(), Fields()
    labelled = {name for x in exchanges for name in x.labels}
    is_timed = any(x.latency_seconds is not None for x in exchanges)
    for path, found in values.items():
        name = plain_name(path.rpartition(".")[2])
        if _LATENCY.fullmatch(name) and not is_timed:
            latency.setdefault("latency_seconds", path)
        elif name in labelled or not (name.isidentifier() and all(map(_is_category, found))):
            continue
        elif name in USUAL_SLICES or _divides(name, found, len(records)):
            labels.setdefault(f"labels.{name}", path)
    return latency | dict(list(labels.items())[: _MOST_LABELS + len(USUAL_SLICES)])


def _is_category(value: Any) -> bool:
    """Not a number, which a CSV file holds as text, nor a time or a sentence."""
    if not isinstance(value, str) or value.isdigit() or _TIME.match(value):
        return False
    return len(value) <= 64 and len(value.split()) <= 3


def _divides(name: str, values: Sequence[str], total: int) -> bool:
    """Whether it splits most of the traffic into a few groups, which are not people."""
    groups = len(set(values))
    is_common = len(values) >= total / 2 and 2 <= groups <= min(_MOST_VALUES, len(values) / 3)
    return is_common and not _PERSONAL.search(plain_name(name))
