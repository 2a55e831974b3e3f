"""`verify_script`: run an R script, and compare each of its calls with Python."""

import os
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from importlib.metadata import version
from pathlib import Path

import pandas as pd

from relimp_port.errors import RelimpError
from relimp_port.parity.record import validate_record_path
from relimp_port.parity.scripts.recording import ScriptError, record_script
from relimp_port.parity.scripts.replay import CallVerdict, ReplayedCall, replay_recording
from relimp_port.rendering.files import PathLike, write_file_atomically
from relimp_port.rendering.plots import BarChart
from relimp_port.rendering.view import ResultView, format_html, format_json
from relimp_port.results.base import Result

_FUNCTION_NAMES = (
    "calc.relimp, boot.relimp, booteval.relimp, mianalyze.relimp, relweights, shrinkage or "
    "rel_weight"
)


def _format_iteration(call: CallVerdict) -> str:
    return ", ".join(f"{name} = {item}" for name, item in call.iteration.items())


def _count_verdicts(calls: Iterable[CallVerdict]) -> list[str]:
    return [f"{n:,} {verdict}" for verdict, n in Counter(call.verdict for call in calls).items()]


@dataclass(frozen=True, eq=False, repr=False)
class ScriptVerification(Result):
    """The result of `verify_script`. It is true only if it passed.

    Attributes
    ----------
    calls : tuple
        For each call: its `file`, `line`, `function`, `verdict`, `reason` and `mismatches`.
    error : ScriptError or None
        The `file`, `line` and `message`, if the script stopped before its end.
    """

    script: Path
    calls: tuple[CallVerdict, ...]
    error: ScriptError | None
    versions: frozendict[str, str]

    def _determine_outcome(self) -> tuple[int, str]:
        verdicts = {call.verdict for call in self.calls if not call.failed_in_r}
        if "differed" in verdicts:
            return 1, "DIFFERED from R"
        if self.error is not None:
            return 2, "INCOMPLETE: the script stopped"
        if not verdicts:
            return 2, f"NOTHING was checked: the script completed no call of {_FUNCTION_NAMES}"
        if "not checked" in verdicts:
            return 2, "INCOMPLETE: some calls could not be checked"
        return 0, "agreed with R" + ", except for deliberate differences" * (
            "deliberate" in verdicts
        )

    @property
    def status(self) -> int:
        """0 if it passed, 1 if a call differed, and 2 if the check is incomplete."""
        return self._determine_outcome()[0]

    @property
    def passed(self) -> bool:
        return self.status == 0

    def __bool__(self) -> bool:
        return self.passed

    def to_frame(self) -> pd.DataFrame:
        """Return a row for each call."""
        names = "file line function verdict quantity_count largest_difference reason".split()
        rows = [[getattr(call, name) for name in names] for call in self.calls]
        iterations = list(map(_format_iteration, self.calls))
        return pd.DataFrame(rows, columns=names).assign(iteration=iterations)

    def _format_location(self, call: CallVerdict) -> str:
        return str(call.line) if call.file == str(self.script) else f"{call.file}:{call.line}"

    def _summarize_lines(self) -> pd.DataFrame:
        table = self.to_frame().assign(line=list(map(self._format_location, self.calls)))
        summary = table.groupby(["line", "function", "verdict"], sort=False, as_index=False).agg(
            calls=("reason", "size"),
            values=("quantity_count", "sum"),
            difference=("largest_difference", "max"),
        )
        return summary[["line", "function", "calls", "values", "verdict", "difference"]]

    def _list_failures(self) -> pd.DataFrame:
        rows = [
            (
                self._format_location(call),
                _format_iteration(call),
                each.quantity,
                each.r,
                each.python,
            )
            for call in self.calls
            if call.verdict == "differed"
            for each in call.mismatches
        ]
        table = pd.DataFrame(rows, columns=["line", "iteration", "quantity", "r", "python"])
        table = table.assign(difference=table["python"] - table["r"])
        return table if table["iteration"].any() else table.drop(columns="iteration")

    def _list_notes(self) -> list[str]:
        notes = [
            f"Line {self._format_location(call)}, {call.verdict}: {call.reason}"
            + (
                f" ({_format_iteration(call)})"
                if call.verdict == "differed" and call.iteration
                else ""
            )
            for call in self.calls
            if call.reason
        ]
        return [*dict.fromkeys(notes), *([str(self.error)] if self.error else [])]

    def build_view(self) -> ResultView:
        metadata = {
            "calls": _count_verdicts(self.calls) or "none",
            "outcome": self._determine_outcome()[1],
        }
        summary = self._summarize_lines()
        if self.passed:  # The last digits of rounding differ between machines.
            summary = summary.drop(columns="difference")
        failures = self._list_failures()
        tables = {"lines": summary} | ({"failures": failures} if len(failures) else {})
        return ResultView(f"Verification of {self.script}", metadata, tables, self._list_notes())

    def build_chart(self) -> BarChart:
        table = self._summarize_lines()
        rows = table.assign(
            label=table["function"] + ", line " + table["line"],
            series=table["verdict"],
            estimate=table["calls"],
        )
        return BarChart(rows, f"Verification of {self.script.name}", "calls", sort=False)

    def save(self, path: PathLike) -> None:
        """Write the record, as HTML or JSON by the suffix of `path`. It has no rows of data."""
        target = validate_record_path(path, [self.script])
        view = self.build_view()
        versions = [f"{name} {number}" for name, number in self.versions.items()]
        view = replace(view, metadata=view.metadata | {"status": self.status, "versions": versions})
        if target.suffix.lower() == ".json":
            text = format_json(replace(view, tables=view.tables | {"verdicts": self.to_frame()}))
        else:
            text = f'<!DOCTYPE html>\n<meta charset="utf-8">\n{format_html(view)}\n'
        write_file_atomically(target, text.encode())


def replay_script(
    script: PathLike, arguments: Sequence[str]
) -> tuple[ScriptVerification, list[ReplayedCall]]:
    if not isinstance(script, str | os.PathLike):
        raise RelimpError(f"`script` must be the path of an R file; got {type(script).__name__}.")
    path = Path(script).expanduser()
    recording = record_script(path, arguments)
    calls = replay_recording(recording)
    versions = frozendict({"R": recording.r_version, "relimp_port": version("relimp_port")})
    verdicts = tuple(call.verdict for call in calls)
    return ScriptVerification(path, verdicts, recording.error, versions), calls


def verify_script(script: PathLike, *, arguments: Sequence[str] = ()) -> ScriptVerification:
    """Run an R script unchanged, and replay each of its analyses in Python.

    This needs R. The script runs as under Rscript, in the working directory, so it reads and
    writes whatever files it names.

    Parameters
    ----------
    script : path
        An R file that calls relaimpo, `relweights`, `shrinkage` or `rel_weight`.
    arguments : list of str
        The script's command-line arguments.

    Returns
    -------
    ScriptVerification
        With `passed`, `status`, `calls`, `to_frame()` and `save(path)`.
    """
    return replay_script(script, arguments)[0]
