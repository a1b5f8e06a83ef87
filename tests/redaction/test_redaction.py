import json
import re
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

from benchmarks import redaction as benchmark
from evaltap import Exchange, ToolCall
from evaltap.personal_data import find_personal_data
from evaltap_service.base.config.loading import load_config
from evaltap_service.base.config.settings import RedactionSettings
from evaltap_service.project import Project
from evaltap_service.redaction.agent_words import Corpus, OtherConversation, Surroundings
from evaltap_service.redaction.masked_reasons import masked_reason
from evaltap_service.redaction.redactor import Redactor
from evaltap_service.triage.actions import Triage
from support.processes import provided
from support.team import LOGS, chat


def redacted(x, **settings):
    return Redactor(x, RedactionSettings(**settings), "secret").exchange()


def test_a_value_gets_one_pseudonym_of_its_shape_wherever_it_recurs():
    person = {"first_name": "José", "last_name": "Will", "dob": "1990-04-05", "zip": 78750}
    person |= {"address1": "975 Sunset Drive", "email": "jose.will@corp.io", "seats": 2}
    x = redacted(
        Exchange(
            prompt="I'm josé, born April 5th, 1990, on Sunset Drive. I will fly on 2024-05-20.",
            tool_calls=[ToolCall("look", {"user_id": "josé_will_3668"}, json.dumps(person))],
            reply="Hello\nJosé Will (jose.will@corp.io), 78750.",
        )
    )
    fake, (call,) = x.tool_calls[0].data, x.tool_calls
    assert [key for key in person if fake[key] == person[key]] == ["seats"]
    assert x.reply == "Hello\n{first_name} {last_name} ({email}), {zip}.".format(**fake)
    assert call.arguments["user_id"].startswith("{first_name}_{last_name}_".format(**fake).lower())
    assert re.fullmatch(r"\d{3} [A-Z][a-z]{5} Drive", fake["address1"]) and type(fake["zip"]) is int
    assert not re.search("josé|April 5|Sunset", x.prompt)
    assert x.prompt.endswith(f"on {fake['address1'][4:]}. I will fly on 2024-05-20.")


@pytest.mark.parametrize(
    "real",
    [
        *("gift_card_1234567", "credit_card_4421486", "certificate_7504069", "customer_4821"),
        *("bank_account_88231907", "Passport-X1234567", "cus_NffrFeUfNV2Hib", "paypal_3024827"),
    ],
)
def test_an_id_keeps_its_prefix_and_has_one_pseudonym_as_key_value_and_prose(real):
    call = ToolCall("pay", {"with": real}, json.dumps({real: {"source": "gift_card"}}))
    x = redacted(Exchange(prompt=f"Use {real}. My bank account, a gift.", tool_calls=[call]))
    fake = x.tool_calls[0].arguments["with"]
    assert fake != real and fake.startswith(re.match(r".*[_-]", real)[0])
    assert x.prompt == f"Use {fake}. My bank account, a gift."
    assert x.tool_calls[0].data == {fake: {"source": "gift_card"}}


def test_an_id_is_found_by_a_key_or_a_phrase_alone_and_its_number_goes_everywhere():
    call = ToolCall("look", {"customer_id": 5550123}, {"gift_card_1234567": 30})
    x = redacted(Exchange(prompt="Certificate 7504069, or 1234567", tool_calls=[call]))
    assert not re.search("5550123|1234567|7504069", x.model_dump_json())
    assert x.prompt[-7:] == next(iter(x.tool_calls[0].data))[-7:]


def test_tools_flights_models_and_versions_are_no_ids():
    said = "HAT136 gpt-4o-2024-08-06 client-2024.1 account_v1000 card_sha256 get_customer_360"
    labels = {"model": "support_user_20240229", "prompt_version": "customer_101"}
    calls = [ToolCall("get_customer_360", {"flight_number": "HAT136"}, "ok")]
    x = redacted(Exchange(prompt=said, tool_calls=calls, labels=labels))
    assert x.prompt == said
    assert x.labels == labels
    assert x.tool_calls == calls


