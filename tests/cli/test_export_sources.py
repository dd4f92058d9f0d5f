"""An export or a Dask array holds one version of each map, and has one writer."""

import os
import pickle
import shutil
import time
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import zarr

import hicserve
from hicserve._cli.exports import export_grid
from hicserve._client import grids
from hicserve._client.origins import Origin, changed_samples
from hicserve.errors import ExportError
from tests import coolers
from tests.nginx import Proxy
from tests.servers import Served, eventually, workers

QUERIES = [(hicserve.Region("chr1", start, start + 200), None) for start in (0, 300, 600)]
OPTIONS = {"balance": False}


class Maps:
    """The sample `x`, from files that all have one size and one time."""

    def __init__(self, folder):
        self.folder = folder
        self.point("/once")
        self.replace(1)

    def point(self, group):
        (self.folder / "sheet.tsv").write_text(f"name\tpath\nx\tmap.h5::{group}\n")

    def replace(self, scale):
        bins, pixels = coolers.small_tables()
        new, path = self.folder / "new", self.folder / "map.h5"
        for group, factor in (("/once", scale), ("/twice", 2 * scale)):
            coolers.write(new, bins, pixels.assign(count=pixels["count"] * factor), group, None, {})
        os.utime(new, ns=(10**18, 10**18))
        assert not path.exists() or path.stat().st_size == new.stat().st_size
        new.replace(path)

    def shows(self, client, scale):
        counts = coolers.small_tables()[1].query("bin1_id == 0 and bin2_id == 0")["count"].item()
        eventually(lambda: client.fetch("x", "chr1:0-10", **OPTIONS).item() == scale * counts)


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    maps = Maps(tmp_path_factory.mktemp("sources"))
    with hicserve.launch(sheet=maps.folder / "sheet.tsv", workers=1) as client:
        yield maps, client


@pytest.fixture
def fresh(served, monkeypatch):
    maps, client = served
    monkeypatch.setattr(grids, "_BLOCK_WINDOWS", 1)
    maps.point("/once")
    maps.replace(1)
    maps.shows(client, 1)
    return served


def export(client, out, force=False, meanwhile=None):
    """`meanwhile` runs when the first block has been written."""
    blocks = grids.Grid.blocks

    def last_block(block):
        marker = out.with_name(f"{out.name}.partial") / "regions_written"
        eventually(lambda: out.suffix == ".npy" or marker.read_text() == "2")
        meanwhile()
        return block.arrays()

    def watched(grid, queries):
        *first, last = blocks(grid, queries)
        return [*first, SimpleNamespace(arrays=lambda: last_block(last))]

    with pytest.MonkeyPatch.context() as patch:
        if meanwhile:
            patch.setattr(grids.Grid, "blocks", watched)
        export_grid(client, ["x"], QUERIES, OPTIONS, out, None, force)


def stop_halfway(client, out):
    with pytest.raises(ZeroDivisionError):
        export(client, out, meanwhile=lambda: 1 / 0)


def assert_whole(client, out):
    stored = np.load(out) if out.suffix == ".npy" else zarr.open_array(out, mode="r")[:]
    np.testing.assert_array_equal(
        stored, client.fetch_batch("x", QUERIES, **OPTIONS).swapaxes(0, 1)
    )


@pytest.mark.parametrize("change", [lambda m: m.point("/twice"), lambda m: m.replace(2)])
def test_another_group_or_a_file_of_equal_size_and_time_is_refused(fresh, tmp_path, change):
    (maps, client), out = fresh, tmp_path / "x.zarr"
    lazy = client.to_dask("x", QUERIES, **OPTIONS)
    stop_halfway(client, out)
    old = shutil.copytree(f"{out}.partial", tmp_path / "old.zarr.partial")
    (old / "origins").unlink(missing_ok=True)  # as the first release left its drafts
    change(maps)
    maps.shows(client, 2)
    for name in (out, tmp_path / "old.zarr"):
        with pytest.raises(ExportError, match="other files"):
            export(client, name)
    with pytest.raises(ExportError, match="sample 'x' changed"):
        pickle.loads(pickle.dumps(lazy)).compute(scheduler="synchronous")
    assert client.to_dask("x", QUERIES, **OPTIONS).name != lazy.name
    export(client, out, force=True)
    assert_whole(client, out)
    assert sorted(path.name for path in out.iterdir()) == ["c", "zarr.json"]


