"""A cell that is described after its like gets what it would get alone, faults included."""

import contextlib
import os
import shutil

import cooler
import h5py
import numpy as np
import pytest

from hicserve._memory.lru import Lru
from hicserve.errors import FileChangedError, UnreadableFileError
from hicserve.workers.protocol.files import FileVersion
from hicserve.workers.readers import open_files
from hicserve.workers.readers.cooler.file import CoolerFile
from hicserve.workers.readers.interface import ReaderSettings
from hicserve.workers.readers.sources import open_file
from tests.coolers import small_tables

GZIP = {"compression": "gzip", "shuffle": True}
WHOLE = 0, 201, 0, 201


def settings(fast=True):
    return ReaderSettings(Lru(0), Lru(0), fast, 1)


def put(path, value):
    def change(cell):
        new = value(cell) if callable(value) else value
        cell.pop(path, None)
        cell[path] = new

    return change


def recreated(path, change=lambda values: values, **options):
    return lambda cell: cell.create_dataset(path, data=change(cell.pop(path)[:]), **options)


def stored_outside(cell):
    length = len(cell.pop("pixels/bin1_id"))
    cell.create_dataset("pixels/bin1_id", (length,), "i8", external=f"{cell.file.filename}.raw")


CHANGES = {
    "a wrong index of chromosomes": put("indexes/chrom_offset", [0, 100, 7]),
    "a wrong index of chromosomes in a chunk": recreated(
        "indexes/chrom_offset", lambda offsets: offsets - 1, **GZIP
    ),
    "bins of its own": put("bins/start", lambda cell: cell["bins/start"][:]),
    "a negative length": put("chroms/length", [-1, 400]),
    "weights": put("bins/weight", np.full(201, np.nan)),
    "another field": put("pixels/score", lambda cell: cell["pixels/count"][:]),
    "counts as text": put("pixels/count", [b"1"]),
    "counts in two dimensions": put("pixels/count", [[1]]),
    "a link to another file": put(
        "pixels/count", h5py.ExternalLink("sound", "cells/a/pixels/count")
    ),
    "values in another file": stored_outside,
    "no index": lambda cell: cell.pop("indexes"),
    "both triangles": lambda cell: cell.attrs.update({"storage-mode": "square"}),
    "a wrong bin size": lambda cell: cell.attrs.update({"bin-size": 50}),
    "no bin size": lambda cell: cell.attrs.update({"bin-size": "null"}),
    "another sum": lambda cell: cell.attrs.update({"sum": 0.5}),
    "no sum": lambda cell: cell.attrs.pop("sum"),
    "an assembly": lambda cell: cell.attrs.update({"genome-assembly": "mm10"}),
    "an assembly in bytes": lambda cell: cell.attrs.update({"genome-assembly": np.array([b"mm9"])}),
}


@pytest.fixture(scope="module")
def sound(tmp_path_factory):
    path = tmp_path_factory.mktemp("cells") / "sound"
    pixels = {name: small_tables(seed)[1] for seed, name in enumerate("ab")}
    pixels["b"] = pixels["b"][:-50]
    cooler.create_scool(str(path), small_tables()[0].iloc[:, :3], pixels, ordered=True)
    return path


def last_outcome(path, cells):
    with contextlib.closing(open_file(FileVersion.of_path(str(path)), settings())) as file:
        try:
            found = [file.describe(f"/cells/{cell}") for cell in cells]
        except UnreadableFileError as error:
            return str(error)
        # A key holds only among those of one opening.
        keys = [level.bins_key for one in found for level in one.levels.values()]
        return repr(found[-1]).replace(repr(keys[-1]), ""), keys[-1] == keys[0]


def test_cells_that_are_alike_are_described_in_full_once(sound, monkeypatch):
    alone, described = last_outcome(sound, "b"), []
    in_full = CoolerFile._describe
    monkeypatch.setattr(CoolerFile, "_describe", lambda *a: described.append(a[1]) or in_full(*a))
    assert last_outcome(sound, "ab") == alone
    assert described == ["/cells/a"]


@pytest.mark.parametrize("change", CHANGES)
def test_a_cell_that_differs_is_not_taken_for_its_neighbour(sound, change):
    path = shutil.copy(sound, sound.with_name(change))
    with h5py.File(path, "r+") as file:
        CHANGES[change](file["cells/b"])
    after, alone = last_outcome(path, "ab"), last_outcome(path, "b")
    assert after == alone or (after == (alone[0], False) and "bin" in change)
    assert after != last_outcome(sound, "ab")


@pytest.fixture
def opened(monkeypatch):
    """The levels that are opened through HDF5 to be read."""
    groups, opening = [], CoolerFile.pixels
    monkeypatch.setattr(CoolerFile, "pixels", lambda *a: groups.append(a[1]) or opening(*a))
    return groups


def assert_reads(files, version, cell, field="count"):
    (rows,) = files.rows(cell, version, f"/cells/{cell}", field, WHOLE)
    with h5py.File(version.location, locking=False) as file:
        np.testing.assert_array_equal(rows.starts, file[f"cells/{cell}/indexes/bin1_offset"])
        np.testing.assert_array_equal(rows.columns, file[f"cells/{cell}/pixels/bin2_id"])
        np.testing.assert_array_equal(rows.values, file[f"cells/{cell}/pixels/{field}"])


