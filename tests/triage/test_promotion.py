from concurrent.futures import ThreadPoolExecutor

import pytest
import yaml

from evaltap.golden.cases import read_cases
from evaltap_service.base.config.settings import GitSettings
from evaltap_service.triage.review_branch import Change, ReviewBranch
from support.processes import eventually
from support.repositories import bare_remote, git
from support.team import POLITE, ago, chat, chats


@pytest.fixture
def failing(team):
    call = {"name": "look", "arguments": {"id": "007"}, "result": {"n": 123456789012345678}}
    history = [{"role": "user", "content": "no"}, {"role": "assistant", "content": "Yes?"}]
    details = {
        "system": "Be kind.",
        "labels": {"model": "m"},
        "tool_calls": [call],
        "history": history,
    }
    team.log(
        [chat("../a", "rude", **details), chat("b", "very rude", timestamp=ago(hours=2)), chat("c")]
    )
    team.json("sweep")
    return team


def states(team):
    return {
        c["exchange_id"]: c["state"]
        for c in team.json("candidates", "--state", "all")["candidates"]
    }


@pytest.mark.usefixtures("on_each_database")
def test_a_promoted_case_holds_the_inputs_and_never_expects_the_bad_reply(failing):
    newest = failing.json("candidates")["candidates"][0]
    assert newest["exchange_id"] == "../a"
    assert newest["source"] == "logs"
    assert newest["metrics"] == ["polite"]

    failing.run("promote", newest["id"])
    failing.run("promote", newest["id"][:6])

    (path,) = (failing.folder / "golden").iterdir()
    case = yaml.safe_load(path.read_text())
    assert path.name == f"polite-{newest['id']}.yaml"
    assert case["status"] == "known_failing"
    assert case["system"] == "Be kind."
    assert case["labels"] == {"model": "m"}
    assert [message["content"] for message in case["history"]] == ["no", "Yes?"]
    assert len(str(case["recorded_tools"][0]["result"]["n"])) == len("123456789012345678")
    assert (case["expected"]["reply"], case["origin"]["reply"]) == (None, "rude")
    assert states(failing) == {"../a": "promoted", "b": "open"}


@pytest.mark.usefixtures("on_each_database")
def test_dismissing_closes_a_candidate_and_leaves_the_rate(failing):
    failing.run("dismiss", "b", "--reason", "a test")
    assert states(failing) == {"../a": "open", "b": "dismissed"}
    assert failing.json("status")["metrics"]["polite"]["fail"] == 2
    assert "there is no candidate `c`" in failing.refusal("promote", "c")


@pytest.mark.slow
def test_values_survive_the_round_trip_exactly(team):
    team.configure(redaction={"enabled": False})
    awkward = {"text": "123456", "big": 123456789012345678, "no": "no", "none": None, "float": 1e-7}
    awkward |= {
        "nested": [{"é 中 🙂": " spaced \n\ttext\r\n"}],
        "when": "2026-03-02",
        "huge": "x " * 1_500_000,
    }
    calls = [
        {"name": "look", "arguments": awkward, "result": result} for result in (awkward, "007")
    ]
    team.log([chat(1, "rude", prompt="no", tool_calls=calls)])
    team.run("sweep")
    team.run("promote", "1")
    (case,) = read_cases(team.folder / "golden")
    assert [call.model_dump() for call in case.recorded_tools] == [
        c | {"error": None} for c in calls
    ]
    assert case.prompt == "no"


