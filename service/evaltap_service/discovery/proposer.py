"""One search for the metrics that a team is missing: gather conversations, and make proposals."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import compress, islice

import msgspec
from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

from evaltap.exchange import Exchange
from evaltap.hashing import digest
from evaltap_service.base import clock
from evaltap_service.base.wording import counted, is_release_label
from evaltap_service.db.store import Store
from evaltap_service.discovery import hunches as discovery_hunches
from evaltap_service.discovery import stored_proposals
from evaltap_service.discovery.comments import comment_groups
from evaltap_service.discovery.evidence import measured, ratings_needed
from evaltap_service.discovery.examples import Example, flagged_by, not_flagged_by
from evaltap_service.discovery.gathering import Gatherer, Readable
from evaltap_service.discovery.hunches import Hunch
from evaltap_service.discovery.metric_source import check_definition, judge_definition, name_for
from evaltap_service.discovery.proof import Result, Results, searched_and_tested
from evaltap_service.discovery.proposal import CommentGroup, Evidence, Look, Proposal
from evaltap_service.discovery.rubrics import Drafter
from evaltap_service.discovery.rules import PHRASE_KINDS, Condition, Rule
from evaltap_service.judges.run_budget import RunBudget
from evaltap_service.project import Project
from evaltap_service.record import slices
from evaltap_service.redaction.personal_labels import is_personal_value
from evaltap_service.redaction.redactor import Redactor

_EXAMPLES = 3
_CHECKED_FOR_PERSONAL_DATA = 20
_FEWEST_OF_A_RELEASE = 50
_FEWEST_SEARCHED = 30
"""With fewer rated conversations, there is only what can be known without them."""
_RATINGS_THAT_TEST_A_HUNCH = 10
_USUAL_BAD_RATE = 0.15
_NO_TOPIC = ENGLISH_STOP_WORDS | {
    *("hi", "hello", "hey", "thanks", "thank", "help", "need", "want", "like", "know", "tell"),
    *("just", "looking", "trying", "does", "did", "i'm", "i'd", "i've", "it's", "can't", "don't"),
}


@dataclass
class MetricFinder:
    project: Project
    store: Store
    redactor: Callable[[Exchange], Redactor]
    since: float = 0
    outcome: str | None = None
    """By default a conversation is bad if any of its outcomes is."""
    source: str | None = None
    budget: RunBudget | None = None
    """With none, no model is asked."""
    progress: Callable[[str], None] = lambda _: None
    _notes: list[str] = field(default_factory=list)

    def look(self) -> tuple[Look, list[Proposal]]:
        with self.store.reading() as connection:
            self._decided = [
                each for each in stored_proposals.listed(connection) if each.state != "open"
            ]
        self._names = {*self.project.metrics, *(each.name for each in self._decided)}
        self._sources = self.project.source_names(self.source)
        gatherer = Gatherer(self.project, self.store, self._sources, self.since)
        self.progress("reading conversations")
        self._rated = rated = gatherer.ratings(self.outcome)
        self._sample = gatherer.sample()
        self._groups = comment_groups(rated.comments)
        found = self._proposals(gatherer.uncaught(rated))
        self._measure_on_traffic(found)
        look = Look(
            at=clock.now(),
            rated=len(rated.is_bad),
            bad=sum(rated.is_bad.values()),
            uncaught=len(rated.uncaught(bad=True)),
            notes=self._notes,
            comments=[
                CommentGroup(size=len(keys), examples=[key.hex() for key in keys[:_EXAMPLES]])
                for keys in self._groups
            ],
        )
        return look, [each for each in found if all(each.id != old.id for old in self._decided)]

    def _proposals(self, readable: Readable) -> list[Proposal]:
        if readable.unread_bad:
            self._notes.append(
                f"{counted(readable.unread_bad, 'bad conversation')} had no whole text to read."
            )
        examples = self._undecided(readable.examples)
        if len(self._rated.is_bad) < _FEWEST_SEARCHED:
            self._notes.append(_too_few_ratings(len(self._rated.is_bad)))
            return [self._from_rule(*hunch) for hunch in self._hunches()]
        self.progress(f"searching {counted(len(examples), 'conversation')}")
        groups = list(map(set, self._groups))
        results = searched_and_tested(examples, self._is_fit_to_show, groups, self.progress)
        found = []
        for each in (r for r in results.proved if not (r.is_segment and _is_mere_phrase(r.rule))):
            evidence = measured(examples, each.flagged, each.selection, readable.good_weight)
            summary = evidence.sentence()
            found.append(
                self._from_rule(each.rule, summary, each.flagged, evidence, each.is_segment)
            )
        if self.budget:
            self.progress("drafting and testing rubrics")
            checks = [each.rule for each in results.proved if not each.is_segment]
            unexplained = not_flagged_by(checks, examples)
            found += self._judge_proposals(unexplained, self.budget, readable.good_weight)
        leads = self._leads(results, examples)
        if not found:
            self._notes.append(_nothing_proved(examples, len(self._rated.is_bad), bool(leads)))
        return found + leads

    def _undecided(self, examples: list[Example]) -> list[Example]:
        """Leave out what accepted or rejected rules flag, so that no variant of them returns.

        A rejected lead may be any chance subset, so what it flags is still searched.
        """
        ruled_on = [each for each in self._decided if not each.lead or each.state == "accepted"]
        return not_flagged_by(_rules_of(ruled_on), examples)

    def _leads(self, results: Results, examples: list[Example]) -> list[Proposal]:
        """The search's own, and then the hunches that too few ratings have tested."""
        rejected = _rules_of([each for each in self._decided if each.lead])
        leads = [
            self._lead(
                each.rule, _lead_sentence(each, examples), each.flagged, each.ratings_to_settle
            )
            for each in results.leads
            if 2 * len(not_flagged_by(rejected, each.flagged)) > len(each.flagged)
            and _bad_share(each.flagged) > _bad_share(examples)
        ]
        is_bad = self._rated.is_bad
        if len(is_bad) < ratings_needed(_USUAL_BAD_RATE):
            known = {each.rule for each in (*results.proved, *results.leads)}
            for rule, summary, flagged in self._hunches():
                rated = [e._replace(is_bad=is_bad[e.key]) for e in flagged if e.key in is_bad]
                needed = _RATINGS_THAT_TEST_A_HUNCH - len(rated)
                if rule not in known and needed > 0 and len(rated) < len(flagged):
                    leads.append(self._lead(rule, summary, rated, needed))
        return [each.model_copy(update={"lead": n}) for n, each in enumerate(leads, start=1)]

    def _lead(self, rule: Rule, summary: str, rated: list[Example], needed: int) -> Proposal:
        update = {"examples": _keys_by_outcome(rated), "ratings_to_settle": needed}
        return self._from_rule(rule, summary, []).model_copy(update=update)

    def _measure_on_traffic(self, found: list[Proposal]) -> None:
        """Give each rule its share of the sample, and each lead the conversations to rate."""
        with_rules = [each for each in found if each.rule]
        for each, flags in zip(
            with_rules, flagged_by(_rules_of(with_rules), self._sample), strict=True
        ):
            each.share_of_traffic = sum(flags) / len(flags) if flags else None
            if each.lead:
                unrated = (
                    e for e in compress(self._sample, flags) if e.key not in self._rated.is_bad
                )
                each.examples["to_rate"] = [
                    e.key.hex() for e in islice(unrated, each.ratings_to_settle)
                ]

    def _judge_proposals(
        self, examples: list[Example], budget: RunBudget, good_weight: float
    ) -> Iterator[Proposal]:
        comments = self._rated.comments
        drafter = Drafter(
            self.project, budget, self.redactor, comments, self._groups, good_weight, self._notes
        )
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
                share_of_traffic=evidence.flagged / evidence.rated,
                examples=_keys_by_outcome(rubric.flagged),
            )

    def _hunches(self) -> list[Hunch]:
        sample = self._undecided(self._sample)
        hunches = discovery_hunches.broken_habits(sample)
        for old, new in self._latest_two_releases(sample):
            hunches += discovery_hunches.new_behaviour(old, new, self._is_fit_to_show)
        return list({each.rule: each for each in hunches}.values())

    def _latest_two_releases(self, sample: list[Example]) -> Iterator[list[list[Example]]]:
        """For each label that names releases, the conversations of its last two values."""
        with self.store.reading() as connection:
            releases = slices.first_seen(connection, self._sources)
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
        match condition:
            case ("returns", (_, str(field), str(value))) if is_personal_value(field, value):
                return False  # a member of staff is in many conversations, and so looks harmless
        some = islice(examples, _CHECKED_FOR_PERSONAL_DATA)
        return all(self.redactor(x).is_harmless(condition.literals) for x in some)


