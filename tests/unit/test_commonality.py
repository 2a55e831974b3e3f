"""`commonality` against its definition."""

from itertools import combinations

import pytest

import relimp_port as rp
from relimp_port.testing import assert_close

TERMS = ["x0", "x1", "plan"]


@pytest.mark.parametrize(
    ("response", "options"),
    [("y", {"weights": "w"}), ("y", {"statistic": "adjusted_r2"}), ("top", {"family": "binomial"})],
)
def test_coefficients_sum_to_each_submodel_gain(survey, response, options):
    result = rp.commonality(f"{response} ~ x0 + x1 + plan + x2", survey, always="x2", **options)
    baseline = rp.calc_relimp(f"{response} ~ x2", survey, **options).r2
    for size in (1, 2, 3):
        for subset in combinations(TERMS, size):
            formula = f"{response} ~ x2 + {' + '.join(subset)}"
            overlaps = [
                bool(set(key.split(", ")) & set(subset)) for key in result.coefficients.index
            ]
            expected = rp.calc_relimp(formula, survey, **options).r2 - baseline
            assert_close(result.coefficients[overlaps].sum(), expected, 1e-8)


def test_unique_and_common_match_last_and_first(survey):
    formula, groups = "y ~ x0 + x1 + x2 + plan", {"pair": ["x0", "x2"]}
    result = rp.commonality(formula, survey, groups=groups)
    expected = rp.calc_relimp(formula, survey, groups=groups, type=["first", "last"])
    assert result.coefficients.index[:4].tolist() == ["pair", "x1", "pair, x1", "plan"]
    assert_close(result.unique, expected.last)
    assert_close(result.common, expected.first - expected.last)


@pytest.mark.parametrize("bty", ["perc", "bca"])
def test_unique_bounds_match_bootstrap_of_last(swiss, bty):
    result = rp.commonality(swiss, b=100, seed=2, bty=bty)
    expected = rp.booteval_relimp(rp.boot_relimp(swiss, type="last", b=100, seed=2), bty=bty)
    assert_close(result.terms["unique_lower"], expected.last_lower.iloc[0])
    assert_close(
        result.to_frame().loc["Education", "upper"], expected.last_upper.iloc[0]["Education"]
    )
    assert len(result.plot().patches) > 10


def test_interaction_raises(survey):
    with pytest.raises(rp.RelimpError, match=r"I\(a \* b\)"):
        rp.commonality("y ~ x0 * x1", survey)
