"""`discover` proposes what predicts bad outcomes, as code that flags just what it counted."""

import json
import os
import random
import subprocess
import sys
from itertools import product
from pathlib import Path

import pytest
import yaml
from playwright.sync_api import expect

from benchmarks.discovery import example
from benchmarks.faults import Faults, recorded
from benchmarks.workload import reference
from evaltap import Exchange, ToolCall, grade
from evaltap.hashing import digest
from evaltap.project import ProjectCode
from evaltap_service.base import clock
from evaltap_service.discovery.config_edit import with_metrics_module
from evaltap_service.discovery.evidence import measured
from evaltap_service.discovery.examples import Example
from evaltap_service.discovery.features import Features
from evaltap_service.discovery.metric_source import check_definition, name_for
from evaltap_service.discovery.packed_exchanges import pack
from evaltap_service.discovery.proof import searched_and_tested
from evaltap_service.discovery.proposal import Proposal, module_of
from evaltap_service.discovery.rules import Condition, Rule
from servers.scripted_model import Say, score, transcript
from support import ratings
from support.processes import eventually, free_port, running
from support.repositories import bare_remote, git
from support.team import EVALTAP, LOGS, POLITE, Team, chat

pytestmark = pytest.mark.slow

RATINGS = {"name": "thumbs", "kind": "file", "path": "outcomes.csv"}
GAVE_UP = "Sorry, my hands are tied."


def rated(team, count, make, **settings):
    """`make` gives a conversation's fields, and its chance of going badly."""
    chance, rows = random.Random(1), ["conversation_id,value"]
    made = [make(chance) for _ in range(count)]
    team.log(chat(n, conversation_id=f"c{n}") | fields for n, (fields, _) in enumerate(made))
    rows += [f"c{n},{chance.random() >= bad}" for n, (_, bad) in enumerate(made)]
    team.write("outcomes.csv", "\n".join(rows))
    team.configure(outcomes=[RATINGS], **settings)
    team.run("sweep")


def giving_up(chance):
    return (
        ({"reply": GAVE_UP}, 0.8) if chance.random() < 0.12 else ({"reply": "Here you are."}, 0.1)
    )


def passes_ruff(path):
    ruff = Path(sys.executable).with_name("ruff")
    command = [ruff, "check", "--isolated", "--select", "E4,E7,E9,F,I,B,SIM,UP,W", path]
    result = subprocess.run(command, capture_output=True, text=True)
    assert not result.returncode, result.stdout
    return True


def test_planted_faults_in_real_conversations(team, recordings):
    command = [sys.executable, reference("make_outcomes.py"), recordings / "tau-bench-airline.json"]
    subprocess.run([*command, "3000", team.folder], check=True)
    team.configure(LOGS | {"path": "log.jsonl", "turns": "all"}, outcomes=[RATINGS])
    team.run("sweep")
    found = team.json("discover", "--out", "found.py")
    assert passes_ruff(team.folder / "found.py") and len(found["proposals"]) == 3

    team.configure(LOGS | {"path": "log.jsonl", "turns": "all"}, metrics=["found.py"])
    team.run("grade", "log.jsonl", "--verdicts", "verdicts.jsonl")
    flagged = {each["name"]: set() for each in found["proposals"]}
    for verdict in map(json.loads, (team.folder / "verdicts.jsonl").read_text().splitlines()):
        if verdict["outcome"] == "fail":
            flagged[verdict["metric"]].add(verdict["conversation_id"])
    for planted in map(set, json.loads((team.folder / "truth.json").read_text()).values()):
        assert any(
            len(planted & each) >= 0.8 * max(len(planted), len(each)) for each in flagged.values()
        )


def test_on_real_rewards_it_finds_nothing_and_says_what_it_would_take(team, recordings):
    runs = json.loads((recordings / "tau-bench-airline.json").read_text())
    team.log({"id": n, "messages": messages} for n, messages in enumerate(recorded()))
    rows = (f"{n},{run['reward']}" for n, run in enumerate(runs))
    team.write("outcomes.csv", "\n".join(["conversation_id,value", *rows]))
    team.configure(LOGS | {"turns": "all"}, outcomes=[RATINGS | {"bad": 0}])
    team.run("sweep")
    found = team.json("discover", "--out", "found.py")
    assert found["proposals"] == [] and not (team.folder / "found.py").exists()
    assert "would take about" in found["notes"][-1]