def _keys(examples: Sequence[Example]) -> list[str]:
    return [each.key.hex() for each in examples[:_EXAMPLES]]


def _keys_by_outcome(flagged: Sequence[Example]) -> dict[str, list[str]]:
    return {
        "bad": _keys([e for e in flagged if e.is_bad]),
        "good": _keys([e for e in flagged if not e.is_bad]),
    }


def _rules_of(proposals: Sequence[Proposal]) -> list[Rule]:
    return [msgspec.json.decode(each.rule, type=Rule) for each in proposals if each.rule]


def _is_mere_phrase(segment: Rule) -> bool:
    """Whether it is a way to open, as "can you help me" is, and not the one word for a topic."""
    kind, arguments = segment.any_of[0]
    return kind in PHRASE_KINDS and len(set(arguments[-1].split()) - _NO_TOPIC) != 1


def _bad_share(examples: Sequence[Example]) -> float:
    return sum(each.is_bad for each in examples) / max(1, len(examples))


def _lead_sentence(lead: Result, examples: Sequence[Example]) -> str:
    hits = sum(each.is_bad for each in lead.flagged)
    rest = (sum(each.is_bad for each in examples) - hits) / max(
        1, len(examples) - len(lead.flagged)
    )
    return (
        f"Of the {counted(len(lead.flagged), 'rated conversation')} that it flags, {hits:,} went "
        f"badly, against {rest:.0%} of the rest that were read."
    )


