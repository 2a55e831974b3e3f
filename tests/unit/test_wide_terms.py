"""Sampled LMG of a linear model with wide factors, which uses a control variate."""

import numpy as np
import pandas as pd

import relimp_port as rp
from relimp_port.families import condensed_control


def create_factor_table():
    rng = np.random.default_rng(6)
    numeric = rng.normal(size=(2000, 4)) + rng.normal(size=(2000, 1))
    table = pd.DataFrame(numeric).add_prefix("x").assign(y=numeric.sum(axis=1))
    for index in range(7):
        codes = rng.integers(25, size=2000)
        table[f"f{index}"] = pd.Categorical(codes)
        table["y"] += rng.normal(size=25)[codes] + rng.normal(size=2000)
    return table


def test_control_variate_is_unbiased_and_needs_fewer_orders(monkeypatch):
    table = create_factor_table()
    exact = rp.calc_relimp("y ~ .", table, method="exact")
    results = [rp.calc_relimp("y ~ .", table, method="sample", tol=4e-4, seed=s) for s in range(8)]
    z_scores = np.array([(result.lmg - exact.lmg) / result.lmg_se for result in results])
    assert np.mean(np.abs(z_scores) < 1.96) > 0.85
    monkeypatch.setattr(condensed_control, "_MIN_COLUMNS", 10_000)
    uncontrolled = rp.calc_relimp("y ~ .", table, method="sample", tol=4e-4, seed=0)
    assert 3 * results[0].describe_fit()["orders"] < uncontrolled.describe_fit()["orders"]