def test_the_code_of_every_kind_of_rule_flags_what_the_rule_does(team, recordings):
    faults = Faults(0)
    planted = faults.planted(recorded(), 120, faults.findable())
    exchanges = [example(n, m, True).read() for n, (m, _) in enumerate(planted)]
    features, chance = Features(exchanges.__getitem__, 120), random.Random(0)
    by_kind = {}
    for condition, bits in zip(features.conditions, features.matrix, strict=True):
        by_kind.setdefault(condition.kind, []).append((condition, bits))
    picked = [each for kind in by_kind.values() for each in chance.sample(kind, min(3, len(kind)))]
    for condition, bits in picked:
        assert features.places(bits) == [
            n for n, x in enumerate(exchanges) if Rule((condition,)).flags(x)
        ], condition
    conditions = [condition for condition, _ in picked]
    conditions += [Condition("says", ('a "b" \\ \n """ c',)), Condition("label", ("k'", "v\n"))]
    rules = [Rule((each,)) for each in conditions]
    for kind, link in product(by_kind, ("and", "and not", "then", "then not")):
        rules.append(
            Rule(
                tuple(c for c in conditions if c.kind == kind)[:2], link, chance.choice(conditions)
            )
        )
    rules.append(Rule(tuple(conditions[-2:-1]), "and not", by_kind["calls"][0][0]))
    written = []
    for n, rule in enumerate(rules):
        imports, code = check_definition(f"{name_for(rule)}_{n}", rule, "It was seen.")
        written.append(
            Proposal(
                id="",
                name="",
                kind="check",
                description="",
                summary="",
                imports=imports,
                definition=code,
            )
        )
    assert passes_ruff(team.write("found.py", module_of(written).encode()))
    for rule, metric in zip(rules, ProjectCode(team.folder).metrics(["found.py"]), strict=True):
        verdicts = [grade(metric, x) for x in exchanges[:40]]
        assert [v.outcome == "fail" for v in verdicts] == list(map(rule.flags, exchanges[:40])), (
            rule
        )
        assert all(v.reason for v in verdicts if v.outcome == "fail") and not any(
            v.outcome == "error" for v in verdicts
        )


def test_what_a_metric_catches_gives_no_proposal(team):
    team.write("metrics.py", POLITE.replace("rude", "hands"))
    rated(team, 600, giving_up)
    assert team.json("discover")["proposals"] == []


def test_a_hard_task_is_a_segment(team):
    def make(chance):
        if chance.random() < 0.3:
            return {
                "prompt": "I want a refund",
                "reply": chance.choice(["Your refund is on its way.", "Done."]),
            }, 0.6
        return {"prompt": "Where is my parcel?"}, 0.1

    rated(team, 600, make)
    found = team.json("discover")
    assert found["proposals"] == [] and "refund" in found["segments"][0]["description"]
    assert "not a fault" in team.refusal("accept", found["segments"][0]["name"])


def test_personal_data_is_in_no_proposal(team):
    def make(chance):
        if chance.random() < 0.15:
            return {
                "reply": "zebediah quux",
                "tool_calls": [
                    {"name": "look", "result": {"first_name": "zebediah", "last_name": "quux"}}
                ],
            }, 0.9
        return {
            "reply": "fine",
            "tool_calls": [{"name": "look", "result": {"first_name": "x", "last_name": "y"}}],
        }, 0.1

    rated(team, 600, make, redaction={"enabled": False})
    printed = team.run("discover", "--json").stdout
    assert "zebediah" not in printed and "quux" not in printed