def test_a_leak_is_still_a_leak_of_the_same_kind():
    real = [
        *("ana@corp.io", "4111 1111 1111 1111", "DE89 3704 0044 0532 0130 00", "536-22-1234"),
        *("+44 20 7946 0958", "sk-abcdefghij0123456789abcd"),
    ]
    x = redacted(Exchange(prompt="?", reply=" and ".join(real)))
    found = list(find_personal_data(x.reply))
    assert {each.kind for each in found} == {"email", "card", "iban", "ssn", "phone", "secret"}
    assert not any(value in x.reply for value in real)


def test_a_team_s_own_fields_patterns_and_function_apply_and_a_lost_failure_is_flagged(team):
    team.write("scrub.py", "def scrub(text):\n    return text.replace('rude', 'curt')")
    rules = {"fields": ["pet"], "patterns": [r"ticket (T-\d+)"], "function": "scrub.py:scrub"}
    team.configure(redaction=rules)
    call = {"name": "look", "arguments": {"id": "T-4821"}, "result": {"pet": "Biscuit"}}
    team.log([chat(1, "rude to Biscuit on ticket T-4821", tool_calls=[call])])
    team.run("sweep")
    promoted = team.run("promote", "1")
    assert "no longer fails polite" in promoted.stderr
    (case,) = (team.folder / "golden").iterdir()
    assert not re.search("Biscuit|4821|rude", case.read_text())


def among(others, x):
    surroundings = Surroundings("", list(map(OtherConversation, others)))
    return Redactor(x, RedactionSettings(), "secret", surroundings).exchange()


def test_what_many_customers_say_is_the_agent_s_but_a_common_name_is_not():
    said = "Please send Maria the new Zorblax."
    others = [Exchange(id=str(n), prompt=said) for n in range(6)]
    assert "Zorblax" not in redacted(Exchange(prompt=said)).prompt
    kept = among(
        [*others, *(Exchange(id=f"x{n}", prompt="Hi") for n in range(9))], Exchange(prompt=said)
    )
    assert "Zorblax" in kept.prompt and "Maria" not in kept.prompt


def test_what_most_customers_say_of_themselves_is_not_the_agent_s():
    said = "I am Marguerite Okonkwo, at a@b.example."
    others = [
        Exchange(id=str(n), prompt=said, reply="Hello, Marguerite Okonkwo.") for n in range(30)
    ]
    assert not re.search("Okonkwo|a@b", among(others, Exchange(prompt=said)).prompt)


@pytest.mark.parametrize("told", ["The customer is {}.", "Be kind to {} today."])
def test_a_customer_with_most_of_the_conversations_is_not_part_of_the_system_prompt(told):
    def of(id, name):
        system = f"You sell hats. {told.format(name)}"
        return Exchange(id=str(id), system=system, prompt="Hi", reply=f"Hello, {name}.")

    others = [of(n, "Priya Raghunathan" if n > 3 else "Tom Olsen") for n in range(30)]
    assert "Raghunathan" not in among(others, of("x", "Priya Raghunathan")).model_dump_json()


@pytest.mark.parametrize(
    ("said", "gone"),
    [
        ("<password>welcome</password>", "welcome"),
        ('[{"key": "password", "value": "dragon"}]', "dragon"),
        ('[{"name": "mother_maiden_name", "value": "Green"}]', "Green"),
        ("I was born 5 May 88. Verify me", "5 May 88"),
        ("My date of birth is 17 Mar 84", "17 .* 84"),
        ("My name is Mark Brown, at /u/mark-brown or markbrown", "(?i)mark|brown"),
        ("See https://shop.example/?e=wz%40qq.com", r"wz%|%(?!40)"),
    ],
)
def test_a_value_goes_however_it_is_wrapped(said, gone):
    assert not re.search(gone, redacted(Exchange(prompt=said)).prompt)


