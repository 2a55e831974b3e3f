"""Select the reader for a file, and the table within it."""

import os
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path

import pandas as pd

from relimp_port.errors import RelimpError, build_unknown_name_error, format_names, validate_choice
from relimp_port.io.encodings import build_encoding_error
from relimp_port.io.na_values import NaValues, NaValuesOption, warn_of_labelled_codes
from relimp_port.io.tables import convert_to_table, validate_unique_names
lazy from relimp_port.io.delimited import DelimitedFile
lazy from relimp_port.io.labelled_files import read_labelled_file
lazy from relimp_port.io.parquet import ParquetFile
lazy from relimp_port.io.r_files import list_r_tables
lazy from relimp_port.io.r_fits import RFit, list_r_fits, select_fit
lazy from relimp_port.io.r_serialization import RValue
lazy from relimp_port.io.spreadsheets import list_sheets

type Parts = Iterator[Iterator[pd.DataFrame]]

_SUFFIXES_BY_FORMAT = {
    "R": ".rda .rdata .rds",
    "text": ".csv .tsv .txt .tab .dat .gz .bz2 .zst",
    "Excel": ".xlsx .xlsm .xlsb .xls .ods",
    "Parquet": ".parquet .pq",
    "SPSS": ".sav .zsav",
    "Stata": ".dta",
    "SAS": ".sas7bdat .xpt",
}
_MIN_STREAMED_BYTE_COUNT = 1 << 23


@dataclass(frozen=True)
class DataFile:
    """A file and the options of `load_data`."""

    path: Path
    name: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    na_values: NaValuesOption | None = None

    def __fspath__(self) -> str:
        return str(self.path)

    @cached_property
    def format_name(self) -> str:
        self._validate_options()
        for format_name, suffixes in _SUFFIXES_BY_FORMAT.items():
            if self.path.suffix.lower() in suffixes.split():
                return format_name
        raise RelimpError(
            f"Cannot tell the format of {self.path.name!r}. `path` must end in one of: "
            f"{' '.join(_SUFFIXES_BY_FORMAT.values())}."
        )

    @property
    def is_worth_streaming(self) -> bool:
        is_streamable = self.format_name in {"text", "Parquet"} and self.name is None
        return is_streamable and self.path.stat().st_size > _MIN_STREAMED_BYTE_COUNT

    def load(self) -> pd.DataFrame:
        na_values = self._na_values
        with self._translate_errors():
            readers = self._list_tables()
            if not readers and self.format_name == "R" and self._r_fits:
                raise RelimpError(
                    "it contains a saved fit and no table. A saved fit takes no formula: omit "
                    "the formula, or read the fit with `load_model`."
                )
            if not readers:
                raise RelimpError(
                    "it contains no table. Save a data frame or a sheet of data in it."
                )
            if self.name is None and len(readers) > 1:
                raise RelimpError(
                    f"it contains several tables: {format_names(readers, 50)}. Select one with "
                    "`name` (--name)."
                )
            if self.name is not None and self.name not in readers:
                raise build_unknown_name_error("table", self.name, readers)
            table = convert_to_table(readers[self.name or next(iter(readers))]())
        na_values.validate_columns(table.columns)
        return na_values.apply(table)

    @cached_property
    def _r_fits(self) -> dict[str, RValue]:
        return list_r_fits(self.path, self.encoding)

    def load_fit(self) -> RFit:
        if self.format_name != "R":
            raise RelimpError(f"`path` must be an R file with a fit; got {self.path.name!r}.")
        with self._translate_errors():
            return select_fit(self._r_fits, self.name)

    def load_table_or_fit(self) -> pd.DataFrame | RFit:
        """Return the selected table of an R file, or its fit if no table is selected."""
        try:
            return self.load()
        except RelimpError:
            with self._translate_errors():
                fits = self._r_fits
            if not fits or self.name not in {None, *fits}:
                raise
        with self._translate_errors():
            if self.na_values is not None:
                raise RelimpError("`na_values` does not apply to a fit. Recode its data in R.")
            return select_fit(fits, self.name)

    def get_column_names(self) -> list[str]:
        with self._translate_errors():
            validate_unique_names(names := self._streamable_file.get_column_names())
        self._na_values.validate_columns(names)
        return names

    def reduce_parts[Result](
        self, column_names: Collection[str], reduce: Callable[[Parts], Result]
    ) -> Result:
        """Return `reduce(parts)`, where each part reads its chunks in the thread that iterates it.

        `reduce` is called again, and its first result discarded, if a late cell changes a
        column's type. It must consume every part, and accept parts without chunks.
        """
        consumer_errors: list[BaseException] = []

        def guard_reads[Item](items: Iterator[Item]) -> Iterator[Item]:
            with self._translate_errors():
                yield from items

        def reduce_guarded(parts: Parts) -> Result:
            try:
                return reduce(
                    map(self._na_values.apply, guard_reads(part)) for part in guard_reads(parts)
                )
            except Exception as error:
                consumer_errors.append(error)
                raise

        with self._translate_errors(consumer_errors):
            return self._streamable_file.reduce_parts(column_names, reduce_guarded)

    def _validate_options(self) -> None:
        if not self.path.is_file():
            state = "is a directory" if self.path.is_dir() else "does not exist"
            raise RelimpError(f"The file {str(self.path)!r} {state}. Check the path.")
        if self.decimal is not None:
            validate_choice("decimal", self.decimal, [".", ","])
        if self.encoding is not None:
            try:
                "a".encode(self.encoding)
            except LookupError, TypeError, ValueError:
                raise RelimpError(
                    "`encoding` must be the name of a text encoding, such as 'cp1251'; got "
                    f"{self.encoding!r:.80}."
                ) from None

    @cached_property
    def _na_values(self) -> NaValues:
        return NaValues.from_option(self.na_values)

    @cached_property
    def _streamable_file(self) -> DelimitedFile | ParquetFile:
        if self.format_name == "Parquet":
            return ParquetFile(self.path)
        return DelimitedFile(self.path, self.decimal, self.encoding, self._na_values)

    def _list_tables(self) -> Mapping[str, Callable[[], pd.DataFrame]]:
        match self.format_name:
            case "R":
                return list_r_tables(self.path, self.encoding, include_all=self.name is not None)
            case "Excel":
                return list_sheets(self.path, self.decimal, self._na_values)
            case "SPSS" | "Stata" | "SAS":
                return {self.path.stem: partial(read_labelled_file, self.path, self.encoding)}
        return {self.path.stem: self._streamable_file.read}

    @contextmanager
    def _translate_errors(self, exempt_errors: Collection[BaseException] = ()) -> Iterator[None]:
        """Raise any reader's exception as a `RelimpError` that names the file."""
        format_name, prefix = self.format_name, f"Cannot read {self.path.name!r}"
        try:
            yield
        except Exception as error:  # Each library has its own exceptions for a damaged file.
            if error in exempt_errors:
                raise
            if isinstance(error, RelimpError):
                raise RelimpError(f"{prefix}: {error}") from None
            cause = str(error).strip().partition("\n")[0][:300].rstrip(".") or type(error).__name__
            if isinstance(error, UnicodeError) or "requested encoding" in cause:
                encoding = self.encoding or "in its default encoding"
                raise RelimpError(f"{prefix}: {build_encoding_error(encoding)}") from error
            raise RelimpError(
                f"{prefix} as {format_name} data ({cause}). Check that the file is complete and "
                "that its extension matches its format, or save it again."
            ) from error