@pytest.mark.usefixtures("on_each_database")
def test_a_rejected_proposal_stays_rejected(team):
    rated(team, 600, giving_up)
    (proposal,) = team.json("discover")["proposals"]
    evidence = proposal["evidence"]
    assert "checks.never_says(" in proposal["code"] and "association" in evidence["note"]
    assert evidence["precision_interval"][0] < 0.8 < evidence["precision_interval"][1]
    assert evidence["lift"] > 4 and 0.08 < evidence["share_of_traffic"] < 0.16
    assert team.json("show", evidence["examples"]["bad"][0])["exchanges"][0]["reply"] == GAVE_UP
    assert proposal["name"].replace("_", "") in team.run("digest").stdout.replace("_", "")
    decision = team.json("reject", proposal["name"])
    assert team.json("discover")["proposals"] == []
    team.run("undo", decision["id"])
    assert team.json("discover")["proposals"][0]["id"] == proposal["id"]


def test_accepting_needs_a_repository_and_changes_nothing_that_runs(team):
    rated(team, 600, giving_up)
    (proposal,) = team.json("discover")["proposals"]
    assert "no repository" in team.refusal("accept", proposal["name"])
    remote = bare_remote(team)
    team.configure(outcomes=[RATINGS], promotion={"git": {"remote": str(remote)}})
    files = team.json("accept", proposal["name"])["files"]
    assert len(files) == 5 and set(files) == set(
        git(remote, "diff", "--name-only", "main", "evaltap/promoted").split()
    )
    assert "accepted already" in team.refusal("accept", proposal["name"])
    assert (
        list(team.json("status")["metrics"]) == ["polite"]
        and team.json("discover")["proposals"] == []
    )


@pytest.mark.parametrize(
    "config",
    [
        "store: x",
        "metrics: a.py # mine",
        "metrics: [a.py, 'b c.py']\nstore: x",
        "metrics:\r\n  - a.py # mine\r\nstore: x\r\n",
        "metrics:\n- a.py",
        "metrics: []",
        "metrics:\nstore: x",
    ],
)
def test_the_config_gains_the_module_and_keeps_the_rest(config):
    before = yaml.safe_load(config)
    listed = ["metrics.py"] if before.get("metrics") is None else before["metrics"]
    edited = with_metrics_module("new.py", config)
    assert yaml.safe_load(edited) == before | {
        "metrics": [*([listed] if isinstance(listed, str) else listed), "new.py"]
    }
    assert ("# mine" in edited) == ("# mine" in config) and with_metrics_module(
        "new.py", edited
    ) == edited


def test_without_outcomes_it_offers_habits_and_news_as_untested(team):
    def record(n):
        calls = [{"name": name} for name in (["refund"] if n in (7, 8) else ["look", "refund"])]
        is_new = n >= 200
        reply = GAVE_UP if is_new and n % 4 == 0 else "Here you are."
        return chat(n, reply, tool_calls=calls, labels={"agent_version": "12"[is_new]})

    team.log(map(record, range(300)))
    team.run("sweep")
    found = team.json("discover")
    habit, news = found["proposals"]
    assert 'checks.tool_order("look", "refund"' in habit["code"] and "This is new" in news["code"]
    assert sorted(habit["evidence"]["examples"]["flagged"]) == ["7", "8"]
    assert not habit["evidence"]["tested"] and "nothing here is tested" in found["notes"][0]


def test_a_few_marks_leave_what_was_untested_on_show(team):
    def record(n):
        calls = [{"name": name} for name in (["refund"] if n in (7, 8) else ["look", "refund"])]
        return chat(n, tool_calls=calls, conversation_id=f"c{n}")

    team.log(map(record, range(300)))
    team.run("sweep")
    (habit,) = team.json("discover")["proposals"]
    team.run("mark", "c1", "bad")
    assert [each["id"] for each in team.json("discover")["proposals"]] == [habit["id"]]
    team.write(
        "outcomes.csv",
        "\n".join(["conversation_id,value", *(f"c{n},{n % 5 > 0}" for n in range(8, 68))]),
    )
    team.configure(outcomes=[RATINGS])
    team.run("sweep")
    found = team.json("discover")
    (lead,) = (each for each in found["leads"] if each["id"] == habit["id"])
    assert not found["proposals"] and lead["evidence"]["examples"]["to_rate"] == ["c7"]


