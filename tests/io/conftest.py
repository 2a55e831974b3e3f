import numpy as np
import pandas as pd
import pytest


@pytest.fixture
def table():
    """A table with more rows than the layout sample, so that its last rows are late ones."""
    rng = np.random.default_rng(0)
    a, b = rng.normal(5, 1.5, 160).round(2), rng.integers(1, 6, 160).astype(float)
    return pd.DataFrame({"y": (0.6 * a + 0.5 * b + rng.normal(size=160)).round(2), "a": a, "b": b})
