import pytest

from evaltap.golden.comparison import Difference
from support.developer import develop, edit, replying


@pytest.fixture
def compared(team):
    develop(team, "same", "better", "worse", "also-worse")
    replying(team, better="rude")
    team.run("eval", "--out", "a.json")
    replying(team, "rude", same="kind", better="kind")
    return team


def test_runs_are_paired_by_case(compared):
    compared.write("golden/new.yaml", "prompt: Hi")
    compared.run("eval", "--out", "b.json")
    result = compared.json("compare", "a.json", "b.json")
    assert [result[kind] for kind in ("fixed", "regressed", "unchanged", "unpaired")] == [
        ["better"],
        ["also-worse", "worse"],
        ["same"],
        1,
    ]
    # The gaps are 0, 1, -1 and -1: a standard error of 0.479, and t is 3.182 for three degrees.
    assert result["difference"] == {"mean": -0.25, "interval": [-1, 1], "cases": 4}
    assert "regressed: also-worse, worse" in compared.run("compare", "a.json", "b.json").stdout


def test_other_metric_versions_are_refused_until_both_are_graded_again(compared):
    edit(compared, "metrics.py", '"rude"', '"vile"')
    compared.run("eval", "--out", "b.json")
    assert "different metrics or versions: polite" in compared.refusal(
        "compare", "a.json", "b.json"
    )
    assert len(compared.json("compare", "a.json", "b.json", "--regrade")["unchanged"]) == 4


@pytest.mark.parametrize(
    ("content", "said"),
    [("", "is not a run"), ("[]", "is not a run"), ('{"format_version": 99}', "a newer evaltap")],
)
def test_a_file_that_is_no_run_is_refused(team, content, said):
    team.write("a.json", content)
    assert said in team.refusal("compare", "a.json", "a.json")


def test_the_interval_is_student_s_over_cases():
    low, high = Difference.of([(0.5, 0.6), (0.5, 0.7), (0.5, 0.8), (None, 1)]).interval()
    assert (low, high) == pytest.approx((0.2 - 0.2484, 0.2 + 0.2484), abs=1e-4)
