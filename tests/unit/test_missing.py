"""`missing=` on the public functions, and the warning about listwise deletion."""

import warnings

import numpy as np
import pandas as pd
import pytest

import relimp_port as rp
from r_reference import evaluate, to_r
from relimp_port.cli.main import run
from relimp_port.kernels import em_covariance
from relimp_port.testing import assert_close

FORMULA = "y ~ a + b + c"

each_method = pytest.mark.parametrize("missing", ["pairwise", "em"])


@pytest.fixture
def table():
    rng = np.random.default_rng(3)
    values = rng.normal(size=(240, 4)) + rng.normal(size=(240, 1)) * [1, 1, 0.6, 0.3] + 5
    values[rng.random(values.shape) < [0.05, 0.2, 0.1, 0]] = np.nan
    levels = np.where(rng.random(240) < 0.1, None, rng.choice(list("pqr"), 240))
    return pd.DataFrame(values, columns=list("yabc")).assign(
        w=rng.integers(0, 4, 240), segment=np.arange(240) % 2, f=levels
    )


def decompose_r_matrix(code, names):
    matrix = np.reshape(evaluate(f"as.vector({code})"), (len(names), -1))
    return rp.calc_relimp(rp.from_covariance(pd.DataFrame(matrix, names, names)))


def format_r_table(table):
    values = to_r(table.fillna(-999.0).to_numpy().ravel(order="F").tolist())
    return f"local({{m <- matrix({values}, {len(table)}); m[m == -999] <- NA; data.frame(m)}})"


def compute_pairwise_reference(table):
    return rp.calc_relimp(rp.from_covariance(table[list("yabc")].dropna(subset="y").corr()))


@pytest.mark.r
def test_airquality_matches_r_and_lavaan():
    names = ["Ozone", "Solar.R", "Wind", "Temp"]
    values = np.reshape(
        evaluate("unname(unlist(replace(airquality, is.na(airquality), -1)))"), (6, -1)
    )
    air = pd.DataFrame(values[:4].T, columns=names).replace(-1, np.nan)
    expected = decompose_r_matrix(
        "cor(subset(airquality, !is.na(Ozone))[1:4], use = 'pairwise')", names
    )
    actual = rp.calc_relimp(air, missing="pairwise")
    assert_close(actual.lmg, expected.lmg)
    assert (actual.nobs, actual.dropped) == (116, 37)
    expected = decompose_r_matrix("lavaan::lavCor(airquality[1:4], missing = 'fiml')", names)
    actual = rp.calc_relimp(air, missing="em")
    # lavaan stops when a step is below 1e-5.
    np.testing.assert_allclose(actual.lmg, expected.lmg, atol=1e-5)
    assert (actual.nobs, actual.dropped) == (153, 0)


@pytest.mark.r
def test_em_with_a_factor_and_an_interaction_matches_lavaan(table):
    dummies = {level: (table["f"] == level).where(table["f"].notna()) for level in "qr"}
    columns = table[list("yab")].assign(**dummies, ab=table["a"] * table["b"]).astype(float)
    code = f"lavaan::lavCor({format_r_table(columns)}, missing = 'fiml')"
    expected = decompose_r_matrix(code, columns.columns).r2
    assert rp.calc_relimp("y ~ a * b + f", table, missing="em").r2 == pytest.approx(
        expected, abs=1e-5
    )


def test_em_does_not_depend_on_baseline_level_or_centring(table):
    recoded = table.assign(f=pd.Categorical(table["f"], list("rpq")), a=table["a"] - 7)
    expected, actual = (rp.calc_relimp("y ~ a * b + f", t, missing="em") for t in (table, recoded))
    np.testing.assert_allclose(actual.lmg, expected.lmg, atol=1e-8)


@each_method
def test_complete_data_gives_the_listwise_result(table, missing):
    complete = table.dropna()
    expected = rp.calc_relimp("y ~ a * b + f", complete).lmg
    assert rp.calc_relimp("y ~ a * b + f", complete, missing=missing).lmg.equals(expected)


@each_method
def test_weights_equal_repeated_rows_at_any_scale(table, missing):
    table.loc[:4, "w"] = np.nan
    repeated = table.loc[table.index.repeat(table["w"].fillna(0))]
    scaled = table.assign(a=table["a"] * 1e100, c=table["c"].where(table["w"] > 0, 1e30))
    actual = rp.calc_relimp(FORMULA, scaled, weights="w", missing=missing)
    assert_close(actual.lmg, rp.calc_relimp(FORMULA, repeated, missing=missing).lmg)
    assert f"Missing values: {missing}" in str(actual)


