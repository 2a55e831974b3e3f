"""The contract of every result: printing, plotting, pickling and immutability."""

import contextlib
import dataclasses
import pickle
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import numpy as np
import pytest

import relimp_port as rp
from relimp_port.rendering.plots import render_chart
from relimp_port.rendering.view import format_csv, format_json
from tests import datasets

NAMES = {"x0": "<b>", "x1": r"$\x$", "x2": "=1+1"}
CALLS = {
    "lm": rp.lm,
    "calc": lambda t: rp.calc_relimp(t, type=["lmg", "last"], rank=True, diff=True),
    "relweights": rp.relweights,
    "shrinkage": lambda t: rp.shrinkage(t, repeats=2, seed=1),
    "dominance": rp.dominance,
    "logistic": lambda t: rp.dominance(t.assign(y=t["y"] > 0), family="binomial"),
    "boot": lambda t: rp.boot_relimp(t, b=50, seed=1),
    "intervals": lambda t: rp.booteval_relimp(
        rp.boot_relimp(t, b=50, seed=1), bty="bca", level=[0.8, 0.9]
    ),
    "pooled": lambda t: rp.mianalyze_relimp([t, t**3], seed=1),
    "noise": lambda t: rp.noise_test(t, b=50, seed=1),
    "boot_dominance": lambda t: rp.boot_dominance(t, b=50, seed=1),
    "segments": lambda t: rp.relweights(t, by=np.resize(["<b>", r"$\x$"], len(t))),
    "segment_intervals": lambda t: rp.booteval_relimp(
        rp.boot_relimp(t, b=50, seed=1, by=t.index % 2)
    ),
    "report": lambda t: rp.report(t, b=50, seed=1),
}


@pytest.fixture
def table():
    return datasets.simulate_table(80, 3).rename(columns=NAMES)


@pytest.mark.parametrize("name", CALLS)
def test_names_are_escaped_in_every_output(table, name, capsys):
    result = CALLS[name](table)
    assert result.plot().patches
    for kind in result.list_chart_builders():
        assert render_chart(result.select_chart(kind), "svg").startswith(b"<?xml")
    assert "<b>" not in result._repr_html_().replace("<p><b>", "")
    assert not any(
        cell.startswith("=") for cell in format_csv(result.to_frame()).replace("\n", ",").split(",")
    )
    assert "NaN" not in format_json(result.build_view())
    assert capsys.readouterr() == ("", "")


@pytest.mark.parametrize("name", CALLS)
def test_result_is_frozen_and_picklable(table, name):
    original = table.copy(deep=True)
    result = CALLS[name](table)
    assert table.equals(original)
    expected_text = str(result)
    table.iloc[:, :] = 0.0
    frame = result.to_frame()
    frame.iloc[:, -1] = frame.iloc[::-1, -1].to_numpy()
    with pytest.raises(dataclasses.FrozenInstanceError):
        setattr(result, dataclasses.fields(result)[0].name, None)
    assert str(pickle.loads(pickle.dumps(result))) == str(result) == expected_text


def test_fit_copies_its_data(table):
    values = table.to_numpy().copy()
    fits = [rp.lm(table), rp.lm(values[:, 0], values[:, 1:])]
    expected = rp.shrinkage(table, seed=1).r2_cv
    table.iloc[:5] = values[:5] = 9.0
    assert [rp.shrinkage(fit, seed=1).r2_cv for fit in fits] == [expected] * 2


def test_returned_series_does_not_alias_shares(table):
    result = rp.calc_relimp(table)
    with contextlib.suppress(ValueError):
        result.lmg.to_numpy()[0] = 9
    assert result.lmg.max() < 1
    with pytest.raises(AttributeError, match="Add it to `type`"):
        _ = result.last


def _run_bootstrap_and_shrinkage(seed):
    table = datasets.simulate_table(100, 15, seed)
    run = rp.boot_relimp("y ~ . + x0:x1", table, b=20, seed=seed)
    return run.replicate_arrays["lmg"].tobytes(), rp.shrinkage(table, seed=seed).r2_cv


@pytest.mark.parametrize("executor", [ThreadPoolExecutor, ProcessPoolExecutor])
def test_concurrent_results_match_sequential(executor):
    with executor(3) as pool:
        assert list(pool.map(_run_bootstrap_and_shrinkage, range(9))) == [
            _run_bootstrap_and_shrinkage(seed) for seed in range(9)
        ]
