"""The types and helpers from which the tables are built."""

from typing import Any

from sqlalchemy import (
    BigInteger,
    Column,
    Double,
    Index,
    Integer,
    MetaData,
    TypeDecorator,
    column,
    types,
)

from evaltap.jsontext import storable

metadata = MetaData()

SERIAL = BigInteger().with_variant(Integer, "sqlite")


class Text(TypeDecorator[str]):
    """Cleans each string, since one that the database refused would block its source for good."""

    impl = types.Text
    cache_ok = True

    def process_bind_param(self, value: str | None, dialect: object) -> str | None:
        return value and storable(value)


class LargeBinary(types.LargeBinary):
    """Bytes, which both drivers take as they are. Wrapping each value costs more than storing it."""

    def bind_processor(self, dialect: object) -> None:
        return None


def key(name: str, kind: Any) -> Column[Any]:
    return Column(name, kind, primary_key=True, autoincrement=False)


def required(name: str, kind: Any, *, index: bool = False) -> Column[Any]:
    return Column(name, kind, nullable=False, index=index)


def kept_from() -> Column[Any]:
    """When the row was stored, which is what retention counts from."""
    return required("kept_from", Double, index=True)


def index_unless_null(table: str, name: str, *more: str) -> Index:
    given = column(name).is_not(None)
    return Index(f"ix_{table}_{name}", name, *more, sqlite_where=given, postgresql_where=given)
