"""Any table, formula and options give either valid numbers or a RelimpError."""

import gzip
from collections import Counter
from collections.abc import Mapping

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import relimp_port as rp
from relimp_port.parity.tolerances import ILL_CONDITIONED
from relimp_port.testing import assert_close
from tests.datasets import FIXTURES
from tests.properties.arbitrary_cases import COLUMN_NAMES, draw_cases

pytestmark = pytest.mark.filterwarnings("ignore::relimp_port.errors.RelimpWarning")

MIN_SUCCESS_FRACTION = 0.1
SAMPLING = {"tol": 0.05, "seed": 1}
RESAMPLING = {"b": 15, "seed": 1}
BOUND_COLUMNS = ["estimate", "lower", "upper"]
FILE_SIGNATURES = [
    b"",
    b"a,b\n",
    b"RDX3\nX\n",
    b"X\n",
    b"\x1f\x8b",
    b"PAR1",
    b"PK\x03\x04",
    b"$FL2",
]


def select_options(case, *names):
    return {name: value for name, value in case.options.items() if name in names}


def call_calc_relimp(case, data, method="auto"):
    metrics = ["lmg", case.metric]
    return rp.calc_relimp(
        case.formula, data, type=metrics, method=method, **SAMPLING, **case.options
    )


def call_bootstrap(case, fixed):
    run = rp.boot_relimp(
        case.formula, case.table, type=case.metric, fixed=fixed, **RESAMPLING, **case.options
    )
    return rp.booteval_relimp(run, bty="perc" if "design" in case.options else "bca")


def call_shrinkage(case):
    options = {name: case.options[name] for name in case.options.keys() - {"always", "groups"}}
    return rp.shrinkage(case.formula, case.table, k=case.fold_count, seed=1, **options)


CALLS = {
    "calc_relimp": lambda case: call_calc_relimp(case, case.table),
    "sampled": lambda case: call_calc_relimp(case, case.table, "sample"),
    "chunked": lambda case: call_calc_relimp(case, [case.table.iloc[:9], case.table.iloc[9:]]),
    "relweights": lambda case: rp.relweights(case.formula, case.table, **case.options),
    "dominance": lambda case: rp.dominance(case.formula, case.table, **case.options),
    "commonality": lambda case: rp.commonality(case.formula, case.table, **case.options),
    "shrinkage": call_shrinkage,
    "lm": lambda case: rp.lm(case.formula, case.table, **select_options(case, "weights")),
    "rel_weight": lambda case: rp.rel_weight(
        "a", "y", COLUMN_NAMES[1:], case.table, **select_options(case, "weights", "missing")
    ),
    "boot_relimp": lambda case: call_bootstrap(case, fixed=False),
    "fixed": lambda case: call_bootstrap(case, fixed=True),
    "boot_dominance": lambda case: rp.boot_dominance(
        case.formula, case.table, **RESAMPLING, **case.options
    ),
    "noise_test": lambda case: rp.noise_test(
        case.formula, case.table, **RESAMPLING, **case.options
    ),
    "permutation_test": lambda case: rp.permutation_test(
        case.formula, case.table, type=case.metric, **RESAMPLING, **case.options
    ),
    "mianalyze_relimp": lambda case: rp.mianalyze_relimp(
        [case.table, case.table.iloc[::-1]], case.formula, **RESAMPLING, **case.options
    ),
    "report": lambda case: rp.report(case.formula, case.table, k=3, **RESAMPLING, **case.options),
    "from_covariance": lambda case: rp.calc_relimp(
        rp.from_covariance(compute_covariance(case.table), len(case.table)),
        type=["lmg", case.metric],
    ),
}


def compute_covariance(table):
    columns = table[COLUMN_NAMES].select_dtypes("float64").to_numpy()
    with np.errstate(all="ignore"):
        return columns.T @ columns


def assert_finite(values, minimum=-np.inf, maximum=np.inf):
    values = np.asarray(values, dtype=float)
    assert np.isfinite(values).all()
    assert ((minimum <= values) & (values <= maximum)).all()


