"""The release's client, as a lab may have installed it, against today's server."""

import pickle
import shutil

import cooler
import numpy as np
import pytest

from hicserve import Region
from tests.released import stored
from tests.servers import ROOT, environment_for, run, script

OLD_CLIENT = """
    import os, pickle, sys
    import hicserve

    assert hicserve.__file__.startswith(os.getcwd())
    with hicserve.Client(os.environ["URL"], transport=sys.argv[1]) as client:
        got = {"samples": client.samples(), "masked": client.masked_regions("a")}
        got["fetch"] = [client.fetch(name, "chr1:200-360") for name in "ab"]
        got["batch"] = client.fetch_batch(["a", "b"], ["chr2:0-40", ("chr1", 30, 70, "-")])
        got["shared"] = "memfd:" in open("/proc/self/maps").read()
        got["sparse"] = client.fetch("a", "chr2", sparse=True, balance=False).toarray()
        got["pileup"] = client.pileup("a", ["chr1:500-510", "chr1:900-910"], flank=20)
        windows = hicserve.RandomWindows(client.info("a").chromsizes, 40, 10, count=6)
        loader = hicserve.Loader(client, ["a", "b"], windows, 4, flip=True, as_tensor=False)
        got["loader"] = [(batch.matrices, batch.regions) for batch in loader]
        try:
            client.fetch("a", "chr9")
        except hicserve.errors.UnknownChromosomeError as error:
            got["error"] = str(error)
    with open(sys.argv[2], "wb") as file:
        pickle.dump(got, file)
"""


@pytest.fixture(scope="module")
def release(tmp_path_factory):
    folder = tmp_path_factory.mktemp("release").resolve()
    archive = ["git", "archive", "--output", folder / "source.tar", stored.COMMIT, "hicserve"]
    if not shutil.which("git") or run(*archive, cwd=ROOT, check=False).returncode:
        pytest.skip(f"Commit {stored.COMMIT} is not in this checkout's history.")
    run("tar", "-xf", "source.tar", cwd=folder)
    return folder


@pytest.mark.parametrize("transport", ["shm", "npy"])
def test_it_gets_coolers_values(server, release, check_windows, tmp_path, transport):
    script(OLD_CLIENT, transport, tmp_path / "got", cwd=release, env=environment_for(server))
    got = pickle.loads((tmp_path / "got").read_bytes())
    file = cooler.Cooler(str(stored.FOLDER / "a.cool"))

    assert (got["samples"], got["shared"]) == (stored.SAMPLES, transport == "shm")
    assert Region("chr1", 270, 280) in got["masked"]
    check_windows([got["fetch"]], [Region("chr1", 200, 360)])
    check_windows(got["batch"].swapaxes(0, 1), [Region("chr2", 0, 40), Region("chr1", 30, 70, "-")])
    np.testing.assert_array_equal(got["sparse"], file.matrix(balance=False).fetch("chr2"))
    around = [file.matrix()[k - 2 : k + 3, k - 2 : k + 3] for k in (50, 90)]
    np.testing.assert_allclose(got["pileup"], np.nanmean(around, axis=0), rtol=1e-6)
    assert [len(regions) for _, regions in got["loader"]] == [4, 2]
    for matrices, regions in got["loader"]:
        check_windows(matrices, regions)
    assert "chr9" in got["error"]