def test_a_share_of_conversations_is_held_out_and_the_bad_reply_cannot_be_expected(team):
    team.configure(promotion={"holdout": 0.5})
    team.log(chat(n, "rude", prompt=f"Hi {n}", conversation_id=n // 2) for n in range(40))
    team.run("sweep")
    assert "the one that failed" in team.refusal("promote", "0", "--expect-reply", "rude")
    team.run("promote", *range(40), "--expect-tool", "apologise")
    cases = sorted(
        read_cases(team.folder / "golden"), key=lambda case: int(case.origin.exchange_id)
    )
    splits = [case.split for case in cases]
    assert splits[::2] == splits[1::2] and 10 <= splits.count("holdout") <= 30
    assert cases[0].expected.tools == ["apologise"]


@pytest.mark.usefixtures("on_each_database")
def test_many_clicks_at_once_give_one_case_and_undo_takes_it_back(failing):
    with failing.serving() as served, ThreadPoolExecutor(6) as people:
        answers = people.map(served.post, ["/api/candidates/b/promote"] * 6)
        (decision,) = {answer.json()["decision"] for answer in answers}
        assert len(list((failing.folder / "golden").iterdir())) == 1
        assert served.post(f"/api/decisions/{decision}/undo").is_success
        assert served.post(f"/api/decisions/{decision}/undo").status_code == 400
        assert "/api/themes/{id}/dismiss" in served.get("/api/openapi.json").json()["paths"]
    assert (list((failing.folder / "golden").iterdir()), states(failing)["b"]) == ([], "open")
    (entry,) = failing.json("history")["decisions"]
    assert (entry["action"], entry["undone_by"]) == ("promoted", entry["who"])


def test_undo_keeps_a_case_that_was_edited(failing):
    (path,) = failing.json("promote", "b")["cases"]
    failing.write(path, "prompt: Mine now")
    assert "has been edited" in failing.refusal("undo", 1)
    assert states(failing)["b"] == "promoted"


@pytest.mark.usefixtures("on_each_database")
@pytest.mark.slow
def test_a_failed_push_is_shown_kept_and_retried(failing):
    remote = bare_remote(failing)
    hook = failing.write(remote / "hooks/pre-receive", "#!/bin/sh\necho closed today; exit 1")
    hook.chmod(0o755)
    failing.configure(promotion={"git": {"remote": str(remote)}})
    with failing.serving() as served:
        assert "closed today" in served.post("/api/candidates/b/promote").json()["push_error"]
        assert "1 case could not be pushed" in served.get("/inbox").text
        assert "status: known_failing" in served.get("/api/candidates/b/case").text
    hook.unlink()
    with failing.serving() as served:
        eventually(lambda: "could not be pushed" not in served.get("/inbox").text)
        assert "golden/polite-" in git(remote, "ls-tree", "-r", "evaltap/promoted")
        served.post("/api/decisions/1/undo")
    assert "golden" not in git(remote, "ls-tree", "-r", "evaltap/promoted")
    assert not (failing.folder / "golden").exists()


@pytest.mark.usefixtures("on_each_database")
def test_an_erased_conversation_leaves_no_text_in_the_store_and_its_verdicts_count(judged):
    said = {"conversation_id": "c1", "prompt": "Zebediah here"}
    judged.write("metrics.py", (judged.folder / "metrics.py").read_text() + POLITE)
    judged.log([chat("y", **said), chat("x", "rude to Zebediah", **said), *chats(3)])
    judged.run("sweep")
    judged.run("themes")
    judged.run("audit", input="p\n" * 5)
    (case,) = judged.json("promote", "x")["promotions"]

    assert judged.json("erase", "c1") == {
        "exchanges": 2,
        "cases": [case["case_id"]],
        "doubtful": 0,
        "needs_backfill": False,
    }

    assert not any(b"Zebediah" in path.read_bytes() for path in judged.folder.glob(".evaltap/*"))
    assert judged.sql(
        "SELECT (SELECT COUNT(*) FROM kept_exchanges), COUNT(*) FROM audit_labels"
    ) == [(3, 3)]
    assert (states(judged), judged.json("status")["metrics"]["tone"]["fail"]) == ({"0": "open"}, 2)
    assert len(judged.json("themes")["themes"]) == 2


class Review:
    """A remote, evaltap's side of its review branch, and a reviewer's clone."""

    BRANCH = "evaltap/promoted"

    def __init__(self, folder):
        self.remote, self.clone = folder / "remote.git", folder / "reviewer"
        git(folder, "init", "--bare", "--initial-branch=main", self.remote)
        git(folder, "clone", self.remote, self.clone)
        (self.clone / "metrics.py").write_text("1\n2\n3\n4\n5\n")
        self._push("main")
        self.branch = ReviewBranch(GitSettings(remote=str(self.remote)), folder)

    def promote(self, *names):
        return self.branch.push([Change(n, self.case(n), (), f"Add {n}") for n in names]).holds

    def case(self, name):
        return f"id: {name}\n" + "".join(f"line {n} of every case\n" for n in range(9))

    def squash(self, **edits):
        self._check_out("main")
        git(self.clone, "merge", "--squash", "-Xtheirs", f"origin/{self.BRANCH}")
        self._push("main", **edits)

    def edit(self, branch, **edits):
        """By a file's name, its new text, or None to delete it."""
        self._check_out(branch)
        self._push(branch, **edits)

    def files(self):
        names = git(self.remote, "ls-tree", "--name-only", self.BRANCH).split()
        return {name: git(self.remote, "show", f"{self.BRANCH}:{name}") for name in names}

    def _check_out(self, branch):
        git(self.clone, "fetch", "origin")
        git(self.clone, "checkout", "--detach", f"origin/{branch}")

    def _push(self, branch, **edits):
        for name, text in edits.items():
            (self.clone / name).write_text(text) if text else (self.clone / name).unlink()
        git(self.clone, "add", "--all")
        git(self.clone, "commit", "--message=Review")
        git(self.clone, "push", "origin", f"HEAD:refs/heads/{branch}")


@pytest.fixture
def review(tmp_path):
    return Review(tmp_path)


@pytest.mark.parametrize("squashed", ["a", "ab"])
def test_a_case_deleted_on_the_branch_after_a_squash_stays_deleted(review, squashed):
    review.promote(*squashed)
    review.squash()
    review.edit(review.BRANCH, a=None)
    assert review.promote("c") == {"a": "removes", "c": "adds"}
    assert review.promote("d") == {"a": "removes", "c": "adds", "d": "adds"}
    review.squash()
    assert review.promote("e") == {"e": "adds"} and "a" not in review.files()
    assert git(review.remote, "log", "--format=%s", f"main..{review.BRANCH}") == "Add e\n"


def test_a_case_renamed_after_a_squash_does_not_get_its_old_name_back(review):
    review.promote("a", "b")
    review.squash()
    review.edit(review.BRANCH, a=None, z=review.case("a"))
    assert review.promote("c") == {"a": "removes", "z": "adds", "c": "adds"}


def test_a_case_deleted_on_the_base_is_not_offered_again_beside_a_reviewer_s_work(review):
    review.promote("a", "b")
    review.squash()
    review.edit("main", a=None)
    review.edit(review.BRANCH, b="Mine\n")
    assert review.promote("c") == {"b": "changes", "c": "adds"}
    assert review.files()["b"] == "Mine\n"


def test_an_edit_taken_back_after_a_squash_stays_taken_back(review):
    review.promote("a")
    review.squash()
    review.edit(review.BRANCH, a="Mine\n")
    review.squash()
    review.edit(review.BRANCH, a=review.case("a"))
    assert review.promote("b") == {"a": "changes", "b": "adds"}
    assert review.files()["a"] == review.case("a")


@pytest.mark.parametrize("is_edited_in_the_squash", [True, False])
def test_a_deletion_that_conflicts_with_the_base_is_left_to_a_person(
    review, is_edited_in_the_squash
):
    review.promote("a", "b")
    edit = {"a": review.case("a") + "status: active\n"}
    if is_edited_in_the_squash:
        review.squash(**edit)
    else:
        review.squash()
        review.edit("main", **edit)
    review.edit(review.BRANCH, a=None)
    review.promote("c")
    assert review.files().keys() == {"metrics.py", "b", "c"}


@pytest.mark.parametrize("in_the_squash", [{}, {"metrics.py": "0\n1\n2\n3\n4\n5\ncheck\n"}])
def test_a_line_removed_from_the_team_s_file_after_a_squash_stays_removed(review, in_the_squash):
    review.promote("a")
    review.branch.push([Change("metrics.py", None, (), "Add a check", lambda old: old + "check\n")])
    review.squash(**in_the_squash)
    review.edit(review.BRANCH, **{"metrics.py": "1\n2\n3\n4\n5\n"})
    review.promote("b")
    assert "check" not in review.files()["metrics.py"]
