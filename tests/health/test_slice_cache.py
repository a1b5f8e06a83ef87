import pytest

from support.team import ago, chat


@pytest.mark.process
@pytest.mark.usefixtures("on_each_database")
def test_a_scrape_follows_a_verdict_to_another_slice_though_no_total_changes(team):
    begun = chat(1, "rude", conversation_id="c", timestamp=ago(hours=5), labels={"model": "old"})
    team.log([begun, chat(2, timestamp=ago(hours=9), labels={"model": "new"})])
    team.run("sweep")
    with team.serving() as served:
        assert served.value("slice_pass_rate", value="old", window="7d") == 0
        team.log([begun | {"reply": "rude to the end", "labels": {"model": "new"}}])
        team.run("sweep")
        assert served.value("slice_pass_rate", value="new", window="7d") == 0.5
        assert served.value("slice_pass_rate", value="old", window="7d") is None
