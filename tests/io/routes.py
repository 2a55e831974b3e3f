"""Helpers that write a file and analyse it on the loaded and the streamed route."""

from contextlib import contextmanager

import pytest

import relimp_port as rp
from relimp_port.io import loading, parquet, text_blocks
from relimp_port.io.loading import DataFile
from relimp_port.testing import assert_close


def write_file(directory, content, name="data.csv"):
    path = directory / name
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


@contextmanager
def use_small_blocks(byte_count=200):
    """Stream every file, in blocks of a few rows."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(loading, "_MIN_STREAMED_BYTE_COUNT", 0)
        patch.setattr(text_blocks, "HEAD_BYTE_COUNT", 64)
        patch.setattr(text_blocks, "BLOCK_BYTE_COUNT", byte_count)
        patch.setattr(parquet, "_BATCH_CELL_COUNT", byte_count)
        yield


def assert_same_result(actual, expected):
    assert (actual.nobs, actual.dropped) == (expected.nobs, expected.dropped)
    assert_close(actual.lmg, expected.lmg)
    assert_close(actual.var_y, expected.var_y)


def assert_routes_match(path, table, formula, byte_count=200, **options):
    """Require the result of `table` from the file when loaded whole, in blocks, and streamed."""
    expected = rp.calc_relimp(formula, table)
    assert_same_result(rp.calc_relimp(formula, rp.load_data(path, **options)), expected)
    with use_small_blocks(byte_count):
        assert_same_result(rp.calc_relimp(formula, rp.load_data(path, **options)), expected)
        assert_same_result(rp.calc_relimp(formula, DataFile(path, **options)), expected)


def assert_routes_refuse(path, message, formula="y ~ a + b"):
    with pytest.raises(rp.RelimpError, match=message):
        rp.load_data(path)
    with use_small_blocks(), pytest.raises(rp.RelimpError, match=message):
        rp.calc_relimp(formula, path)
