"""How many planted faults `discover` finds, and how often it proposes something from noise.

Run it from the project's root: python -m benchmarks.discovery [SEEDS]
"""

import sys
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from itertools import compress

from benchmarks.faults import Faults, Messages, chance_of_bad, recorded
from evaltap.exchange import Exchange
from evaltap.formats.chat import read_messages
from evaltap.hashing import digest
from evaltap_service.discovery.evidence import measured
from evaltap_service.discovery.examples import Example, flagged_by
from evaltap_service.discovery.packed_exchanges import pack
from evaltap_service.discovery.proof import MOST_LEADS, Result, searched_and_tested

RATINGS = (2000, 1000, 500, 200)
_FRESH, _GOOD_ENOUGH = 1000, 0.8


def example(number: int, messages: Messages, is_bad: bool) -> Example:
    system, *said = read_messages(messages)
    last = max(place for place, message in enumerate(said) if message.role == "user")
    x = Exchange(system=system.content, history=said[:last], messages=said[last:])
    return Example(digest("conversation", str(number)), is_bad, pack(x))


class Trial:
    """One seed's faults, with fresh traffic on which to try what is found."""

    def __init__(self, faults: Faults, kinds: list, fresh: int = _FRESH) -> None:
        self._faults, self._kinds, self._whole = faults, kinds, recorded()
        self._fresh, self._truth = self._traffic(fresh)

    def _traffic(self, count: int) -> tuple[list[Example], list[str | None]]:
        planted = self._faults.planted(self._whole, count, self._kinds)
        is_bad = self._faults.is_rated_bad
        examples = [example(n, m, is_bad(fault)) for n, (m, fault) in enumerate(planted)]
        return examples, [fault for _, fault in planted]

    def rated(self, count: int) -> list[Example]:
        return self._traffic(count)[0]

    def faults_flagged(self, checks: list[Result]) -> list[Counter[str | None]]:
        """For each check, the faults of the fresh conversations that it flags."""
        flags = flagged_by([each.rule for each in checks], self._fresh)
        return [Counter(compress(self._truth, each)) for each in flags]

    def found(self, flagged: list[Counter[str | None]]) -> list[str | None]:
        """For each check, the fault that it flags with enough precision and recall."""

        def fault_of(hits: Counter[str | None]) -> str | None:
            enough = (
                fault
                for fault, n in hits.items()
                if fault and n >= _GOOD_ENOUGH * max(hits.total(), self._truth.count(fault))
            )
            return next(enough, None)

        return list(map(fault_of, flagged))

    def found_with_leads(self, rated: list[Example]) -> set[str]:
        results = searched_and_tested(rated)
        first = [each for each in (*results.proved, *results.leads) if not each.is_segment]
        return set(filter(None, self.found(self.faults_flagged(first[:MOST_LEADS]))))


def one_seed(seed: int) -> Counter[tuple[object, str]]:
    faults, counts = Faults(seed), Counter[tuple[object, str]]()
    trial = Trial(faults, faults.findable())
    for size in RATINGS:
        rated = trial.rated(size)
        checks = [each for each in searched_and_tested(rated).proved if not each.is_segment]
        flagged = trial.faults_flagged(checks)
        found = trial.found(flagged)
        counts.update((size, fault) for fault in set(filter(None, found)))
        counts[size, "checks"], counts[size, "imprecise checks"] = len(found), found.count(None)
        for check, hits in zip(checks, flagged, strict=True):
            evidence = measured(rated, check.flagged, check.selection)
            true = sum(chance_of_bad(fault) * n for fault, n in hits.items()) / max(1, hits.total())
            low, high = evidence.precision_interval
            counts[size, "intervals that hold"] += low <= true <= high
            counts[size, "true"] += true
            counts[size, "reported"] += evidence.precision
            counts[size, "seen"] += evidence.flagged_bad / evidence.flagged
        dealt = faults.random.sample([each.is_bad for each in rated], size)
        shuffled = [each._replace(is_bad=is_bad) for each, is_bad in zip(rated, dealt, strict=True)]
        counts[size, "shuffled, with a proposal"] = bool(searched_and_tested(shuffled).proved)
    counts["leads", "of nine"] = len(trial.found_with_leads(rated))
    for fault in faults.findable():
        alone = Trial(faults, [fault], _FRESH // 2)
        counts["leads", "alone"] += len(alone.found_with_leads(alone.rated(RATINGS[-1])))
    hard = Trial(faults, faults.beyond_the_search(), _FRESH // 2)
    proved = searched_and_tested(hard.rated(RATINGS[0])).proved
    found = hard.found(hard.faults_flagged([each for each in proved if not each.is_segment]))
    counts.update(("hard", fault) for fault in set(filter(None, found)))
    return counts


if __name__ == "__main__":
    seeds = int(sys.argv[1]) if sys.argv[1:] else 20
    totals = Counter()
    with ProcessPoolExecutor() as processes:
        for done, counts in enumerate(processes.map(one_seed, range(seeds)), start=1):
            totals.update(counts)
            print(f"seed {done} of {seeds}", end="\r", file=sys.stderr)
    names = [fault.__name__ for fault in Faults(0).findable()]
    planted = len(names) * seeds
    print(f"Of {seeds} seeds, by the number of ratings:", *RATINGS)
    for name in (*names, "checks", "imprecise checks", "shuffled, with a proposal"):
        print(f"{name:26}", *(f"{totals[size, name]:5}" for size in RATINGS))
    shares = (sum(totals[size, name] for name in names) / planted for size in RATINGS)
    print(f"{'found':26}", *(f"{share:5.0%}" for share in shares))
    print("Precision, as a mean over the checks:")
    for name in ("seen", "reported", "true", "intervals that hold"):
        means = (totals[size, name] / max(1, totals[size, "checks"]) for size in RATINGS)
        print(f"{name:26}", *(f"{mean:5.0%}" for mean in means))
    print(f"Among the first {MOST_LEADS} proposals and leads, from {RATINGS[-1]} ratings:")
    print(f"  with all nine planted: {totals['leads', 'of nine'] / planted:.0%}")
    print(f"  with one planted: {totals['leads', 'alone'] / planted:.0%}")
    for fault in Faults(0).beyond_the_search():
        print(f"{fault.__name__}, from {RATINGS[0]} ratings: {totals['hard', fault.__name__]}")
