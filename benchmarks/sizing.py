"""The processor time and the disk that an exchange costs, on each database.

source .ci/environment
PYTHONPATH=tests python -m benchmarks.sizing
"""

import json

import psutil
import sqlalchemy as sa

from benchmarks.workload import FILE_SOURCE, workload
from evaltap_service.db.engines import engine_for
from servers.postgresql import postgresql

RECORDS = 200_000
FOR_FAILURES = {"texts", "verdicts", "candidates", "failures"}
TABLE_SIZES = {
    "sqlite": "SELECT tbl_name, sum(pgsize) FROM dbstat JOIN sqlite_master USING (name) GROUP BY 1",
    "postgresql": "SELECT relname, pg_total_relation_size(relid) FROM pg_stat_user_tables",
}


def server_cpu() -> float:
    """With that of the connections that have closed."""
    servers = [child for child in psutil.Process().children(True) if child.name() == "postgres"]
    return sum(sum(server.cpu_times()[:4]) for server in servers)


if __name__ == "__main__":
    with workload(RECORDS) as work, postgresql() as url:
        for store in ("sqlite:///.evaltap/store.db", url):
            work.configure(FILE_SOURCE, store=store)
            before = server_cpu()
            run = work.timed(work.first_sweep())
            database_cpu = server_cpu() - before
            engine = engine_for(store, work.folder)
            with engine.connect() as connection:
                sizes = dict(connection.execute(sa.text(TABLE_SIZES[engine.dialect.name])).all())
            engine.dispose()
            failed = json.loads(run.output)["open_candidates"]
            of_failures = sum(sizes[table] for table in FOR_FAILURES)
            print(
                f"{engine.dialect.name}: {RECORDS / run.seconds:,.0f} a second; "
                f"CPU {1e6 * run.cpu_seconds / RECORDS:.0f} µs, "
                f"and {1e6 * database_cpu / RECORDS:.0f} µs in the server; "
                f"{(sum(sizes.values()) - of_failures) / RECORDS:.0f} bytes an exchange, "
                f"and {of_failures / failed:,.0f} more for each of {failed:,} failures"
            )