def assert_valid_result(result, case):
    # Adjusted and marginal R² can fall when a term enters, so their shares can be negative.
    minimum = 0 if case.has_monotone_statistic else -np.inf
    match result:
        case Mapping():
            for part in result.values():
                assert_valid_result(part, case)
        case rp.Importance():
            assert_close(result.lmg.sum(), result.r2_decomp, ILL_CONDITIONED)
            assert_finite(result.lmg, minimum)
            assert_finite(getattr(result, case.metric))
            assert_finite(result.r2, maximum=1)
        case rp.RelativeWeights():
            assert_finite(result.weights, 0)
        case rp.Dominance():
            assert_finite(result.general, minimum)
        case rp.Commonality():
            assert_close(result.coefficients.sum(), result.r2_decomp, ILL_CONDITIONED)
        case rp.Shrinkage():
            assert_finite(result.r2_cv)
            assert_finite(result.predictive_r2, maximum=1)
        case rp.Fit():
            assert_finite(result.r2, 0)
        case rp.Intervals() | rp.PooledIntervals() | rp.NoiseTest():
            assert_finite(result.to_frame()[BOUND_COLUMNS])
        case rp.Reproducibility():
            assert_finite(result.to_frame()["reproducibility"], 0, 1)
        case rp.PermutationTest():
            assert_finite(result.to_frame()[["p_value", "p_adjusted"]], 1 / (result.b + 1), 1)
        case rp.Report():
            assert_finite(result.to_frame()["lmg"], minimum)
        case _:
            assert_finite(result, 0)


@pytest.mark.parametrize("name", CALLS)
def test_call_returns_valid_numbers_or_raises_relimp_error(name):
    outcome_counts = Counter()

    @settings(max_examples=settings().max_examples * (1 if name == "report" else 3))
    @given(draw_cases())
    def check_case(case):
        original_table = case.table.copy(deep=True)
        try:
            result = CALLS[name](case)
        except rp.RelimpError as error:
            assert str(error).endswith(".")
            outcome_counts["error"] += 1
        else:
            assert_valid_result(result, case)
            assert str(result)
            outcome_counts["success"] += 1
        assert case.table.equals(original_table)

    check_case()
    assert outcome_counts["success"] >= MIN_SUCCESS_FRACTION * outcome_counts.total()
    assert outcome_counts["error"] > 0


@pytest.mark.parametrize("suffix", [".csv", ".rds", ".rda", ".parquet", ".xlsx", ".sav", ".dta"])
def test_arbitrary_bytes_load_as_table_or_raise_relimp_error(tmp_path, suffix):
    path = tmp_path / f"data{suffix}"

    @given(st.sampled_from(FILE_SIGNATURES), st.binary(max_size=200))
    def check_content(signature, content):
        path.write_bytes(signature + content)
        with pytest.raises(rp.RelimpError):
            rp.load_model(path)
        try:
            table = rp.load_data(path)
        except rp.RelimpError as error:
            assert str(error).endswith(".")
        else:
            assert table.ndim == 2

    check_content()


def test_load_model_on_corrupted_file_returns_fit_or_raises_relimp_error(tmp_path):
    path, outcome_counts = tmp_path / "fits.rda", Counter()
    original = gzip.decompress((FIXTURES / "fits.rda").read_bytes())
    offsets = st.integers(0, len(original) - 1)

    @given(st.lists(st.tuples(offsets, st.integers(0, 255)), max_size=8), st.none() | offsets)
    def check_corruption(replacements, truncated_length):
        content = bytearray(original)
        for offset, value in replacements:
            content[offset] = value
        path.write_bytes(content[:truncated_length])
        try:
            assert_finite(rp.load_model(path, name="spline").r2, 0, 1)
            outcome_counts["success"] += 1
        except rp.RelimpError as error:
            assert str(error).endswith(".")
            outcome_counts["error"] += 1

    check_corruption()
    assert set(outcome_counts) == {"success", "error"}
