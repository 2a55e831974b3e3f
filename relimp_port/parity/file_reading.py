"""Have R read the user's file, and compare its rows, types and levels with Python's."""

from itertools import starmap
from typing import Any

import numpy as np
import pandas as pd

from r_reference import Code, format_call
from relimp_port.io.cells import MISSING_IN_NUMBERS, MISSING_IN_TEXT
from relimp_port.io.loading import DataFile
from relimp_port.parity.checks import Check, ROutcome, compare_values, skip_check
from relimp_port.parity.r_data import RData
from relimp_port.parity.r_session import RSession

READING = "reading"

_CSV_DIFFERENCE = (
    "read.csv keeps blank cells, markers such as N/A, surrounding spaces and empty rows; here "
    "they are missing or removed."
)
_R_FILE_DIFFERENCE = "R takes numbers stored as text for a factor; here they are numbers."
_DATA_PLACEHOLDER = (
    "# This record holds no rows. Save the table that was verified as data.rds.\n"
    'data <- readRDS("data.rds")'
)


def _find_skip_reason(file: DataFile | None, is_fit: bool) -> str:
    if is_fit:
        return "The model is a fit, so R received the design columns that Python read from it."
    if file is None:
        return "The data was not passed as a file, so R received Python's values."
    if file.format_name != "R" and file.path.suffix.lower() != ".csv":
        return f"R does not read {file.path.suffix} files here, so it received Python's values."
    for option in ("decimal", "encoding", "na_values"):
        if getattr(file, option) is not None:
            return f"R's reader does not apply `{option}`, so it received Python's values."
    return ""


def _get_column_type(column: pd.Series[Any]) -> str:
    if isinstance(column.dtype, pd.CategoricalDtype):
        return "ordered" if column.dtype.ordered else "factor"
    return "logical" if column.dtype.kind == "b" else "numeric"


class FileReading:
    """R's reading of `file`. Its columns replace Python's in the comparisons that follow."""

    def __init__(self, file: DataFile | None, data: RData, session: RSession, is_fit: bool) -> None:
        self._file, self._data = file, data
        self._skip_reason = _find_skip_reason(file, is_fit)
        self._is_csv = file is not None and file.format_name != "R"
        self._na_strings = [sorted(MISSING_IN_NUMBERS), sorted(MISSING_IN_TEXT)] * self._is_csv
        if file is not None and not self._skip_reason:
            r_table = self._format_reader(str(file.path.resolve()))
            comparison = format_call(
                "compare_tables", r_table, Code("data"), data.source_names, *self._na_strings
            )
            code = f"{{ reading <- {comparison}; data <- reading$data; reading$summary }}"
            self._get_outcome = session.queue(READING, code, is_preamble=True)

    def _format_reader(self, path: str) -> Code:
        assert self._file is not None
        if self._is_csv:
            return format_call("read_csv_table", path)
        return format_call("read_r_table", path, self._file.name, self._data.source_names)

    def format_data_code(self) -> str:
        """Return R code that defines `data` without containing any of it."""
        has_arrays = len(self._data.source_names) < self._data.table.shape[1]
        is_read = all(check.verdict != "not checked" for check in self.compare())
        if self._file is None or has_arrays or not is_read:
            return _DATA_PLACEHOLDER
        r_table = self._format_reader(self._file.path.name)
        return f"data <- {format_call('normalize_cells', r_table, *self._na_strings)}"

    def compare(self) -> list[Check]:
        if self._skip_reason:
            return skip_check(READING, self._skip_reason)
        if (outcome := self._get_outcome()).error:
            reason = f"R could not read the file as it is ({outcome.short_error})"
            return skip_check(READING, f"{reason}, so it received Python's values.")
        raw_count, normalized_count = outcome.value["row_counts"]
        row_count = len(self._data.table)
        summaries = dict(zip(self._data.source_names, outcome.value["columns"], strict=True))
        if normalized_count > row_count and any(starmap(self._is_unparsed, summaries.items())):
            reason = "read.csv takes the file's notes or extra headers for rows"
            return skip_check(READING, f"{reason}, so R received Python's values.")
        checks = self._compare_counts(["rows"], [row_count], [raw_count], [normalized_count])
        for name, summary in summaries.items():
            checks += self._compare_column(name, summary)
        return checks

    def _is_unparsed(self, name: str, summary: dict[str, Any]) -> bool:
        """Return whether `read.csv` left as text a column that Python converted."""
        is_converted = _get_column_type(self._data.table[name]) in {"numeric", "logical"}
        return self._is_csv and is_converted and summary["normalized"]["type"] == ["factor"]

    def _compare_column(self, name: str, summary: dict[str, Any]) -> list[Check]:
        column = self._data.table[name]
        column_type = _get_column_type(column)
        if self._is_unparsed(name, summary):
            reason = "read.csv leaves such values as text, so R received Python's values."
            return skip_check(READING, reason, name)
        actual = {f"is {column_type}": 1, "equal values": len(column)}
        if isinstance(column.dtype, pd.CategoricalDtype):
            actual |= dict.fromkeys(["levels", "equal levels"], len(column.dtype.categories))

        def get_counts(stage: str) -> list[float]:
            r_type, *counts = (values[0] for values in summary[stage].values())
            return [r_type == column_type, *counts][: len(actual)]

        quantities = [f"{name}: {quantity}" for quantity in actual]
        return self._compare_counts(
            quantities, list(actual.values()), get_counts("raw"), get_counts("normalized")
        )

    def _compare_counts(
        self, quantities: list[str], actual: list[int], raw: list[float], normalized: list[float]
    ) -> list[Check]:
        known_difference = ""
        if np.array_equal(actual, normalized):
            known_difference = _CSV_DIFFERENCE if self._is_csv else _R_FILE_DIFFERENCE
        return compare_values(READING, quantities, actual, ROutcome(raw), 0, known_difference)
