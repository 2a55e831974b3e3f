"""The types and attributes of the public API."""

import inspect
import re
from annotationlib import Format, get_annotations
from collections.abc import Mapping

import pytest

import relimp_port as rp
from relimp_port.metrics.registry import METRICS

FORMULA = "y ~ x0 + x1"
EXTERNAL_TYPE_NAMES = {"None", "Iterator", "dict", "float", "str", "pd.DataFrame", "pd.Series"}
SHARE_SUFFIXES = ["", "_rank", "_diff"]
BOUND_SUFFIXES = [f"{suffix}_{side}" for suffix in SHARE_SUFFIXES for side in ("lower", "upper")]


@pytest.mark.parametrize("metric", METRICS)
def test_dir_lists_attributes_of_metric(survey, metric):
    run = rp.boot_relimp(FORMULA, survey, type=metric, b=10, seed=1)
    for result, suffixes in [
        (run.estimate, SHARE_SUFFIXES),
        (rp.calc_relimp(FORMULA, survey, type=metric, by="market"), SHARE_SUFFIXES),
        (rp.booteval_relimp(run), SHARE_SUFFIXES + BOUND_SUFFIXES),
    ]:
        for suffix in suffixes:
            assert metric + suffix in dir(result)
            assert getattr(result, metric + suffix).notna().to_numpy().all()
        assert not hasattr(result, "__getattr__")  # It would hide a typo from a type checker.


@pytest.mark.parametrize("function", [rp.calc_relimp, rp.shrinkage])
@pytest.mark.parametrize("by", ["market", ["market", "plan"]])
def test_segments_implements_mapping(survey, function, by):
    segments = function(FORMULA, survey, by=by, seed=1)
    row_counts = survey.groupby(by).size().to_dict()
    assert isinstance(segments, Mapping)
    assert {key: result.nobs for key, result in segments.items()} == row_counts
    assert len(segments) == len(segments.values()) == len(row_counts)
    assert all(key in segments for key in row_counts)
    for key in ["west", 0, None, ("north", "west"), ("north", "basic", "west")]:
        assert key not in segments
        assert segments.get(key) is None
        with pytest.raises(KeyError):
            segments[key]
    assert segments == segments  # `Mapping.__eq__` would compare rebuilt values.


@pytest.mark.parametrize("name", [name for name in rp.__all__ if name.islower()])
def test_return_types_are_exported(name):
    function = inspect.unwrap(getattr(rp, name))
    # The annotation is read as text, as `pd.Series[float]` cannot be evaluated.
    annotation = get_annotations(function, format=Format.STRING)["return"]
    for type_name in set(re.findall(r"[\w.]+", annotation)) - EXTERNAL_TYPE_NAMES:
        assert type_name in rp.__all__
        assert getattr(rp, type_name) is eval(type_name, function.__globals__)
