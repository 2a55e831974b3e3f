"""`permutation_test` against explicit loops."""

import numpy as np
import pandas as pd
import pytest

import relimp_port as rp
from r_reference import evaluate
from relimp_port.testing import assert_close


@pytest.fixture
def table():
    rng = np.random.default_rng(4)
    table = pd.DataFrame(rng.normal(size=(30, 5)), columns=["y1", "y2", "a", "b", "z"])
    return table.assign(y1=table["y1"] + 2 * table["z"] + table["a"] / 2, w=rng.uniform(1, 3, 30))


def compute_loop_statistics(table, response, permutations, always, weights):
    """Return (permutation, statistic), with the unpermuted data first."""
    design = np.c_[np.ones(len(table)), table[always]]
    roots = np.sqrt(table[weights].to_numpy()) if weights else np.ones(len(table))
    fitted = design @ np.linalg.lstsq(design * roots[:, None], table[response] * roots)[0]
    residuals, statistics = table[response].to_numpy() - fitted, []
    for indices in [np.arange(len(table)), *permutations]:
        permuted = table.assign(y=fitted + residuals[indices])
        result = rp.calc_relimp("y ~ a + b + z", permuted, always=always, weights=weights)
        statistics.append(np.r_[result.lmg, result.r2_decomp] / (1 - result.r2 + result.r2_decomp))
    return np.array(statistics)


@pytest.mark.parametrize(("always", "weights"), [([], None), (["z"], "w")])
def test_p_values_match_explicit_loop(table, always, weights):
    permutations = rp.RandomStream(5).draw_permutations(30, 99)
    statistics = np.stack(
        [compute_loop_statistics(table, y, permutations, always, weights) for y in ("y1", "y2")], 1
    )
    maxima = statistics.max(axis=1, keepdims=True)
    maxima[:, :, :-1] = maxima[:, :, :-1].max(axis=2, keepdims=True)
    formula, options = "cbind(y1, y2) ~ a + b + z", {"always": always, "weights": weights}
    for source in ({"b": 99, "seed": 5}, {"permutations": permutations.T + 1}):
        actual = rp.permutation_test(formula, table, **source, **options).to_frame()
        assert_close(actual["p_value"], (statistics >= statistics[0]).mean(axis=0).ravel())
        exceedances = 1 + (maxima[1:] >= statistics[0]).sum(axis=0)
        assert_close(actual["p_adjusted"], exceedances.ravel() / 100)


@pytest.mark.r
@pytest.mark.parametrize(("size", "count"), [(7, 5), (146, 40), (40_000, 2)])
def test_permutations_match_r_sample(size, count):
    expected = evaluate(f"set.seed(3); c(replicate({count}, sample({size})), sample(9, 3, TRUE))")
    stream = rp.RandomStream(3)
    actual = np.r_[stream.draw_permutations(size, count).ravel(), stream.draw_indices(9, 3)]
    assert (actual + 1).tolist() == expected


def test_each_response_keeps_its_own_rows_and_position(table):
    table.loc[:3, "y1"] = np.nan
    actual = rp.permutation_test("cbind(y1, y2) ~ a + z", table, b=500, seed=1).to_frame()
    single = rp.permutation_test("y2 ~ a + z", table, b=500, seed=1).to_frame()
    assert_close(actual["p_value"][3:], single["p_value"])
    assert_close(actual["estimate"][:2], rp.calc_relimp("y1 ~ a + z", table).lmg)
    assert actual["p_value"][1] == 1 / 501


def test_identity_permutations_count_as_ties(table):
    identity = np.tile(np.arange(30), (4, 1))
    result = rp.permutation_test("y1 ~ a + z", table, permutations=identity)
    assert (result.to_frame()[["p_value", "p_adjusted"]] == 1).all(axis=None)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"permutations": np.zeros((3, 29))}, "30 in each row"),
        ({"permutations": np.full((3, 30), 0.5)}, "got 0.5"),
        ({"design": rp.SurveyDesign(ids="w")}, "not exchangeable"),
        ({"type": ["lmg", "last"]}, "one metric"),
    ],
)
def test_invalid_options_raise(table, options, message):
    with pytest.raises(rp.RelimpError, match=message):
        rp.permutation_test("y1 ~ a + z", table, **options)
