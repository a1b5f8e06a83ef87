"""Erase a conversation, and find the cases that came from it."""

from contextlib import suppress

from evaltap.errors import EvaltapError
from evaltap.golden.cases import case_files, read_cases
from evaltap_service.project import Project
from evaltap_service.store.database import Store
from evaltap_service.store.erasure import Erased, erase_conversation


def erase(project: Project, store: Store, id: str, who: str, source: str | None = None) -> Erased:
    origins = []
    for path in case_files(project.golden):
        with suppress(EvaltapError):  # a broken file must not stand in an erasure's way
            origins += [
                (c.id, c.origin.source, c.origin.exchange_id) for c in read_cases(path) if c.origin
            ]
    return erase_conversation(store, id, who, source, origins)
