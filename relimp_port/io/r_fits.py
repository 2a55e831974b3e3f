"""Read an R `lm` or `glm` object: its response, design matrix, terms, weights and offset."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from relimp_port.arrays import FloatArray
from relimp_port.errors import RelimpError, build_unknown_name_error, format_names
from relimp_port.io import r_frames
from relimp_port.io.r_serialization import RValue, parse_r_file

_SUPPORTED_CLASSES = (["lm"], ["aov", "lm"], ["glm", "lm"])
# The value of `family` for each of R's families and links.
_FAMILY_NAMES = frozendict(
    {"gaussian(identity)": "gaussian", "binomial(logit)": "binomial", "poisson(log)": "poisson"}
)
# In the `factors` attribute of R's terms; 2 means an indicator for every level.
_CODED_BY_CONTRASTS = 1
_LINEAR_PREDICTOR_TOLERANCE = 1e-6

type _Components = Mapping[str, RValue]


class FittedTerm(NamedTuple):
    """`variables` has indices into the model frame."""

    label: str
    column_names: list[str]
    variables: frozenset[int]


def is_fit(value: RValue) -> bool:
    """Return whether `value` is a fitted model of any class."""
    names = value.get_string_attribute("names")
    return not r_frames.is_data_frame(value) and (
        "lm" in value.classes or bool(value.classes and {"call", "terms"} & set(names))
    )


def _get_components(value: RValue) -> _Components:
    return {name: item for name, item in value.iterate_items() if item.type_name != "NILVALUE"}


def _get_matrix(value: RValue, row_count: int) -> FloatArray:
    return np.asarray(value.get_numbers()).reshape(-1, row_count).T


def _read_family_name(components: _Components) -> str:
    if "family" not in components:
        return "gaussian"
    family = _get_components(components["family"])
    description = f"{family['family'].decode_strings()[0]}({family['link'].decode_strings()[0]})"
    if description not in _FAMILY_NAMES:
        raise RelimpError(
            f"The glm must have one of the families {format_names(_FAMILY_NAMES)}; got "
            f"{description!r}. For another, pass its data with a callable `statistic`."
        )
    return _FAMILY_NAMES[description]


def _validate_fit(value: RValue) -> _Components:
    if value.classes not in _SUPPORTED_CLASSES:
        raise RelimpError(
            f"The R fit must be of class lm or glm; got {format_names(value.classes)}. Pass its "
            "formula and its data instead."
        )
    components = _get_components(value)
    if "model" not in components:
        raise RelimpError(
            "The R fit has no rows, as after `model = FALSE`. Fit it again with `model = TRUE`."
        )
    if not components["terms"].attributes["intercept"].get_numbers()[0]:
        raise RelimpError(
            "The R fit has no intercept, so its R² is not a proportion of the variance. Fit it "
            "again with one."
        )
    if not components["terms"].get_string_attribute("term.labels"):
        raise RelimpError("The R fit has no predictors. Fit it again with at least one.")
    return components


class _DesignBuilder:
    """Repeats `model.matrix` on the model frame, which has every variable already evaluated."""

    def __init__(self, components: _Components) -> None:
        frame = components["model"]
        self.row_count = len(r_frames.get_row_index(frame))
        self.variables = list(frame.iterate_items())
        self._levels, self._contrasts = (
            _get_components(components[key]) if key in components else {}
            for key in ("xlevels", "contrasts")
        )

    def _code_variable(self, index: int, uses_contrasts: bool) -> FloatArray:
        name, value = self.variables[index]
        if name not in self._contrasts:
            return _get_matrix(value, self.row_count)
        if value.type_name == "LGL":
            level_count, codes = 2, value.get_numbers()
        elif value.type_name == "STR":
            levels = pd.Index(self._levels[name].decode_strings())
            level_count, codes = len(levels), levels.get_indexer(pd.Index(value.decode_strings()))
        else:
            level_count, codes = len(value.get_string_attribute("levels")), value.get_numbers() - 1
        matrix = np.eye(level_count)
        if uses_contrasts:
            numbers = [str(number) for number in range(level_count)]
            if (contrasts := r_frames.convert_contrasts(self._contrasts[name], numbers)) is None:
                raise RelimpError(
                    f"The R fit codes {name!r} by a contrast function that is not in base R. Fit "
                    "it again with that function's matrix as the contrasts."
                )
            matrix = np.array(contrasts["matrix"])
        return np.asarray(matrix[codes.astype(np.intp)])

    def build_term_columns(self, coding: FloatArray) -> FloatArray:
        """Return the columns for one column of `factors`; the first variable varies fastest."""
        columns = np.ones((self.row_count, 1))
        for index in np.flatnonzero(coding).tolist():
            block = self._code_variable(index, coding[index] == _CODED_BY_CONTRASTS)
            columns = (block[:, :, None] * columns[:, None]).reshape(self.row_count, -1)
        return columns


@dataclass(frozen=True, eq=False)
class RFit:
    """`design` has no intercept, and `coefficients` has it first. `response` is (row, column)."""

    family_name: str
    response_label: str
    response: FloatArray
    design: FloatArray
    terms: list[FittedTerm]
    coefficients: FloatArray
    weights: FloatArray | None
    offset: FloatArray | None
    frame: pd.DataFrame
    dropped: int

    @classmethod
    def from_value(cls, value: RValue) -> Self:
        components = _validate_fit(value)
        family_name, builder = _read_family_name(components), _DesignBuilder(components)
        labels = components["terms"].get_string_attribute("term.labels")
        codings = components["terms"].attributes["factors"].get_numbers().reshape(len(labels), -1)
        blocks = list(map(builder.build_term_columns, codings))
        names = iter(components["coefficients"].get_string_attribute("names")[1:])
        terms = []
        for r_label, coding, block in zip(map(str, labels), codings, blocks, strict=True):
            variables = np.flatnonzero(coding).tolist()
            # The model frame has the name of a plain column without backticks.
            label = builder.variables[variables[0]][0] if len(variables) == 1 else r_label
            column_names = [str(next(names, "")).replace(r_label, label, 1) for _ in block.T]
            terms.append(FittedTerm(label, column_names, frozenset(variables)))
        response_label, response = builder.variables[0]
        is_factor = "levels" in response.attributes
        if is_factor and family_name != "binomial":
            raise RelimpError(f"The R fit's response {response_label!r} must not be a factor.")
        values = _get_matrix(response, builder.row_count)
        weights = dict(builder.variables).get("(weights)")
        fit = cls(
            family_name,
            response_label,
            1.0 * (values > 1) if is_factor else values,
            np.hstack(blocks),
            terms,
            components["coefficients"].get_numbers(),
            None if weights is None else weights.get_numbers(),
            components["offset"].get_numbers() if "offset" in components else None,
            r_frames.convert_data_frame(components["model"]),
            len(components["na.action"].get_numbers()) if "na.action" in components else 0,
        )
        fit._validate_design(components.get("linear.predictors") or components.get("fitted.values"))
        return fit

    def _validate_design(self, linear_predictor: RValue | None) -> None:
        """Check the rebuilt design against the values that R computed from its own."""
        intercept, *slopes = np.nan_to_num(self.coefficients)
        is_valid = len(slopes) == self.design.shape[1]
        if is_valid and linear_predictor is not None:
            shift = intercept + (0 if self.offset is None else self.offset)
            errors = shift + self.design @ slopes - linear_predictor.get_numbers()
            scale = np.max(np.abs(shift) + np.abs(self.design) @ np.abs(slopes))
            scale = max(scale, np.abs(self.response).max())
            is_valid = np.abs(errors).max() <= _LINEAR_PREDICTOR_TOLERANCE * scale
        if not is_valid:
            raise RelimpError(
                "The R fit's model frame does not reproduce its fitted values, so it was changed "
                "after fitting. Fit it again, and save it unchanged."
            )


def list_r_fits(path: Path, encoding: str | None) -> dict[str, RValue]:
    """Return the fits in an R file by name. One inside a list is named as R selects it: `a$b`."""
    fits: dict[str, RValue] = {}

    def collect_fits(name: str, value: RValue) -> None:
        if is_fit(value):
            fits[name or path.stem] = value
        elif value.type_name == "VEC" and not value.classes:
            for number, (key, item) in enumerate(value.iterate_items(), 1):
                collect_fits(name + (f"{'$' * bool(name)}{key}" if key else f"[[{number}]]"), item)

    for name, value in parse_r_file(path, encoding).objects.items():
        collect_fits(name, value)
    return fits


def select_fit(fits: Mapping[str, RValue], name: str | None) -> RFit:
    if not fits:
        raise RelimpError("it contains no lm or glm fit. For a table, use load_data.")
    if name is None and len(fits) > 1:
        raise RelimpError(
            f"it contains several fits: {format_names(fits, 50)}. Select one with `name` (--name)."
        )
    if name is not None and name not in fits:
        raise build_unknown_name_error("fit", name, fits)
    return RFit.from_value(fits[name or next(iter(fits))])
