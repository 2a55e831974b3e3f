"""`Verification`: the result of `verify`, and its record as HTML or JSON."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import pandas as pd

from relimp_port.errors import validate_boolean, validate_suffix
from relimp_port.parity.checks import Check
from relimp_port.rendering.files import PathLike, validate_output_path, write_file_atomically
from relimp_port.rendering.pages import render_page
from relimp_port.rendering.plots import BarChart
from relimp_port.rendering.view import ResultView, format_json
from relimp_port.results.base import Result

_OUTCOMES = ("agreed with R", "DIFFERED from R", "NOTHING that you asked for could be checked")


def validate_record_path(path: PathLike, input_paths: Iterable[Path]) -> Path:
    target = validate_output_path(path, input_paths)
    validate_suffix("output", target.suffix, [".html", ".htm", ".json"])
    return target


@dataclass(frozen=True, eq=False, repr=False)
class Verification(Result):
    """The result of `verify`. It is true only if it passed.

    Attributes
    ----------
    checks : tuple
        For each quantity: R's value, ours, the difference, the tolerance and the verdict.
    script : str
        Stand-alone R code that reproduces R's side. It contains the columns that the model uses.
    """

    checks: tuple[Check, ...]
    metadata: frozendict[str, Any]
    versions: frozendict[str, str]
    script: str
    _script_without_data: str
    # A pass needs a check of at least one of these.
    _required_functions: frozenset[str]
    _input_paths: tuple[Path, ...]

    @property
    def status(self) -> int:
        """0 if all agreed, 1 if anything differed, and 2 if nothing could be checked."""
        if any(check.verdict == "differed" for check in self.checks):
            return 1
        checked = {check.function for check in self.checks if check.verdict != "not checked"}
        return 0 if checked & self._required_functions else 2

    @property
    def passed(self) -> bool:
        return self.status == 0

    def __bool__(self) -> bool:
        return self.passed

    def to_frame(self) -> pd.DataFrame:
        columns = "function quantity r ours difference tolerance verdict reason".split()
        return pd.DataFrame(map(asdict, self.checks), columns=columns)

    def build_view(self) -> ResultView:
        counts = Counter(check.verdict for check in self.checks)
        metadata = dict(self.metadata) | {
            "outcome": _OUTCOMES[self.status],
            "checks_made": [f"{count} {verdict}" for verdict, count in counts.items()],
        }
        notes = [f"{c.function}, {c.verdict}: {c.reason}" for c in self.checks if c.reason]
        tables = {"checks": self.to_frame().drop(columns="reason")}
        return ResultView("Verification against R", metadata, tables, list(dict.fromkeys(notes)))

    def build_chart(self) -> BarChart:
        table = self.to_frame().query("tolerance > 0").dropna(subset="difference")
        multiples = table["difference"].abs() / table["tolerance"]
        maxima = multiples.groupby(table["function"], sort=False).max()
        rows = pd.DataFrame({"label": maxima.index, "series": "", "estimate": maxima.to_numpy()})
        return BarChart(rows, "Largest difference from R", "multiples of the tolerance", sort=False)

    def _get_script(self, include_data: bool) -> str:
        has_data = validate_boolean("include_data", include_data)
        return self.script if has_data else self._script_without_data

    def to_json(self, *, include_data: bool = False) -> str:
        """Return the record. Its script contains rows of data only with `include_data`."""
        view = self.build_view()
        metadata = view.metadata | {
            "status": self.status,
            "versions": dict(self.versions),
            "script": self._get_script(include_data),
        }
        return format_json(replace(view, metadata=metadata, tables={"checks": self.to_frame()}))

    def save(self, path: PathLike, *, include_data: bool = False) -> None:
        """Write the record, as HTML or JSON by the suffix of `path`.

        It contains the columns that the model uses only with `include_data`.
        """
        target = validate_record_path(path, self._input_paths)
        if target.suffix.lower() == ".json":
            text = self.to_json(include_data=include_data)
        else:
            text = render_page(
                "verification.html",
                view=self.build_view(),
                versions=self.versions,
                script=self._get_script(include_data),
                include_data=include_data,
            )
        write_file_atomically(target, text.encode())
