"""Chunked data gives the same results as the in-memory table."""

import time
from concurrent.futures import ThreadPoolExecutor

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from distributed import Client, Event, LocalCluster

import relimp_port as rp
from relimp_port.design.chunked import ChunkedSource
from relimp_port.design.resolution import resolve_data_source
from relimp_port.io import loading, text_blocks
from relimp_port.spec import ModelSpec
from relimp_port.testing import assert_close
from tests import datasets

FORMULA = "y ~ x0 + x1 * plan + exp(x2/3) + factor(wave) + I(x1 > 1)"
OPTIONS = {"weights": "w", "type": ["lmg", "genizi"]}


@pytest.fixture
def table():
    """Has a large trending mean, a baseline level in the last rows, and an incomplete chunk."""
    table = datasets.simulate_survey(6000).sort_values("x0", ignore_index=True)
    table["x0"] += 1e8
    table["wave"] = 3 - table.index // 2000
    table.loc[5900:, "plan"], table.loc[:499, "y"] = "added late", np.nan
    return table


def split_into_chunks(table):
    return (table.iloc[start : start + 500] for start in range(0, len(table), 500))


def assert_matches_in_memory(data, table):
    actual, expected = (rp.calc_relimp(FORMULA, source, **OPTIONS) for source in (data, table))
    assert (actual.nobs, actual.dropped) == (expected.nobs, 500)
    assert_close(actual.to_frame(), expected.to_frame())
    assert_close(actual.var_y, expected.var_y)
    pd.testing.assert_frame_equal(actual.ave_coeffs, expected.ave_coeffs)


def test_iterable_of_tables_matches_in_memory_table(table):
    assert_matches_in_memory(split_into_chunks(table), table)
    assert_matches_in_memory(pa.Table.from_pandas(table).to_reader(700), table)
    table["plan"] = pd.Categorical(
        table["plan"], ["pro", "added late", "unused", "plus", "basic"], True
    )
    assert_matches_in_memory(list(split_into_chunks(table)), table)
    assert_close(
        rp.relweights(FORMULA, split_into_chunks(table)).raw, rp.relweights(FORMULA, table).raw
    )
    assert_close(
        rp.dominance(FORMULA, split_into_chunks(table)).conditional,
        rp.dominance(FORMULA, table).conditional,
    )


def test_chunked_segments_match_in_memory_segments(table):
    actual, expected = (
        rp.calc_relimp(FORMULA, source, by="market") for source in (split_into_chunks(table), table)
    )
    pd.testing.assert_frame_equal(actual.to_frame(), expected.to_frame(), atol=1e-10, rtol=0)


@pytest.mark.parametrize("name", ["data.parquet", "data.csv"])
def test_large_files_are_streamed(tmp_path, monkeypatch, table, name):
    monkeypatch.setattr(loading, "_MIN_STREAMED_BYTE_COUNT", 0)
    monkeypatch.setattr(text_blocks, "BLOCK_BYTE_COUNT", 50_000)
    table.to_parquet(tmp_path / "data.parquet", row_group_size=700)
    table.to_csv(tmp_path / "data.csv")
    assert isinstance(resolve_data_source(FORMULA, tmp_path / name, ModelSpec()), ChunkedSource)
    assert_matches_in_memory(tmp_path / name, table)
    whole_column_formula = "y ~ poly(x1, 2) + scale(x2)"
    assert_close(
        rp.calc_relimp(whole_column_formula, tmp_path / name).lmg,
        rp.calc_relimp(whole_column_formula, table).lmg,
    )


def test_unsupported_chunked_input_raises_error_that_names_cause(table):
    with pytest.raises(rp.RelimpError, match=r"scale\(x1\) needs the whole column"):
        rp.calc_relimp("y ~ scale(x1)", split_into_chunks(table))
    with pytest.raises(rp.RelimpError, match="bootstrap needs all rows"):
        rp.boot_relimp("y ~ x1", split_into_chunks(table))
    with pytest.raises(
        rp.RelimpError, match="'x1' holds numbers in some chunks and text such as 'no'"
    ):
        rp.calc_relimp("y ~ x1", [table, table.assign(x1="no")])


def _wait_until_worker_stops(partition):
    Event("started").set()
    Event("worker stopped").wait(60)
    return partition


def test_dask_result_is_correct_after_worker_is_killed(table):
    settings = {
        "host": "127.0.0.1",
        "dashboard_address": None,
        "worker_dashboard_address": "127.0.0.1:0",
    }
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, **settings) as cluster,
        Client(cluster) as client,
    ):
        frame = dd.from_pandas(table, npartitions=20)
        frame = frame.map_partitions(_wait_until_worker_stops, meta=frame)
        with ThreadPoolExecutor(1) as pool:
            future = pool.submit(assert_matches_in_memory, frame, table)
            assert Event("started").wait(60)
            busy_address = next(address for address, tasks in client.processing().items() if tasks)
            busy_worker = next(
                worker
                for worker in cluster.workers.values()
                if worker.worker_address == busy_address
            )
            busy_worker.process.process._process.kill()
            for _ in range(300):
                if busy_address not in client.nthreads():
                    break
                time.sleep(0.1)
            assert busy_address not in client.nthreads()
            assert not future.done()
            Event("worker stopped").set()
            future.result(120)
