"""Every kind of `seed` determines the result, and the result's `seed` reproduces it."""

import numpy as np
import pandas as pd
import pytest

import r_reference
import relimp_port as rp
from tests.datasets import simulate_table

TABLE = simulate_table(60, 6)
SAMPLING = {"method": "sample", "tol": 0.05}
CALLS = {
    "calc_relimp": lambda seed: rp.calc_relimp(TABLE, seed=seed, **SAMPLING),
    "dominance": lambda seed: rp.dominance(TABLE, seed=seed, **SAMPLING),
    "shrinkage": lambda seed: rp.shrinkage(TABLE, seed=seed),
    "boot_relimp": lambda seed: rp.boot_relimp(TABLE, b=10, seed=seed),
    "sampled boot_relimp": lambda seed: rp.boot_relimp(TABLE, b=4, seed=seed, **SAMPLING),
    "booteval_relimp": lambda seed: rp.booteval_relimp(rp.boot_relimp(TABLE, b=10, seed=seed)),
    "boot_dominance": lambda seed: rp.boot_dominance(TABLE, b=10, seed=seed),
    "mianalyze_relimp": lambda seed: rp.mianalyze_relimp([TABLE, TABLE**3], b=10, seed=seed),
    "noise_test": lambda seed: rp.noise_test(TABLE, b=10, seed=seed),
    "permutation_test": lambda seed: rp.permutation_test(TABLE, b=50, seed=seed),
    "commonality": lambda seed: rp.commonality(TABLE, b=10, seed=seed),
    "report": lambda seed: rp.report("y ~ x0 + x1", TABLE, b=10, seed=seed),
}


def assert_same_table(actual, expected):
    pd.testing.assert_frame_equal(actual.to_frame(), expected.to_frame(), check_exact=True)


@pytest.mark.parametrize("name", CALLS)
def test_seed_accepts_numpy_generator(name):
    generator = np.random.default_rng(1)
    first, second = CALLS[name](generator), CALLS[name](generator)
    assert_same_table(CALLS[name](np.random.default_rng(1)), first)
    assert_same_table(CALLS[name](second.seed), second)
    assert not first.to_frame().equals(second.to_frame())


@pytest.mark.parametrize("name", CALLS)
def test_reported_seed_reproduces_unseeded_call(name):
    result = CALLS[name](None)
    assert isinstance(result.seed, int)
    assert_same_table(CALLS[name](result.seed), result)


@pytest.mark.parametrize("sample_kind", ["Rejection", "Rounding"])
@pytest.mark.parametrize("name", CALLS)
def test_reported_seed_reproduces_each_use_of_stream(name, sample_kind):
    stream = rp.RandomStream(7, sample_kind)
    first, second = CALLS[name](stream), CALLS[name](stream)
    assert not first.to_frame().equals(second.to_frame())
    for result in (first, second):
        assert_same_table(CALLS[name](result.seed), result)


@pytest.mark.parametrize("name", ["booteval_relimp", "mianalyze_relimp"])
def test_intervals_report_integer_seed(name):
    result = CALLS[name](123)
    assert result.seed == 123
    assert "Seed: 123" in str(result)


@pytest.mark.parametrize("function", [rp.shrinkage, rp.boot_relimp, rp.noise_test])
def test_seed_of_any_segment_reproduces_all_segments(function):
    options = {"by": np.arange(60) % 2} | ({} if function is rp.shrinkage else {"b": 10})
    segments = function(TABLE, seed=rp.RandomStream(7, skip=3), **options)
    assert_same_table(function(TABLE, seed=segments[1].seed, **options), segments)


def assert_all_predictors_beat_noise(predictors, errors, seed):
    response = predictors.sum(axis=1) + 1.5 * errors  # Each t statistic is about 9.
    assert rp.noise_test(response, predictors, b=200, seed=seed).significant.all()


@pytest.mark.parametrize("seed", [0, 1, 123])
@pytest.mark.parametrize("create_rng", [np.random.default_rng, np.random.RandomState])
def test_noise_is_independent_of_numpy_data_with_same_seed(create_rng, seed):
    for first_column in ("predictor", "error"):
        columns = create_rng(seed).standard_normal((4, 200)).T
        columns = np.roll(columns, -(first_column == "error"), axis=1)
        assert_all_predictors_beat_noise(columns[:, :3], columns[:, 3], seed)


@pytest.mark.r
@pytest.mark.parametrize("seed", [1, 123])
def test_noise_is_independent_of_r_data_with_same_seed(seed):
    columns = np.reshape(r_reference.evaluate(f"set.seed({seed}); rnorm(800)"), (4, 200)).T
    assert_all_predictors_beat_noise(columns[:, :3], columns[:, 3], seed)
    assert_all_predictors_beat_noise(columns[:, 1:], columns[:, 0], seed)
