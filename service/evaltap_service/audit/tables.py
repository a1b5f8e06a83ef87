"""The tables of people's labels, and of what each version of a judge said of the same exchanges."""

from sqlalchemy import Boolean, Column, Double, Integer, Table, true

from evaltap_service.db.columns import LargeBinary, Text, kept_from, key, metadata, required
from evaltap_service.db.policies import (
    CopiesFromRow,
    ErasedWith,
    Expires,
    InCode,
    KeepsText,
    declares,
)

# An exchange that people labelled. `passed` and `random` are a cache of what `label_log` comes to.
audit_labels = Table(
    "audit_labels",
    metadata,
    key("key", LargeBinary),
    key("metric", Text),
    required("source", Text),
    Column("conversation", LargeBinary, index=True),
    required("time", Double),
    required("weight", Double),
    Column("passed", Boolean),
    kept_from(),
    Column("random", Boolean, nullable=False, server_default=true()),  # and not picked by hand
    Column("exchange_id", Text),
    info=declares(
        Expires("labels"),
        ErasedWith("conversation", "conversation"),
        KeepsText(),
        CopiesFromRow(("conversation",)),
    ),
)

# Every label that was given; `passed` is null if the person could not say.
label_log = Table(
    "label_log",
    metadata,
    Column("id", Integer, primary_key=True),
    required("key", LargeBinary, index=True),
    required("metric", Text),
    required("who", Text),
    Column("passed", Boolean),
    required("at", Double),
    Column("imported_by", Text),
    Column("undone_by", Text),
    Column("drawn", Boolean),  # its exchange was drawn at random, and not picked by hand
    sqlite_autoincrement=True,  # an Undo button must never come to mean another label
    info=declares(
        InCode("retention", "audit.labelled_exchanges.prune"), ErasedWith("exchange", "key")
    ),
)

# What each version of a judge said of a labelled exchange: the first time, and most recently.
regrades = Table(
    "regrades",
    metadata,
    key("key", LargeBinary),
    key("metric_id", Integer),
    required("first", Text),
    required("latest", Text),
    required("graded_at", Double),
    Column("reason", Text),  # for the latest
    info=declares(
        InCode("retention", "audit.labelled_exchanges.prune"), ErasedWith("exchange", "key")
    ),
)
