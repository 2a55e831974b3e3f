"""Read R's recorded result as quantities, under the keys that Python's result has."""

import re
from decimal import Decimal
from itertools import combinations

import numpy as np

from relimp_port.errors import RelimpError
from relimp_port.parity import tolerances
from relimp_port.parity.scripts.calls import PythonCall
from relimp_port.parity.scripts.printed_text import (
    NUMBER_PATTERN,
    R_DEFAULT_DIGITS,
    is_rounded,
    split_printed_lines,
)
from relimp_port.parity.scripts.quantities import Expectation, Quantities, format_key
from relimp_port.parity.scripts.recording import Event, get_scalar
from relimp_port.parity.scripts.weight_results import read_weights_result

# Searched in this order, because the line for the change may mention cross-validation too.
_SHRINKAGE_PATTERNS = {
    "change": re.compile("change|diff|drop|^shrinkage", re.IGNORECASE),
    "r2_cv": re.compile("cross|cv|fold|valid", re.IGNORECASE),
    "r2": re.compile(r"orig|r[-_. ^]?(2|²|sq)", re.IGNORECASE),
}


def _convert_numbers(values: list[float | None]) -> list[float]:
    return [np.nan if value is None else float(value) for value in values]


def _list_pairs(call: PythonCall) -> list[tuple[str, int]]:
    """Return Python's label for each of R's pairs, with -1 where Python reverses the pair."""
    groups = (call.run or call).options.get("groups", {})
    positions = {label: index for index, label in enumerate(call.model.labels.values())}
    positions |= {name: min(map(positions.__getitem__, group)) for name, group in groups.items()}
    return [
        (f"{first}-{second}", 1)
        if positions[first] < positions[second]
        else (f"{second}-{first}", -1)
        for first, second in combinations(call.labels, 2)
    ]


def _read_bounds(call: PythonCall, attribute: str, numbers: list[float]) -> Quantities:
    stem, _, side = attribute.rpartition("_")
    opposite_side = "lower" if side == "upper" else "upper"
    columns = _list_pairs(call) if stem.endswith("_diff") else [(name, 1) for name in call.labels]
    keys = [
        (format_key(f"{stem}_{side if sign > 0 else opposite_side}", level, label), sign)
        for level in np.atleast_1d(call.options.get("level", 0.95)).tolist()
        for label, sign in columns
    ]
    return {key: sign * number for (key, sign), number in zip(keys, numbers, strict=True)}


def _read_average_coefficients(call: PythonCall, numbers: list[float]) -> Expectation:
    """Coefficients have the data's units, so their margins scale with the standard deviations."""
    model = call.model
    deviations = {
        name: np.sqrt(column.values[index]) if model.is_covariance else column.standard_deviation
        for index, (name, column) in enumerate(model.used_columns.items())
    }
    margins = {
        format_key("ave_coeffs", label, size): float(
            tolerances.INTERVALS * deviations[model.response] / deviations[label]
        )
        for label in call.labels
        for size in range(1, len(call.labels) + 1)
    }
    return Expectation(dict(zip(margins, numbers, strict=True)), tolerances.DEFAULT, margins)


def _read_relaimpo_result(call: PythonCall, slots: Event) -> Expectation:
    values: Quantities = {}
    margins: Quantities = {}
    is_calc = call.function == "calc_relimp"
    for slot, recorded in slots.items():
        attribute, numbers = slot.lower().replace(".", "_"), _convert_numbers(recorded)
        if attribute == "ave_coeffs":
            model = call.model
            if is_calc and not (
                model.has_factors or model.has_interactions or "groups" in call.options
            ):
                coefficients = _read_average_coefficients(call, numbers)
                values, margins = values | coefficients.values, coefficients.margins
        elif attribute.endswith(("_lower", "_upper")):
            values |= _read_bounds(call, attribute, numbers)
        elif attribute.startswith("r2") or (attribute == "var_y" and is_calc):
            values[attribute] = numbers[0]
        elif attribute != "var_y":
            keys = (format_key(attribute, label) for label in call.labels)
            values |= zip(keys, numbers, strict=True)
    return Expectation(values, tolerances.DEFAULT if is_calc else tolerances.INTERVALS, margins)


