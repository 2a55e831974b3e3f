"""The `na_values` option: codes, texts and value labels that count as missing."""

import csv
import numbers
import re
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from relimp_port.errors import RelimpError, build_unknown_name_error, format_names, warn
from relimp_port.formula.labelled_codes import LabelledCodes
from relimp_port.formula.variables import NUMBER
from relimp_port.io.columns import set_metadata

type NaValueList = str | float | Iterable[str | float]
type NaValuesOption = NaValueList | Mapping[str, NaValueList]


def _normalize_values(values: Any) -> tuple[str, ...]:
    """Return `values` as text, so that 98, 98.0 and "98" are one value."""
    is_list = isinstance(values, Iterable) and not isinstance(values, str | bytes | Mapping)
    texts = []
    for value in values if is_list else [values]:
        if isinstance(value, bool) or not isinstance(value, str | numbers.Real):
            raise RelimpError(
                "`na_values` must be a list of numbers or strings, or a dict of such lists by "
                f"column; got {value!r:.80}."
            )
        texts.append(value.strip() if isinstance(value, str) else str(value).removesuffix(".0"))
    return tuple(texts)


def parse_na_arguments(arguments: list[str] | None) -> NaValuesOption | None:
    """Convert `--na-values` arguments, each `98,99` or `column=98,99`, to the option."""
    if arguments is None:
        return None
    by_column: dict[str, list[str]] = {}
    for argument in arguments:
        name, _, text = argument.partition("=") if "=" in argument else ("", "", argument)
        values = next(csv.reader([text], skipinitialspace=True), [])
        by_column.setdefault(name.strip(), []).extend(values)
    if "" in by_column and len(by_column) > 1:
        raise RelimpError(
            f"`--na-values` must name a column in every argument or in none; got {arguments!r}."
        )
    return by_column.get("", by_column)


@dataclass(frozen=True)
class NaValues:
    """The values for every column (None if there are none), and those for single columns."""

    default: tuple[str, ...] | None = None
    by_column: Mapping[str, tuple[str, ...]] = frozendict()

    @classmethod
    def from_option(cls, option: NaValuesOption | None) -> Self:
        if isinstance(option, Mapping):
            return cls(None, {str(name): _normalize_values(option[name]) for name in option})
        return cls(None if option is None else _normalize_values(option))

    def get_texts(self, column_name: str) -> tuple[str, ...]:
        return self.by_column.get(column_name, self.default or ())

    def validate_columns(self, column_names: Collection[str]) -> None:
        for name in self.by_column:
            if name not in column_names:
                raise build_unknown_name_error("`na_values` column", name, column_names)

    def apply(self, table: pd.DataFrame) -> pd.DataFrame:
        """Mask the values in `table`, and record in its `attrs` the labelled columns it covers.

        A model accepts the remaining codes of those columns. A non-empty list for every column
        is no decision about the codes that it omits, so it covers none.
        """
        if self.default is None and not self.by_column:
            return table
        # pandas deep-copies `attrs` on every column access.
        metadata, table.attrs = table.attrs, {}
        value_labels = metadata.get("value_labels", {})
        masked_codes = {}
        matched_texts: set[Any] = set()
        for name in table.columns:
            if self.default is None and name not in self.by_column:
                continue
            texts, labels = self.get_texts(name), value_labels.get(name, {})
            codes: list[Any] = [float(text) for text in texts if re.fullmatch(NUMBER, text)]
            codes += [code for code, label in labels.items() if label.strip() in texts]
            if labels:
                matched_texts.update(map(str.strip, labels.values()))
            if labels and not self.default:
                masked_codes[name] = codes
            if texts:
                table[name], removed_values = _mask_column(table[name], [*codes, *texts])
                matched_texts.update(removed_values)
        if any(value_labels.get(name) for name in self.by_column or table.columns):
            self._validate_labels(matched_texts)
        table.attrs = metadata
        return set_metadata(table, na_values=masked_codes)

    def _validate_labels(self, matched_texts: Collection[str]) -> None:
        """Refuse a misspelled label, which would leave its code in the data as a rating."""
        for texts in (self.default or (), *self.by_column.values()):
            for text in texts:
                if text and text not in matched_texts and not re.fullmatch(NUMBER, text):
                    raise RelimpError(
                        f"`na_values` has {text!r}, which matches no value or value label. "
                        f"Choose from {format_names(sorted(map(str, matched_texts)))}."
                    )


def warn_of_labelled_codes(table: pd.DataFrame) -> None:
    """Warn of non-response codes, since renaming or merging `table` loses the model's check."""
    if not (attrs := table.attrs).get("value_labels"):
        return
    columns = pd.DataFrame(table)  # Without `attrs`, which each column access would copy.
    column_codes = [
        LabelledCodes.from_column(name, columns[name].to_numpy(float, na_value=np.nan), attrs)
        for name in attrs["value_labels"]
        if name in columns and columns[name].dtype.kind in "fiu"
    ]
    if items := [
        f"{codes.column_name!r} ({codes.format_codes()})" for codes in column_codes if codes
    ]:
        omitted = f" and {len(items) - 12} more" if len(items) > 12 else ""
        warn(
            f"These columns have labelled codes outside their scale: {', '.join(items[:12])}"
            f"{omitted}. A model refuses them, but counts them as values once the table is "
            "renamed or merged. List them in `na_values=` to make them missing, or pass "
            "`na_values=[]` to keep them."
        )


def _mask_column(column: pd.Series[Any], values: list[Any]) -> tuple[pd.Series[Any], list[Any]]:
    """Return `column` with `values` missing, and the distinct values that were removed."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        levels = [level for level in column.cat.categories if level in values]
        return column.cat.remove_categories(levels), levels
    if column.dtype.kind in "fiu":
        is_missing = np.isin(
            column.to_numpy(float, na_value=np.nan), [v for v in values if not isinstance(v, str)]
        )
        return column.mask(is_missing), []
    if isinstance(column.dtype, pd.StringDtype):
        is_match = column.isin([value for value in values if isinstance(value, str)])
        return column.mask(is_match), column[is_match].unique().tolist()
    return column, []