@each_method
def test_segments_equal_separate_calls(table, missing):
    segments = rp.calc_relimp(FORMULA, table, by="segment", weights="w", missing=missing)
    for key, rows in table.groupby("segment"):
        expected = rp.calc_relimp(FORMULA, rows, weights="w", missing=missing)
        assert_close(segments[key].lmg, expected.lmg)
        assert segments[key].nobs == expected.nobs


@each_method
def test_bootstrap_repeats_the_estimate_on_each_resample(table, missing):
    table, options = table.dropna(subset="y"), {"weights": "w", "missing": missing}
    replicates = rp.boot_relimp(FORMULA, table, b=20, seed=5, **options).replicate_arrays["lmg"]
    resamples = rp.RandomStream(5).draw_indices(len(table), 20 * len(table)).reshape(-1, 20).T
    expected = [rp.calc_relimp(FORMULA, table.iloc[rows], **options).lmg for rows in resamples]
    np.testing.assert_allclose(replicates, expected, atol=1e-9)


def test_replicates_without_an_estimate_are_counted_and_excluded(table):
    table.loc[table["a"].dropna().index[9:], "a"] = np.nan
    with pytest.warns(rp.RelimpWarning, match="of 40 resamples"):
        run = rp.boot_relimp(FORMULA, table, b=40, seed=1, missing="pairwise")
    assert 0 < run.degenerate == np.isnan(run.replicate_arrays["lmg"][:, 0]).sum() < 40


@each_method
@pytest.mark.parametrize("k", [5, "loo"])
def test_cross_validation_matches_listwise_if_missing_row_has_negligible_weight(table, missing, k):
    complete = table.dropna().reset_index(drop=True)
    complete["w"] = np.r_[1e-12, complete["w"][1:] + 1]
    incomplete = complete.assign(a=complete["a"].mask(complete.index == 0))
    options = {"k": k, "seed": 1, "weights": "w"}
    actual = rp.shrinkage(FORMULA, incomplete, missing=missing, **options)
    assert_close(actual.to_frame(), rp.shrinkage(FORMULA, complete, **options).to_frame())


@each_method
@pytest.mark.parametrize("pattern", ["random", "rotation"])
def test_cross_validation_without_complete_rows_has_expected_shrinkage(missing, pattern):
    rng = np.random.default_rng(0)
    values = 0.6 * rng.normal(size=(1500, 1)) + 0.8 * rng.normal(size=(1500, 12))
    response = values[:, :3] @ [0.4, 0.3, 0.2] + rng.normal(size=1500)
    is_missing = np.arange(1500)[:, None] % 4 == np.arange(12) % 4
    if pattern == "random":
        is_missing = rng.random(values.shape) < 0.28
    table = pd.DataFrame(np.where(is_missing, np.nan, values)).add_prefix("x").assign(y=response)
    result = rp.shrinkage("y ~ .", table, missing=missing, seed=1)
    # Complete data lose about 2 p (1 - R²) / n = 0.011, and missing values add to that.
    assert 0.005 < result.change < 0.04
    assert 0.005 < result.r2 - result.predictive_r2 < 0.04


