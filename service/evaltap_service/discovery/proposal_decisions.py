"""Accept a proposed metric, which puts it on the review branch with a few cases; or reject it."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path, PurePosixPath

from evaltap.case import FailedMetric
from evaltap.errors import EvaltapError
from evaltap_service.base import clock
from evaltap_service.base.config.settings import GitSettings
from evaltap_service.base.errors import Changed
from evaltap_service.base.git import git
from evaltap_service.conversations import lookup
from evaltap_service.db.queries import Connection
from evaltap_service.db.store import Store
from evaltap_service.discovery import stored_proposals
from evaltap_service.discovery.config_edit import with_metrics_module
from evaltap_service.discovery.proposal import Proposal
from evaltap_service.project import Project
from evaltap_service.triage import decision_log, stored_cases
from evaltap_service.triage.actions import Triage
from evaltap_service.triage.case_delivery import signature
from evaltap_service.triage.case_drafts import CaseDraft
from evaltap_service.triage.decision_log import Decision
from evaltap_service.triage.review_branch import Change, ReviewBranch
from evaltap_service.triage.stored_cases import StoredCase, checksum_of

_SUBJECT = "a proposed metric"


@dataclass(frozen=True)
class Accepted:
    decision: int
    branch: str
    branch_url: str | None
    files: list[str]


def reject(store: Store, wanted: str, who: str) -> Decision:
    with store.writing(stored_proposals.LOCK) as connection:
        proposal = _require_open(connection, wanted)
        decision = decision_log.record(connection, who, "rejected", _SUBJECT, proposal.name)
        stored_proposals.decide(connection, proposal.id, decision.id)
    return decision


def accept(project: Project, store: Store, triage: Triage, wanted: str, who: str) -> Accepted:
    """Nothing is recorded unless the push succeeds, and pushing twice changes nothing."""
    with store.reading() as connection:
        proposal = _require_open(connection, wanted)
        keys = proposal.examples.get("bad") or proposal.examples.get("flagged", [])
        examples = lookup.load(connection, list(map(bytes.fromhex, keys)), ())
    if not proposal.code:
        raise EvaltapError(f"{proposal.name} is a kind of task, not a fault, so it has no metric")
    review = _review_settings(project)
    failed = FailedMetric(metric=proposal.name, version="", reason=proposal.description)
    drafts = [triage.drafts.draft_whole(each, failed) for each in examples if not each.missing]
    changes = _changes(project, review, proposal, drafts, who)
    branch = ReviewBranch(review, project.config.root)
    if triage.delivery.branch:
        triage.delivery.commit(changes)
    else:
        branch.push(changes)
    with store.writing(stored_proposals.LOCK) as connection:
        _require_open(connection, proposal.id)
        decision = decision_log.record(connection, who, "accepted", _SUBJECT, proposal.name).id
        stored_proposals.decide(connection, proposal.id, decision)
        for draft in drafts:  # stored so that an erasure can name them
            stored_cases.add(connection, _pushed_case(draft, decision))
    return Accepted(decision, review.branch, branch.url, [change.path for change in changes])


def _changes(
    project: Project, review: GitSettings, proposal: Proposal, drafts: list[CaseDraft], who: str
) -> list[Change]:
    """The metric's module, its cases, and the edit to the config that runs it."""

    def adding(path: PurePosixPath, text: str, what: str) -> Change:
        message = f"Add {what}\n\nAccepted by {signature(who)}."
        return Change(str(path), text, [checksum_of(text)], message)

    folder = _project_folder(project, review)
    module = f"discovered/{proposal.name}.py"
    changes = [adding(folder / module, proposal.code, f"the metric {proposal.name}")]
    for id, case in {draft.case.id: draft.case for draft in drafts}.items():
        path = PurePosixPath(review.path, f"{id}.yaml")
        changes.append(adding(path, case.to_yaml(), f"the golden case {id}"))
    config = folder / (project.config.path or Path()).name
    message = f"Run the metric {proposal.name}\n\n{proposal.summary}"
    return [
        *changes,
        Change(str(config), None, [], message, partial(with_metrics_module, module)),
    ]


def _pushed_case(draft: CaseDraft, decision: int) -> StoredCase:
    text = draft.case.to_yaml()
    return StoredCase(
        id=draft.case.id,
        content=draft.content,
        key=draft.key,
        decision=decision,
        state="pushed",
        error=None,
        warning=None,
        kept_from=clock.now(),
        yaml=text,
        checksum=checksum_of(text),
    )


def _review_settings(project: Project) -> GitSettings:
    """With no remote in the config, the branch is made in the repository that the project is in."""
    if configured := project.settings.promotion.git:
        project.config.require("promotion")
        return configured
    wanted = "--show-toplevel", "--show-prefix", "--abbrev-ref", "HEAD"
    try:
        found = git(project.config.root, "rev-parse", *wanted)
    except EvaltapError:
        raise EvaltapError(
            "there is no repository to put it in for review; set `promotion.git`, or take its code "
            "with `evaltap discover --out FILE`"
        ) from None
    top, folder, base = found.splitlines()
    return GitSettings(
        remote=top, base=base, path=str(PurePosixPath(folder, project.settings.golden))
    )


def _require_open(connection: Connection, wanted: str) -> Proposal:
    proposal = stored_proposals.find(connection, wanted)
    if proposal.state != "open":
        raise Changed(f"{proposal.name} has been {proposal.state} already; History says by whom")
    return proposal


def _project_folder(project: Project, review: GitSettings) -> PurePosixPath:
    """Where the project is in the repository, inferred from the golden set's path in each."""
    depth = len(PurePosixPath(project.settings.golden).parts)
    return PurePosixPath(*PurePosixPath(review.path).parts[: -depth or None])