@pytest.mark.parametrize(
    ("asked", "answer", "gone"),
    [
        ("What is your address?", "14 park road, leeds ls6 2qt", "park|leeds|ls6"),
        ("What is your number plate?", "ab12 cde", "ab12|cde"),
        ("What is the security code on your card?", "382", "382"),
        ("What is your full name and date of birth?", "mark baker, 5 june 1979", "mark|baker|1979"),
        ("Anything else?", "Please add my husband Will Young to the policy.", "Will|Young"),
    ],
)
def test_the_answer_to_a_personal_question_goes_however_it_is_written(asked, answer, gone):
    x = Exchange(history=[{"role": "assistant", "content": asked}], prompt=answer)
    assert not re.search(gone, redacted(x).prompt)


@pytest.mark.parametrize("name", ["Will Young", "rose hill", "john smith"])
def test_a_masked_reason_has_no_name_of_everyday_words(name):
    x = Exchange(reply="Sorry.", tool_calls=[{"name": "look", "result": {"name": name}}])
    assert masked_reason(f"no slot for {name}", x, Corpus("")) == "no slot for …"


def test_a_name_that_has_lost_its_capitals_is_not_harmless():
    x = Exchange(prompt="My name is Hunter Stone. I have refunded it.")
    redactor = Redactor(x, RedactionSettings(), "secret")
    phrases = ["hunter"], ["am rose baker"], ["have refunded"]
    assert list(map(redactor.is_harmless, phrases)) == [False, False, True]


def test_a_customer_who_comes_back_often_does_not_make_their_details_common():
    said = "I am at ana@corp.io, and it is for Zorblax."
    x = among([Exchange(id=str(n), prompt=said) for n in range(12)], Exchange(prompt=said))
    assert not re.search("corp.io|Zorblax", x.prompt)


def test_the_system_prompt_is_the_agent_s_but_for_what_it_says_of_the_customer():
    standing = "You are Sophie of Zorblax. Our hotline is 0800 123 4567.\n"
    x = Exchange(
        system=f"{standing}Customer: Ngozi Oyelaran\nPhone: 0151 2345678", prompt="Sophie?"
    )
    alone = redacted(x)
    assert alone.system.startswith(standing) and alone.prompt == "Sophie?"
    assert not re.search("Ngozi|Oyelaran|2345678", alone.system)
    others = [Exchange(id=str(n), system=f"{standing}Be brief.", prompt="Hi") for n in range(4)]
    uncued = among(others, Exchange(system=f"{standing}Mind what Qorvath wants.", prompt="Hi"))
    assert uncued.system.startswith(standing) and "Qorvath" not in uncued.system


def test_a_number_has_one_stand_in_however_it_is_spelt():
    said = "+49 30 1234 5678 or 030/12345678; card 4111 1111 1111 1111, ending in 1111"
    first, second, card, end = re.split(
        " or |; card |, ending in ", redacted(Exchange(prompt=said)).prompt
    )
    assert first.startswith("+49 ") and "5678" not in first
    assert re.sub(r"\D", "", first)[2:] == re.sub(r"\D", "", second)[1:]
    assert card.endswith(end) and end != "1111"


def test_five_languages_lose_their_personal_values():
    scores = benchmark.scores(Path(__file__).with_name("conversations.jsonl"))
    assert scores["gone"].share >= 0.95 and scores["harmless"].share >= 0.85


PERSONAL = re.compile(r'(?:first_name|last_name|email|address1|dob)\\*": \\*"([^"\\]+)')
METRICS = """
from evaltap import checks, metric

no_tool_error = checks.no_tool_errors("^Error")
few_steps = checks.max_steps(4)
brief = metric(lambda x: len(x.reply) <= 1000)
sample = metric(lambda x: len(x.history) not in (2, 4, 8))
"""


