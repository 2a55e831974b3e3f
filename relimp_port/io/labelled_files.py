"""SPSS, Stata and SAS files with their labels, through pyreadstat."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd
import pyreadstat

from relimp_port.io.columns import build_table, build_unreadable_column, set_metadata

_READERS: dict[str, Callable[..., Any]] = {
    ".sav": pyreadstat.read_sav,
    ".zsav": pyreadstat.read_sav,
    ".dta": pyreadstat.read_dta,
    ".sas7bdat": pyreadstat.read_sas7bdat,
    ".xpt": pyreadstat.read_xport,
}


def _read_columns(read: Callable[..., Any], names: Sequence[str]) -> Iterator[Any]:
    """Yield each column, or the reason that it is unreadable. Bisection isolates such columns."""
    try:
        table = read(usecols=list(names))[0]
    except (OverflowError, ValueError, pyreadstat.ReadstatError) as error:
        if isinstance(error, pyreadstat.ReadstatError) and "encoding" not in str(error):
            raise
        if len(names) > 1:
            yield from _read_columns(read, names[: len(names) // 2])
            yield from _read_columns(read, names[len(names) // 2 :])
        else:
            is_text = isinstance(error, pyreadstat.ReadstatError | UnicodeError)
            yield f"{error}; set `encoding` (--encoding)" if is_text else str(error)
        return
    for name in names:
        column = table[name]
        yield column.replace("", None).array if column.dtype == "str" else column.array


def read_labelled_file(path: Path, encoding: str | None) -> pd.DataFrame:
    """Read a table in which user-missing codes are missing and labelled values stay numbers."""
    read = partial(_READERS[path.suffix.lower()], path, encoding=encoding)
    metadata = read(metadataonly=True)[1]
    columns = list(_read_columns(read, metadata.column_names))
    if not (row_counts := [len(column) for column in columns if not isinstance(column, str)]):
        raise ValueError(columns[0])
    table = build_table(
        metadata.column_names,
        [build_unreadable_column(c, row_counts[0]) if isinstance(c, str) else c for c in columns],
    )
    value_labels = metadata.variable_value_labels
    if path.suffix.lower() == ".sas7bdat" and (catalog := _find_catalog(path)):
        formats = pyreadstat.read_sas7bcat(catalog, encoding=encoding)[1].value_labels
        # A column's format ends in its width and a period; the catalog has the bare name.
        keys = {name: key.rstrip("0123456789.") for name, key in metadata.variable_to_label.items()}
        value_labels = {name: formats[key] for name, key in keys.items() if key in formats}
    variable_labels = {name: text for name, text in metadata.column_names_to_labels.items() if text}
    return set_metadata(table, variable_labels=variable_labels, value_labels=value_labels)


def _find_catalog(path: Path) -> Path | None:
    """Return the catalog beside `path` in which SAS stores value labels."""
    candidates = [path.with_suffix(".sas7bcat"), path.with_name("formats.sas7bcat")]
    return next(filter(Path.is_file, candidates), None)
