import gzip
import io
import json
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from uuid import UUID

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from evaltap.formats.options import ReadOptions
from evaltap_service.base import clock
from evaltap_service.ingest.log_files import batches
from evaltap_service.sources.files import source as files
from support.lanes import Lane
from support.reading import previewed, tools
from support.team import LOGS

NINE = datetime(2026, 3, 2, 9, 0, 0, 250_000, UTC)
ID = "0e022c4b-4579-4585-b514-4d868dd77be3"


def parquet(table, **options):
    pq.write_table(table, content := io.BytesIO(), **options)
    return content.getvalue()


def said(count, **options):
    return parquet(pa.table({"prompt": ["Hi"] * count, "reply": replies(count)}), **options)


def replies(count):
    return [f"Reply {number}" for number in range(count)]


@pytest.mark.parametrize(
    ("value", "type", "text"),
    [
        ('é"\n\u2028', pa.string(), '"é\\"\\n\u2028"'),
        ("a", pa.large_string(), '"a"'),
        ("a", pa.string_view(), '"a"'),
        ("a", pa.dictionary(pa.int8(), pa.string()), '"a"'),
        (2**63 - 1, pa.int64(), "9223372036854775807"),
        (0.1, pa.float32(), "0.1"),
        (2.0, pa.float64(), "2.0"),
        (float("nan"), pa.float64(), "null"),
        (Decimal("1.50"), pa.decimal128(5, 2), "1.50"),
        (NINE, pa.timestamp("ms"), '"2026-03-02T09:00:00.250"'),
        (NINE, pa.timestamp("us", "UTC"), '"2026-03-02T09:00:00.250Z"'),
        (NINE, pa.timestamp("ns", "Europe/Berlin"), '"2026-03-02T10:00:00.250+01:00"'),
        (date(2026, 3, 2), pa.date32(), '"2026-03-02"'),
        (timedelta(seconds=1.5), pa.duration("ms"), "1.5"),
        ("é".encode(), pa.binary(), '"é"'),
        (b"\xff\x00", pa.large_binary(), '"ff00"'),
        (UUID(ID).bytes, pa.uuid(), f'"{ID}"'),
        ([("a", "b")], pa.map_(pa.string(), pa.string()), '{"a":"b"}'),
        ([(1, "b")], pa.map_(pa.int8(), pa.string()), '{"1":"b"}'),
        ([], pa.map_(pa.string(), pa.binary()), "{}"),
        ([{"a": 1}, None, {"b": [2]}], None, '[{"a":1},null,{"b":[2]}]'),
        ([{"a": b"x"}, {"b": Decimal("1.5")}], None, '[{"a":"x"},{"b":1.5}]'),
    ],
)
def test_a_row_has_the_text_that_stored_positions_know_it_by(team, value, type, text):
    path = team.write("log", parquet(pa.table({"n": [1, 2], "v": pa.array([value, None], type)})))
    (batch,) = batches([str(path)], ReadOptions())
    rows = [record.data.decode() for record in batch.records]
    assert rows == [f'{{"n":1,"v":{text}}}', '{"n":2,"v":null}']


@pytest.mark.parametrize("codec", ["none", "snappy", "gzip", "brotli", "lz4", "zstd"])
def test_each_codec(team, codec):
    team.write("logs/chat.parquet", said(3, compression=codec))
    assert Lane(team.folder).sweep() == replies(3)


def test_nested_messages_and_a_time_in_the_sources_zone(team):
    call = {"id": "1", "function": {"name": "refund", "arguments": '{"order": 7}'}}
    messages = [
        {"role": "user", "content": "Hi"},
        {"role": "assistant", "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "1", "content": "ok"},
        {"role": "assistant", "content": "Done."},
    ]
    table = pa.table({"messages": [messages], "timestamp": pa.array([NINE], pa.timestamp("ns"))})
    team.write("logs/chat", parquet(table, use_deprecated_int96_timestamps=True))
    team.configure(LOGS | {"timezone": "Europe/Berlin"})
    (x,) = previewed(team, "logs/chat")
    assert (x["reply"], tools(x)) == ("Done.", ["refund"])
    assert x["timestamp"] == "2026-03-02T08:00:00.250000Z"


def test_standard_input(team, monkeypatch):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(said(2))))
    (batch,) = batches(["-"], ReadOptions())
    assert [json.loads(record.data)["reply"] for record in batch.records] == replies(2)


def test_reading_resumes_by_row(team, monkeypatch):
    monkeypatch.setattr(files, "BATCH_RECORDS", 43)
    team.write("logs/chat.parquet", said(200, row_group_size=70))
    lane = Lane(team.folder)
    read = [len(lane.sweep(killed_after=3)) for _ in range(3)]
    assert 0 < read[0] < read[1] <= read[2]
    assert lane.sweep() == replies(200)


def test_a_file_that_is_written_again_with_more_rows_gives_only_those(team):
    lane, longer = Lane(team.folder), said(30, compression="zstd")
    team.write("logs/chat.parquet", said(20))
    lane.sweep()
    for size in (4, 100):
        team.write("logs/chat.parquet", longer[:size])
        assert (lane.sweep(), lane.problems) == (replies(20), [])
    team.write("logs/chat.parquet", longer)
    assert (lane.sweep(), lane.lost) == (replies(30), 0)


def test_a_file_with_no_footer_is_waited_for_and_then_named(team):
    lane, path = Lane(team.folder), team.write("logs/chat.parquet", said(3)[:-9])
    assert (lane.sweep(), lane.problems) == ([], [])
    assert "cut off, or still being written" in team.refusal("preview", path)
    clock.advance(2 * clock.HOUR)
    lane.sweep()
    assert lane.problems[0].startswith("logs/chat.parquet is cut off")


def test_the_rows_before_damage_count_once(team):
    content = said(256, row_group_size=128)
    at = pq.read_metadata(io.BytesIO(content)).row_group(1).column(0).dictionary_page_offset
    team.write("logs/chat.parquet", content[:at] + b"\xff" * 20 + content[at + 20 :])
    lane = Lane(team.folder)
    assert lane.sweep() == lane.sweep() == replies(128)
    assert "chat.parquet: its Parquet data is damaged" in lane.problems[0]
    team.write("logs/chat.parquet", content)
    assert (lane.sweep(), lane.problems) == (replies(256), [])


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (gzip.compress(said(1)), "is gzipped Parquet; unpack it"),
        (said(1)[:40] + said(1)[-30:], "its Parquet data is damaged"),
        (said(20).replace(b"\n", b"\r\n"), "its Parquet data is damaged"),
        (parquet(pa.table([["a"], ["b"]], names=["reply"] * 2)), "the column `reply` twice"),
    ],
    ids=["gzipped", "shortened", "rewritten as text", "repeated column"],
)
def test_a_file_that_cannot_be_read_is_refused_with_its_cause(team, content, cause):
    assert cause in team.refusal("preview", team.write("chat.parquet", content))
