"""The drift detector of one metric on one source: its signals, and an alarm for each incident."""

import math
from collections import defaultdict
from itertools import pairwise

from msgspec import Struct, field

from evaltap.drift import further_falls
from evaltap.drift.alarm import Alarm
from evaltap.drift.baseline import Baseline
from evaltap.drift.history import BUCKET, DAY, HOUR, LONG_MEMORY_DAYS, MEMORY_DAYS, WEEK, Sums
from evaltap.drift.signals import (
    COVERAGE,
    FEWEST_OF_A_SLICE,
    PASS_RATE,
    RISES,
    SUSPECTS,
    Rules,
    Seen,
    Signal,
)
from evaltap.drift.suspects import Generation, rises_over
from evaltap.drift.watch import Breach, Watch, log_ratio

_MOST_SLICES, _ROOM_FOR_NEW_SLICES = 60, 20
_SAME_INCIDENT = 6 * HOUR
_WIDEST_GAP = {"pass_rate": 0.2, "slice": 0.35}
"""A slice has fewer conversations in which to show that it is all the way back."""
_REST_HAS_FALLEN = 8.0
"""A log-likelihood ratio, which unlike a standard error also holds for a few conversations."""


class Detector(Struct):
    at: float = 0.0
    """The detector has seen the buckets before this time."""
    began: float = 0.0
    watches: dict[Signal, Watch] = field(default_factory=dict)
    open: list[Alarm] = field(default_factory=list)
    ended: list[Alarm] = field(default_factory=list)
    refit_at: float = 0.0
    verdicts: int = 0
    conversations: float = 0
    screen: Generation = field(default_factory=Generation)

    @property
    def baseline(self) -> Baseline | None:
        return whole.baseline if (whole := self.watches.get(PASS_RATE)) else None

    @property
    def verdicts_seen(self) -> int:
        """In the past four weeks."""
        whole = self.watches.get(PASS_RATE)
        return round(whole.history.count * self.verdicts / self.conversations) if whole else 0

    def observe(
        self, start: float, seen: Seen, verdicts: int, rules: Rules, screen: int = 0
    ) -> list[Alarm]:
        """Take the next bucket. Returns the alarms that this fired, ended or withdrew.

        `screen` is the generation of the screen that picked the suspects, if `seen` has any.
        """
        if start - self.at > MEMORY_DAYS * DAY:  # nothing that it knew is left
            self.began = start
        changed: list[Alarm] = []
        warmed_up = not self.baseline and self.verdicts_seen >= rules.warm_up
        if not self.open and start // HOUR > (self.at - BUCKET) // HOUR:
            mended = [watch.follow_a_recovery(start) for watch in self.watches.values()]
            self.refit_at = 0 if any(mended) else self.refit_at
        if not self.open and (start >= self.refit_at or warmed_up):
            changed += self._withdraw_patterns(start)
            changed += self._refit(start, rules)
        self.at = start + BUCKET
        self.verdicts += verdicts
        self.conversations += seen.get(PASS_RATE, (0, 0))[0]
        breached = []
        recovered = self._follow_the_screen(start, screen, rules) if SUSPECTS in seen else []
        further = further_falls.watched(self.watches, self.open, start, seen) if self.open else {}
        for signal, (count, loss) in {**seen, **further}.items():
            if not (watch := self.watches.get(signal) or self._new_watch(signal)):
                continue
            watch.history.add(start, count, loss)
            if watch.breach:
                if further_falls.is_overtaken(self.watches, signal):
                    watch.breach.wait(start)
                elif watch.breach.observe(start, count, loss, _WIDEST_GAP.get(signal.kind, 1)):
                    recovered.append(signal)
                continue
            if signal == PASS_RATE and self.open:
                loss = min(count, max(0, loss - self._explained(start, seen)))
                if self._rest_has_fallen_too(start, count, loss):
                    breached.append(signal)
                    continue
            threshold = rules.threshold + (self._slices_share() if signal.kind == "slice" else 0)
            turns = max(1, verdicts / count) if signal == PASS_RATE and count else 1
            rises = rises_over(watch.baseline) if signal == SUSPECTS else RISES[signal.kind]
            if watch.test(start, count, loss, rises, threshold, turns):
                breached.append(signal)
        for signal in sorted(breached, key=self._rank):
            changed.append(self._raise(signal))
        for alarm in self.open.copy():
            changed += self._follow(alarm, recovered)
        if changed:
            further_falls.drop_unneeded(self.watches, self.open)
        return changed

    def accept(self, who: str, rules: Rules) -> list[Alarm]:
        """Take the present rates as the new normal."""
        accepted, self.open = self.open, []
        if not accepted:
            return []
        began = min(alarm.began_at for alarm in accepted)
        self.watches = {signal: w for signal, w in self.watches.items() if not signal.depth}
        # The suspects may have shown a fall that the uniform sample is still too small to show.
        suspects, self.screen = self.watches.pop(SUSPECTS, Watch()), Generation()
        confirmed = suspects.breach.excess.rate if suspects.breach else 0
        whole = self._accept_present_level(self.watches[PASS_RATE], began, confirmed)
        for signal, watch in self.watches.items():
            if signal != PASS_RATE:
                self._accept_present_level(watch, began, whole if signal.kind == "slice" else 0)
        for alarm in accepted:
            alarm.ended_at = alarm.resolved_at = self.at
            alarm.accepted_by = who
        self._refit(self.at, rules)
        first = accepted[-1].signals[0].at_depth(0)
        lead = self.watches.get(PASS_RATE if first == SUSPECTS else first)
        if lead and lead.baseline and not lead.is_borrowed:
            # Its mean understates a fall that went on; a recovery must not hide how deep it was.
            accepted[-1].rate_after = min(accepted[-1].rate_after, 1 - lead.baseline.rate)
        return accepted

    def _accept_present_level(self, watch: Watch, began: float, least_gap: float = 0) -> float:
        """Rewrite its past as if it had always been so. Returns how far that is above its baseline."""
        levels, gap = watch.levels(began, self.at), 0.0
        present = Sums(self.at)
        while levels and present.count < FEWEST_OF_A_SLICE:
            present.start = (last := levels.pop()).start
            present.add(last.count, last.loss)
        if watch.baseline:
            usual = watch.baseline.rate
            is_known = present.count >= FEWEST_OF_A_SLICE or watch.breach
            gap = max(present.rate - usual if is_known else 0, 0 if watch.breach else least_gap, 0)
            watch.history.shift((0, began), usual, min(1, usual + gap))
        for level, later in pairwise([*levels, present]):
            watch.history.shift((level.start, later.start), level.rate, present.rate)
        watch.breach, watch.cusums, watch.accepted_at = None, [], self.at
        return gap

    def _follow_the_screen(self, now: float, generation: int, rules: Rules) -> list[Signal]:
        """Keep the suspects' baseline fitted. A breach that a new generation cannot follow is returned."""
        watch = self.watches.setdefault(SUSPECTS, Watch())
        if generation != self.screen.number:
            self.screen, watch.baseline, watch.cusums = Generation(generation, now), None, []
            return [SUSPECTS] if watch.breach else []
        if not self.open and now >= self.screen.refit_at:
            self.screen.refit(watch, self.baseline, self.ended, now, rules.tolerance)
        return []

    def _new_watch(self, signal: Signal) -> Watch | None:
        if signal.kind == "slice" and len(self.watches) >= _MOST_SLICES + _ROOM_FOR_NEW_SLICES:
            return None
        watch = self.watches[signal] = Watch()
        if signal.kind == "slice":
            watch.borrow(self.baseline)
        return watch

    def _slices_share(self) -> float:
        """The slices share their part of the budget, so each needs this much more evidence."""
        return math.log(max(1, len(self.watches.keys() - {SUSPECTS}) - 3))

    def _refit(self, now: float, rules: Rules) -> list[Alarm]:
        age = now - self.began
        self.refit_at = now + min(DAY, max(HOUR, age / 5))
        self.ended = [
            alarm for alarm in self.ended if alarm.period[1] > now - LONG_MEMORY_DAYS * DAY
        ]
        self._forget_watches(now)
        if self.verdicts_seen < rules.warm_up:
            for watch in self.watches.values():
                watch.baseline = None
            return []
        from evaltap.drift.refitting import refit  # numpy is slow to load

        whole = self.watches[PASS_RATE]
        enough = min(whole.history.count, rules.warm_up * self.conversations / self.verdicts)
        turns = max(1, self.verdicts / self.conversations)
        refit(self.watches, self.ended, now, age, enough, rules.tolerance, turns)
        declined = whole.test_decline(now, [alarm.period for alarm in self.ended])
        return [self._raise(PASS_RATE, now)] if declined else []

    def _forget_watches(self, now: float) -> None:
        """Drop the watches that have seen nothing for weeks, and all but the commonest slices."""
        slices = [signal for signal in self.watches if signal.kind == "slice"]
        slices.sort(key=lambda signal: -self.watches[signal].history.in_the_week_to(now))
        self.watches = {
            signal: watch
            for signal, watch in self.watches.items()
            if max(watch.history.days) >= now // DAY - MEMORY_DAYS
            and signal not in slices[_MOST_SLICES:]
        }

    def _explained(self, time: float, seen: Seen) -> float:
        """The loss that slices in breach account for, so that the whole does not report it again."""
        by_label: dict[str, float] = defaultdict(float)
        for signal, (count, loss) in seen.items():
            if signal.kind == "slice" and (watch := self.watches.get(signal)) and watch.breach:
                by_label[signal.label] += loss - count * watch.breach.baseline.at(time)[0]
        return max(by_label.values(), default=0)

    def _rest_has_fallen_too(self, time: float, count: float, loss: float) -> bool:
        """A fall of the whole may show first in a slice. This opens its breach, as of the same start."""
        alarm, whole = self.open[-1], self.watches[PASS_RATE]
        if not whole.baseline or alarm.signals[0].kind != "slice":
            return False
        rest, usual = alarm.rest, whole.baseline.at(time)[0]
        rest.add(count, loss - count * usual)
        half_as_far = self._breach(alarm.signals[0]).excess.rate / 2
        if rest.rate < whole.baseline.margin + half_as_far:
            return False
        limit, rate = (
            min(max(whole.baseline.rate + rise, 0.01), 1 - 1e-5)
            for rise in (whole.baseline.margin, rest.rate)
        )
        if log_ratio(rest.count, rest.count * rate, rate, limit) < _REST_HAS_FALLEN:
            return False
        since = whole.history.between(alarm.began_at, self.at)
        # A drop that is overstated would make any lull look like its end.
        excess = min(rest.rate, max(0, since.rate - usual))
        whole.open_breach(whole.baseline, since, since.loss - since.count * excess, self.at)
        return True

    def _breach(self, signal: Signal) -> Breach:
        breach = self.watches[signal].breach
        assert breach is not None
        return breach

    def _rank(self, signal: Signal) -> tuple[int, float]:
        """Where slices overlap, the one that fell furthest is nearest to the cause."""
        excess = self._breach(signal).excess
        return [*RISES].index(signal.kind), -excess.rate * excess.loss

    def _raise(self, signal: Signal, now: float | None = None) -> Alarm:
        """The signal joins the open alarm, unless it is news.

        That is a far larger fall of what the alarm is about, or a later one of the whole traffic.
        """
        if (
            not self.open
            or signal.at_depth(signal.depth - 1) == self.open[-1].signals[0]
            or (
                signal.at_depth(0) in (PASS_RATE, COVERAGE)
                and (signal, self.open[-1].signals[0]) != (PASS_RATE, SUSPECTS)
                and self._breach(signal).worse.start > self.open[-1].fired_at + _SAME_INCIDENT
            )
        ):
            self.open.append(Alarm(now or self.at, []))
        alarm = self.open[-1]
        alarm.signals.append(signal)
        further_falls.take_over(self.watches, signal)
        if signal.kind == "slice":
            self.watches[PASS_RATE].cusums = []  # their evidence is the slice's
        self._describe(alarm)
        return alarm

    def _describe(self, alarm: Alarm) -> None:
        alarm.signals.sort(key=self._rank)
        breach = self._breach(alarm.signals[0])
        alarm.baseline_from = breach.baseline.start
        alarm.began_at = min(breach.worse.start, alarm.fired_at - BUCKET)
        alarm.rate_before, alarm.rate_after = 1 - breach.baseline.rate, 1 - breach.worse.rate
        if alarm.signals[0] == SUSPECTS and (whole := self.baseline):
            alarm.baseline_from, alarm.rate_before = whole.start, 1 - whole.rate
            alarm.rate_after = max(0, alarm.rate_before - breach.excess.rate)

    def _follow(self, alarm: Alarm, recovered: list[Signal]) -> list[Alarm]:
        """Let go of the signals that have come back, and end the alarm with the last of them."""
        self._describe(alarm)
        lead = self._breach(alarm.signals[0])
        over = [s for s in alarm.signals if s in recovered or self._has_gone(s)]
        if alarm.signals[0] in over:  # smaller ones would take long to prove the same
            over += [s for s in alarm.signals if s not in over and self._went_with(s, lead)]
        if len(over) < len(alarm.signals):
            alarm.signals = [signal for signal in alarm.signals if signal not in over]
        else:
            alarm.ended_at, alarm.resolved_at = lead.recovering.start, self.at
            alarm.repeats_every = alarm.possible_pattern(self.ended, self.began)
            self.open.remove(alarm)
            self.ended.append(alarm)
            self.refit_at = 0
        for signal in over:
            self.watches[signal].breach = None
        return [alarm] if alarm.resolved_at else []

    def _has_gone(self, signal: Signal) -> bool:
        """A slice that has no traffic cannot recover: a release that was rolled back, say."""
        breach, watch = self._breach(signal), self.watches[signal]
        silence = self.at - breach.last_seen
        if signal == SUSPECTS:  # the screen has been switched off, while the judge goes on
            since = self.watches[PASS_RATE].history.between(breach.last_seen + BUCKET, self.at)
            return silence > DAY and since.count >= FEWEST_OF_A_SLICE
        if signal.kind != "slice" or silence < (HOUR if watch.is_borrowed else DAY):
            return False
        whole = self.watches[PASS_RATE].history
        beside = whole.between(breach.worse.start, breach.last_seen + 1).count
        missed = (
            breach.worse.count / max(1, beside) * whole.between(breach.last_seen, self.at).count
        )
        # Each of its conversations has been a chance for a long gap.
        return silence > WEEK or missed >= 10 + math.log1p(breach.worse.count)

    def _went_with(self, signal: Signal, lead: Breach) -> bool:
        """Whether it fell about as far as the lead did, and seems to have come back with it."""
        breach = self._breach(signal)
        lately = self.watches[signal].history.between(lead.recovering.start, self.at)
        seems_well = lately.rate < (breach.baseline.rate + breach.worse.rate) / 2
        return seems_well and breach.excess.rate < 3 * lead.excess.rate

    def _withdraw_patterns(self, now: float) -> list[Alarm]:
        withdrawn = [
            alarm
            for alarm in self.ended
            if not alarm.is_withdrawn
            and (watch := self.watches.get(alarm.signals[0]))
            and alarm.has_proved_a_pattern(watch.history, self.began, now)
        ]
        for alarm in withdrawn:
            alarm.is_withdrawn = True
        return withdrawn
