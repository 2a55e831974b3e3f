"""Run a script in R, and read the events and columns that the recorder wrote."""

import hashlib
import json
import os
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

import r_reference
from relimp_port import limits
from relimp_port.arrays import FloatArray
from relimp_port.errors import RelimpError

_RECORDER_FILES = (
    "script_models.R",
    "script_results.R",
    "script_locations.R",
    "script_events.R",
    "script_wrappers.R",
    "script_hooks.R",
    "script_runner.R",
)

type Event = dict[str, Any]


@dataclass(frozen=True, eq=False)
class Column:
    """A recorded vector. Equal vectors share one instance, so identity is equality."""

    values: FloatArray
    levels: tuple[str, ...] | None = None
    ordered: bool = False

    @cached_property
    def standard_deviation(self) -> float:
        return float(np.nanstd(self.values))


class ColumnReader:
    """The columns that one R process wrote. `columns_by_content` is shared among processes."""

    def __init__(self, path: Path, columns_by_content: dict[object, Column]) -> None:
        self._values = np.fromfile(path) if path.exists() else np.empty(0)
        self._columns_by_content = columns_by_content
        self._columns_by_position: dict[object, Column] = {}

    def read_column(
        self, position: int, levels: tuple[str, ...] | None = None, ordered: bool = False
    ) -> Column:
        key = (position, levels, ordered)
        if key not in self._columns_by_position:
            values = self._values[position + 1 : position + 1 + int(self._values[position])]
            self._columns_by_position[key] = self._columns_by_content.setdefault(
                (hashlib.sha256(values.data).digest(), levels, ordered),
                Column(values, levels, ordered),
            )
        return self._columns_by_position[key]


@dataclass(frozen=True)
class ScriptError:
    """The location at which a script stopped, and R's message."""

    file: str
    line: int
    message: str

    def __str__(self) -> str:
        return f"{self.file} stopped at line {self.line}: {self.message}"


@dataclass(frozen=True)
class Recording:
    """`calls` has each call's JSON event and its reader, in the order in which they returned.

    `unrecorded_sites` maps the file, line and function of each call that may have run without
    being recorded to the reason.
    """

    calls: list[tuple[str, ColumnReader]]
    unrecorded_sites: dict[tuple[str, int, str], str]
    r_version: str
    error: ScriptError | None

    def iterate_calls(self) -> Iterator[tuple[Event, ColumnReader]]:
        return ((json.loads(line), reader) for line, reader in self.calls)


def get_scalar(event: Event, key: str, default: Any = None) -> Any:
    """Return the first item of `event[key]`, since R's JSON has only arrays."""
    return (event.get(key) or [default])[0]


def _build_program(path: Path, arguments: Sequence[str], directory: str) -> str:
    start = r_reference.format_call(
        "record_script",
        str(path),
        list(arguments),
        directory,
        limits.SCRIPT_CALLS,
        limits.SCRIPT_VALUES,
    )
    # The base environment as the parent keeps the script's definitions from masking functions.
    scope = "base::list2env(base::list(format_json = format_json), parent = base::baseenv())"
    code = r_reference.read_r_sources(*_RECORDER_FILES)
    return f"base::local(envir = {scope}, {{\n{code}\n{start}\n}})"


def _read_recording(directory: Path, script_path: Path, exit_message: str) -> Recording:
    timed_calls: list[tuple[float, str, ColumnReader]] = []
    columns_by_content: dict[object, Column] = {}
    last_events: dict[str, Event] = {}
    sites: dict[str, dict[tuple[str, int, str], str]] = {"site": {}, "call": {}}
    for path in directory.glob("*.jsonl"):
        reader = ColumnReader(path.with_suffix(".bin"), columns_by_content)
        with path.open(encoding="utf-8") as file:
            # A process that was killed can leave a partial last line.
            for line in (line for line in file if line.endswith("\n")):
                event = json.loads(line)
                last_events[kind := get_scalar(event, "event")] = event
                if kind in sites:
                    site = event["file"][0], event["line"][0], event["name"][0]
                    sites[kind][site] = get_scalar(event, "reason", "")
                if kind == "call":
                    timed_calls.append((get_scalar(event, "time"), line, reader))
    advice = "Run the script on a part of its data, or split it."
    limit_event = last_events.get("limit", {})
    call_count = get_scalar(limit_event, "calls", len(timed_calls))
    limits.enforce_limit(call_count, limits.SCRIPT_CALLS, "recorded calls", advice)
    value_count = get_scalar(limit_event, "values", 0)
    limits.enforce_limit(value_count, limits.SCRIPT_VALUES, "distinct recorded values", advice)
    if "start" not in last_events:
        raise RelimpError(f"R could not start recording {str(script_path)!r}: {exit_message}")
    error = None
    if "stop" in last_events or "end" not in last_events:
        event = last_events.get("stop") or last_events.get("statement", {})
        error = ScriptError(
            get_scalar(event, "file", str(script_path)),
            get_scalar(event, "line", 1),
            get_scalar(event, "message", exit_message).strip(),
        )
    calls = [(line, reader) for _, line, reader in sorted(timed_calls, key=lambda call: call[0])]
    return Recording(
        calls,
        {site: sites["site"][site] for site in sorted(sites["site"].keys() - sites["call"])},
        get_scalar(last_events["start"], "r_version"),
        error,
    )


def record_script(path: Path, arguments: Sequence[str]) -> Recording:
    """Run the R script at `path` with the command-line `arguments`, in the working directory."""
    if not (path.is_file() and os.access(path, os.R_OK)):
        raise RelimpError(f"`script` must be the path of a readable R file; got {str(path)!r}.")
    if not isinstance(arguments, list | tuple) or not all(isinstance(a, str) for a in arguments):
        raise RelimpError(f"`arguments` must be a list of strings; got {arguments!r}.")
    with tempfile.TemporaryDirectory(prefix="relimp-") as directory:
        exit_message = ""
        try:
            r_reference.run_program(_build_program(path, arguments, directory))
        except r_reference.RUnavailableError as error:
            raise RelimpError(str(error)) from None
        except r_reference.RError as error:  # The recorder always ends by exiting the process.
            exit_message = str(error)
        return _read_recording(Path(directory), path, exit_message)
