"""The judges' queue, spending and cache, and the labels that audit them."""

from sqlalchemy import BigInteger, Boolean, Column, Double, Index, Integer, Table, true

from evaltap_service.store.tables.columns import (
    LargeBinary,
    Text,
    kept_from,
    key,
    metadata,
    required,
)
from evaltap_service.store.tables.policies import (
    ONLY_NAMES,
    ErasedWith,
    Expires,
    InCode,
    KeptWithExchange,
    NoLoggedText,
    declares,
)

# Load shedding keeps the rows whose `rank` is under `kept`, and multiplies their probability by it.
judge_queue = Table(
    "judge_queue",
    metadata,
    key("key", LargeBinary),
    key("metric_id", Integer),
    required("source", Text),
    required("probability", Double),
    required("rank", Double),
    required("base_rank", Double),
    required("kept", Double),
    required("admitted", Boolean),  # the budget has made room for it
    required("priority", Integer),
    required("queued_at", Double),
    required("not_before", Double),
    required("attempts", Integer),
    required("strikes", Integer),
    Column("failed_at", Double),
    Column("answered", Boolean),  # it has its verdict, and only the weight is to change
    Index("ix_judge_queue_order", "priority", "queued_at", "key"),
    info=declares(KeptWithExchange()),
)

# Judges that are `paused` or `failing`.
judge_troubles = Table(
    "judge_troubles",
    metadata,
    key("metric_id", Integer),
    required("state", Text),
    required("reason", Text),
    info=declares(NoLoggedText("it has a provider's refusal to serve at all")),
)

# What each judge did in the hour from `start`. The start 0 holds all time.
judge_hours = Table(
    "judge_hours",
    metadata,
    key("start", BigInteger),
    key("metric", Text),
    required("dollars", Double),
    required("reserved", Double),
    *(required(name, BigInteger) for name in ("calls", "verdicts", "cached", "offered", "shed")),
    info=ONLY_NAMES,
)

# Keyed on a metric's version and all that its judge was shown.
judge_cache = Table(
    "judge_cache",
    metadata,
    key("key", LargeBinary),
    required("exchange", LargeBinary, index=True),
    required("outcome", Text),
    Column("score", Double),
    required("reason", Text),
    kept_from(),
    info=declares(Expires("text"), KeptWithExchange("exchange")),
)

# An exchange that people labelled. `passed` is a cache of what `label_log` comes to.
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
    info=declares(Expires("labels"), ErasedWith("conversation", "conversation")),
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
    sqlite_autoincrement=True,  # an Undo button must never come to mean another label
    info=declares(InCode("retention", "store.labels.prune"), ErasedWith("exchange", "key")),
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
    info=declares(InCode("retention", "store.labels.prune"), ErasedWith("exchange", "key")),
)
