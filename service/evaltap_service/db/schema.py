"""Give a database this release's tables: made anew, or migrated from an earlier release's."""

import uuid

import sqlalchemy as sa

from evaltap.errors import EvaltapError
from evaltap_service.db.features import all_tables
from evaltap_service.db.tables import meta

REVISION = "0016"
"""The newest migration. Knowing it saves importing Alembic when there is nothing to migrate."""

_VERSION = sa.Table(
    "alembic_version",
    sa.MetaData(),
    sa.Column("version_num", sa.String(32), nullable=False),
    sa.PrimaryKeyConstraint("version_num", name="alembic_version_pkc"),
)
_SEARCH_INDEX = {
    "sqlite": ["CREATE VIRTUAL TABLE search_terms USING fts5(terms, detail=none, columnsize=0)"],
    "postgresql": [
        "CREATE TABLE search_terms (rowid bigint PRIMARY KEY, terms integer[] NOT NULL)",
        "CREATE INDEX ix_search_terms ON search_terms USING gin (terms)",
    ],
}


def revision(connection: sa.Connection) -> str | None:
    if not sa.inspect(connection).has_table(_VERSION.name):
        return None
    found: str | None = connection.scalar(sa.select(_VERSION))
    return found


def bring_up_to_date(connection: sa.Connection) -> None:
    if sa.inspect(connection).has_table(_VERSION.name):
        migrate(connection)
    else:
        _create(connection)


def migrate(connection: sa.Connection) -> None:
    from alembic import command, config, util

    settings = config.Config()
    settings.set_main_option("script_location", "evaltap_service:migrations")
    settings.attributes["connection"] = connection
    try:
        command.upgrade(settings, "head")
    except util.CommandError as error:
        raise EvaltapError(
            f"the store has the schema {revision(connection)}, from a newer evaltap or "
            "another program; upgrade evaltap, or point `store` elsewhere"
        ) from error


def _create(connection: sa.Connection) -> None:
    """What all the migrations would make, without the time and memory that Alembic takes."""
    all_tables().create_all(connection, checkfirst=False)
    for statement in _SEARCH_INDEX[connection.dialect.name]:
        connection.exec_driver_sql(statement)
    connection.execute(sa.insert(meta).values(name="id", value=uuid.uuid4().hex))
    _VERSION.create(connection)
    connection.execute(sa.insert(_VERSION).values(version_num=REVISION))