def test_a_copy_of_the_same_file_resumes(fresh, tmp_path):
    (maps, client), out = fresh, tmp_path / "x.zarr"
    stop_halfway(client, out)
    written = (tmp_path / "x.zarr.partial/c/0/0/0/0").stat().st_mtime_ns
    maps.replace(1)
    maps.shows(client, 1)
    export(client, out)
    assert (out / "c/0/0/0/0").stat().st_mtime_ns == written
    assert_whole(client, out)


@pytest.mark.parametrize("name", ["x.zarr", "x.npy"])
def test_a_second_export_is_kept_out_while_the_first_writes(fresh, tmp_path, name):
    client, out = fresh[1], tmp_path / name

    def intrude():
        with pytest.raises(ExportError, match="Another export"):
            export(client, out, force=True)

    export(client, out, meanwhile=intrude)
    assert_whole(client, out)
    with pytest.raises(ExportError, match="exists"):
        export(client, out)
    assert not list(tmp_path.glob("*.partial"))


def test_replicas_may_hold_their_own_copies_until_one_changes(needs_nginx, fresh, tmp_path):
    maps, client = fresh
    copy = shutil.copytree(maps.folder, tmp_path / "copy")
    queries = [(hicserve.Region("chr1", 0, 200), None), (hicserve.Region("chr2", 0, 200), None)]
    with (
        Served(copy / "sheet.tsv", token=client.token) as replica,
        Proxy([client.url, replica.url, client.url], tmp_path) as proxy,
    ):
        proxied = hicserve.Client(proxy.url, client.token)
        assert len(grids.check_grid(proxied, ["x"], queries, OPTIONS)[0].origins) == 2
        lazy = proxied.to_dask("x", queries, **OPTIONS)
        expected = client.fetch_batch("x", queries, **OPTIONS).swapaxes(0, 1)
        for _ in range(2):
            np.testing.assert_array_equal(lazy.compute(scheduler="synchronous"), expected)
            replica.process.kill()
        maps.replace(2)
        maps.shows(client, 2)
        with pytest.raises(ExportError, match="sample 'x' changed"):
            lazy.compute(scheduler="synchronous")


def test_a_replica_that_joins_later_is_held_to_the_group_alone():
    known = frozenset({Origin("x", "/", "one", "a"), Origin("x", "/", "two", "b")})
    assert changed_samples(known, known | {Origin("x", "/", "three", "c")}) == []
    assert changed_samples(known, frozenset({Origin("x", "/", "two", "c")})) == ["x"]
    assert changed_samples(known, frozenset({Origin("x", "/other", "three", "c")})) == ["x"]


def test_a_busy_worker_lets_go_of_the_files_that_were_replaced(fresh):
    maps, client = fresh
    for scale in (2, 3, 4):
        maps.replace(scale)
        time.sleep(0.25)
        client.samples()  # the front end sees the new file before any job meets the old one
        maps.shows(client, scale)
    (worker,) = workers(client)
    held = [os.readlink(link) for link in Path(f"/proc/{worker.pid}/fd").iterdir()]
    assert [path for path in held if "map.h5" in path] == [str(maps.folder / "map.h5")]


def test_a_touched_file_resumes_and_its_new_version_is_stored(fresh, tmp_path):
    (maps, client), out = fresh, tmp_path / "x.zarr"

    def readings():
        return grids.check_grid(client, ["x"], QUERIES, OPTIONS)[0].readings

    stop_halfway(client, out)
    old, written = readings(), (tmp_path / "x.zarr.partial/c/0/0/0/0").stat().st_mtime_ns
    (maps.folder / "map.h5").touch()
    eventually(lambda: readings() != old)
    export(client, out)
    assert (out / "c/0/0/0/0").stat().st_mtime_ns == written
    assert zarr.open_array(out, mode="r").attrs["hicserve"]["readings"] == readings()
    assert_whole(client, out)
