"""Flatten Python's results to numbers by key, and compare them with the expected ones.

A key is an attribute of the result with any labels in brackets: `r2`, `lmg[wt]` or
`lmg_lower[0.9, wt]`.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from relimp_port.parity.checks import compute_differences

type Quantities = dict[str, float]

# Distinguishes what a function printed from what it returned.
PRINTED_PREFIX = "printed_"


def format_key(attribute: str, *labels: object) -> str:
    return f"{attribute}[{', '.join(map(str, labels))}]" if labels else attribute


def get_attribute_name(key: str) -> str:
    return key.partition("[")[0]


def _read_attribute(result: Any, attribute: str) -> Any:
    if isinstance(result, pd.Series):  # From `rel_weight`, largest model size first.
        return result.set_axis(range(len(result), 0, -1))
    attribute = attribute.removeprefix(PRINTED_PREFIX)
    if attribute == "proportions":
        return result.weights / 100
    if not hasattr(result, "replicates"):
        return getattr(result, attribute)
    metric, _, statistic = attribute.partition("_replicate_")
    if statistic:
        return result.replicates[metric].agg({"sd": "std"}.get(statistic, statistic))
    return getattr(result.estimate, attribute)


def extract_quantities(result: Any, keys: Iterable[str]) -> Quantities:
    """Return every number of the attributes of `result` that `keys` name."""
    quantities: Quantities = {}
    for attribute in dict.fromkeys(map(get_attribute_name, keys)):
        value = _read_attribute(result, attribute)
        if isinstance(value, pd.DataFrame):
            rows, columns = value.index.tolist(), value.columns.tolist()
            names = [format_key(attribute, row, column) for row in rows for column in columns]
        elif isinstance(value, pd.Series):
            names = [format_key(attribute, label) for label in value.index.tolist()]
        else:
            names = [attribute]
        quantities |= zip(names, np.asarray(value, dtype=float).ravel().tolist(), strict=True)
    return quantities


@dataclass(frozen=True)
class Expectation:
    """Expected `values`. A quantity agrees within `tolerance`, or within its absolute margin.

    `unchecked_parts` describes the parts of R's result that `values` omits.
    """

    values: Quantities
    tolerance: float
    margins: Quantities = field(default_factory=dict)
    unchecked_parts: tuple[str, ...] = ()

    def measure_differences(self, actual: Mapping[str, float]) -> Quantities:
        """Return each difference as `tolerance` measures it. A missing quantity is NaN."""
        actual_values = [actual.get(key, np.nan) for key in self.values]
        differences = compute_differences(actual_values, list(self.values.values()))
        return dict(zip(self.values, differences.tolist(), strict=True))

    def find_mismatches(self, actual: Mapping[str, float]) -> list[str]:
        return [
            key
            for key, difference in self.measure_differences(actual).items()
            if difference > self.tolerance
            and not abs(actual.get(key, np.nan) - self.values[key]) <= self.margins.get(key, 0)
        ]
