"""Replicas behind nginx, Dask, exports, and files written by the command line."""

import contextlib
import json
import signal
import subprocess
import sys
import time

import distributed
import numpy as np
import pytest
import scipy.sparse
import zarr
from PIL import Image

import hicserve
from benchmarks.measuring import peak_mb
from hicserve import Loader, errors
from tests.nginx import Proxy
from tests.servers import ROOT, Served, cli, environment_for, eventually, metrics

OPTIONS = {"resolution": 4000}


@pytest.fixture(scope="module")
def cluster():
    options = {
        "n_workers": 2,
        "threads_per_worker": 1,
        "dashboard_address": None,
        "host": "127.0.0.1",
    }
    with distributed.LocalCluster(**options) as started:
        yield started


def test_replicas_give_the_same_batches_hold_different_blocks_and_fail_over(
    needs_nginx, demo, client, tmp_path
):
    windows = hicserve.RandomWindows(client.info("wildtype").chromsizes, 260_000, 4000, count=400)

    def batches(source):
        return Loader(
            source, ["wildtype", "replicate"], windows, flip=True, as_tensor=False, **OPTIONS
        )

    expected = [(batch.regions, batch.matrices.tobytes()) for batch in batches(client)]
    with contextlib.ExitStack() as stack:
        replicas = [stack.enter_context(Served(demo)) for _ in range(3)]
        proxy = stack.enter_context(Proxy([replica.url for replica in replicas], tmp_path))
        proxied = hicserve.Client(proxy.url)
        assert [(batch.regions, batch.matrices.tobytes()) for batch in batches(proxied)] == expected
        held = [metrics(replica)["blocks_decoded_total"] for replica in replicas]
        assert (
            sum(held) < 1.35 * 2 * 67
        )  # two samples of 67 blocks; without routing, three times that
        assert sorted(held)[1] > 0

        seen = []
        for batch in batches(proxied):
            seen.append((batch.regions, batch.matrices.tobytes()))
            if len(seen) == 10:
                replicas[int(np.argmax(held))].process.kill()
        assert seen == expected
        with pytest.raises(errors.OutOfRangeError, match=r"regions\[2\]"):
            proxied.fetch_batch("wildtype", ["chr1:0-1M", "chr2:0-1M", "chr3:6M-7M"], **OPTIONS)
        with pytest.raises(errors.SharedMemoryError, match="proxy"):
            hicserve.Client(proxy.url, transport="shm").fetch("wildtype", "chr1:0-1M", **OPTIONS)


def test_a_lazy_array_computes_on_a_cluster(client, cluster):
    regions = hicserve.TiledWindows({"chr1": 16_000_000}, "2M", 4000, stride="400kb")
    samples = ["wildtype", "replicate"]
    lazy = client.to_dask(samples, regions, **OPTIONS)
    assert lazy.shape == (36, 2, 500, 500)
    assert lazy.numblocks[0] > 1
    with distributed.Client(cluster):
        np.testing.assert_array_equal(
            lazy.compute(), client.fetch_batch(samples, regions, **OPTIONS).swapaxes(0, 1)
        )
    with pytest.raises(errors.ShapeError):
        client.to_dask(samples, [*regions, "chr1:0-1M"], **OPTIONS)


def export_command(client, folder, out, count, *flags):
    regions = hicserve.RandomWindows({"chr1": 16_000_000}, "2M", 4000, count)
    (folder / "r.bed").write_text("".join(f"{r.chrom}\t{r.start}\t{r.end}\n" for r in regions))
    arguments = ["export", client.url, "--samples", "wildtype,replicate", "--resolution", "4kb"]
    return regions, [*arguments, "--regions", folder / "r.bed", "--out", folder / out, *flags]


@pytest.mark.parametrize("on_dask", [False, True])
def test_an_interrupted_zarr_export_resumes(client, cluster, tmp_path, on_dask):
    flags = ["--scheduler", cluster.scheduler_address] * on_dask
    regions, command = export_command(client, tmp_path, "x.zarr", 120, *flags)
    environment, marker = environment_for(client), tmp_path / "x.zarr.partial" / "regions_written"
    with subprocess.Popen([sys.executable, "-m", "hicserve", *command], env=environment) as export:
        eventually(lambda: marker.exists() and marker.read_text() != "0", 60)
        export.send_signal(signal.SIGKILL)
    assert not (tmp_path / "x.zarr").exists()
    first_chunk = (tmp_path / "x.zarr.partial" / "c/0/0/0/0").stat().st_mtime_ns
    assert (
        "other files, regions or options"
        in cli(*command, "--no-balance", env=environment, check=False).stderr
    )
    cli(*command, env=environment)
    assert (tmp_path / "x.zarr" / "c/0/0/0/0").stat().st_mtime_ns == first_chunk
    stored = zarr.open_array(tmp_path / "x.zarr")
    np.testing.assert_array_equal(
        stored[:], client.fetch_batch(["wildtype", "replicate"], regions, **OPTIONS).swapaxes(0, 1)
    )
    assert stored.attrs["hicserve"]["regions"][5][:3] == ["chr1", regions[5].start, regions[5].end]


