import pytest

from evaltap_service.audit.judge_audit import audits
from evaltap_service.base import clock
from evaltap_service.base.config.loading import load_config
from evaltap_service.project import Project
from servers.scripted_model import against_rudeness, score, transcript
from support.processes import eventually
from support.team import TONE, chats


def lenient(request):
    """It misses half of the rude replies, so it reports 0.9 where the truth is 0.8."""
    return score(1) if transcript(request).endswith("5") else against_rudeness(request)


@pytest.fixture
def audited(judged, model):
    model.script = lenient
    judged.log(chats(300))
    judged.run("sweep")
    return judged


def label(team, count):
    """Answers the command's questions as a person who is never wrong."""
    project = Project(load_config(team.folder / "evaltap.yaml"))
    (audit,) = audits(project, project.open_store())
    answers = "".join("f\n" if "rude" in x.reply else "p\n" for _, x in audit.sample(count))
    return team.run("audit", "--count", count, input=answers).stdout


@pytest.mark.usefixtures("on_each_database")
@pytest.mark.slow
def test_labels_are_blind_and_correct_the_rate_once_there_are_enough(audited):
    assert "because" not in (blind := audited.run("audit", input="q\n").stdout)
    assert "It is courteous." in blind and "it is kind" not in blind and "it is rude" not in blind
    for candidate in audited.json("candidates")["candidates"][:3]:
        audited.run("dismiss", candidate["id"])
    assert "needs 20 more" in label(audited, 10)
    assert audited.json("audit")["judges"]["tone"]["corrected_rate"] is None

    assert "corrected with 150 labels" in label(audited, 140)

    found = audited.json("audit")["judges"]["tone"]
    low, high = found["corrected_rate"]["interval"]
    assert low < 0.8 < high < found["judged_rate"]["rate"] == 0.9
    assert found["current"]["sensitivity"]["rate"] == 1
    low, high = found["current"]["specificity"]["interval"]
    assert low < 0.5 < high
    with audited.serving() as served:
        exported = served.value("corrected_pass_rate", window="7d")
        assert exported == pytest.approx(found["corrected_rate"]["rate"])
        assert served.value("judge_agreement") == found["current"]["agreement"]["rate"]


@pytest.mark.usefixtures("on_each_database")
@pytest.mark.slow
def test_regrading_shows_a_better_rubric_and_a_judge_that_moved(audited, model):
    label(audited, 60)
    model.script = against_rudeness
    audited.write("metrics.py", TONE.replace("courteous", "never rude"))
    found = audited.json("audit", "--regrade")["judges"]["tone"]
    assert (
        found["current"]["agreement"]["rate"] == 1 > found["other_versions"][0]["agreement"]["rate"]
    )
    assert found["current"]["fixed"] > 0 == found["current"]["broke"]

    model.script = lambda _: score(0)
    audited.configure(judge=model.settings(), audit={"regrade_every": "1m"})
    clock.advance(61)
    with audited.serving() as served:
        eventually(lambda: served.value("judge_moved") == 1)
    assert "the judge has moved" in audited.run("audit", "--report").stdout