def described_elsewhere(version, fast=True):
    """A worker's files, after another worker has described both cells."""
    shared = settings(fast)
    with contextlib.closing(open_file(version, shared)) as file:
        for cell in "ab":
            file.describe(f"/cells/{cell}")
    return open_files.OpenFiles(shared)


def changed(sound, folder, change):
    with h5py.File(path := shutil.copy(sound, folder), "r+") as file:
        change(file["cells/b"])
    return FileVersion.of_path(str(path))


def test_a_cell_that_is_opened_again_is_then_read_without_hdf5(sound, opened, monkeypatch):
    monkeypatch.setattr(open_files, "_OPEN_LEVELS", 1)
    files, version = open_files.OpenFiles(settings()), FileVersion.of_path(str(sound))
    for cell in "ab" * 4:
        assert_reads(files, version, cell)
    assert len(opened) == 4


def a_chunk_never_written(cell):
    counts = cell.pop("pixels/count")[:]
    column = cell.create_dataset("pixels/count", counts.shape, "i4", chunks=(64,), fillvalue=7)
    column[64:] = counts[64:]


# With each is whether it takes HDF5 to read it.
STORAGE = {
    "as the others": (lambda cell: None, False),
    "small plain chunks": (recreated("pixels/bin2_id", chunks=(100,)), False),
    "big-endian floats": (
        recreated("pixels/count", lambda x: (x / 2).astype(">f8"), **GZIP),
        False,
    ),
    "no chunks": (recreated("pixels/count"), True),
    "another filter": (recreated("pixels/bin1_id", compression="lzf"), True),
    "too many chunks": (recreated("pixels/count", chunks=(1,)), True),
    "a chunk that was never written": (a_chunk_never_written, True),
}


@pytest.mark.parametrize("storage", STORAGE)
def test_a_described_cell_is_opened_again_only_if_it_must_be(sound, tmp_path, opened, storage):
    change, needs_hdf5 = STORAGE[storage]
    version = changed(sound, tmp_path, change)
    files = described_elsewhere(version)
    for cell in "ab":
        assert_reads(files, version, cell)
    assert opened == ["/cells/b"] * needs_hdf5


def test_each_field_of_a_described_cell_has_its_own_values(sound, tmp_path, opened):
    def scores(cell):
        cell.create_dataset("pixels/score", data=cell["pixels/count"][:] / 4, **GZIP)

    version = changed(sound, tmp_path, scores)
    files = described_elsewhere(version)
    for field in ("count", "score"):
        assert_reads(files, version, "b", field)
    assert not opened


def test_without_the_fast_reader_hdf5_reads_cells(sound, opened):
    version = FileVersion.of_path(str(sound))
    assert_reads(described_elsewhere(version, fast=False), version, "b")
    assert opened


def test_cells_behind_a_user_block_are_read_right(sound, tmp_path):
    with (
        h5py.File(sound, locking=False) as source,
        h5py.File(tmp_path / "x", "w", userblock_size=512) as file,
    ):
        source.copy("cells", file)
    version = FileVersion.of_path(str(tmp_path / "x"))
    assert_reads(described_elsewhere(version), version, "b")


@pytest.mark.parametrize(
    ("path", "change", "fault"),
    [
        ("indexes/bin1_offset", lambda starts: np.maximum(starts - 1, 0), "index of rows"),
        ("pixels/bin1_id", lambda rows: rows[:-1], "index of rows"),
        ("pixels/bin2_id", lambda columns: columns + 1, "not in its table"),
        ("pixels/count", lambda counts: counts[:-1], "shorter than its table"),
    ],
)
def test_a_described_cell_is_still_checked_as_it_is_read(
    sound, tmp_path, opened, path, change, fault
):
    version = changed(sound, tmp_path, recreated(path, change, **GZIP))
    files = described_elsewhere(version)
    with pytest.raises(UnreadableFileError, match=f"Sample 'b' cannot be read: .*{fault}"):
        assert_reads(files, version, "b")
    assert_reads(files, version, "a")
    assert not opened


def test_the_places_of_chunks_hold_for_one_version_of_a_file(sound, tmp_path):
    old = FileVersion.of_path(shutil.copy(sound, tmp_path / "served").as_posix())
    files = described_elsewhere(old)
    doubled = changed(sound, tmp_path, recreated("pixels/count", lambda x: 2 * x, **GZIP))
    os.replace(doubled.location, old.location)
    with pytest.raises(FileChangedError):
        assert_reads(files, old, "b")
    assert_reads(files, FileVersion.of_path(old.location), "b")


def test_a_file_that_stood_in_for_the_planned_one_leaves_no_places(sound, tmp_path):
    doubled = changed(sound, tmp_path, recreated("pixels/count", lambda x: 2 * x, **GZIP))
    (link := tmp_path / "link").symlink_to(doubled.location)
    planned = FileVersion.of_status(str(link), sound.stat())
    files = described_elsewhere(planned)
    link.unlink()
    link.symlink_to(sound)
    assert_reads(files, planned, "b")
