import pytest

from evaltap_service.triage.themes.reason_templates import kinds, template


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("1 seat left on HAT030", "12 seats left on HAT7"),
        ("no route to Oslo", "no route to Rio de Janeiro"),
        ("wrote to ana@example.com", "wrote to bo@example.org"),
        ("no tool returned https://a.io/x", "no tool returned http://b.org, https://c.io/?q=a"),
        ("the reply lacks 'hello'", "the reply lacks \"it's\", 'two words'"),
        ("didn't greet Ana, and wasn't sorry", "didn't greet Bo Chen, and wasn't sorry"),
        ("找不到航班123", "找不到航班CA98"),
    ],
)
def test_reasons_that_differ_in_values_have_one_template(one, other):
    assert template(one) == template(other)


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("called refund", "called cancel"),
        ("Error: Voucher not found", "Error: Lounge not found"),
        ("HTTP 404 Not Found", "HTTP 502 Bad Gateway"),
        ("raised KeyError", "raised ValueError"),
        ("failed with ECONNRESET", "failed with ETIMEDOUT"),
        ('{"error": "flight not found"}', '{"error": "user not found"}'),
        ("didn't greet, and wasn't sorry", "didn't verify, and wasn't sorry"),
        ("找不到航班123", "找不到用户123"),
    ],
)
def test_reasons_that_differ_in_a_word_are_two_kinds(one, other):
    assert len(set(kinds({template(one), template(other)}, ()).values())) == 2


def test_a_tool_s_name_is_never_a_value():
    assert template("s3_get failed", "s3_get") != template("s3_put failed", "s3_put")
    tools = [f"tool{letter}" for letter in "abcdefghijklmnopqrstuvwxyz"]
    called = {template(f"called {tool}") for tool in tools}
    assert len(set(kinds(called, tools).values())) == 26


def test_a_code_without_a_digit_stands_where_those_with_one_do():
    both = {template(f"booking {code} not found") for code in ("ZFA04Y", "NQNUSR")}
    assert len(set(kinds(both, ()).values())) == 1
