"""Which way a column is read. That every way gives the right values is in test_formats."""

import io
import os
import zlib
from types import SimpleNamespace

import deflate
import h5py
import numpy as np
import pytest

from hicserve import errors
from hicserve._memory.lru import Lru
from hicserve.workers.readers.cooler.chunks import Chunks
from hicserve.workers.readers.cooler.columns import Column
from hicserve.workers.readers.cooler.layout import Layout, read_layout
from hicserve.workers.readers.interface import ReaderSettings
from tests.coolers import GZIP

VALUES = np.arange(1, 801)


@pytest.fixture
def dataset(tmp_path):
    with h5py.File(tmp_path / "x.h5", "w") as file:
        file.create_dataset("x", data=VALUES, chunks=(8,), **GZIP)
    with h5py.File(tmp_path / "x.h5") as file:
        yield file["x"]


def count_calls(monkeypatch, module, name):
    calls, function = [], getattr(module, name)
    monkeypatch.setattr(module, name, lambda *given: calls.append(given) or function(*given))
    return calls


def column(dataset, fast=True):
    return Column(
        Chunks(dataset.id, read_layout(dataset.id, "x"), True),
        ReaderSettings(Lru(0), Lru(0), fast, 1),
    )


@pytest.mark.parametrize("fast", [True, False])
def test_chunks_are_read_directly_unless_that_is_turned_off(dataset, monkeypatch, fast):
    inflated = count_calls(monkeypatch, deflate, "zlib_decompress")
    np.testing.assert_array_equal(column(dataset, fast).read(0, 80), VALUES[:80])
    assert len(inflated) == 10 * fast


def test_a_busy_column_is_read_by_its_table_of_chunks(dataset, monkeypatch):
    busy = column(dataset)
    reads = count_calls(monkeypatch, os, "pread")
    busy.read(0, 800)
    reads.clear()
    np.testing.assert_array_equal(busy.read(0, 800), VALUES)
    assert len(reads) == 100


def test_a_chunk_that_is_cut_short_at_any_byte_is_damaged():
    packed = zlib.compress(VALUES.view(np.uint8).reshape(-1, 8).T.tobytes())
    with h5py.File(io.BytesIO(), "w") as file:
        cut = file.create_dataset("x", (800 * len(packed),), "i8", chunks=(800,), **GZIP)
        for lost in range(len(packed)):
            cut.id.write_direct_chunk((800 * lost,), packed[: len(packed) - lost])
        chunks = Chunks(cut.id, read_layout(cut.id, "x"), False)
        np.testing.assert_array_equal(chunks.inflate(0).T.copy().view("i8").ravel(), VALUES)
        for lost in range(1, len(packed)):
            with pytest.raises(errors.UnreadableFileError, match="damaged"):
                chunks.inflate(lost)


@pytest.mark.parametrize(("count", "listed"), [(100, True), (5000, False)])
def test_an_old_hdf5_lists_the_chunks_of_short_columns_alone(count, listed):
    # It has no chunk_iter, and an index that names one chunk twice.
    handle = SimpleNamespace(
        get_num_chunks=lambda: 2, get_chunk_info=lambda _: SimpleNamespace(chunk_offset=(4,))
    )
    chunks = Chunks(handle, Layout("x", 4 * count, VALUES.dtype.str, 4, ()), True)
    if listed:
        with pytest.raises(errors.UnreadableFileError, match="chunk index"):
            chunks.check_gaps()
    else:
        assert chunks._list_chunks() == []


@pytest.mark.parametrize("fast", [True, False])
def test_counts_that_were_never_written_are_not_taken_for_zeros(tmp_path, fast):
    with h5py.File(tmp_path / "x.h5", "w") as file:
        file.create_dataset("count", (800,), "i8", chunks=(8,), **GZIP)[:792] = VALUES[:792]
    with h5py.File(tmp_path / "x.h5") as file:
        handle, settings = file["count"].id, ReaderSettings(Lru(0), Lru(0), fast, 1)
        counts = Column(Chunks(handle, read_layout(handle, "/pixels/count"), True), settings)
        np.testing.assert_array_equal(counts.read(0, 792), VALUES[:792])
        with pytest.raises(errors.UnreadableFileError, match="/pixels/count is lost"):
            counts.read(790, 800)
