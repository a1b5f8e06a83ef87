"""What `--help` shows beside each option."""

import re

import pytest

from evaltap_service.app.cli import COMMANDS


@pytest.mark.parametrize("command", ["", *(name for group in COMMANDS.values() for name in group)])
def test_a_flag_shows_no_value(command, team):
    shown = team.run(*command.split(), "--help").stdout
    assert "--help" in shown and "<bool" not in shown


def test_an_option_says_what_it_takes(team):
    shown = team.run("backfill", "--help").stdout
    for option, value in {"--since": "TIME", "--metric": "NAME", "--config": "FILE"}.items():
        assert re.search(rf"{option} +(-\w +)?{value} ", shown)
