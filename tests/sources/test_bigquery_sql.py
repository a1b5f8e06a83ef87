"""The emulator accepts some SQL that BigQuery does not, so GoogleSQL's own analyzer reads it too."""

from datetime import UTC, datetime, timedelta
from itertools import product

import pytest
from google.cloud import bigquery

from evaltap_service.base.config.sources import BigQuerySource
from evaltap_service.sources.bigquery.sql import Queries

NAME, WILDCARD = "p-test.logs.chats", "p-test.logs.chats_*"
START = datetime(2026, 3, 2, 9, 30, tzinfo=UTC)
HOUR = START.timestamp(), START.timestamp() + 3600
COLUMNS = {
    **dict.fromkeys(("prompt", "reply", "session_id", "written", "select", "unused"), "STRING"),
    "stamp": "TIMESTAMP",
    "local": "DATETIME",
    "day": "DATE",
    "epoch": "INT64",
    "more": "JSON",
}


def built(partitioned_on="stamp", unit="DAY", matched=(), **keys):
    table = bigquery.Table(NAME, [bigquery.SchemaField(*column) for column in COLUMNS.items()])
    table.time_partitioning = bigquery.TimePartitioning(unit, partitioned_on)
    name = WILDCARD if matched else NAME
    return Queries(BigQuerySource(name="s", kind="bigquery", table=name, **keys), table, matched)


def scans(queries):
    usual = queries.usual_extents(*HOUR)
    return [
        queries.counts(*HOUR),
        queries.rows(*HOUR),
        queries.rows(*HOUR, usual, ordered=True),
    ]


def values(query):
    return {parameter.name: parameter.value for parameter in query.parameters}


@pytest.fixture(scope="module")
def analyze():
    from zetasql import api, types

    def kind(name):
        return api.TypeFactory.create_simple_type(types.TypeKind[f"TYPE_{name}"])

    def table(name, columns):
        builder = api.TableBuilder(name)
        for column, type_name in columns.items():
            builder.add_column(column, kind(type_name))
        return builder.build()

    pseudo = {"_PARTITIONTIME": "TIMESTAMP"}
    appends = (
        api.TVFBuilder("APPENDS")
        .add_table_argument("table")
        .add_argument("start_timestamp", kind("TIMESTAMP"))
        .add_argument("end_timestamp", kind("TIMESTAMP"))
        .set_output_schema(
            [(c, kind(k)) for c, k in (COLUMNS | {"_CHANGE_TIMESTAMP": "TIMESTAMP"}).items()]
        )
        .build()
    )
    for argument in (*appends.signature.argument, appends.signature.return_type):
        argument.num_occurrences = -1  # the builder leaves it at 0, which crashes the analyzer
    language = types.LanguageOptions.maximum_features()
    language.product_mode = types.ProductMode.PRODUCT_EXTERNAL
    functions = types.ZetaSQLBuiltinFunctionOptions(language_options=language)
    catalog = (
        api.CatalogBuilder("c")
        .add_table(table(NAME, COLUMNS | pseudo))
        .add_table(table(WILDCARD, COLUMNS | pseudo | {"_TABLE_SUFFIX": "STRING"}))
        .add_table_valued_function(appends)
        .with_builtin_functions(functions)
        .build()
    )

    def analyze(sql, parameters):
        declared = [
            types.AnalyzerOptions.QueryParameter(name=p.name, type=kind(p.type_))
            for p in parameters
        ]
        options = types.AnalyzerOptions(language_options=language, query_parameters=declared)
        return api.Analyzer(options, catalog).analyze_statement(sql)

    return analyze


@pytest.mark.slow
def test_every_query_is_valid_googlesql(analyze):
    times = ("stamp", "local", "written", "epoch", "more.at")
    samples = (
        {},
        {"sample_rate": 0.1},
        {"sample_rate": 0.1, "fields": {"conversation_id": "more.c"}},
    )
    made = []
    for time, partition, keys in product(times, ("stamp", "local", "day", None), samples):
        queries = built(partition, time_column=time, where={"select": "m"}, **keys)
        made += [*scans(queries), queries.appended(*HOUR), queries.appended(HOUR[0], None)]
    made += scans(built(None, matched=["chats_20260302"], time_column="stamp"))
    sent = {query.sql: query.parameters for query in made}
    assert all(analyze(sql, parameters) for sql, parameters in sent.items())
    with pytest.raises(Exception, match="No matching signature"):
        analyze(f"SELECT 1 FROM `{NAME}` WHERE stamp > 5", [])


@pytest.mark.parametrize(
    ("partition", "unit", "bound", "value"),
    [
        ("stamp", "DAY", "`stamp` >= @start_time", START),
        ("day", "DAY", "`day` >= @first_0", START.date() - timedelta(days=1)),
        (None, "HOUR", "_PARTITIONTIME >= @first_0", START.replace(hour=8, minute=0)),
        (None, "DAY", "_PARTITIONTIME >= @first_0", datetime(2026, 3, 2, tzinfo=UTC)),
        (None, "MONTH", "_PARTITIONTIME >= @first_0", datetime(2026, 3, 1, tzinfo=UTC)),
        (None, "YEAR", "_PARTITIONTIME >= @first_0", datetime(2026, 1, 1, tzinfo=UTC)),
    ],
)
def test_a_scan_prunes_partitions_and_leaves_unused_columns_alone(partition, unit, bound, value):
    for query in scans(built(partition, unit, time_column="stamp"))[:2]:
        assert bound in query.sql and "unused" not in query.sql
        assert values(query)[bound.partition("@")[2]] == value


@pytest.mark.parametrize(
    ("suffixes", "first"),
    [
        ("20260227 20260228 20260301 20260302", "20260301"),
        ("2026_02_28 2026_03_01 2026_03_02", "2026_03_01"),
        ("2026030108 2026030109 2026030110", "2026030109"),
        ("202601 202602 202603", "202603"),
        ("20260101 20260302 intraday_20260302", "20260302"),
        ("eu us", "eu"),
        ("20260101 20269999", "20269999"),
    ],
)
def test_a_wildcard_leaves_out_the_tables_that_are_dated_over_a_day_earlier(suffixes, first):
    queries = built(matched=[f"chats_{suffix}" for suffix in suffixes.split()])
    counts = queries.counts(*HOUR)
    assert "_TABLE_SUFFIX >= @first_0" in counts.sql and values(counts)["first_0"] == first


def test_rows_in_the_streaming_buffer_leave_the_last_partition_open():
    queries, day = built(None, time_column="stamp"), datetime(2026, 3, 2, tzinfo=UTC)
    placed = {"row_count": 2, "placed_0": 2, "first_0": day, "last_0": day}
    assert queries.counted_extents(HOUR[0], [placed]) == [(day, day)]
    assert queries.counted_extents(HOUR[0], [placed | {"placed_0": 1}]) == [(day, None)]
