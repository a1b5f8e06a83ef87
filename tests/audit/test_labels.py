import csv
import io
import shutil
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from playwright.sync_api import expect

from evaltap.spreadsheets import as_cell, as_csv, from_cell, table_in
from evaltap_service.base import clock
from evaltap_service.base.clock import DAY
from evaltap_service.base.config.loading import load_config
from evaltap_service.project import Project
from evaltap_service.retention.pruning import prune
from servers.scripted_model import Say
from support.team import TONE, chat, chats

pytestmark = pytest.mark.slow


@pytest.fixture
def graded(judged):
    """The judge fails `0` and `007`, and passes the rest."""
    judged.log([*chats(3), chat("007", "=rude(1), café", conversation_id="c")])
    judged.run("sweep")
    return judged


def bring(team, text, *flags):
    return team.json("audit", "--import", team.write("in.csv", text.encode()), *flags)


def standing(team):
    return {
        item["exchange_id"]: {x["who"]: x["label"] for x in item["labels"] if x["stands"]}
        for item in team.json("audit", "--labels")["labelled"]
        if item["label"]
    }


def findings(team):
    return team.json("audit")["judges"]["tone"]


def read(content):
    return list(csv.DictReader(io.StringIO(content.decode("utf-8-sig"), newline="")))


def written(rows):
    writer = csv.DictWriter(file := io.StringIO(), rows[0], delimiter=";")
    writer.writeheader()
    writer.writerows(rows)
    return file.getvalue()


@pytest.mark.usefixtures("on_each_database")
def test_everyones_labels_are_kept_and_undo_brings_back_the_one_before(graded):
    graded.run("audit", "--who", "ana", "--count", 2, input="f\nu\np\np\n")
    graded.run("audit", "--who", "bo", "--second-opinion", input="p\nf\n")
    labelled = standing(graded)
    assert [*labelled.values()] == [{"ana": "pass", "bo": "fail"}, {"ana": "pass", "bo": "pass"}]
    found = findings(graded)
    assert (found["between_people"]["agreement"]["rate"], found["labels_in_period"]) == (0.5, 2)
    assert graded.json("audit", "--sample", "--second-opinion", "--who", "bo") == {"sample": []}

    def settled():
        return graded.json("audit", "--labels")["labelled"][0]["label"]

    assert settled() == "pass"
    slip = bring(graded, f"exchange_id,label,who\n{next(iter(labelled))},fail,ana")["id"]
    assert settled() == "fail"
    for _ in range(2):
        graded.run("audit", "--undo", slip)
        assert (standing(graded), settled()) == (labelled, "pass")
    assert "no label 99" in graded.refusal("audit", "--undo", 99)


@pytest.mark.usefixtures("on_each_database")
def test_disagreements_outlast_the_text_until_erased_or_expired(graded):
    bring(graded, "exchange_id,label\n007,pass\n0,pass\n1,pass\n2,skip")
    project = Project(load_config(graded.folder))
    store, retention = project.open_store(), project.settings.retention
    clock.advance(retention.text + DAY)
    prune(store, retention, clock.now())
    found = graded.json("audit", "--disagreements")["disagreements"]
    assert [(x["exchange_id"], x["judge"]["outcome"]) for x in found] == [
        ("0", "fail"),
        ("007", "fail"),
    ]
    assert "it is rude" in graded.run("audit", "--disagreements").stdout
    assert bring(graded, "exchange_id,label,who\n007,fail,bo")["added"] == 1

    rows = "SELECT (SELECT COUNT(*) FROM label_log), COUNT(*) FROM regrades"
    assert graded.json("erase", "c")["exchanges"] == 1
    assert graded.sql(rows) == [(3, 3)]
    clock.advance(retention.labels)
    prune(store, retention, clock.now())
    store.close()
    assert graded.sql(rows) == [(0, 0)]


