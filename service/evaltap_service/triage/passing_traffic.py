"""Pick exchanges that passed, for a golden set as varied as the traffic."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass

from evaltap.case import Case
from evaltap.exchange import Exchange
from evaltap.golden.attempts import idleness_of
from evaltap.golden.inference import calls_that_mattered
from evaltap.messages import Message
from evaltap_service.conversations import kept_conversations
from evaltap_service.conversations import ratings as conversations_ratings
from evaltap_service.conversations.shelf import shelf_in
from evaltap_service.db.queries import Connection
from evaltap_service.record import exchanges
from evaltap_service.record.metric_versions import metric_names
from evaltap_service.record.rows import Grading
from evaltap_service.redaction.exchange_ids import ids_in_cases
from evaltap_service.triage import stored_cases

_CONVERSATIONS = 2000
"""How many of the latest sampled conversations are considered."""
_LABEL_VALUES = 20
"""A label with more values is an id, and says nothing of variety."""
_WEIGHTS = {"tools": 3, "tool": 2, "label": 1, "length": 1, "prompt": -3, "conversation": -3}
"""A feature's worth while no case has it; or, if negative, the cost of each case that has."""

Feature = tuple[str, object]


@dataclass(frozen=True)
class Passed:
    key: bytes
    source: str
    exchange: Exchange


def passing_traffic(
    connection: Connection, sources: Collection[str]
) -> tuple[list[Passed], set[str]]:
    """Return passing exchanges that are not cases yet, and the name of every tool in the sample."""
    sample = kept_conversations.latest_sampled(connection, sources, _CONVERSATIONS)
    ratings = conversations_ratings.by_conversation(connection, sample)
    names = metric_names(connection)
    gradings = {
        row.key: row.grading
        for key, rows in exchanges.turns_of(connection, sample).items()
        if not any(rating.is_bad for rating in ratings.get(key, ()))
        for row in rows
    }
    promoted = stored_cases.keys(connection)
    found = []
    tools = set[str]()
    for conversation in shelf_in(connection).each_whole(sample):
        for key, node in conversation.by_row().items():
            if not conversation.has_text(node):
                continue
            x = conversation.exchange(node)
            tools.update(call.name for call in x.tool_calls)
            is_passing = key in gradings and _has_passed(gradings[key], names)
            if is_passing and key not in promoted and not x.history_omitted and _went_well(x):
                found.append(Passed(key, sample[conversation.key], x))
    return found, tools


def most_varied_first(
    passed: Iterable[Passed], golden: Sequence[Case], secret: str
) -> Iterator[Passed]:
    """Yield next whichever adds most to what the golden set and earlier picks cover."""
    # With the time, since a log may give the same id to a turn of every conversation.
    origins = {(c.origin.source, c.origin.exchange_id, c.timestamp) for c in golden if c.origin}
    left = {
        p.key: p
        for p in passed
        if origins.isdisjoint(
            (p.source, id, p.exchange.timestamp) for id in ids_in_cases(p.exchange.id, secret)
        )
    }
    labels = Counter(
        name for name, _ in {i for p in left.values() for i in p.exchange.labels.items()}
    )
    ids = {name for name, values in labels.items() if values > _LABEL_VALUES}
    features = {key: _features_of(each.exchange, ids) for key, each in left.items()}
    covered = Counter(
        feature
        for case in golden
        if case.status == "active"
        for feature in _features(case.prompt, case.history, case.expected.tools, case.labels)
    )

    def worth(key: bytes) -> tuple[float, bytes]:
        weighted = ((_WEIGHTS[feature[0]], covered[feature]) for feature in features[key])
        return sum(w / (1 + n) ** 2 if w > 0 else w * n for w, n in weighted), key

    while left:
        best = max(left, key=worth)
        covered.update(features[best])
        yield left.pop(best)


def _has_passed(grading: Grading, names: dict[int, str]) -> bool:
    latest = {names[id]: verdict for id, verdict in sorted(grading.verdicts.items())}
    return all(verdict.outcome in ("pass", "skip") for verdict in latest.values())


def _went_well(x: Exchange) -> bool:
    """A case made from a troubled exchange would expect nothing, or the wrong thing."""
    troubled = x.omitted or (x.feedback or 0) < 0 or any(call.error for call in x.tool_calls)
    idleness = idleness_of(x)
    return not (troubled or (idleness and idleness.is_certain))


def _features_of(x: Exchange, ids: Collection[str]) -> list[Feature]:
    tools = list(dict.fromkeys(call.name for call in calls_that_mattered(x)))
    labels = {name: value for name, value in x.labels.items() if name not in ids}
    own = ("conversation", x.conversation_id or x.id)
    return [*_features(x.prompt, x.history, tools, labels), own]


def _features(
    prompt: str, history: Sequence[Message], tools: Sequence[str], labels: dict[str, str]
) -> list[Feature]:
    earlier_turns = sum(message.role == "user" for message in history)
    return [
        ("tools", tuple(sorted(tools))),
        ("length", earlier_turns.bit_length()),
        ("prompt", (prompt.strip().lower(), tuple(tools))),
        *(("tool", name) for name in tools),
        *(("label", label) for label in labels.items()),
    ]
