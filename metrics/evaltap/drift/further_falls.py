"""While an alarm is open, watch what it is about for a far larger fall, which is another alarm."""

from evaltap.drift.alarm import Alarm
from evaltap.drift.history import HOUR
from evaltap.drift.signals import Seen, Signal
from evaltap.drift.watch import Watch

Watches = dict[Signal, Watch]


def watched(watches: Watches, firing: list[Alarm], time: float, seen: Seen) -> Seen:
    """Start or update the watch below each alarm. Returns what all such watches see of this bucket."""
    for alarm in firing:
        lead = alarm.signals[0]
        above = watches[lead]
        if lead.kind not in ("pass_rate", "slice") or lead.at_depth(0) not in seen:
            continue
        watch = watches.setdefault(_below(lead), Watch(is_borrowed=above.is_borrowed))
        is_due = time % HOUR == 0 or not watch.baseline
        if above.breach and not watch.breach and is_due and time >= alarm.fired_at + HOUR:
            watch.settle_on_its_level(above.breach.baseline, alarm.fired_at)
    deep = (signal for signal in watches if signal.depth)
    return {signal: seen[signal.at_depth(0)] for signal in deep if signal.at_depth(0) in seen}


def take_over(watches: Watches, signal: Signal) -> None:
    """The conversations that showed a further fall are its own, and not the earlier alarm's."""
    above, own = watches.get(signal.at_depth(signal.depth - 1)), watches[signal].breach
    if above and above.breach and own and above.breach.worse.count > 2 * own.worse.count:
        above.breach.worse.add(-own.worse.count, -own.worse.loss)


def is_overtaken(watches: Watches, signal: Signal) -> bool:
    below = watches.get(_below(signal))
    return bool(below and below.breach)


def drop_unneeded(watches: Watches, firing: list[Alarm]) -> None:
    needed = {_below(alarm.signals[0]) for alarm in firing}
    for signal in [s for s, w in watches.items() if s.depth and not w.breach and s not in needed]:
        del watches[signal]


def _below(signal: Signal) -> Signal:
    return signal.at_depth(signal.depth + 1)
