"""The tables that the tests share."""

from pathlib import Path

import numpy as np
import pandas as pd

import relimp_port as rp

ROOT = Path(__file__).parent.parent
FIXTURES = ROOT / "fixtures"


def load_fixture(name):
    """Load the fixture `name`. "cars" is mtcars with factors, and "swiss_w" has weights."""
    if name == "cars":
        return (
            load_fixture("mtcars")
            .astype({"cyl": int, "gear": int})
            .astype({"cyl": "category", "gear": "category"})
        )
    if name == "swiss_w":
        return load_fixture("swiss").assign(w=np.arange(47) % 4 + 0.5)
    return rp.load_data(FIXTURES / f"{name}.rda")


def simulate_table(row_count, predictor_count, seed=0):
    """Return the response y and the predictors x0, x1, ..., which load on one common factor."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(row_count, predictor_count)) + 0.7 * rng.normal(size=(row_count, 1))
    y = x @ rng.normal(size=predictor_count) / np.sqrt(predictor_count) + rng.normal(size=row_count)
    return pd.DataFrame(np.c_[y, x], columns=["y", *(f"x{k}" for k in range(predictor_count))])


def simulate_survey(row_count=600, seed=3):
    """Return a clustered, weighted sample with a factor, a binary response and two segments."""
    rng = np.random.default_rng(seed)
    table = simulate_table(row_count, 3, seed)
    cluster_indices = rng.integers(20, size=row_count)
    table["y"] += rng.normal(size=20)[cluster_indices] / 2
    return table.assign(
        top=(table["y"] > 0.3).astype(int),
        plan=rng.choice(["basic", "plus", "pro"], row_count),
        w=rng.uniform(0.5, 3, row_count),
        cluster=cluster_indices,
        stratum=np.array(list("abcd"))[np.minimum(cluster_indices // 4, 3)],
        market=rng.choice(["north", "south"], row_count),
    )
