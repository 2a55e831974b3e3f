"""`ResultView`: a result as metadata, tables and notes, and its CSV, JSON and HTML forms."""

import html
import json
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

type Tables = dict[str, pd.DataFrame]

_METADATA_LABELS = frozendict(
    nobs="Rows used",
    dropped="Incomplete rows dropped",
    missing="Missing values",
    r2="R²",
    adj_r2="Adjusted R²",
    r2_decomp="R² to share",
    r2_kind="Kind of R²",
    r2_conditional="Conditional R²",
    always="Adjusted for",
    method="LMG",
    orders="Orders sampled",
    level="Confidence level",
    r2_lower="R², lower bound",
    r2_upper="R², upper bound",
    b="Replicates",
    bty="Interval",
    degenerate="Degenerate resamples",
    k="Folds",
    r_functions="R functions",
    data_sha256="SHA-256 of the data used",
    file_sha256="SHA-256 of the file",
)
_FORMULA_PREFIXES = tuple("=+-@\t\r")
FULL_DECIMALS = 7
# In these columns a small value matters as much as a large one.
_RELATIVE_PRECISION_COLUMNS = frozenset({"coef", "r", "ours"})
_MIN_FIXED, _MAX_FIXED = 1e-5, 1e7


@dataclass(frozen=True)
class ResultView:
    """The first table is the main one. The keys are those of the JSON output.

    `summary` has the tables for people to read, where those differ from `tables`, or a
    function that builds them. Printing shows `max_rows` rows and `decimals` decimals.
    """

    title: str
    metadata: dict[str, Any]
    tables: Tables
    notes: list[str] = field(default_factory=list)
    summary: Tables | Callable[[], Tables] | None = None
    max_rows: int | None = 300
    decimals: int = 7

    @cached_property
    def display_tables(self) -> Tables:
        return self.summary() if callable(self.summary) else self.summary or self.tables

    def iterate_printed_tables(self) -> Iterator[tuple[str, pd.DataFrame, str]]:
        """Yield each heading, table and omission notice. The main table has no heading."""
        for index, (key, table) in enumerate(self.display_tables.items()):
            full_table = self.tables.get(key, table)
            is_subset = set(full_table.columns) <= set(table.columns)
            shown = table.head(self.max_rows) if self.max_rows else table
            count = len(full_table if is_subset else table)
            notice = f"({len(shown):,} of {count:,} rows)" * (len(shown) < count)
            yield format_heading(key) if index else "", shown, notice

    @property
    def metadata_lines(self) -> list[str]:
        return self.list_metadata_lines(self.decimals)

    def list_metadata_lines(self, decimals: int) -> list[str]:
        return [
            f"{_METADATA_LABELS.get(key, format_heading(key))}: "
            + _format_entry(key, value, decimals)
            for key, value in self.metadata.items()
            if value is not None
        ]


def format_heading(key: str) -> str:
    return key.replace("_", " ").capitalize()


def _format_entry(key: str, value: Any, decimals: int) -> str:
    match value:
        case list():
            return ", ".join(map(str, value))
        case bool():
            return "yes" if value else "no"
        case float():
            return choose_number_format(key, np.array([value]), decimals).format(value)
        case int() if key != "seed":
            return f"{value:,}"
    return str(value)


def choose_number_format(name: str, values: Any, decimals: int = FULL_DECIMALS) -> str:
    """Return the one `str.format` template for all `values` of the column `name`."""
    magnitudes = np.abs(values[np.isfinite(values) & (values != 0)])
    if "percent" in name.split("_"):
        return "{:z.2f}%" if decimals > 3 else "{:z.1f}%"
    if name == "level" or name.endswith("rank"):
        places = (len(f"{value:g}".partition(".")[2]) for value in np.unique(magnitudes))
        return f"{{:.{max(places, default=0)}f}}"
    if name in {"difference", "tolerance"}:
        return "{:.1e}"
    if name == "df":
        return "{:,.1f}"
    if len(magnitudes):
        smallest = magnitudes.min() if name in _RELATIVE_PRECISION_COLUMNS else magnitudes.max()
        if smallest < _MIN_FIXED or magnitudes.max() >= _MAX_FIXED:
            return f"{{:.{decimals - 1}e}}"
    return f"{{:z.{decimals}f}}"


def format_table(table: pd.DataFrame, decimals: int = FULL_DECIMALS) -> pd.DataFrame:
    """Return the floats as text, with the index moved into columns."""
    formatted = flatten_index(table)
    for name in formatted.select_dtypes("float"):
        template = choose_number_format(str(name), formatted[name].to_numpy(), decimals)
        texts = formatted[name].map(template.format, na_action="ignore")
        formatted[name] = texts.astype(object).fillna("-")
    return formatted


def find_numeric_columns(table: pd.DataFrame) -> list[bool]:
    return [dtype.kind in "iuf" for dtype in flatten_index(table).dtypes]


def flatten_index(table: pd.DataFrame) -> pd.DataFrame:
    if not any(table.index.names):
        return table.copy(deep=False)
    return table.rename_axis(columns=None).reset_index()


def _escape_csv_formula(cell: Any) -> Any:
    is_formula = isinstance(cell, str) and cell.lstrip(" ").startswith(_FORMULA_PREFIXES)
    return f"'{cell}" if is_formula else cell


def format_csv(table: pd.DataFrame) -> str:
    escaped = flatten_index(table).rename(columns=_escape_csv_formula)
    for name in escaped.select_dtypes(exclude=["number", "bool"]):
        escaped[name] = escaped[name].map(_escape_csv_formula)
    return escaped.to_csv(index=False, lineterminator="\n")


def _convert_to_records(table: pd.DataFrame) -> list[dict[Any, Any]]:
    """Return the rows, with None for the values that JSON cannot represent."""
    cells = flatten_index(table).astype(object)
    return cells.where(cells.notna() & ~cells.isin([math.inf, -math.inf]), None).to_dict("records")


def format_json(view: ResultView) -> str:
    tables = {key: _convert_to_records(table) for key, table in view.tables.items()}
    return json.dumps(view.metadata | tables | {"notes": view.notes}, indent=2, default=str)


def format_html(view: ResultView) -> str:
    metadata = "<br>".join(map(html.escape, view.metadata_lines))
    parts = [f"<p><b>{html.escape(view.title)}</b><br>{metadata}</p>"]
    for heading, table, notice in view.iterate_printed_tables():
        parts += [f"<p><b>{html.escape(heading)}</b></p>"] * bool(heading)
        parts += [format_table(table, view.decimals).to_html(index=False, border=0), notice]
    parts += [f"<p>{html.escape(note)}</p>" for note in view.notes]
    # The classes stop a notebook from typesetting a name such as $x$.
    return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'