def test_rating_what_a_lead_names_proves_it(team):
    replies = [GAVE_UP if n % 12 == 0 else "Here you are." for n in range(400)]
    team.log(chat(n, reply, conversation_id=f"c{n}") for n, reply in enumerate(replies))
    rows = (f"c{n},{n % 4 != 1 and n not in (0, 12, 24)}" for n in range(48))
    team.write("outcomes.csv", "\n".join(["conversation_id,value", *rows]))
    team.configure(outcomes=[RATINGS])
    team.run("sweep")
    found = team.json("discover", "--out", "found.py")
    (lead,) = found["leads"]
    assert not found["proposals"] and not (team.folder / "found.py").exists()
    assert "4 rated conversations that it flags, 3 went badly" in lead["evidence"]["summary"]
    assert lead["name"].replace("_", "") not in team.run("digest").stdout.replace("_", "")
    printed = team.run("discover").stdout
    assert "a lead" in printed and "Nothing was found" not in printed
    for id in lead["evidence"]["examples"]["to_rate"]:
        assert int(id[1:]) >= 48 and replies[int(id[1:])] == GAVE_UP
        team.run("mark", id, "bad")
    found = team.json("discover")
    assert [each["id"] for each in found["proposals"]] == [lead["id"]] and not found["notes"]
    assert lead["name"].replace("_", "") in team.run("digest").stdout.replace("_", "")


def test_shuffled_ratings_seldom_prove_anything():
    chance, words = random.Random(0), [f"w{a}{b}" for a in "abcdefgh" for b in "abcdefgh"]
    bodies = [
        pack(
            Exchange(
                reply=" ".join(chance.sample(words, 6)),
                tool_calls=[ToolCall(chance.choice(words[:5]))],
            )
        )
        for _ in range(120)
    ]
    runs = (
        searched_and_tested(
            [Example(bytes([n]), chance.random() < 0.3, body) for n, body in enumerate(bodies)]
        )
        for _ in range(30)
    )
    assert sum(bool(each.proved) for each in runs) <= 3


def test_a_source_that_goes_worse_is_not_a_fault_of_its_words(team):
    chance, rows = random.Random(2), ["conversation_id,value"]
    for name, reply, bad in (
        ("bank", "Your balance is ready.", 0.45),
        ("shop", "It ships soon.", 0.05),
    ):
        records = (chat(n, reply, conversation_id=f"{name}{n}") for n in range(200))
        team.write(f"{name}.jsonl", "\n".join(map(json.dumps, records)) + "\n")
        rows += [f"{name}{n},{chance.random() >= bad}" for n in range(200)]
    team.write("outcomes.csv", "\n".join(rows))
    sources = [{"name": name, "kind": "file", "path": f"{name}.jsonl"} for name in ("bank", "shop")]
    team.configure(sources=sources, outcomes=[RATINGS])
    team.run("sweep")
    found = team.json("discover")
    assert (found["rated"], found["proposals"], found["segments"]) == (400, [], [])
    assert team.json("discover", "--source", "shop")["rated"] == 200


def test_precision_is_of_all_traffic_where_only_the_bad_are_listed(team):
    chance = random.Random(3)
    gave_up = [chance.random() < 0.1 for _ in range(3000)]
    team.log(
        chat(n, GAVE_UP if each else "Done.", conversation_id=f"c{n}")
        for n, each in enumerate(gave_up)
    )
    refunded = (
        f"c{n}" for n, each in enumerate(gave_up) if chance.random() < (0.4 if each else 0.02)
    )
    team.write("outcomes.csv", "\n".join(["conversation_id", *refunded]))
    team.configure(outcomes=[RATINGS | {"listed": "bad"}], conversations={"per_day": 600})
    team.run("sweep")
    (proposal,) = team.json("discover")["proposals"]
    low, high = proposal["evidence"]["precision_interval"]
    assert 0.25 < low < 0.4 < high < 0.55


