"""The stored format of R's recorded answers. docs/scripts.md describes it."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from relimp_port.errors import RelimpError
from relimp_port.parity.scripts.quantities import Expectation, Quantities, extract_quantities
from relimp_port.parity.scripts.replay import ReplayedCall
from relimp_port.rendering.files import PathLike

FORMAT_NAME = "relimp_port R answers"
FORMAT_VERSION = 1
_SHOWN_MISMATCH_COUNT = 20

type ResultKey = str | int | None


def _encode_quantities(quantities: Quantities) -> dict[str, float | None]:
    return {key: value if np.isfinite(value) else None for key, value in quantities.items()}


def _decode_quantities(quantities: Mapping[str, float | None]) -> Quantities:
    return {key: np.nan if value is None else float(value) for key, value in quantities.items()}


def encode_answer(replayed: ReplayedCall, key: ResultKey) -> dict[str, Any]:
    """Return the entry for one call, whose result is item `key` of its variable."""
    verdict, expected = replayed.verdict, replayed.expected
    assert expected is not None
    entry: dict[str, Any] = {
        "key": key,
        "file": Path(verdict.file).name,
        "line": verdict.line,
        "function": verdict.function,
        "values": _encode_quantities(expected.values),
        "tolerance": expected.tolerance,
        "margins": expected.margins,
    }
    if verdict.verdict == "deliberate":
        values = _encode_quantities({each.quantity: each.python for each in verdict.mismatches})
        entry["deliberate"] = {"reason": verdict.reason, "values": values}
    return entry


def format_answers(
    entries: Mapping[str, Iterable[dict[str, Any]]], versions: Mapping[str, str]
) -> str:
    """Return the file's JSON, with one call on each line."""
    header = {"format": FORMAT_NAME, "version": FORMAT_VERSION, "recorded_with": dict(versions)}
    members = (
        f"{json.dumps(name)}: [\n" + ",\n".join(map(json.dumps, calls)) + "\n]"
        for name, calls in entries.items()
    )
    return f'{json.dumps(header)[:-1]}, "results": {{\n' + ",\n".join(members) + "\n}}\n"


@dataclass(frozen=True)
class _Answer:
    key: ResultKey
    location: str
    expected: Expectation


@dataclass(frozen=True)
class RecordedAnswers:
    """R's answers for one variable of a migrated analysis: one call, or a loop of them."""

    answers: tuple[_Answer, ...]

    def assert_matches(self, result: Any) -> None:
        """Raise AssertionError unless `result` has every recorded value."""
        __tracebackhide__ = True
        lines = []
        for answer in self.answers:
            item = result if answer.key is None else result[answer.key]
            expected, label = answer.expected, "" if answer.key is None else f" [{answer.key!r}]"
            actual = extract_quantities(item, expected.values)
            lines += [
                f"{answer.location}{label}: {key} is {actual.get(key)}, "
                f"expected {expected.values[key]}"
                for key in expected.find_mismatches(actual)
            ]
        if lines:
            summary = f"{len(lines):,} value(s) differ from the recorded answers."
            raise AssertionError("\n".join([summary, *lines[:_SHOWN_MISMATCH_COUNT]]))


def _decode_answer(entry: dict[str, Any]) -> _Answer:
    corrections = entry.get("deliberate", {}).get("values", {})
    margins = {key: margin for key, margin in entry["margins"].items() if key not in corrections}
    expected = Expectation(
        _decode_quantities(entry["values"] | corrections), float(entry["tolerance"]), margins
    )
    return _Answer(entry["key"], f"{entry['file']}, line {entry['line']}", expected)


def load_r_answers(path: PathLike) -> dict[str, RecordedAnswers]:
    """Read the answers that `migrate_script` recorded. This needs no R.

    Parameters
    ----------
    path : path
        The file r_answers.json.

    Returns
    -------
    dict
        For each result variable of analysis.py, an object with `assert_matches(result)`.
    """
    try:
        document = json.loads(Path(path).read_bytes())
        format_name, format_version = document["format"], document["version"]
        if (format_name, format_version) == (FORMAT_NAME, FORMAT_VERSION):
            return {
                name: RecordedAnswers(tuple(map(_decode_answer, entries)))
                for name, entries in document["results"].items()
            }
    except (OSError, ValueError, KeyError, TypeError, AttributeError) as error:
        raise RelimpError(
            f"`path` must be an r_answers.json from `relimp migrate`; {str(path)!r} gave {error!r}."
        ) from None
    raise RelimpError(
        f"`path` has version {format_version!r} of {format_name!r}, and this release reads "
        f"version {FORMAT_VERSION} of {FORMAT_NAME!r}. Upgrade relimp_port."
    )
