"""Put a release's SQLite store into PostgreSQL, under the schema that it had."""

import sqlalchemy as sa
from alembic import command, config

from evaltap_service.db.engines import engine_for


def copy_to_postgresql(path, url):
    old, new = sa.create_engine(f"sqlite:///{path}"), engine_for(url, path.parent)
    with old.connect() as source, new.begin() as target:
        settings = config.Config(attributes={"connection": target})
        settings.set_main_option("script_location", "evaltap_service:migrations")
        command.upgrade(settings, source.scalar(sa.text("SELECT * FROM alembic_version")))
        (schema := sa.MetaData()).reflect(target)
        for name, table in schema.tables.items():
            rows = _rows(source, table)
            if rows and name != "alembic_version":
                target.execute(table.delete())  # a migration gives a new store an id of its own
                target.execute(table.insert(), rows)
            if (serial := table.autoincrement_column) is not None:
                sequence = sa.func.pg_get_serial_sequence(name, serial.name)
                target.execute(sa.select(sa.func.setval(sequence, sa.func.max(serial))))
    old.dispose()
    new.dispose()


def _rows(source, table):
    if table.name != "search_terms":
        return source.execute(sa.select(table)).mappings().all()
    spelt = source.execute(sa.text("SELECT rowid, terms FROM search_terms"))
    return [{"rowid": row, "terms": [int(t, 16) for t in terms.split()]} for row, terms in spelt]