def _classify_shrinkage_label(text: str) -> str | None:
    return next((key for key, pattern in _SHRINKAGE_PATTERNS.items() if pattern.search(text)), None)


def _list_positional_keys(call: PythonCall, count: int) -> list[str]:
    """Return the keys of `count` unnamed numbers, or none if that count does not fit."""
    if call.function == "shrinkage":
        return {1: ["r2_cv"], 2: ["r2", "r2_cv"], 3: ["r2", "r2_cv", "change"]}.get(count, [])
    return [format_key("gain", len(call.labels) - index) for index in range(count)]


def _read_returned_values(call: PythonCall, result: Event) -> Quantities:
    numbers, names = _convert_numbers(result["numbers"]), result["names"] or []
    keys: list[str | None] = [*_list_positional_keys(call, len(numbers))]
    if call.function == "shrinkage" and names:
        keys = [_classify_shrinkage_label(name or "") for name in names]
    return {key: number for key, number in zip(keys, numbers, strict=False) if key}


def _find_printed_numbers(call: PythonCall, text: str) -> dict[str, str]:
    """Return the printed digits of each quantity in `text`."""
    lines = split_printed_lines(text)
    tokens: dict[str, str] = {}
    if call.function == "shrinkage":
        for line in lines:
            start = 0
            for match in NUMBER_PATTERN.finditer(line):
                key = _classify_shrinkage_label(line[start : match.start()].strip())
                if key and not (match[0].isdigit() and int(match[0]) > 1):  # Not a fold count.
                    tokens[key], start = match[0], match.end()
        return tokens
    numeric_lines = [line for line in lines if not NUMBER_PATTERN.sub("", line).strip()]
    numbers = NUMBER_PATTERN.findall("\n".join(numeric_lines)) or NUMBER_PATTERN.findall(
        "\n".join(lines)
    )
    return dict(zip(_list_positional_keys(call, len(numbers)), numbers, strict=False))


def _compute_printed_margin(token: str) -> float:
    """Return half a unit in the last digit shown. R prints an R² of 1.0000000 as 1."""
    exponent = int(Decimal(token).as_tuple().exponent)
    return 0.5 * 10.0 ** (exponent or -R_DEFAULT_DIGITS) + tolerances.DEFAULT


def _read_user_result(call: PythonCall, event: Event) -> Expectation:
    values = _read_returned_values(call, event["result"]) if event["result"] else {}
    tokens = {}
    if not values or call.function == "shrinkage":
        tokens = _find_printed_numbers(call, get_scalar(event, "printed", ""))
    if tokens and not (event["result"] or {}).get("names"):
        values = {}  # Unnamed numbers are more ambiguous than labelled text.
    margins = {
        key: _compute_printed_margin(token) for key, token in tokens.items() if key not in values
    }
    values |= {key: float(tokens[key]) for key in margins}
    if is_rounded(values.values()):
        rounded = {
            key: _compute_printed_margin(f"{value:.15g}")
            for key, value in values.items()
            if np.isfinite(value)
        }
        margins = rounded | margins
    returned_count = get_scalar(event["result"] or {}, "count", 0)
    unchecked_parts = ("returned numbers",) * (returned_count > len(values))
    # A model size that R's result omits must not pass unnoticed.
    if values and call.function == "rel_weight":
        values = dict.fromkeys(_list_positional_keys(call, len(call.labels)), np.nan) | values
    return Expectation(values, tolerances.DEFAULT, margins, unchecked_parts)


def read_r_result(call: PythonCall, event: Event) -> Expectation:
    if call.function.endswith("_relimp"):
        return _read_relaimpo_result(call, event["result"]["values"])
    read_result = read_weights_result if call.function == "relweights" else _read_user_result
    if not (expected := read_result(call, event)).values:
        raise RelimpError(
            f"The script's {call.function} neither returned nor printed numbers in a known layout."
        )
    return expected
