"""The tables of the judges' queue, spending, cache and screens."""

from sqlalchemy import BigInteger, Boolean, Column, Double, Index, Integer, Table

from evaltap_service.db.columns import LargeBinary, Text, kept_from, key, metadata, required
from evaltap_service.db.policies import (
    ONLY_NAMES,
    Expires,
    KeptWithExchange,
    NoLoggedText,
    declares,
)
from evaltap_service.record.screen_sums import ScreenSums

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

screens = Table(
    "screens",
    metadata,
    key("source", Text),
    key("metric_id", Integer),
    required("generation", Integer),
    required("weights", LargeBinary),
    required("threshold", Double),
    required("learnt_at", Double),
    required("learnt_from", Integer),  # verdicts of this version of the judge
    required("verdicts_then", BigInteger),  # all that it had given by then
    required("is_steering", Boolean),
    Column("lift", Double),
    required("reserve", LargeBinary),  # for this and the next, see their modules in `screens/`
    required("calibration", LargeBinary),
    info=declares(
        Expires("text", since="learnt_at"),
        NoLoggedText("it has a number for each hash that several conversations share"),
    ),
)

# See `record/screen_sums.py`.
screen_sums = Table(
    "screen_sums",
    metadata,
    key("source", Text),
    key("metric_id", Integer),
    key("start", BigInteger),
    key("generation", Integer),
    *(required(name, Double) for name in ScreenSums._fields),
    sqlite_with_rowid=False,
    info=ONLY_NAMES,
)
