import pytest

from evaltap.exchange import Exchange
from evaltap_service.record.gist import gist_of


@pytest.mark.parametrize(
    ("calls", "tool"),
    [
        ([], ""),
        ([{"name": "find"}, {"name": "book"}], "book"),
        ([{"name": "find"}, {"name": "find"}, {"name": "book"}], "find"),
        ([{"name": "pay", "error": "declined"}, {"name": "find"}, {"name": "find"}], "pay"),
    ],
)
@pytest.mark.parametrize("reply", ["Done.", ""])
def test_either_form_of_an_exchange_gives_its_tool_and_words(calls, tool, reply):
    plain = Exchange(prompt="Hi " * 100, tool_calls=calls, reply=reply)
    for exchange in (plain, Exchange(messages=plain.messages)):
        assert gist_of(exchange) == (tool, f"{plain.prompt[:200]}\n{reply}")