def test_a_sample_goes_through_a_spreadsheet_and_back(graded):
    graded.run("audit", "--sample", "--out", "out.csv")
    rows = read(content := (graded.folder / "out.csv").read_bytes())
    assert b"it is rude" not in content
    assert ("'007", "'=rude(1), café") in [(row["exchange_id"], row["reply"]) for row in rows]
    filled = written(
        [row | {"label": "" if row["exchange_id"] == "1" else "Pass "} for row in rows]
    )
    first, second = bring(graded, filled), bring(graded, filled)
    assert first["added"] == 3
    assert first["blank"] == 1
    assert second["added"] == 0
    assert second["unchanged"] == 3
    assert findings(graded)["labels_in_period"] == 3

    graded.run("audit", "--out", "out.csv")
    rows = read((graded.folder / "out.csv").read_bytes())
    assert bring(graded, written(rows))["unchanged"] == 3
    assert bring(graded, written([rows[0] | {"label": "fail"}]))["added"] == 1
    assert "has since changed" in graded.refusal("audit", "--import", "out.csv")
    assert len(graded.json("audit", "--undo-import", first["id"])["undone"]) == 3
    assert len(standing(graded)) == 1

    graded.write("metrics.py", TONE.replace("courteous", "brief"))
    sample = graded.write("in.csv", filled.encode())
    assert "changed since this sample" in graded.refusal("audit", "--import", sample)


def test_bad_rows_are_named_and_hand_picked_ones_do_not_correct_the_rate(graded):
    graded.write("in.csv", "Exchange ID,Label\n0,pass\n1,fial\nnine,pass\n0,fail\n")
    said = graded.refusal("audit", "--import", "in.csv")
    for part in ("line 3: `fial`", "mean `fail`", "line 4: ", "`nine`", "line 5: line 2 gives"):
        assert part in said
    assert standing(graded) == {}
    graded.write("in.csv", "id,label\n0,pass\n")
    assert "no column `exchange_id`" in graded.refusal("audit", "--import", "in.csv")

    picked = bring(graded, own := "exchange_id,label,notes\n0,no,x")
    assert (picked["hand_picked"], picked["unread_columns"]) == (1, ["notes"])
    assert (findings(graded)["labels_in_period"], findings(graded)["current"]["labels"]) == (0, 1)
    assert len(graded.json("audit", "--sample")["sample"]) == 4
    bring(graded, own, "--random")
    assert findings(graded)["labels_in_period"] == 1


@given(st.text() | st.text("'=+-@ \t\r\n1e.\";,"))
def test_any_text_comes_back_from_a_cell_and_is_no_formula(text):
    assert not as_cell(text).lstrip().startswith(("=", "+", "-", "@"))
    content = as_csv(["id", "text"], [{"id": "a", "text": text}])
    (row,) = table_in(content, ["id", "text"], "the file")
    assert from_cell(row.cells["text"]) == text


def test_only_what_a_spreadsheet_would_change_is_marked():
    changed = ["007", "1e5", "1234567890123456", "1/2", "2026-01-02", "TRUE", "'x", "50%"]
    kept = ["", "0", "17", "Hello = 1", "a-1", "e"]
    assert [text for text in changed + kept if as_cell(text) != text] == changed


def test_the_api_does_what_the_command_does(graded):
    with graded.serving() as served:
        (item,) = served.get("/api/audit/sample?count=1").json()["sample"]
        assert "judge" not in item
        seen = {name: item[name] for name in ("metric", "key", "version")}

        def label(**fields):
            return served.post("/api/audit/labels", json=seen | fields)

        assert "has changed" in label(label="pass", version="older").json()["detail"]
        given = label(label="pass", who="ana").json()
        assert given["judge"]["reason"] and label(label="pass", who="ana").json() == given
        assert served.post(f"/api/audit/labels/{given['id']}/undo").json()["undone"][0]["undone_by"]
        assert served.get("/api/audit/sample?count=1").json()["sample"] == [item]
        imported = served.post("/api/audit/import", content=b"exchange_id,label\n0,pass").json()
        assert (imported["added"], "warnings" in imported) == (1, False)
        assert served.get("/api/audit").json() == graded.json("audit")
        for name in ("labels", "disagreements"):
            assert served.get(f"/api/audit/{name}").json() == graded.json("audit", f"--{name}")
        (row,) = read(served.get("/api/audit/disagreements?format=csv").content)
        assert "it is rude" in row["judge_reason"]


@pytest.mark.sqlite
def test_a_released_store_keeps_who_labelled_what(team, model):
    release = min((Path(__file__).parents[1] / "releases").glob("[0-9]*"))
    shutil.copytree(release, team.folder, dirs_exist_ok=True)
    (team.folder / "store").rename(team.folder / ".evaltap")
    team.environment["MODEL"] = model.url
    before = team.sql("SELECT key, who, passed FROM audit_labels")
    after = team.json("audit", "--labels")["labelled"]
    assert before and all(item["judge"]["reason"] for item in after)
    assert {(x["key"], x["labels"][0]["who"], x["label"] == "pass") for x in after} == {
        (key.hex(), who, bool(passed)) for key, who, passed in before
    }


