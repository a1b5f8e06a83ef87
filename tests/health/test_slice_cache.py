import pytest

from support.team import LOGS, ago, chat


@pytest.mark.process
@pytest.mark.usefixtures("on_each_database")
def test_a_scrape_follows_a_verdict_to_another_slice_though_no_total_changes(team):
    record = chat(1, "rude", timestamp=ago(hours=5), before="old", after="new")

    def label_by(field):
        team.configure(LOGS | {"fields": {"labels.model": field}})

    label_by("before")
    team.log([record])
    team.run("sweep")
    with team.serving() as served:
        assert served.value("slice_pass_rate", value="old", window="7d") == 0
        label_by("after")
        team.run("backfill", "--since", "1d")
        assert served.value("slice_pass_rate", value="new", window="7d") == 0
        assert served.value("slice_pass_rate", value="old", window="7d") is None