@each_method
def test_every_analysis_uses_the_same_estimate(table, missing):
    options, resampling = {"missing": missing}, {"b": 30, "seed": 1, "missing": missing}
    expected = rp.calc_relimp(FORMULA, table, type=["lmg", "genizi"], **options)
    assert_close(
        rp.dominance(FORMULA, table, **options).general.to_numpy(), expected.lmg.to_numpy()
    )
    assert_close(rp.relweights(FORMULA, table, **options).r2, expected.r2)
    assert_close(rp.shrinkage(FORMULA, table, k="loo", **options).r2, expected.r2)
    intervals = rp.booteval_relimp(rp.boot_relimp(FORMULA, table, **resampling), bty="bca")
    assert_close(intervals.lmg, expected.lmg)
    assert intervals.to_frame()[["lower", "upper"]].notna().all(axis=None)
    design = rp.SurveyDesign(ids=np.arange(240) // 4)
    assert rp.boot_relimp(FORMULA, table, design=design, **resampling).degenerate == 0
    assert rp.boot_dominance(FORMULA, table, **resampling).nobs == expected.nobs
    assert rp.noise_test(FORMULA, table, **resampling).significant["a"]
    assert rp.report(FORMULA, table, **resampling).nobs == expected.nobs


def test_command_passes_the_option(table, tmp_path, capsys):
    table.to_csv(path := tmp_path / "survey.csv", index=False)
    assert run(["calc", str(path), FORMULA, "--missing", "pairwise", "--format", "csv"]) == 0
    assert f"{compute_pairwise_reference(table).lmg['a']:.12f}"[:-3] in capsys.readouterr().out


def test_indefinite_pairwise_matrix_is_refused_with_a_pointer_to_em():
    x, absent = np.random.default_rng(1).normal(size=20), np.full(20, np.nan)
    columns = {"a": [x, x, absent], "b": [x, absent, x], "c": [absent, x, -x], "y": [x**2] * 3}
    table = pd.DataFrame({name: np.concatenate(parts) for name, parts in columns.items()})
    with pytest.raises(rp.RelimpError, match=r'not positive definite.*missing="em"'):
        rp.calc_relimp(FORMULA, table, missing="pairwise")


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("y ~ a + f", {"missing": "pairwise"}, "term 'f'.*baseline level"),
        ("y ~ a * b", {"missing": "pairwise"}, "term 'a:b'"),
        ("y ~ a + b + I(a + b)", {}, "singular|dependent"),
        ("y ~ a + I(0 * b)", {}, "constant"),
        ("y ~ a + empty", {}, "no values in 'empty'"),
        ("y ~ a + complement", {}, "0 row.*'a' and 'complement'"),
        ("I(y > 5) ~ a", {"family": "binomial"}, "mianalyze_relimp"),
        ("y ~ a", {"statistic": "adjusted_r2"}, "`statistic` must be 'r2'"),
        ("y ~ a", {"fixed": True}, "`missing` must be 'listwise'"),
    ],
)
def test_unsupported_input_is_refused_with_the_reason(table, formula, options, message):
    table = table.assign(empty=np.nan, complement=table["c"].where(table["a"].isna()))
    with pytest.raises(rp.RelimpError, match=message):
        rp.boot_relimp(formula, table, b=10, **{"missing": "em"} | options)


def test_fit_that_dropped_its_incomplete_rows_is_refused(table):
    import statsmodels.formula.api as smf

    with pytest.raises(rp.RelimpError, match="Pass a formula and `data`"):
        rp.calc_relimp(smf.ols(FORMULA, table).fit(), missing="em")


def test_non_convergence_is_an_error(table, monkeypatch):
    monkeypatch.setattr(em_covariance, "MAX_ITERATIONS", 2)
    with pytest.raises(rp.RelimpError, match="did not converge"):
        rp.calc_relimp(FORMULA, table, missing="em")


@pytest.mark.parametrize(
    "analyze",
    [
        lambda table: rp.calc_relimp(FORMULA, table),
        lambda table: rp.calc_relimp(FORMULA, table, by="segment"),
        lambda table: rp.calc_relimp(FORMULA, [table[:100], table[100:]]),
        lambda table: rp.report(FORMULA, table, by="segment", b=20, seed=1),
    ],
    ids=["single", "segments", "chunks", "report"],
)
def test_listwise_deletion_warns_once_and_names_the_columns(table, analyze):
    with pytest.warns(rp.RelimpWarning) as caught:
        analyze(table)
    assert len(caught) == 1
    assert caught[0].filename == __file__
    message = str(caught[0].message)
    assert f"dropped {table[list('yab')].isna().any(axis=1).mean():.1%} of the rows" in message
    assert f"in 'a' ({table['a'].isna().mean():.1%}), 'b' " in message
    assert "'c'" not in message
    assert 'missing="em"' in message


@pytest.mark.parametrize(("dropped", "warning_count"), [(20, 0), (21, 1)])
def test_warning_starts_above_a_fifth_of_the_rows(table, dropped, warning_count):
    table = table.dropna().head(100).reset_index()
    table.loc[: dropped - 1, "a"] = np.nan
    with warnings.catch_warnings(record=True, action="always") as caught:
        rp.calc_relimp(FORMULA, table)
    assert len(caught) == warning_count
