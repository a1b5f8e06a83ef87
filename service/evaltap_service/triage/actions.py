"""Promote, dismiss, regroup and undo. The terminal, the pages and the API all act through this."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace

import yaml

from evaltap.errors import EvaltapError
from evaltap_service.base.errors import Changed, FieldError
from evaltap_service.base.wording import counted
from evaltap_service.conversations.transcript import KeptConversation, Turn
from evaltap_service.db.queries import Connection
from evaltap_service.db.store import Store
from evaltap_service.project import Project
from evaltap_service.record.kept_exchanges import LOCK
from evaltap_service.triage import (
    candidates,
    case_files,
    decision_log,
    failure_states,
    inbox,
    stored_cases,
    theme_edits,
)
from evaltap_service.triage.candidates import Candidate
from evaltap_service.triage.case_delivery import Delivery
from evaltap_service.triage.case_drafts import CaseDraft, Drafts, Edits, says_the_opposite
from evaltap_service.triage.decision_log import Decision
from evaltap_service.triage.failure_states import Scope
from evaltap_service.triage.inbox import View
from evaltap_service.triage.stored_cases import StoredCase, checksum_of
from evaltap_service.triage.undo_news import after_undo

JUDGE_WAS_WRONG = "judge was wrong"
NOT_WORTH_A_CASE = "not worth a case"
PASSING_TRAFFIC = "passing traffic"
MOST_PASSING = 500
_LONGEST_TITLE = 200


@dataclass(frozen=True)
class Seen:
    """What a page showed of a theme. With none of it, an action covers the whole theme."""

    view: View | None = None
    grouping: int | None = None
    open: int | None = None
    """If more or fewer are open by now, the action is refused."""


@dataclass(frozen=True)
class Promotion:
    decision: int
    case_id: str
    path: str | None
    """Where the file is, if it was written locally."""
    branch_url: str | None
    warning: str | None
    push_error: str | None
    """Why the push failed. The case is kept, and the push is tried again."""
    failures: int = 0
    """How many failures the case covers."""


@dataclass(frozen=True)
class _Subject:
    id: str
    candidate: Candidate
    scope: Scope
    case_id: str = ""
    """The case that a theme has already."""
    counts: dict[str, int] = field(default_factory=dict)
    """The number of failures in the scope, by state."""


class Triage:
    def __init__(self, project: Project, store: Store, *, local: bool = False) -> None:
        """`local` writes into the golden folder even if a git remote is configured."""
        self._project = project
        self._store = store
        self.delivery = Delivery(project, store, local=local)
        self.drafts = Drafts(project, store)

    def close(self) -> None:
        self.drafts.close()

    def draft(
        self,
        wanted: str,
        edits: Edits | None = None,
        example: str | None = None,
        seen: Seen | None = None,
    ) -> CaseDraft:
        """`wanted` is the id of a candidate or of a theme, here and below."""
        with self._store.reading() as connection:
            candidate = self._subject(connection, wanted, example, seen).candidate
            exchange = candidates.exchange_of(connection, candidate)
        return self.drafts.draft(candidate, exchange, edits or Edits())

    def conversation_of(self, wanted: str) -> bytes:
        with self._store.reading() as connection:
            return candidates.conversation_of(
                connection, self._subject(connection, wanted).candidate
            )

    def case_text(self, wanted: str, example: str | None = None) -> tuple[str, str, str | None]:
        """The id, YAML and warning of the case as it was written, or else as it would be."""
        with self._store.reading() as connection:
            subject = self._subject(connection, wanted, example)
            written = stored_cases.find(connection, subject.case_id, key=subject.candidate.key)
        if written and written.yaml:
            return written.id, written.yaml, written.warning
        draft = self.draft(wanted, example=example)
        return draft.case.id, draft.case.to_yaml(), draft.warning

    def promote(
        self,
        wanted: str,
        who: str,
        edits: Edits | None = None,
        example: str | None = None,
        seen: Seen | None = None,
    ) -> Promotion:
        """Doing so twice, or for two exchanges that are the same, gives one case.

        `example` is the candidate that was shown for a theme, and so becomes its case.
        """
        self.delivery.require_config()
        draft = self.draft(wanted, edits, example, seen)
        is_typed = bool(edits and edits != Edits())
        with self._store.writing(LOCK) as connection:
            shown = self._subject(connection, wanted, draft.key.hex(), seen)
            subject = self._of_one_agent(connection, shown)
            # Typed expectations are not in the theme's case, so they get one of their own.
            ids = [draft.case.id, *([] if is_typed else [subject.case_id])]
            earlier = stored_cases.find(connection, *ids, content=draft.content)
            if earlier and case_files.deleted(self._project, connection, [earlier.id]):
                self.delivery.withdraw(connection, [earlier], earlier.decision)
                earlier = None
            if is_typed:
                self._require_edits_survive(draft, earlier)
            latest = failure_states.latest_on(connection, subject.scope)
            state = next(filter(subject.counts.get, ("open", "dismissed")), None)
            if earlier and latest and not state:
                decision = latest
            else:
                _require_as_seen(shown, seen, latest)
                case_id = earlier.id if earlier else draft.case.id
                states = [state or "promoted"] if subject.scope.theme else list(subject.counts)
                count = sum(subject.counts.get(each, 0) for each in states)
                decision = decision_log.record(
                    connection, who, "promoted", subject.id, case_id, count
                )
                failure_states.close(connection, decision, subject.scope, states)
            if not earlier:
                self.delivery.add(connection, draft, decision.id)
                self.delivery.write(draft)
        return self._promotion(decision, decision.note or "", draft.warning, self.delivery.push())

    def promote_passing(self, count: int, who: str, source: str | None = None) -> list[Promotion]:
        self.delivery.require_config()
        drafts = self.drafts.from_passing_traffic(count, source)
        return self.promote_drafts(drafts, who, PASSING_TRAFFIC)

    def promote_turn(
        self,
        conversation: KeptConversation,
        turn: Turn | None,
        who: str,
        edits: Edits | None = None,
    ) -> Promotion:
        self.delivery.require_config()
        draft = self.drafts.draft_turn(conversation, turn, edits or Edits())
        with self._store.reading() as connection:
            earlier = stored_cases.find(connection, draft.case.id, key=draft.key)
            made = earlier and decision_log.find(connection, earlier.decision)
            is_gone = earlier and case_files.deleted(self._project, connection, [earlier.id])
        if earlier and (is_gone or says_the_opposite(earlier.id, draft)):
            return self.promote_drafts([draft], who, "a conversation", replacing=[earlier])[0]
        if edits and edits != Edits():
            self._require_edits_survive(draft, earlier)
        if earlier and made:
            return self._promotion(made, earlier.id, earlier.warning, self.delivery.push())
        return self.promote_drafts([draft], who, "a conversation")[0]

    def promote_drafts(
        self, drafts: list[CaseDraft], who: str, subject: str, replacing: Sequence[StoredCase] = ()
    ) -> list[Promotion]:
        """Promote exchanges that did not fail. Undoing the one decision removes all its cases."""
        with self._store.writing(LOCK) as connection:
            replaced = {case.id for case in replacing}
            taken = {
                d.case.id for d in drafts if stored_cases.find(connection, d.case.id)
            } - replaced
            new = [draft for draft in drafts if draft.case.id not in taken]
            if not new:
                raise Changed(f"there is a case of that already: `{drafts[0].case.id}`")
            made = counted(len(new), "case") if subject == PASSING_TRAFFIC else new[0].case.id
            decision = decision_log.record(connection, who, "promoted", subject, made)
            self.delivery.withdraw(connection, list(replacing), decision.id)
            for draft in new:
                self.delivery.add(connection, draft, decision.id)
            for draft in new:
                self.delivery.write(draft)
        error = self.delivery.push()
        return [self._promotion(decision, draft.case.id, draft.warning, error) for draft in new]

    def dismiss(
        self, wanted: str, who: str, reason: str = NOT_WORTH_A_CASE, seen: Seen | None = None
    ) -> Decision:
        with self._store.writing(LOCK) as connection:
            subject = self._subject(connection, wanted, None, seen)
            latest = failure_states.latest_on(connection, subject.scope)
            if count := subject.counts.get("open"):
                _require_as_seen(subject, seen, latest)
                decision = decision_log.record(
                    connection, who, "dismissed", subject.id, reason, count
                )
                failure_states.close(connection, decision, subject.scope, ["open"])
                return decision
        if latest is None:
            raise Changed(f"{subject.id} has no failure in that view")
        if latest.action == "promoted":
            raise EvaltapError(
                f"{subject.id} is already the case `{latest.note}`; undo decision {latest.id} to drop it"
            )
        if seen and seen.open and (latest.who, latest.note) != (who, reason):
            _require_as_seen(subject, seen, latest)
        return latest

    def rename(self, theme: str, title: str, who: str) -> Decision:
        title = " ".join(title.split())
        if not 0 < len(title) <= _LONGEST_TITLE:
            raise FieldError("title", f"a title has from 1 to {_LONGEST_TITLE} characters")
        with self._store.writing(LOCK) as connection:
            return theme_edits.rename(connection, who, inbox.find(connection, theme).id, title)

    def merge(self, theme: str, into: str, who: str) -> Decision:
        with self._store.writing(LOCK) as connection:
            ours, theirs = inbox.find(connection, theme), inbox.find(connection, into)
            if ours.id == theirs.id:
                raise FieldError("into", f"{theme} and {into} are one theme already")
            if ours.metric != theirs.metric:
                raise FieldError(
                    "into", f"{into} is of {theirs.metric}, and {theme} of {ours.metric}"
                )
            return theme_edits.merge(connection, who, ours, theirs)

    def split(
        self, theme: str, who: str, *, like: Collection[str] = (), kinds: Collection[bytes] = ()
    ) -> Decision:
        """Give a theme of their own to the failures like these candidates, or of these signatures."""
        if not (like or kinds):
            raise FieldError("kinds", "choose the failures that belong in a theme of their own")
        with self._store.writing(LOCK) as connection:
            found = inbox.find(connection, theme)
            keys = [self._subject(connection, theme, each).candidate.key for each in like]
            signatures = {*kinds, *theme_edits.signatures_of(connection, keys, found.id)}
            return theme_edits.split(connection, who, found, signatures)

    def undo(self, id: int, who: str) -> Decision:
        """A case is removed only when the last promotion that names it is undone."""
        with self._store.writing(LOCK) as connection:
            decision = decision_log.strike_out(connection, id, who)
            if decision.action in ("renamed", "merged", "split"):
                theme_edits.take_back(connection, decision)
            if decision.action not in ("promoted", "dismissed"):
                return decision
            failure_states.reopen(connection, decision)
            unneeded = _cases_only_for(connection, decision)
            self.delivery.withdraw(connection, unneeded, id)
        self.delivery.push()
        return decision

    def news_of_undoing(self, decision: Decision) -> str:
        with self._store.reading() as connection:
            return after_undo(connection, decision)

    def _subject(
        self,
        connection: Connection,
        wanted: str,
        example: str | None = None,
        seen: Seen | None = None,
    ) -> _Subject:
        if not is_theme_id(wanted):
            candidate = candidates.find(connection, wanted)
            scope = Scope(key=candidate.key)
            return _Subject(
                candidate.id, candidate, scope, counts=failure_states.counts(connection, scope)
            )
        theme = inbox.find(connection, wanted)
        seen = seen or Seen()
        if not example:
            view = seen.view or inbox.week(connection, self._project.source_names(), 0)
            example = inbox.as_seen(connection, theme.id, view)[0].example
        candidate = candidates.find(connection, example)
        if inbox.themes_of(connection, candidate.key).get(theme.metric) != f"t{theme.id}":
            raise EvaltapError(f"{candidate.id} is not in the theme t{theme.id}")
        candidate.failed.sort(key=lambda failure: failure.metric != theme.metric)
        scope = Scope(theme=theme.id, view=seen.view, grouping=seen.grouping)
        counts = failure_states.counts(connection, scope)
        return _Subject(f"t{theme.id}", candidate, scope, theme.case_id or "", counts)

    def _of_one_agent(self, connection: Connection, subject: _Subject) -> _Subject:
        """A case is run by one agent, so it covers no failure of another."""
        settings = self._project.settings
        agents = {source.name: source.agent or settings.agent for source in settings.sources}
        if not subject.scope.theme or len(set(agents.values())) < 2:
            return subject
        own = subject.candidate.source
        alike = [own, *(name for name, agent in agents.items() if agent == agents.get(own))]
        scope = replace(subject.scope, sources=alike)
        latest = failure_states.latest_on(connection, Scope(theme=scope.theme, sources=alike))
        case_id = latest.note if latest and latest.action == "promoted" else None
        counts = failure_states.counts(connection, scope)
        return replace(subject, scope=scope, case_id=case_id or "", counts=counts)

    def _require_edits_survive(self, draft: CaseDraft, earlier: StoredCase | None) -> None:
        """An existing case is never overwritten, so refuse edits that it does not already have."""
        id = earlier.id if earlier else draft.case.id
        path = self._project.golden / f"{id}.yaml"
        text = draft.case.to_yaml()
        if earlier and earlier.yaml and id != draft.case.id:
            is_same = _typed_in(earlier.yaml) == _typed_in(text)
        elif earlier:
            is_same = earlier.checksum == checksum_of(text)
        else:
            is_same = (
                bool(self.delivery.branch) or not path.exists() or path.read_text("utf-8") == text
            )
        if not is_same:
            undo = f", or undo decision {earlier.decision} first" if earlier else ""
            raise EvaltapError(
                f"this exchange is already the case `{id}`, which does not have these "
                f"expectations; add them to its file{undo}"
            )

    def _promotion(
        self, decision: Decision, case_id: str, warning: str | None, push_error: str | None
    ) -> Promotion:
        branch = self.delivery.branch
        path = self.delivery.path_of(case_id)
        url = branch.url if branch else None
        return Promotion(decision.id, case_id, path, url, warning, push_error, decision.failures)


def _require_as_seen(subject: _Subject, seen: Seen | None, latest: Decision | None) -> None:
    now = subject.counts.get("open", 0)
    if seen and seen.open not in (None, now):
        last = f" The latest decision on it: {latest.who} {latest.action} it." if latest else ""
        raise Changed(
            f"Nothing was done: {subject.id} had {counted(seen.open or 0, 'open failure')} when "
            f"you saw it, and now has {now:,}.{last}"
        )


def _cases_only_for(connection: Connection, undone: Decision) -> list[StoredCase]:
    """The cases of an undone decision that no other promotion names."""
    named = (
        stored_cases.find(connection, undone.note or "") if undone.action == "promoted" else None
    )
    its = [named] if named else stored_cases.made_by(connection, undone.id)
    return [case for case in its if not decision_log.relying_on(connection, case.id)]


def _typed_in(case_file: str) -> list[object]:
    fields = yaml.load(case_file, yaml.CBaseLoader)
    return [fields["expected"], fields.get("category")]


def is_theme_id(wanted: str) -> bool:
    return re.fullmatch(r"t\d+", wanted) is not None