def test_two_people_label_one_exchange_and_a_slip_is_undone(graded, model, page):
    graded.configure(judge=model.settings(), server={"identity_header": "X-User"})
    with graded.serving() as served:
        other = page.context.browser.new_page(extra_http_headers={"x-user": "bo"})
        page.set_extra_http_headers({"x-user": "ana"})
        for each in (page, other):
            each.goto(f"{served.url}/audit")
        shown = page.locator(".transcript").inner_text()
        with page.expect_navigation():
            page.keyboard.press("f")
        with page.expect_navigation():
            page.keyboard.press("u")
        assert page.locator(".transcript").inner_text() == shown
        with page.expect_navigation():
            page.keyboard.press("p")
        other.get_by_role("link", name="Second opinion").click()
        other.get_by_role("button", name="It fails").click()
        expect(other.get_by_role("row", name="between people")).to_contain_text("0.0%")
        page.get_by_role("link", name="Disagreements").click()
        for text in ("people disagree", "undone by ana", "bo", "it is "):
            expect(page.locator(".labelled")).to_contain_text(text)

        page.get_by_role("link", name="Spreadsheet").click()
        with page.expect_download() as download:
            page.get_by_role("link", name="A sample to label").click()
        rows = [row | {"label": "pass"} for row in read(download.value.path().read_bytes())]
        page.get_by_label("CSV file").set_input_files(
            graded.write("in.csv", written(rows).encode())
        )
        page.get_by_role("button", name="Import").click()
        expect(page.get_by_text("Imported 3 labels.")).to_be_visible()
        page.get_by_role("button", name="Undo").click()
        expect(page.locator(".labelled")).to_have_count(4)
    assert [*standing(graded).values()] == [{"ana": "pass", "bo": "fail"}]


def test_undoing_an_import_takes_back_that_it_was_drawn_at_random(graded):
    bring(graded, "exchange_id,label\n1,pass")
    drawn = bring(graded, "exchange_id,label,drawn\n1,pass,yes")
    assert graded.sql("SELECT random FROM audit_labels") == [(True,)]
    graded.run("audit", "--undo", drawn["id"])
    assert graded.sql("SELECT random FROM audit_labels") == [(False,)]


def test_an_old_export_does_not_bring_back_an_undone_slip(graded):
    slip = bring(graded, "exchange_id,label\n1,fail")
    with graded.serving() as served:
        exported = served.get("/api/audit/labels?format=csv").content
        served.post(f"/api/audit/labels/{slip['id']}/undo")
        assert "since been undone" in served.post("/api/audit/import", content=exported).text
    assert standing(graded) == {}


def test_the_page_takes_its_own_download_however_long(judged, page):
    judged.log(chat(n, f"kind {n} " * 2000) for n in range(50))
    judged.run("sweep")
    with judged.serving() as served:
        sheet = served.get("/api/audit/sample?count=50&format=csv").content
        assert len(sheet) > 2**20
        page.goto(f"{served.url}/audit?view=spreadsheet")
        page.get_by_label("CSV file").set_input_files(judged.write("sample.csv", sheet))
        page.get_by_role("button", name="Import").click()
        expect(page.get_by_text("50 rows with no label")).to_be_visible()


def test_two_reviewers_with_no_token_get_their_own_exchanges_and_names(judged, page):
    judged.log(chats(400))
    judged.run("sweep")
    with judged.serving() as served:
        pages = [page, *(page.context.browser.new_page() for _ in range(2))]
        for number, each in enumerate(pages):
            each.goto(f"{served.url}/audit")
            each.get_by_label("Labelling as").fill(f"Prüfer {number}")
            with each.expect_navigation():
                each.get_by_role("button", name="Change").click()
        for each in pages:
            with each.expect_navigation():
                each.get_by_role("button", name="It passes").click()
    labels = standing(judged)
    assert len(labels) > 1 and len({who for each in labels.values() for who in each}) == 3


def test_a_broken_judge_is_not_shown_as_all_labelled(judged, model):
    model.script = lambda _: Say("I have no opinion")
    judged.log(chats(5))
    judged.run("sweep")
    with judged.serving() as served:
        shown = served.get("/audit").text
    assert "judge_failing" in shown and "Nothing is left" not in shown
