import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from evaltap import Exchange, ToolCall, yamltext
from evaltap_service.base.config.settings import RedactionSettings
from evaltap_service.redaction.redactor import Redactor

AWKWARD = st.text(st.sampled_from("a0 \n\t\r:#-'\"\\é中🙂\x00\x85\u2028\ufeff"), max_size=20)


@settings(max_examples=50)
@given(st.dictionaries(AWKWARD, AWKWARD | st.sampled_from(["no", "007", "1e3", "null", 10**18])))
def test_a_long_file_keeps_every_value(values):
    data = {"padding": "word " * 30_000, "values": values}
    assert yaml.load(yamltext.dumps(data), yaml.CSafeLoader) == data


def test_a_short_file_shows_emoji_as_they_are():
    assert yamltext.dumps({"reply": "Done 🙂\nBye\n"}) == "reply: |\n  Done 🙂\n  Bye\n"


def test_each_of_thousands_of_people_in_one_result_has_one_stand_in():
    people = [{"email": f"ana{n}@corp.io", "phone": f"77{n:06}"} for n in range(3000)]
    call = ToolCall("list_customers", {}, people)
    logged = Exchange(prompt="Who?", reply="77002999, not 770029991", tool_calls=[call])
    x = Redactor(logged, RedactionSettings(), "secret").exchange()
    fakes = x.tool_calls[0].data
    assert not any(
        real[k] == fake[k] for real, fake in zip(people, fakes, strict=True) for k in real
    )
    assert x.reply.startswith(f"{fakes[-1]['phone']}, not ") and "770029991" not in x.reply
    assert len({fake["phone"] for fake in fakes}) == len(people)
