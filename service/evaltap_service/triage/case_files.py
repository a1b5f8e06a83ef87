"""What has become of promoted cases in the golden folder, which people edit, move and delete."""

from collections.abc import Collection

from evaltap.errors import EvaltapError
from evaltap.golden.cases import read_cases
from evaltap_service.db.queries import Connection
from evaltap_service.db.store import Store
from evaltap_service.project import Project
from evaltap_service.record import faults
from evaltap_service.triage import stored_cases

_UNREADABLE = "case_unreadable"


def fixed_cases(project: Project, store: Store) -> set[str]:
    """The promoted cases that have since been made active. A slip in a file is noted as a problem."""
    cases, slip = [], None
    try:
        cases = read_cases(project.golden)
    except EvaltapError as error:
        slip = str(error)
    if slip or has_a_slip(store):
        with store.writing() as connection:
            faults.set_notes(connection, faults.OF_THE_SERVICE, {_UNREADABLE: slip})
    return {c.id for c in cases if c.origin and c.origin.failed and c.status == "active"}


def has_a_slip(store: Store) -> bool:
    with store.reading() as connection:
        return _UNREADABLE in faults.notes(connection, faults.OF_THE_SERVICE)


def deleted(project: Project, connection: Connection, ids: Collection[str]) -> set[str]:
    """Those that were written into the folder, and that no file of it has any more.

    Raises EvaltapError if a file that might have them cannot be read.
    """
    moved = {
        id
        for id in ids
        if not (project.golden / f"{id}.yaml").exists()
        and (case := stored_cases.find(connection, id))
        and case.state == "written"
    }
    return moved and moved - {case.id for case in read_cases(project.golden)}