def test_real_conversations_lose_their_people_and_still_fail(team, recordings):
    script = provided("EVALTAP_TEST_BENCH", "the reference scripts") / "make_log.py"
    recorded = recordings / "tau-bench-airline.json"
    log = subprocess.check_output([sys.executable, script, recorded, "0"], text=True)
    # Of everyone in all of the conversations, and not only those whom a case's tools looked up.
    people = set(PERSONAL.findall(recorded.read_text()))
    people |= {re.sub(r"^\d+ ", "", value) for value in people}
    people |= set(re.findall(r"(?:card|certificate)_(\d{7})", recorded.read_text()))
    anyone = re.compile(rf"(?<![a-z])({'|'.join(map(re.escape, people))})(?![a-z])", re.IGNORECASE)
    team.write("metrics.py", METRICS)
    team.configure(LOGS)
    team.log(log)
    team.run("sweep")
    listed = team.json("candidates", "--limit", 0)["candidates"]
    project = Project(load_config(team.folder))
    with closing(Triage(project, project.open_store())) as triage:
        drafts = [triage.draft(candidate["id"]) for candidate in listed]
    texts = [draft.case.model_dump_json().replace("\\n", " ") for draft in drafts]
    assert len(people) > 80 and len(drafts) > 200
    # A pseudonym may happen to be someone else's birthday, and MIA is an airport.
    lines = {json.loads(line)["id"]: line for line in log.splitlines()}
    logged = [lines[candidate["exchange_id"]] for candidate in listed]
    left = {
        match.string[match.start() - 40 : match.end() + 20]
        for text, original in zip(texts, logged, strict=True)
        for match in anyone.finditer(text)
        if match[0] != "MIA" and match[0] in original
    }
    assert left == set()
    assert [draft.warning for draft in drafts if draft.warning] == []


def test_a_secret_that_answers_a_question_goes():
    history = [
        {"role": "user", "content": "Hi"},
        {"role": "assistant", "content": "What is your password?"},
    ]
    assert redacted(Exchange(history=history, prompt="sunshine")).prompt != "sunshine"
    assert redacted(Exchange(history=history, prompt="I do not know")).prompt == "I do not know"


def test_a_name_is_the_same_without_its_accents():
    call = ToolCall("look", {"q": "Jose Nunez"}, "ok")
    x = redacted(Exchange(prompt="For José Núñez", tool_calls=[call]))
    assert x.prompt == f"For {x.tool_calls[0].arguments['q']}" and "Jos" not in x.prompt


def test_a_short_conversation_in_another_language_and_markup_still_read_well():
    x = Exchange(prompt="Здравствуйте, проверьте заказ, пожалуйста", reply="Заказ отменён.")
    assert redacted(x).prompt == x.prompt
    marked_up = redacted(Exchange(prompt="<password>letmein</password>")).prompt
    assert re.fullmatch("<password>[a-z]{7}</password>", marked_up) and "letmein" not in marked_up


def test_a_customer_called_may_or_will_changes_no_date_and_no_question():
    said = "Will you move it to May 20? May I add Will Hunter and May Brown?"
    prompt = redacted(Exchange(prompt=said)).prompt
    assert prompt.startswith("Will you move it to May 20? May I add ")
    assert not re.search("Will|Hunter|May|Brown", prompt.partition(" add ")[2])


@pytest.mark.parametrize(("month", "has_expired"), [(2, True), (3, False), (12, False)])
def test_a_card_has_one_expiry_in_every_layout_and_on_the_same_side_of_today(month, has_expired):
    call = ToolCall("pay", {"exp_month": month, "exp_year": 2026}, {"expiry": f"2026-{month:02}"})
    asked = [{"role": "assistant", "content": "When does it expire?"}]
    now = "2026-03-02T09:00:00Z"
    x = redacted(Exchange(history=asked, prompt=f"{month:02}/26", tool_calls=[call], timestamp=now))
    fake_month, year = x.tool_calls[0].arguments.values()
    assert x.prompt == f"{fake_month:02}/{year % 100}"
    assert x.tool_calls[0].data == {"expiry": f"{year}-{fake_month:02}"}
    assert fake_month != month and 1 <= fake_month <= 12 and (year < 2026) == has_expired
