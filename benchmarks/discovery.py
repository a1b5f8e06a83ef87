"""How many planted faults `discover` finds, and how often it proposes something from noise.

Run it from the project's root: python -m benchmarks.discovery [SEEDS]
"""

import sys
from collections import Counter
from concurrent.futures import ProcessPoolExecutor

from benchmarks.faults import Faults, Messages, recorded
from evaltap.exchange import Exchange
from evaltap.formats.chat import read_messages
from evaltap.hashing import digest
from evaltap_service.discovery.holdout import Confirmed, Example, confirmed_rules, flagged_by
from evaltap_service.discovery.packed_exchanges import pack

RATINGS = (4000, 2000, 1000, 500)
_FRESH, _GOOD_ENOUGH = 1000, 0.8


def example(number: int, messages: Messages, is_bad: bool) -> Example:
    system, *said = read_messages(messages)
    last = max(place for place, message in enumerate(said) if message.role == "user")
    x = Exchange(system=system.content, history=said[:last], messages=said[last:])
    return Example(digest("conversation", str(number)), is_bad, pack(x))


def faults_found(
    confirmed: list[Confirmed], fresh: list[Example], truth: list[str | None]
) -> tuple[set[str], int]:
    """Those that a check flags with enough precision and recall, and how many checks flag none so."""
    found, imprecise, sizes = set(), 0, Counter(truth)
    for flags in flagged_by([each.rule for each in confirmed if not each.is_segment], fresh):
        hits = Counter(fault for fault, flag in zip(truth, flags, strict=True) if flag and fault)
        good = {f for f, n in hits.items() if n >= _GOOD_ENOUGH * max(sum(flags), sizes[f])}
        found, imprecise = found | good, imprecise + (not good)
    return found, imprecise


def one_seed(seed: int) -> Counter[tuple[object, str]]:
    faults, whole, counts = Faults(seed), recorded(), Counter[tuple[object, str]]()

    def traffic(count: int, kinds: list) -> tuple[list[Example], list[str | None]]:
        planted = faults.planted(whole, count, kinds)
        examples = [
            example(n, m, faults.is_rated_bad(fault)) for n, (m, fault) in enumerate(planted)
        ]
        return examples, [fault for _, fault in planted]

    rated, fresh = traffic(RATINGS[0], faults.findable())[0], traffic(_FRESH, faults.findable())
    for size in RATINGS:
        found, imprecise = faults_found(confirmed_rules(rated[:size]), *fresh)
        counts.update((size, fault) for fault in found)
        counts[size, "imprecise checks"] = imprecise
    some = rated[: RATINGS[1]]
    dealt = faults.random.sample([each.is_bad for each in some], len(some))
    shuffled = [each._replace(is_bad=is_bad) for each, is_bad in zip(some, dealt, strict=True)]
    counts["shuffled", "runs with a proposal"] = bool(confirmed_rules(shuffled))
    hard = faults.beyond_the_search()
    found, _ = faults_found(
        confirmed_rules(traffic(RATINGS[1], hard)[0]), *traffic(_FRESH // 2, hard)
    )
    counts.update((RATINGS[1], fault) for fault in found)
    return counts


if __name__ == "__main__":
    seeds = int(sys.argv[1]) if sys.argv[1:] else 20
    with ProcessPoolExecutor() as processes:
        totals = sum(processes.map(one_seed, range(seeds)), Counter())
    names = [fault.__name__ for fault in Faults(0).findable()]
    print(f"Of {seeds} seeds, by the number of ratings:", *RATINGS)
    for name in (*names, "imprecise checks"):
        print(f"{name:24}", *(f"{totals[size, name]:5}" for size in RATINGS))
    shares = (sum(totals[size, name] for name in names) / len(names) / seeds for size in RATINGS)
    print(f"{'found':24}", *(f"{share:5.0%}" for share in shares))
    for fault in Faults(0).beyond_the_search():
        print(f"{fault.__name__}, from {RATINGS[1]} ratings: {totals[RATINGS[1], fault.__name__]}")
    print(
        "With shuffled ratings, runs that propose anything:",
        totals["shuffled", "runs with a proposal"],
    )
