from datetime import UTC, datetime

import pytest

from evaltap_service.base import clock
from support.team import LOGS, chat

OWN_FORMAT = """
from evaltap import Exchange

def read(record):
    return Exchange(**record)
"""


def stored_times(team):
    return [time for (time,) in team.sql("SELECT time FROM exchanges ORDER BY number")]


def test_a_source_s_zone_applies_to_the_times_that_name_none(team):
    noon_in_january, noon_in_july = 1768478400, 1784116800
    spellings = {
        "2026-01-15T13:00:00": noon_in_january,
        "2026-07-15 14:00:00": noon_in_july,
        "2026/07/15 14:00:00": noon_in_july,
        "2026-07-15T12:00:00Z": noon_in_july,
        "2026-07-15 12:00:00 UTC": noon_in_july,
        "2026-07-15T08:00:00-04:00": noon_in_july,
        noon_in_july * 1000: noon_in_july,
    }
    team.configure(LOGS | {"timezone": "Europe/Berlin"})
    team.log(chat(n, timestamp=time) for n, time in enumerate(spellings))
    team.run("sweep")
    assert stored_times(team) == list(spellings.values())


def test_it_applies_to_a_team_s_own_format(team):
    team.write("own.py", OWN_FORMAT)
    team.configure(LOGS | {"timezone": "Europe/Berlin", "format": "own.py:read"})
    team.log([chat(1, timestamp="2026-01-15T13:00:00")])
    team.run("sweep")
    assert stored_times(team) == [1768478400]


def test_an_unknown_zone_is_refused(team):
    team.configure(LOGS | {"timezone": "Berlin"})
    assert "timezone" in team.refusal("sweep")


@pytest.mark.parametrize(("zone", "hours"), [("Asia/Tokyo", 9), ("Pacific/Honolulu", -10)])
def test_it_applies_to_a_table_s_datetime_column(team, warehouse, zone, hours):
    time = int(clock.now()) - 600
    local = datetime.fromtimestamp(time + 3600 * hours, UTC).replace(tzinfo=None)
    row = chat(1, timestamp=local.isoformat())
    table = warehouse.table(dict.fromkeys(row, "STRING") | {"timestamp": "DATETIME"})
    warehouse.insert(table, [row])
    team.configure(warehouse.source(table, timezone=zone))
    team.run("sweep")
    assert stored_times(team) == [time]
