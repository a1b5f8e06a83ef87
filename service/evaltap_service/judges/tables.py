"""The tables of the judges' queue, spending and cache."""

from sqlalchemy import BigInteger, Boolean, Column, Double, Index, Integer, Table

from evaltap_service.db.columns import LargeBinary, Text, kept_from, key, metadata, required
from evaltap_service.db.policies import (
    ONLY_NAMES,
    Expires,
    KeptWithExchange,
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
