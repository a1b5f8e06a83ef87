"""One search for the metrics that a team is missing: gather conversations, and make proposals."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import Any, Protocol

import msgspec

from evaltap.errors import EvaltapError, suggest
from evaltap.exchange import Exchange
from evaltap.hashing import digest
from evaltap_service.base import clock
from evaltap_service.base.wording import counted, is_release_label
from evaltap_service.conversations import kept_conversations, ratings
from evaltap_service.conversations.ratings import is_caught
from evaltap_service.conversations.shelf import shelf_in
from evaltap_service.db.store import Store
from evaltap_service.discovery import hunches as discovery_hunches
from evaltap_service.discovery import stored_proposals
from evaltap_service.discovery.evidence import ratings_needed
from evaltap_service.discovery.holdout import Example, confirmed_rules, flagged_by, not_flagged_by
from evaltap_service.discovery.metric_source import check_definition, judge_definition, name_for
from evaltap_service.discovery.packed_exchanges import pack
from evaltap_service.discovery.proposal import Evidence, Look, Proposal
from evaltap_service.discovery.rubrics import Drafter
from evaltap_service.discovery.rules import Condition, Rule
from evaltap_service.judges.run_budget import RunBudget
from evaltap_service.project import Project
from evaltap_service.record import slices
from evaltap_service.record.metric_versions import metric_names, outcome_ids

_MOST_RATED = 20_000
_MOST_SAMPLED = 3000
_AT_ONCE = 200
_EXAMPLES = 3
_CHECKED_FOR_PERSONAL_DATA = 20
_FEWEST_OF_A_RELEASE = 50


class Redactor(Protocol):
    def exchange(self) -> Exchange: ...
    def value(self, value: Any) -> Any: ...


@dataclass
class MetricFinder:
    project: Project
    store: Store
    redactor: Callable[[Exchange], Redactor]
    since: float = 0
    outcome: str | None = None
    """By default a conversation is bad if any of its outcomes is."""
    budget: RunBudget | None = None
    """With none, no model is asked."""
    progress: Callable[[str], None] = lambda _: None
    _notes: list[str] = field(default_factory=list)

    def look(self) -> tuple[Look, list[Proposal]]:
        with self.store.reading() as connection:
            self._decided = [
                each for each in stored_proposals.listed(connection) if each.state != "open"
            ]
            sampled = kept_conversations.latest_sampled(
                connection, self.project.source_names(), _MOST_SAMPLED, self.since
            )
        self._names = {*self.project.metrics, *(each.name for each in self._decided)}
        outcomes, caught = self._outcomes()
        uncaught = {key: is_bad for key, is_bad in outcomes.items() if key not in caught}
        self.progress("reading conversations")
        self._sample = self._examples(dict.fromkeys(sampled, False))
        found = (
            self._tested_proposals(uncaught, len(outcomes))
            if outcomes
            else self._untested_proposals()
        )
        look = Look(
            at=clock.now(),
            rated=len(outcomes),
            bad=sum(outcomes.values()),
            uncaught=sum(uncaught.values()),
            notes=self._notes,
        )
        return look, [each for each in found if all(each.id != old.id for old in self._decided)]

    def _outcomes(self) -> tuple[dict[bytes, bool], set[bytes]]:
        """Whether each rated conversation is bad, and which of them some metric fails."""
        outcomes: dict[bytes, bool] = {}
        caught = set()
        sources = self.project.source_names()
        with self.store.reading() as connection:
            known = outcome_ids(connection)
            names = metric_names(connection)
            if self.outcome and self.outcome not in known:
                raise EvaltapError(
                    f"there is no outcome `{self.outcome}`; {suggest(self.outcome, known)}"
                )
            for name in [self.outcome] if self.outcome else known:
                for each in ratings.latest(connection, name, sources, self.since, _MOST_RATED):
                    outcomes[each.conversation] = (
                        outcomes.get(each.conversation, False) or each.is_bad
                    )
                    if is_caught(each.flags, names, self.project.metrics):
                        caught.add(each.conversation)
        return outcomes, caught

    def _examples(self, is_bad: dict[bytes, bool]) -> list[Example]:
        """Load the conversations whose whole text is kept, and that a metric would not skip."""
        keeps_all = self.project.settings.conversations.with_outcome
        keys = list(is_bad)
        found = []
        for start in range(0, len(keys), _AT_ONCE):
            with self.store.reading() as connection:
                known = kept_conversations.known(connection, keys[start : start + _AT_ONCE])
                whole = [
                    k
                    for k, row in known.items()
                    if not row.missing and (keeps_all or row.day is not None)
                ]
                for conversation in shelf_in(connection).each_whole(whole):
                    x = conversation.last_exchange()
                    if x and not (x.omitted or x.history_omitted):
                        found.append(Example(conversation.key, is_bad[conversation.key], pack(x)))
        return sorted(found)

    def _undecided(self, examples: list[Example]) -> list[Example]:
        """Leave out what accepted or rejected rules flag, so that no variant of them returns."""
        rules = [msgspec.json.decode(each.rule, type=Rule) for each in self._decided if each.rule]
        return not_flagged_by(rules, examples)

    def _tested_proposals(self, uncaught: dict[bytes, bool], all_rated: int) -> list[Proposal]:
        readable = self._examples(uncaught)
        if unread := len(uncaught) - len(readable):
            self._notes.append(
                f"{counted(unread, 'rated conversation')} had no whole text to read."
            )
        examples = self._undecided(readable)
        self.progress(f"searching {counted(len(examples), 'conversation')}")
        confirmed = confirmed_rules(examples, self._is_fit_to_show)
        found = [
            self._from_rule(
                each.rule, each.evidence.sentence(), each.flagged, each.evidence, each.is_segment
            )
            for each in confirmed
        ]
        if self.budget:
            self.progress("drafting and testing rubrics")
            checks = [each.rule for each in confirmed if not each.is_segment]
            found += self._judge_proposals(not_flagged_by(checks, examples), self.budget)
        if all(each.kind == "segment" for each in found):
            self._notes.append(_nothing_found(examples, all_rated))
        return found

    def _judge_proposals(self, examples: list[Example], budget: RunBudget) -> Iterator[Proposal]:
        drafter = Drafter(self.project, budget, lambda x: self.redactor(x).exchange(), self._notes)
        decided = {each.name for each in self._decided}
        seen: set[bytes] = set()
        for rubric in sorted(drafter.confirmed(examples), key=lambda each: each.evidence.p_value):
            flagged = {each.key for each in rubric.flagged}
            # Two wordings of one fault flag much the same conversations.
            if rubric.name in decided or 2 * len(flagged & seen) > len(flagged):
                continue
            seen |= flagged
            name = self._claim_name(rubric.name)
            evidence = rubric.evidence
            imports, definition = judge_definition(name, rubric.text, evidence.sentence())
            yield Proposal(
                id=digest("rubric", rubric.text).hex()[:12],
                name=name,
                kind="judge",
                description=rubric.text,
                summary=evidence.sentence(),
                imports=imports,
                definition=definition,
                evidence=evidence,
                share_of_traffic=evidence.flagged / evidence.held_out,
                examples=_keys_by_outcome(rubric.flagged),
            )

    def _untested_proposals(self) -> list[Proposal]:
        self._notes.append(
            "No conversation has an outcome, so nothing here is tested. Add a source under "
            f"`outcomes`; it takes about {ratings_needed(0.15):,} ratings to find a common fault."
        )
        sample = self._undecided(self._sample)
        hunches = discovery_hunches.broken_habits(sample)
        for old, new in self._latest_two_releases(sample):
            hunches += discovery_hunches.new_behaviour(old, new, self._is_fit_to_show)
        distinct = {each.rule: each for each in hunches}.values()
        return [self._from_rule(each.rule, each.summary, each.flagged) for each in distinct]

    def _latest_two_releases(self, sample: list[Example]) -> Iterator[list[list[Example]]]:
        """For each label that names releases, the conversations of its last two values."""
        with self.store.reading() as connection:
            releases = slices.first_seen(connection, self.project.source_names())
        labelled = [(example, example.read().labels) for example in sample]
        for label in filter(is_release_label, releases):
            sides = [
                [example for example, labels in labelled if labels.get(label) == release]
                for release in releases[label][-2:]
            ]
            if len(sides) == 2 and min(map(len, sides)) >= _FEWEST_OF_A_RELEASE:
                yield sides

    def _from_rule(
        self,
        rule: Rule,
        summary: str,
        flagged: list[Example],
        evidence: Evidence | None = None,
        is_segment: bool = False,
    ) -> Proposal:
        name = self._claim_name(name_for(rule))
        imports, definition = ([], "") if is_segment else check_definition(name, rule, summary)
        (in_sample,) = flagged_by([rule], self._sample)
        return Proposal(
            id=rule.id,
            name=name,
            kind="segment" if is_segment else "check",
            description=rule.describe(),
            summary=summary,
            rule=msgspec.json.encode(rule).decode(),
            imports=imports,
            definition=definition,
            evidence=evidence,
            share_of_traffic=sum(in_sample) / len(in_sample) if in_sample else None,
            examples=_keys_by_outcome(flagged) if evidence else {"flagged": _keys(flagged)},
        )

    def _claim_name(self, wanted: str) -> str:
        """Add a number if a metric or another proposal has the name."""
        name = wanted
        number = 1
        while name in self._names:
            number += 1
            name = f"{wanted}_{number}"
        self._names.add(name)
        return name

    def _is_fit_to_show(self, condition: Condition, examples: Iterator[Exchange]) -> bool:
        """Whether redaction would leave its words alone, in conversations that have them."""
        if not condition.literals:
            return True
        some = islice(examples, _CHECKED_FOR_PERSONAL_DATA)
        return all(self.redactor(x).value(condition.literals) == condition.literals for x in some)


def _keys(examples: Sequence[Example]) -> list[str]:
    return [each.key.hex() for each in examples[:_EXAMPLES]]


def _keys_by_outcome(flagged: Sequence[Example]) -> dict[str, list[str]]:
    return {
        "bad": _keys([e for e in flagged if e.is_bad]),
        "good": _keys([e for e in flagged if not e.is_bad]),
    }


def _nothing_found(examples: Sequence[Example], all_rated: int) -> str:
    bad = sum(each.is_bad for each in examples)
    if not bad:
        return "Nothing was found, as no bad conversation is left that a metric does not catch."
    needed = round(ratings_needed(bad / len(examples)) * all_rated / len(examples), -2)
    opening = "Nothing was found that holds on the held-out conversations."
    if needed > all_rated:
        return (
            f"{opening} To find a fault that is in one conversation in 20 would take about "
            f"{needed:,.0f} ratings, and there are {all_rated:,}."
        )
    return (
        f"{opening} About {needed:,.0f} ratings would show a fault that is in one conversation in "
        f"20, and there are {all_rated:,}: so what is left is rarer, or is nothing that a rule can say."
    )
