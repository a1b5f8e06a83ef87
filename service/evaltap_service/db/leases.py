"""Give a long job to one replica at a time, without holding a connection for it.

A database lock would need a session or an open transaction. A pooler keeps no sessions, and open
transactions could fill its pool while the jobs that hold them wait for a place in it.
"""

import threading
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

import sqlalchemy as sa

from evaltap_service.base.errors import Unavailable
from evaltap_service.db.queries import insert_new, recall, remember
from evaltap_service.db.store import Store
from evaltap_service.db.tables import job_leases

LEASE_SECONDS = 20.0
"""How long the job of a replica that has died stays taken."""

_NOW = sa.cast(sa.extract("epoch", sa.func.clock_timestamp()), sa.Double)
"""The database's clock, since those of two replicas may differ."""


@contextmanager
def trying_lease(store: Store, job: str) -> Iterator[bool]:
    """Whether we have the job to ourselves, until it ends or our process dies.

    This saves work and money. Nothing is wrong without it, so SQLite goes without.
    """
    if store.kind == "sqlite":
        yield True
        return
    holder = uuid.uuid4().hex
    with store.writing() as connection:
        insert_new(connection, job_leases, [{"job": job, "holder": "", "expires": 0.0}])
        free = sa.update(job_leases).where(job_leases.c.job == job, job_leases.c.expires <= _NOW)
        won = connection.execute(free.values(holder=holder, expires=_NOW + LEASE_SECONDS)).rowcount
    if not won:
        yield False
        return
    ours = (job_leases.c.job == job, job_leases.c.holder == holder)
    ended = threading.Event()

    def keep_renewing() -> None:
        renewal = sa.update(job_leases).where(*ours).values(expires=_NOW + LEASE_SECONDS)
        while not ended.wait(LEASE_SECONDS / 4):
            with suppress(Unavailable), store.writing() as connection:
                connection.execute(renewal)

    threading.Thread(target=keep_renewing, daemon=True).start()
    try:
        yield True
    finally:
        ended.set()
        with suppress(Unavailable), store.writing() as connection:  # or else it runs out
            connection.execute(sa.update(job_leases).where(*ours).values(holder="", expires=0))


class JobLocks:
    """Skips a job if another replica has completed it since we last checked.

    Each completed run stores a new random stamp. So no two clocks are compared, and a replica
    whose runs fail does not keep the others from trying.
    """

    def __init__(self, store: Store) -> None:
        self._store = store
        self._stamps: dict[str, str | None] = {}

    def run_once_a_period(self, job: str, run: Callable[[], object]) -> bool:
        """Whether we ran it. The first call always does, unless another replica is running it."""
        name = f"job {job}"
        with trying_lease(self._store, job) as locked:
            if not locked:
                return False
            with self._store.reading() as connection:
                stamp = recall(connection, name)
            before = self._stamps.get(job, stamp)
            self._stamps[job] = stamp
            if stamp != before:
                return False
            run()
            with self._store.writing() as connection:
                remember(connection, name, stamp := uuid.uuid4().hex)
            self._stamps[job] = stamp
        return True