def load_data(
    path: str | os.PathLike[str],
    name: str | None = None,
    *,
    decimal: str | None = None,
    encoding: str | None = None,
    na_values: NaValuesOption | None = None,
) -> pd.DataFrame:
    """Read a table from an R, CSV, TSV, Excel, Parquet, SPSS, Stata or SAS file.

    Parameters
    ----------
    path : str or path
        The file. Its extension selects the format.
    name : str, optional
        The table or sheet to read, if the file has several.
    decimal : {".", ","}, optional
        The decimal mark of numbers stored as text. By default it is inferred from the cells.
    encoding : str, optional
        The text encoding, such as "cp1251". By default it is the one that the file declares,
        or else UTF-8, UTF-16 or Windows-1252.
    na_values : list or dict, optional
        Further numbers, strings or value labels that count as missing: one list for every
        column, or a dict of lists by column name. An empty list keeps labelled codes as data.

    Returns
    -------
    DataFrame
        Factors are categoricals, and row names are the index. `attrs` holds any
        "variable_labels", "value_labels" and "contrasts", by column name.

    Examples
    --------
    >>> import relimp_port as rp
    >>> rp.load_data("fixtures/FirstYearGPA.rda").shape
    (219, 10)
    """
    if not isinstance(path, str | os.PathLike):
        raise RelimpError(f"`path` must be a string or a path; got {type(path).__name__}.")
    table = DataFile(Path(path).expanduser(), name, decimal, encoding, na_values).load()
    warn_of_labelled_codes(table)
    return table
