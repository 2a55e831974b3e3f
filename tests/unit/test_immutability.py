"""No result changes when its inputs, or the objects that it returns, are mutated."""

import contextlib
import dataclasses
import pickle
from collections.abc import Mapping, MutableMapping, MutableSequence
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import pytest

import relimp_port as rp
from relimp_port.results.base import Result
from tests.datasets import simulate_survey

FORMULA = "y ~ x0 + x1"
R_SCRIPT = "relaimpo::calc.relimp(lm(mpg ~ wt + hp, mtcars))\n"
RESAMPLING = {"b": 12, "seed": 1}


def create_used_stream():
    return rp.RandomStream(1, skip=5)


def verify_lm_script(_table):
    with TemporaryDirectory() as directory:
        script = Path(directory, "analysis.R")
        script.write_text(R_SCRIPT)
        return rp.verify_script(script)


CALLS = {
    rp.Fit: lambda table: rp.lm(FORMULA, table),
    rp.Importance: lambda table: rp.calc_relimp(FORMULA, table, type=["lmg", "last"]),
    rp.RelativeWeights: lambda table: rp.relweights(FORMULA, table),
    rp.Dominance: lambda table: rp.dominance(FORMULA, table),
    rp.Shrinkage: lambda table: rp.shrinkage(FORMULA, table, repeats=2, seed=create_used_stream()),
    rp.BootRun: lambda table: rp.boot_relimp(FORMULA, table, b=12, seed=create_used_stream()),
    rp.Intervals: lambda table: rp.booteval_relimp(
        rp.boot_relimp(FORMULA, table, **RESAMPLING), bty="bca"
    ),
    rp.PooledIntervals: lambda table: rp.mianalyze_relimp(
        [table, table.assign(x0=table["x2"])], FORMULA, **RESAMPLING
    ),
    rp.NoiseTest: lambda table: rp.noise_test(FORMULA, table, **RESAMPLING),
    rp.Reproducibility: lambda table: rp.boot_dominance(FORMULA, table, **RESAMPLING),
    rp.Commonality: lambda table: rp.commonality(FORMULA, table, **RESAMPLING),
    rp.PermutationTest: lambda table: rp.permutation_test(
        "~ x0 + x1", table, responses=["y", "x2"], **RESAMPLING
    ),
    rp.Report: lambda table: rp.report(FORMULA, table, **RESAMPLING),
    rp.Segments: lambda table: rp.shrinkage(FORMULA, table, by="market", seed=1),
    rp.ImportanceSegments: lambda table: rp.calc_relimp(FORMULA, table, by="market"),
    rp.RelativeWeightsSegments: lambda table: rp.relweights(FORMULA, table, by="market"),
    rp.DominanceSegments: lambda table: rp.dominance(FORMULA, table, by="market"),
    rp.SegmentIntervals: lambda table: rp.booteval_relimp(
        rp.boot_relimp(FORMULA, table, by="market", **RESAMPLING)
    ),
    rp.Covariance: lambda table: rp.from_covariance(table[["y", "x0", "x1"]].cov(), 80),
    rp.Verification: lambda table: rp.verify(FORMULA, table, **RESAMPLING),
    rp.ScriptVerification: verify_lm_script,
}
MARKS = {rp.Verification: pytest.mark.r, rp.ScriptVerification: pytest.mark.relaimpo}
LEAF_TYPES = (pd.DataFrame, pd.Series, pd.Index, np.ndarray, rp.RandomStream, str, int, float)
parametrize_result_type = pytest.mark.parametrize(
    "result_type",
    [pytest.param(cls, id=cls.__name__, marks=MARKS.get(cls, ())) for cls in CALLS],
)


def list_children(value):
    children = {}
    if isinstance(value, Result | rp.Covariance):
        for name in dir(value):
            # A metric that was not requested raises, as do pooled intervals for ranks.
            with contextlib.suppress(AttributeError, rp.RelimpError):
                if not name.startswith("_") and (child := getattr(value, name)) is not value:
                    children[name] = child() if name == "to_frame" else child
    if isinstance(value, Mapping):
        children |= dict(value)
    elif isinstance(value, list | tuple):
        children |= dict(enumerate(value))
    return children


def iterate_returned_objects(value, path="result"):
    """Yield the path and value of every public attribute and item, recursively."""
    for name, child in list_children(value).items():
        yield from iterate_returned_objects(child, f"{path}.{name}")
    yield path, value


def snapshot_value(value):
    if isinstance(value, pd.DataFrame | pd.Series):
        axes = [(list(axis.names), axis.tolist()) for axis in value.axes]
        return repr((axes, value.to_numpy().tolist()))
    return repr(value.tolist() if isinstance(value, np.ndarray) else value)


def snapshot_result(result):
    return {
        path: snapshot_value(value)
        for path, value in iterate_returned_objects(result)
        if isinstance(value, LEAF_TYPES) or value is result
    }


def overwrite_array(array):
    with contextlib.suppress(ValueError):  # Raised by a read-only array.
        array[...] = ~array if array.dtype == bool else array + 1


def mutate_in_place(value):
    if isinstance(value, pd.DataFrame | pd.Series):
        for _, column in value.items() if value.ndim == 2 else [(None, value)]:
            if column.dtype.kind in "bif":
                overwrite_array(np.asarray(column.array))  # Copy-on-write does not cover `array`.
        for axis in value.axes:
            mutate_in_place(axis)
    elif isinstance(value, pd.Index):
        value.names = [f"mutated {level}" for level in range(value.nlevels)]
    elif isinstance(value, np.ndarray):
        overwrite_array(value)
    elif isinstance(value, MutableMapping | MutableSequence):
        value.clear()
    elif isinstance(value, rp.RandomStream):
        value.permutation(5)


def list_changed_paths(result, expected):
    actual = snapshot_result(result)
    return [path for path in expected if actual.get(path) != expected[path]]


def test_every_exported_result_type_is_covered():
    exports = [getattr(rp, name) for name in rp.__all__]
    result_types = {item for item in exports if isinstance(item, type) and issubclass(item, Result)}
    assert result_types <= set(CALLS)


@parametrize_result_type
def test_mutating_returned_objects_does_not_change_result(result_type):
    result = CALLS[result_type](simulate_survey(80))
    assert type(result) is result_type
    expected = snapshot_result(result)
    for _, value in list(iterate_returned_objects(result)):
        mutate_in_place(value)
    assert list_changed_paths(result, expected) == []


@pytest.mark.parametrize("result_type", [cls for cls in CALLS if cls not in MARKS])
def test_mutating_input_does_not_change_result(result_type):
    """The result is first read after the mutation, so its lazy attributes are covered."""
    table = simulate_survey(80)
    expected = snapshot_result(CALLS[result_type](table.copy()))
    result = CALLS[result_type](table)
    for name in ("y", "x0", "x1"):
        np.asarray(table[name].array)[:40] = np.arange(40) % 7
    assert table.loc[6, "y"] == 6
    assert list_changed_paths(result, expected) == []


@parametrize_result_type
def test_result_rejects_assignment_and_survives_pickling(result_type):
    result = CALLS[result_type](simulate_survey(80))
    for field in dataclasses.fields(result):
        with pytest.raises(dataclasses.FrozenInstanceError):
            setattr(result, field.name, None)
    assert repr(pickle.loads(pickle.dumps(result))) == repr(result)
