"""Read from the store the conversations that a search has to go on."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice

from evaltap.errors import EvaltapError, suggest
from evaltap_service.conversations import kept_conversations, ratings
from evaltap_service.conversations.ratings import is_caught
from evaltap_service.conversations.shelf import shelf_in
from evaltap_service.db.store import Store
from evaltap_service.discovery.examples import Example
from evaltap_service.discovery.packed_exchanges import pack
from evaltap_service.project import Project
from evaltap_service.record.metric_versions import metric_names, outcome_ids

_MOST_RATED = 20_000
_MOST_SAMPLED = 3000
_AT_ONCE = 200
# More good conversations than both of these would slow the search, and tell it little.
_ENOUGH_GOOD = 1500
_ENOUGH_GOOD_FOR_A_BAD_ONE = 9


@dataclass
class Ratings:
    is_bad: dict[bytes, bool] = field(default_factory=dict)
    caught: set[bytes] = field(default_factory=set)
    """The conversations that some metric fails."""
    comments: dict[bytes, str] = field(default_factory=dict)
    """On the bad ones that none does."""

    def uncaught(self, *, bad: bool) -> list[bytes]:
        return sorted(
            k for k, is_bad in self.is_bad.items() if is_bad == bad and k not in self.caught
        )


@dataclass(frozen=True)
class Readable:
    examples: list[Example]
    unread_bad: int
    good_weight: float
    """How many conversations a good example stands for, where a bad one stands for one."""


@dataclass(frozen=True)
class Gatherer:
    project: Project
    store: Store
    sources: Sequence[str]
    since: float

    def ratings(self, outcome: str | None) -> Ratings:
        """With no outcome named, a conversation is bad if any of its outcomes is."""
        found = Ratings()
        with self.store.reading() as connection:
            known = outcome_ids(connection)
            names = metric_names(connection)
            if outcome and outcome not in known:
                raise EvaltapError(f"there is no outcome `{outcome}`; {suggest(outcome, known)}")
            for name in [outcome] if outcome else known:
                for each in ratings.latest(connection, name, self.sources, self.since, _MOST_RATED):
                    key = each.conversation
                    found.is_bad[key] = found.is_bad.get(key, False) or each.is_bad
                    if is_caught(each.flags, names, self.project.metrics):
                        found.caught.add(key)
                    elif each.is_bad and each.comment.strip():
                        found.comments[key] = each.comment
        return found

    def sample(self) -> list[Example]:
        with self.store.reading() as connection:
            keys = kept_conversations.latest_sampled(
                connection, self.sources, _MOST_SAMPLED, self.since
            )
        return list(self._examples(sorted(keys), is_bad=False))

    def uncaught(self, rated: Ratings) -> Readable:
        """Keys are hashes, so the first of the good ones are a random few."""
        all_bad, all_good = rated.uncaught(bad=True), rated.uncaught(bad=False)
        bad = list(self._examples(all_bad, is_bad=True))
        enough = max(_ENOUGH_GOOD, _ENOUGH_GOOD_FOR_A_BAD_ONE * len(bad))
        good = list(islice(self._examples(all_good, is_bad=False), enough))
        weight = len(all_good) / len(good) * len(bad) / len(all_bad) if good and bad else 1
        return Readable(sorted(bad + good), len(all_bad) - len(bad), weight)

    def _examples(self, keys: Sequence[bytes], is_bad: bool) -> Iterator[Example]:
        """Those whose whole text is kept, and that a metric would not skip.

        Text that is kept only for a turn's verdict is left out, as it is no fair sample.
        """
        keeps_rated = self.project.settings.conversations.with_outcome
        for start in range(0, len(keys), _AT_ONCE):
            found = []
            with self.store.reading() as connection:
                known = kept_conversations.known(connection, keys[start : start + _AT_ONCE])
                whole = [
                    key
                    for key, row in known.items()
                    if not row.missing and ((keeps_rated and row.is_rated) or row.day is not None)
                ]
                for each in shelf_in(connection).each_whole(whole):
                    x = each.last_exchange()
                    if x and not (x.omitted or x.history_omitted):
                        found.append(Example(each.key, is_bad, pack(x), known[each.key].source))
            yield from sorted(found)
