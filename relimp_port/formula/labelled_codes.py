"""Detect value labels that mark non-response, such as 98 "Don't know" on a 1-7 scale."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any, Self

import numpy as np

from relimp_port.arrays import BoolArray, FloatArray
from relimp_port.errors import RelimpError
from relimp_port.formula.syntax import format_number

_NON_RESPONSE_LABEL = re.compile(
    r"""\b(?:
      do(?:n\W?t|\ not|es\ not|esn\W?t)\ (?:know(?!\ at\ all)|apply|recall|remember)
    | refus\w* | declined
    | can(?:\W?t|\ ?not)\ (?:say|choose|remember) | (?:prefer|rather)\ not | unknown | unsure
    | no\ (?:answer|response|opinion) | not\ (?:appl\w+|asked|answered|stated|sure|ascertained)
    | missing | skipped | inap\w* | dk | n/a | ^na$ | wei(?:ß|ss)\ nicht | keine\ angabe
    | ne\ sai[st]\ pas | nsp | no\ (?:sabe|contesta) | ns/nc | não\ sabe | non\ s[ao] | weet\ niet
    )\b""",
    re.IGNORECASE | re.VERBOSE,
)
_QUANTITY_LABEL = re.compile(
    r"\d|\b(?:(?:or|and) (?:more|over|older|above|higher|less|under)|(?:more|less) than|top)",
    re.IGNORECASE,
)
# The codes that questionnaires conventionally reserve, whatever the language of the label.
_RESERVED_CODE = re.compile(r"-\d+|[89]|([6-9])\1+|9+\d")
_MAX_RATING_SPAN = 20


def find_non_response_codes(values: FloatArray, labels: Mapping[float, str]) -> list[float]:
    """Return the labelled codes in `values` that lie outside the scale of the other values."""
    explicit = {code for code, label in labels.items() if _NON_RESPONSE_LABEL.search(label)}
    reserved = {
        code
        for code, label in labels.items()
        if _RESERVED_CODE.fullmatch(f"{code:.15g}")
        and not _QUANTITY_LABEL.search(label.removeprefix(f"{code:.15g}."))
    } - explicit
    if not explicit | reserved:
        return []
    distinct = {*np.unique(values[~np.isnan(values)]).tolist(), *labels}
    ordinary = {code for code in distinct if code in {0, 1, 2} or code not in explicit | reserved}
    if ordinary in ({0, 1}, {1, 2}):  # An indicator, such as 0 "Accepted" and 1 "Refused".
        explicit -= ordinary
    candidates = explicit | reserved
    is_candidate = np.isin(values, list(candidates))
    scale = np.append(values[~is_candidate & ~np.isnan(values)], list(labels.keys() - candidates))
    observed = set(values[is_candidate].tolist())
    if not scale.size:
        return sorted(observed & explicit)
    lower, upper = float(scale.min()), float(scale.max())
    while upper + 1 in reserved:
        upper += 1
    if min(reserved, default=0) == -upper:  # The negative codes are half of a bipolar scale.
        lower = min(lower, -upper)

    def is_outside_scale(code: float) -> bool:
        distance, span = max(lower - code, code - upper), upper - lower
        if code in explicit:
            return distance > 0
        if code in {8, 9}:  # The scale may end there, unless a label marks an earlier end.
            return code > upper and upper in labels and len(labels.keys() - candidates) > 1
        if code < 0:
            return code < lower and lower >= 0
        return distance > (span if span <= _MAX_RATING_SPAN else 3 * span)

    return sorted(filter(is_outside_scale, observed))


@dataclass(frozen=True, eq=False)
class LabelledCodes:
    """The non-response codes among a column's `values`, with their labels."""

    column_name: str
    values: FloatArray
    labels: Mapping[float, str]

    @classmethod
    def from_column(cls, name: str, values: FloatArray, attrs: Mapping[Any, Any]) -> Self | None:
        """Return None if the column has no such codes, or `na_values` has accepted them."""
        all_labels = attrs.get("value_labels", {}).get(name)
        if not all_labels or name in attrs.get("na_values", {}):
            return None
        labels = {float(k): str(text) for k, text in all_labels.items() if isinstance(k, Real)}
        codes = find_non_response_codes(values, labels)
        return cls(name, values, {code: labels[code] for code in codes}) if codes else None

    def select_explicit(self) -> Self:
        """Keep the codes whose labels state non-response. 97 "Other" is a valid category."""
        labels = {k: text for k, text in self.labels.items() if _NON_RESPONSE_LABEL.search(text)}
        return replace(self, labels=labels)

    def format_codes(self) -> str:
        items = list(self.labels.items())[:9]
        return ", ".join(f"{format_number(code)} {label[:80]!r}" for code, label in items)

    def validate_missing(self, is_missing: BoolArray) -> None:
        """Reject the codes that occur in a row where `is_missing` is false."""
        used_values = self.values[~np.broadcast_to(is_missing, self.values.shape)]
        if labels := {code: text for code, text in self.labels.items() if code in used_values}:
            name, listed = self.column_name, ", ".join(map(format_number, list(labels)[:9]))
            raise RelimpError(
                f"The column {name!r} has labelled codes outside its scale, which would count as "
                f"values: {replace(self, labels=labels).format_codes()}. Pass "
                f"`na_values={{{name!r}: [{listed}]}}` to load_data (`--na-values` in a command) "
                "to make them missing, or an empty list to keep them."
            )
