"""Replay each recorded call in Python, and give it a verdict."""

from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any

import numpy as np

import relimp_port as rp
from relimp_port import progress
from relimp_port.errors import RelimpError
from relimp_port.parity import tolerances
from relimp_port.parity.checks import Verdict
from relimp_port.parity.scripts.calls import PythonCall, translate_call
from relimp_port.parity.scripts.known_differences import explain_difference, explain_refusal
from relimp_port.parity.scripts.quantities import Expectation, Quantities, extract_quantities
from relimp_port.parity.scripts.r_results import read_r_result
from relimp_port.parity.scripts.recording import ColumnReader, Event, Recording, get_scalar

_CACHED_RUN_COUNT = 4


@dataclass(frozen=True)
class Mismatch:
    quantity: str
    r: float
    python: float


@dataclass(frozen=True)
class CallVerdict:
    """The outcome of one call. `iteration` has the current items of the loops around it."""

    file: str
    line: int
    function: str
    iteration: frozendict[str, str]
    verdict: Verdict = "not checked"
    reason: str = ""
    failed_in_r: bool = False
    quantity_count: int = 0
    largest_difference: float = np.nan
    mismatches: tuple[Mismatch, ...] = ()


@dataclass(frozen=True, eq=False)
class ReplayedCall:
    """A verdict with what migration needs. `call` is None if Python has no result for it.

    `predecessor` is the call that left the random stream in the state that this one started from.
    """

    verdict: CallVerdict
    call: PythonCall | None = None
    expected: Expectation | None = None
    predecessor: PythonCall | None = None
    source_hints: frozendict[str, Any] = field(default_factory=frozendict)


def _compute_tolerance(call: PythonCall, base: float) -> float:
    """Return `base`, or the rounding that the conditioning of the predictors explains."""
    model = call.model
    design = model.build_design_matrix()
    if model.is_covariance:
        covariance, offset = design[1:], 0.0
    else:
        design = design[~np.isnan(design).any(axis=1)]
        covariance = np.atleast_2d(np.cov(design, rowvar=False))
        offset = float(np.max(np.abs(design.mean(axis=0)) / design.std(axis=0)))
    deviations = np.sqrt(np.diagonal(covariance))
    correlation = np.nan_to_num(covariance / np.outer(deviations, deviations))
    unit = 100 if call.function == "relweights" else 1
    return tolerances.compute_tolerance(correlation, offset, base, unit)


def _sample_stream(stream: rp.RandomStream) -> tuple[int, ...]:
    """Return the next draws, which identify the state of `stream`."""
    return tuple(stream.draw_indices(2**30, 8).tolist())


class _Replayer:
    def __init__(self) -> None:
        self._runs: dict[str, PythonCall | None] = {}
        self._calls_by_next_draws: dict[tuple[int, ...], PythonCall] = {}
        self._execute_run = lru_cache(_CACHED_RUN_COUNT)(self._execute)

    def _execute(self, call: PythonCall) -> Any:
        stream = call.create_random_stream()
        result = call.execute(stream, call.run and self._execute_run(call.run))
        if stream is not None:
            self._calls_by_next_draws[_sample_stream(stream)] = call
        return result

    def _compare(self, replayed: ReplayedCall, actual: Quantities) -> ReplayedCall:
        call, expected = replayed.call, replayed.expected
        assert call is not None and expected is not None
        if keys := expected.find_mismatches(actual):
            with np.errstate(all="ignore"):
                expected = replace(expected, tolerance=_compute_tolerance(call, expected.tolerance))
            keys = expected.find_mismatches(actual)
        verdict = replace(
            replayed.verdict,
            verdict="agreed",
            quantity_count=len(expected.values),
            largest_difference=max(expected.measure_differences(actual).values()),
            mismatches=tuple(Mismatch(k, expected.values[k], actual.get(k, np.nan)) for k in keys),
        )
        if keys:
            reason = explain_difference(call, expected, actual)
            verdict = replace(
                verdict, verdict="deliberate" if reason else "differed", reason=reason
            )
        if expected.unchecked_parts:
            note = f"Part of the result was not checked: {', '.join(expected.unchecked_parts[:8])}."
            verdict = replace(verdict, reason=f"{verdict.reason} {note}".strip())
        return replace(replayed, verdict=verdict, expected=expected)

    def replay_call(self, event: Event, reader: ColumnReader) -> ReplayedCall:
        iteration = frozendict({name: key[0] for name, key in (event["keys"] or {}).items()})
        file, line, function = (get_scalar(event, key) for key in ("file", "line", "name"))
        verdict = CallVerdict(file, line, function, iteration)
        if "r_error" in event:
            reason = f"R stopped: {get_scalar(event, 'r_error').strip()[:300]}"
            return ReplayedCall(replace(verdict, reason=reason, failed_in_r=True))
        try:
            call = translate_call(event, reader, self._runs)
            expected = read_r_result(call, event)
            stream = call.create_random_stream()
        except RelimpError as error:
            return ReplayedCall(replace(verdict, reason=str(error)))
        predecessor = self._calls_by_next_draws.get(_sample_stream(stream)) if stream else None
        try:
            execute = self._execute_run if call.function == "boot_relimp" else self._execute
            actual = extract_quantities(execute(call), expected.values)
        except RelimpError as error:
            if reason := explain_refusal(call):
                return ReplayedCall(replace(verdict, verdict="deliberate", reason=reason))
            reason = f"Python refused the call: {error}"
            return ReplayedCall(replace(verdict, verdict="differed", reason=reason))
        hints = {key: get_scalar(event, key) for key in ("column", "target", "table_name")}
        hints["callers"] = tuple(event["callers"])
        replayed = ReplayedCall(verdict, call, expected, predecessor, frozendict(hints))
        return self._compare(replayed, actual)


def replay_recording(recording: Recording) -> list[ReplayedCall]:
    replayer, replayed_calls = _Replayer(), []
    with progress.track_progress("Replaying calls") as report_progress:
        for event, reader in recording.iterate_calls():
            replayed_calls.append(replayer.replay_call(event, reader))
            report_progress(1 / len(recording.calls))
    return replayed_calls + [
        ReplayedCall(CallVerdict(*site, frozendict(), reason=reason))
        for site, reason in recording.unrecorded_sites.items()
    ]