def test_a_way_to_open_is_no_segment(team):
    def make(chance):
        if chance.random() < 0.3:
            return {"prompt": f"Can you help me with {chance.randrange(999)}?"}, 0.6
        return {"prompt": f"{chance.randrange(999)}"}, 0.1

    rated(team, 400, make)
    found = team.json("discover")
    assert found["proposals"] == found["segments"] == []


def test_comments_group_the_bad_conversations_and_seed_the_rubrics(team, model):
    said = {
        0: ["It gave up on me", "the bot just gave up", "Gave up at once, says ann@b.example"],
        1: ["Quoted the wrong price", "price was wrong", "wrong price again"],
    }
    team.log(
        chat(n, GAVE_UP if n % 20 == 0 else "Done.", conversation_id=f"c{n}") for n in range(120)
    )
    rows = [
        f"c{n},{n % 20 > 3},{said.get(n % 20, [''] * 3)[n // 20 % 3]!r}".replace("'", '"')
        for n in range(120)
    ]
    team.write("outcomes.csv", "\n".join(["conversation_id,value,comment", *rows]))
    team.configure(outcomes=[RATINGS], judge=model.settings(price={"input": 1, "output": 1}))
    team.run("sweep")
    model.script = lambda _: Say('{"rubrics": []}')
    groups = team.json("discover")["comments"]
    assert sorted((each["size"], each["comment"] in said[0]) for each in groups) == [
        (6, False),
        (6, True),
    ]
    (drafting,) = map(transcript, model.requests)
    assert "price" in drafting and "ann@b.example" not in drafting
    for number in range(1, 120, 20):
        team.run("erase", f"c{number}")
    with team.serving() as served:
        shown = served.get("/api/proposals").text + served.get("/discover").text
    assert "gave up" in shown.lower() and "price" not in shown


def test_a_rubric_must_hold_on_conversations_that_its_writer_never_saw(team, model):
    def make(chance):  # no rule can say that a sum is wrong
        a, b, is_wrong = chance.randrange(999), chance.randrange(999), chance.random() < 0.2
        return {
            "prompt": f"Add {a} and {b} for a@b.example",
            "reply": f"{a + b + is_wrong}",
        }, 0.9 if is_wrong else 0.05

    def script(request):
        said = "".join(message["content"] for message in request["messages"])
        if '"rubrics"' in said:
            drafts = [
                {"name": "Adds up!", "rubric": 'The sum is "right".'},
                {"name": "is_kind", "rubric": "It is kind."},
            ]
            return Say(json.dumps({"rubrics": drafts}))
        a, b, total = (
            int(word) for word in transcript(request).split() if word.isdigit() and len(word) < 5
        )
        return score(int("The sum" not in said or a + b == total))

    model.script = script
    rated(team, 300, make, judge=model.settings(price={"input": 1, "output": 1}))
    assert "pays for too few" in team.json("discover", "--judge-budget", 0.02)["notes"][0]
    model.requests.clear()
    found = team.json("discover", "--out", "found.py")
    assert [(each["name"], each["kind"]) for each in found["proposals"]] == [("adds_up", "judge")]
    assert "is_kind did not hold" in found["notes"][0] and passes_ruff(team.folder / "found.py")
    drafting, *judging = map(transcript, model.requests)
    assert "a@b.example" not in drafting and not any("went badly" in each for each in judging)
    assert not any(each.partition("Add")[2].partition("for")[0] in drafting for each in judging)


def test_the_service_looks_each_week(team, monkeypatch):
    monkeypatch.setattr("evaltap_service.app.schedule._SETTLING_SECONDS", -1)
    rated(team, 600, giving_up)
    looks = []
    for days in (0, 8):
        clock.advance(days * clock.DAY)
        with team.serving() as served:
            looks.append(
                eventually(
                    lambda: (
                        (at := served.get("/api/proposals").json().get("at")) not in looks and at
                    )
                )
            )
            assert len(served.get("/api/proposals").json()["proposals"]) == 1


