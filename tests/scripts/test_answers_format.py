"""A stored version 1 file keeps opening, and other files are refused with the cause."""

import pytest

import relimp_port as rp
from tests.datasets import FIXTURES

SAMPLE_PATH = FIXTURES / "r_answers_v1.json"


def test_version_1_sample_opens_and_checks_results(swiss):
    answers = rp.load_r_answers(SAMPLE_PATH)
    formula = "Fertility ~ Education + Catholic"
    run = rp.boot_relimp(formula, swiss, b=50, seed=1)
    results = {
        "shares": rp.calc_relimp(f"{formula} + offset(Agriculture)", swiss),
        "run": run,
        "intervals": rp.booteval_relimp(run, level=0.9),
        "cross_validation": [rp.shrinkage(formula, swiss, k=k, seed=1) for k in (4, 5)],
    }
    assert list(answers) == list(results)
    for name, result in results.items():
        answers[name].assert_matches(result)
    with pytest.raises(AssertionError, match=r"lmg\[Education\] is"):
        answers["shares"].assert_matches(rp.calc_relimp(formula, swiss))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [('"version": 1', '"version": 2', "version 2.*Upgrade"), ('"values"', '"other"', "`path`")],
)
def test_newer_or_damaged_file_is_refused(tmp_path, old, new, message):
    (tmp_path / "answers.json").write_text(SAMPLE_PATH.read_text().replace(old, new))
    with pytest.raises(rp.RelimpError, match=message):
        rp.load_r_answers(tmp_path / "answers.json")
