"""Column metadata in the design matrix, and factors stored as codes."""

import tracemalloc
from functools import partial
from unittest.mock import Mock

import numpy as np
import pandas as pd
import pytest

import relimp_port as rp
from r_reference import evaluate, to_r
from relimp_port.design import matrix
from relimp_port.model import row_weights
from relimp_port.model.sample import Sample
from relimp_port.testing import assert_close
from tests.datasets import simulate_table


def create_table(row_count, level_count):
    rng = np.random.default_rng(0)
    codes = {"f": level_count, "g": 20, "h": 3}
    factors = {name: pd.Categorical(rng.integers(n, size=row_count)) for name, n in codes.items()}
    return simulate_table(row_count, 2).assign(**factors, w=rng.integers(3, size=row_count))


@pytest.mark.parametrize("weights", [None, "w"])
@pytest.mark.parametrize("terms", ["x0 + f + g + h", "f * h + x0 * ordered(g)"])
def test_coded_factors_match_dense_columns(monkeypatch, terms, weights):
    table = create_table(1500, 18)
    incomplete = table.assign(z=table["x1"].mask(table.index % 50 == 0))

    def compute_results():
        fit = rp.lm(f"y ~ {terms}", table, weights=weights)
        run = rp.boot_relimp(fit, b=10, seed=1)
        intervals = rp.booteval_relimp(run, level=0.5).to_frame()
        return np.r_[
            fit.coef,
            rp.calc_relimp(fit).lmg,
            rp.shrinkage(fit, k=5, seed=1).r2_cv,
            intervals.select_dtypes("number").to_numpy().ravel(),
            rp.booteval_relimp(run, bty="bca", level=0.5).to_frame()["lower"],
            np.ravel(rp.calc_relimp(f"cbind(y, z) ~ {terms}", incomplete, weights=weights).lmg),
            np.ravel(rp.calc_relimp(fit, by=np.arange(len(table)) < 700).lmg),
            rp.permutation_test(fit, always="x0", b=20, seed=1).to_frame()["p_value"]
            if "*" not in terms
            else [],
        ]

    expected = compute_results()
    monkeypatch.setattr(matrix, "_MAX_DENSE_TERM_CELLS", 0)
    monkeypatch.setattr(row_weights, "_MIN_SPARSE_COLUMNS", 0)
    assert_close(compute_results(), expected)


@pytest.mark.parametrize(
    "analyze",
    [
        rp.lm,
        partial(rp.boot_relimp, b=4, seed=1),
        partial(rp.permutation_test, b=4, seed=1),
        partial(rp.calc_relimp, by="h"),
        lambda _, table: rp.calc_relimp("cbind(y, x1) ~ f + x0", table),
    ],
)
def test_large_factor_needs_no_dense_matrix(analyze):
    row_count, level_count = 200_000, 400
    table = create_table(row_count, level_count)
    table.loc[0, "x1"] = np.nan
    tracemalloc.start()
    try:
        analyze("y ~ f + x0", table)
        peak_bytes = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak_bytes < 8 * row_count * level_count / 4


def test_large_factor_r2_is_variance_of_level_means():
    table = create_table(200_000, 400)
    r2 = rp.lm("y ~ f", table).r2
    assert_close(r2, table.groupby("f")["y"].transform("mean").var() / table["y"].var())


@pytest.mark.r
@pytest.mark.parametrize(
    "terms", ["k", "x0 * k", "x0:k", "factor(k)", "k + log(x0 + (k != 'a') * 9 - 4)"]
)
@pytest.mark.filterwarnings("ignore")
def test_stored_contrasts_match_lm(terms):
    table = simulate_table(40, 1).assign(k=pd.Categorical(np.resize(list("abcd"), 40)))
    expected = evaluate(f"""table <- {to_r(table)}
        contrasts(table$k, 2) <- cbind(u = c(-3, -1, 1, 3), v = c(1, 0, 0, 2))
        coef(suppressWarnings(lm(y ~ {terms}, table)))""")
    values = [[-3, 1], [-1, 0], [1, 0], [3, 2]]
    table.attrs["contrasts"] = {"k": {"levels": [*"abcd"], "matrix": values, "names": ["u", "v"]}}
    actual = rp.lm(f"y ~ {terms}", table).coef
    assert list(actual.index) == list(expected)
    assert_close(actual, list(expected.values()))


def test_na_level_is_missing_only_under_factor():
    table = simulate_table(40, 1).assign(k=pd.Categorical(np.resize(["a", "b", "c", "NA"], 40)))
    table.attrs["na_levels"] = {"k": "NA"}
    actual = [rp.lm(f"y ~ {term}", table).nobs for term in ("k", "as.factor(k)", "factor(k)")]
    assert actual == [40, 40, 30]


def test_removed_column_only_drops_its_missing_rows():
    table = simulate_table(40, 1).assign(lists=[None, *[[1]] * 39], k=np.resize([1, 2, 98], 40))
    table.attrs["value_labels"] = {"k": {98: "Refused"}}
    assert_close(rp.lm("y ~ . - lists - k", table).coef, rp.lm("y ~ x0", table[1:]).coef)


def test_memory_error_names_the_dense_design_matrix(monkeypatch):
    monkeypatch.setattr(Sample, "build_block", Mock(side_effect=MemoryError))
    with pytest.raises(MemoryError, match="dense design matrix"):
        rp.calc_relimp("I(y > 0) ~ x0 + h", create_table(100, 3), family="binomial")


@pytest.mark.parametrize("function", [rp.lm, rp.calc_relimp, rp.shrinkage])
def test_dependent_column_warning_names_the_calling_file(function):
    table = simulate_table(50, 2)
    with pytest.warns(rp.RelimpWarning) as records:
        function("y ~ x0 + x1 + I(x0 + x1)", table)
    assert {record.filename for record in records} == {__file__}