def _too_few_ratings(rated: int) -> str:
    have = f"Only {counted(rated, 'conversation')} can be" if rated else "No conversation can be"
    return (
        f"{have} said to have gone well or badly, so nothing here is tested. Use `evaltap mark ID bad`, or "
        f"add a source under `outcomes`: leads start at {_FEWEST_SEARCHED} ratings, and it takes "
        f"about {ratings_needed(_USUAL_BAD_RATE):,} to prove a common fault."
    )


def _nothing_proved(examples: Sequence[Example], all_rated: int, has_leads: bool) -> str:
    bad = sum(each.is_bad for each in examples)
    if not bad:
        return "No bad conversation is left to explain: a metric or a decided proposal flags each."
    if bad == len(examples):
        return "Every rated conversation that was read went badly: mark some good ones, to compare."
    needed = round(ratings_needed(bad / len(examples)) * all_rated / len(examples), -2)
    opening = "No lead is proved yet." if has_leads else "Nothing was found."
    if needed > all_rated:
        return (
            f"{opening} To prove a fault that is in one conversation in 20 would take about "
            f"{needed:,.0f} ratings, and there are {all_rated:,}."
        )
    return (
        f"{opening} About {needed:,.0f} ratings would show a fault that is in one conversation in "
        f"20, and there are {all_rated:,}: so what is left is rarer, or is nothing that a rule can say."
    )
