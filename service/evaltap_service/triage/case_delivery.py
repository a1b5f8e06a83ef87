"""Bring promoted cases to the golden folder or the review branch, and take them away again."""

import re
import threading
from pathlib import PurePosixPath

from pydantic import BaseModel

from evaltap.errors import EvaltapError
from evaltap.golden.cases import write_case
from evaltap_service.base import clock
from evaltap_service.base.errors import Unavailable
from evaltap_service.db.queries import Connection, recall, remember
from evaltap_service.db.store import Store
from evaltap_service.project import Project
from evaltap_service.record.kept_exchanges import LOCK
from evaltap_service.triage import case_files, decision_log, stored_cases
from evaltap_service.triage.case_drafts import CaseDraft
from evaltap_service.triage.decision_log import Decision
from evaltap_service.triage.review_branch import Change, ReviewBranch
from evaltap_service.triage.stored_cases import StoredCase, checksum_of

_HOLDINGS = "review branch"
_LOOK_AGAIN_SECONDS = 600


class Holdings(BaseModel):
    """What the review branch has that its base lacks."""

    seen_at: float
    files: dict[str, str]
    """By path: `adds`, `changes` or `removes`."""


class Delivery:
    def __init__(self, project: Project, store: Store, *, local: bool) -> None:
        self._project = project
        self._store = store
        self._git = None if local else project.settings.promotion.git
        self.branch = ReviewBranch(self._git, project.config.root) if self._git else None
        self._pushing = threading.Lock()

    def require_config(self) -> None:
        if self.branch:
            self._project.config.require("promotion")

    def path_of(self, case_id: str) -> str | None:
        """Where the file is, if it was written locally and has not been moved."""
        path = self._project.golden / f"{case_id}.yaml"
        return str(path) if not self.branch and path.exists() else None

    def add(self, connection: Connection, draft: CaseDraft, decision: int) -> None:
        text = draft.case.to_yaml()
        case = StoredCase(
            draft.case.id,
            draft.content,
            draft.key,
            decision,
            state="to push" if self.branch else "written",
            error=None,
            warning=draft.warning,
            kept_from=clock.now(),
            yaml=text,
            checksum=checksum_of(text),
        )
        stored_cases.add(connection, case)

    def write(self, draft: CaseDraft) -> None:
        """Last in its transaction, so that a file is not left without its decision."""
        if self.branch:
            return
        try:
            write_case(draft.case, self._project.golden)
        except OSError as error:
            raise EvaltapError(
                f"cannot write the case into {self._project.golden}: {error.strerror}; "
                "download it instead, or set `promotion.git`"
            ) from error

    def withdraw(self, connection: Connection, withdrawn: list[StoredCase], decision: int) -> None:
        """Withdraw all the cases, or none if a file in the golden folder has been edited or moved."""
        golden = self._project.golden
        files = {golden / f"{c.id}.yaml": c.checksum for c in withdrawn if c.state == "written"}
        for path, checksum in files.items():
            if path.exists() and checksum_of(path.read_text("utf-8", "replace")) != checksum:
                raise EvaltapError(
                    f"{path} has been edited since; delete it yourself, then try again"
                )
        absent = {path.stem for path in files if not path.exists()}
        if moved := absent - case_files.deleted(self._project, connection, absent):
            raise EvaltapError(
                f"the case `{min(moved)}` has been moved since; delete it yourself, then try again"
            )
        for case in withdrawn:
            stored_cases.withdraw(connection, case, decision)
        for path in files:
            path.unlink(missing_ok=True)

    def holdings(self, connection: Connection) -> Holdings | None:
        known = self.branch and recall(connection, _HOLDINGS)
        return Holdings.model_validate_json(known) if known else None

    def push(self, *, look: bool = False) -> str | None:
        """Bring the review branch up to date. Returns why that failed, if it did.

        With nothing to push it looks at the branch only now and then, unless it is told to `look`.
        """
        if not self.branch:
            return None
        with self._pushing:
            with self._store.reading() as connection:
                waiting = stored_cases.unpushed(connection)
                held = self.holdings(connection)
                changes = [
                    self._change(c, decision_log.find(connection, c.decision)) for c in waiting
                ]
            is_stale = held and held.files and clock.now() - held.seen_at > _LOOK_AGAIN_SECONDS
            if not (waiting or look or is_stale):
                return None
            error = None
            edited = set[str]()
            try:
                edited = self.commit(changes)
            except Unavailable as failure:
                error = str(failure)
            with self._store.writing(LOCK) as connection:
                for case, change in zip(waiting, changes, strict=True):
                    stored_cases.note_push(connection, case, error, change.path in edited)
        return error

    def commit(self, changes: list[Change]) -> set[str]:
        """Returns the paths that were left alone, since a reviewer had edited them."""
        assert self.branch
        pushed = self.branch.push(changes)
        with self._store.writing(LOCK) as connection:
            held = Holdings(seen_at=clock.now(), files=pushed.holds)
            remember(connection, _HOLDINGS, held.model_dump_json())
        return pushed.edited

    def _change(self, case: StoredCase, by: Decision) -> Change:
        assert self._git
        is_removal = case.state == "to remove"
        verbs = ("Remove", "Withdrawn") if is_removal else ("Add", "Promoted")
        who = signature((is_removal and by.undone_by) or by.who)
        message = f"{verbs[0]} the golden case {case.id}\n\n{verbs[1]} by {who}."
        path = str(PurePosixPath(self._git.path, f"{case.id}.yaml"))
        return Change(path, None if is_removal else case.yaml, case.checksums, message)


def signature(who: str) -> str:
    """A name that is safe in a commit message."""
    return re.sub(r"[^\w .+@-]", "", who)[:100].lstrip("@") or "someone"