def test_an_npy_export_takes_a_transform_and_overwrites_nothing(client, tmp_path):
    regions, command = export_command(client, tmp_path, "x.npy", 3, "--transform", "akita")
    cli(*command, env=environment_for(client))
    expected = client.fetch_batch(
        ["wildtype", "replicate"], regions, transform="akita", **OPTIONS
    ).swapaxes(0, 1)
    np.testing.assert_array_equal(np.load(tmp_path / "x.npy"), expected)
    assert (
        json.loads((tmp_path / "x.npy.json").read_text())["options"]["transform"][0]["step"]
        == "clip_to_diagonal"
    )
    assert "--force" in cli(*command, env=environment_for(client), check=False).stderr
    assert (
        cli(
            *command, "--force", "--balance", "KR", env=environment_for(client), check=False
        ).returncode
        == 1
    )
    np.testing.assert_array_equal(np.load(tmp_path / "x.npy"), expected)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["r.bed", "x.npy", "x.npy.json"]


def test_an_exports_memory_does_not_grow_with_its_regions(client, tmp_path):
    def peak(count):
        _, command = export_command(client, tmp_path, "x.npy", count, "--force")
        with subprocess.Popen(
            [sys.executable, "-m", "hicserve", *command], env=environment_for(client)
        ) as export:
            highest = 0
            while export.poll() is None:
                with contextlib.suppress(OSError, IndexError):
                    highest = max(highest, peak_mb(export))
                time.sleep(0.01)
        assert export.returncode == 0
        return highest

    assert peak(640) < peak(64) + 35  # of 1,280 MB written; at most two more blocks in flight
    (tmp_path / "x.npy").unlink()


@pytest.mark.parametrize("name", ["export-1.npy", "export-1.zarr"])
def test_exports_of_version_1_still_open_and_are_still_written(client, tmp_path, name):
    def load(path):
        if path.suffix == ".npy":
            return np.load(path), json.loads(path.with_suffix(".npy.json").read_text())
        return zarr.open_array(path, mode="r")[:], zarr.open_array(path, mode="r").attrs["hicserve"]

    (tmp_path / "r.bed").write_text("chr1\t0\t40\nchr2\t100\t140\n")
    cli(
        "export",
        client.url,
        "--samples",
        "a",
        "--regions",
        tmp_path / "r.bed",
        "--out",
        tmp_path / name,
        env=environment_for(client),
    )
    (old, described), (new, fresh) = load(ROOT / "tests" / "fixtures" / name), load(tmp_path / name)
    assert old.shape == new.shape == (2, 1, 4, 4)
    assert old.dtype == new.dtype
    assert all(
        fresh[key] == value
        for key, value in described.items()
        if key not in ("readings", "hicserve_version")
    )


def test_fetch_writes_each_format(client, maps, tmp_path):
    expected, regions = (
        client.fetch("a", "chr2:0-500", "chrM", balance=False),
        ["chr2:0-500", "chrM"],
    )
    readers = {
        "npy": np.load,
        "tsv": np.loadtxt,
        "npz": lambda path: scipy.sparse.load_npz(path).toarray(),
    }
    for suffix, read in readers.items():
        source = maps if suffix == "npy" else client.url
        cli(
            "fetch",
            source,
            "a",
            *regions,
            "--balance",
            "false",
            "--out",
            tmp_path / f"x.{suffix}",
            env=environment_for(client),
        )
        np.testing.assert_array_equal(read(tmp_path / f"x.{suffix}"), expected)
    cli(
        "fetch", client.url, "a", *regions, "--out", tmp_path / "x.png", env=environment_for(client)
    )
    assert Image.open(tmp_path / "x.png").size == (42, 50)
    failed = cli(
        "fetch",
        client.url,
        "a",
        "chr9",
        "--out",
        tmp_path / "y.npy",
        env=environment_for(client),
        check=False,
    )
    assert failed.stderr.startswith("error: ")
    assert not list(tmp_path.glob("y.*"))
