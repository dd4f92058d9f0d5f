"""HDF5 filters beyond gzip and shuffle."""

import ctypes
import os

import h5py
import hdf5plugin
import numpy as np
import pytest

import hicserve
from hicserve import errors
from tests.coolers import dense, small_tables, whole_genome, write
from tests.workers.readers.test_chunks import column

RAW = {"balance": False, "dtype": "float64"}
PLUGINS = {
    "zstd": hdf5plugin.Zstd(),
    "blosc": hdf5plugin.Blosc(),
    "bitshuffle": hdf5plugin.Bitshuffle(),
    "lz4": hdf5plugin.LZ4(),
}


def refilter(path, name, **layout):
    with h5py.File(path, "r+") as file:
        values = file.pop(name)[:]
        file.create_dataset(name, data=values, chunks=True, allow_unknown_filter=True, **layout)
    return path


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("filters")
    write(folder / "gzip.cool", *small_tables())
    for name, layout in PLUGINS.items():
        write(folder / f"{name}.cool", *small_tables(), layout=layout)
    for name in ("chroms/name", "bins/weight", "pixels/count"):
        path = write(folder / f"only_{name.partition('/')[2]}.cool", *small_tables())
        refilter(path, name, **PLUGINS["zstd"])
    return folder


def test_plugin_filters_are_read(serve, folder):
    client = serve(folder)
    for name in [*PLUGINS, "only_name", "only_weight", "only_count"]:
        np.testing.assert_array_equal(
            whole_genome(client, name, **RAW), dense(folder / "gzip.cool")
        )
        np.testing.assert_array_equal(client.fetch(name, "chr1"), client.fetch("gzip", "chr1"))


def test_without_hdf5plugin_the_error_names_the_extra(folder, tmp_path, monkeypatch):
    (tmp_path / "hdf5plugin.py").write_text("raise ImportError('absent')")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    with hicserve.launch(folder, workers=1) as client:
        for name in ("zstd", "only_name", "only_weight", "only_count"):
            with pytest.raises(errors.MissingExtraError, match=f"'{name}'.*hdf5plugin.*'filters'"):
                client.fetch(name, "chr1")
        with pytest.warns(hicserve.HicserveWarning, match="'filters' extra"):
            assert "gzip" in client.samples()
        assert client.fetch("gzip", "chr1").shape == (161, 161)


def test_a_filter_that_nothing_has_is_named(tmp_path):
    with h5py.File(tmp_path / "x.h5", "w") as file:
        dataset = file.create_dataset("x", (9,), "i4", compression=401, allow_unknown_filter=True)
        with pytest.raises(errors.UnreadableFileError, match="HDF5 filter 401"):
            column(dataset)


@pytest.mark.parametrize("filters", [("shuffle", "deflate"), ("shuffle",), ("deflate",)], ids=str)
@pytest.mark.parametrize("dtype", ["<i4", "<i8", ">i8"])
@pytest.mark.parametrize("unfiltered", [True, False])
def test_the_last_chunk_may_be_unfiltered(tmp_path, filters, dtype, unfiltered):
    values = (np.arange(805) * 1001).astype(dtype)
    creation = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
    creation.set_chunk((8,))
    for name in filters:
        getattr(creation, f"set_{name}")()
    # h5py does not offer this option. 2 is H5D_CHUNK_DONT_FILTER_PARTIAL_CHUNKS.
    library = ctypes.CDLL(h5py.h5p.__file__)
    assert library.H5Pset_chunk_opts(ctypes.c_int64(creation.id), 2 * unfiltered) == 0
    with h5py.File(tmp_path / "x.h5", "w", libver="latest") as file:
        kind, space = h5py.h5t.py_create(values.dtype), h5py.h5s.create_simple(values.shape)
        h5py.h5d.create(file.id, b"x", kind, space, creation)
        file["x"][:] = values
    with h5py.File(tmp_path / "x.h5") as file:
        stored = file["x"].id.read_direct_chunk((800,))[1]
        assert stored.startswith(values[800:].tobytes()) == unfiltered
        busy = column(file["x"])
        np.testing.assert_array_equal(busy.read(799, 804), values[799:804])
        np.testing.assert_array_equal(busy.read_ids(0, 805, 10**6), values)