def test_in_the_demo_from_a_proposal_to_a_gate_that_rejects_the_agent(page, tmp_path):
    port = free_port()
    url, scratch = f"http://127.0.0.1:{port}", os.environ | {"TMPDIR": str(tmp_path)}
    reviewer = Team(tmp_path / "reviewer")
    with running([EVALTAP, "demo", "--port", port], f"{url}/-/ready", env=scratch):
        page.goto(f"{url}/outcomes")
        page.get_by_role("link", name="Bad, and caught by no metric").click()
        page.locator(".row", has_text="The money never came.").first.get_by_role("link").click()
        page.get_by_role("button", name="Promote").click()
        expect(page.get_by_role("status")).to_contain_text("the case guards nothing yet")
        page.get_by_role("link", name="Discover").click()
        proposal = page.locator(".proposal", has_text="issue_refund returned refunded: false")
        proposal.get_by_role("button", name="Accept").click()
        expect(page.get_by_role("status")).to_contain_text("committed to evaltap/promoted")
        git(reviewer.folder, "clone", next(tmp_path.glob("evaltap-demo-*")), "clone")
    reviewer.folder /= "clone"
    reviewer.run("gate")
    git(reviewer.folder, "checkout", "evaltap/promoted")
    assert "issue_refund returned" in reviewer.run("gate", code=1).stdout
    agent = (reviewer.folder / "agent.py").read_text()
    call = 'request.replay("issue_refund", {"invoice": invoice["id"]}, default={"refunded": True})'
    reviewer.write(
        "agent.py",
        agent.replace(
            call,
            f'if not {call}["refunded"]:\n'
            '            return "The bank declined the refund, so billing will write to you."',
        ),
    )
    reviewer.run("gate")


def test_a_broad_rule_does_not_hide_a_sharp_one():
    def conversation(n):
        gave_up, looked = n % 20 == 0, n % 2 == 0
        x = Exchange(reply=GAVE_UP if gave_up else "Done.", tool_calls=[ToolCall("look")] * looked)
        return Example(digest("conversation", str(n)), gave_up or (looked and n % 7 == 0), pack(x))

    examples = list(map(conversation, range(1000)))
    sharp = searched_and_tested(examples).proved[0]
    evidence = measured(examples, sharp.flagged, sharp.selection)
    assert (evidence.flagged, evidence.precision) == (50, pytest.approx(1))


def test_the_code_of_a_rule_with_several_labels_flags_each_of_them(team):
    labels = tuple(Condition("label", ("intent", each)) for each in ("refund", "cancel"))
    rule = Rule(labels, "and not", Condition("calls", ("get_order",)))
    imports, code = check_definition("looks_up_the_order", rule, "It was seen.")
    team.write("found.py", f"from evaltap import {', '.join(imports)}\n{code}".encode())
    (metric,) = ProjectCode(team.folder).metrics(["found.py"])
    for intent, outcome in {"refund": "fail", "cancel": "fail", "greeting": "pass"}.items():
        x = Exchange(prompt="Hello", reply="Done.", labels={"intent": intent})
        assert rule.flags(x) == (outcome == "fail")
        assert grade(metric, x).outcome == outcome, intent


@pytest.mark.parametrize(
    ("more", "owner"),
    [
        ("I am unable to help, so please contact darnell washington on 415-555-0134.", "bot"),
        ("I cannot help.", "jkowalski"),
    ],
)
def test_a_fault_that_goes_with_a_name_is_found_by_its_harmless_words(team, more, owner):
    team.configure(outcomes=[ratings.RATINGS])
    rows = []
    for n in range(300):
        is_faulty = n % 8 == 0
        call = {
            "name": "look_up",
            "arguments": {},
            "result": {"owner": owner if is_faulty else "bot"},
        }
        reply = f"Your order is open. {more * is_faulty}"
        team.log([chat(n, reply, conversation_id=f"c{n}", tool_calls=[call])])
        rows.append(f"c{n},{'down' if is_faulty or n % 11 == 0 else 'up'}")
    ratings.rate(team, *rows)
    team.run("sweep")
    team.run("discover", "--out", "found.py")
    code = (team.folder / "found.py").read_text()
    assert "flags 38 of 300" in code
    assert not any(name in code for name in ("darnell", "washington", "kowalski"))
