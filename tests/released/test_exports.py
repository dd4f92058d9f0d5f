"""Exports of the release are still written alike, and one that it left half done resumes."""

import json
import shutil

import numpy as np
import pytest
import zarr

from hicserve import Region
from tests.released import cases, stored
from tests.servers import cli, environment_for


def export(server, bed, out, *flags):
    (regions := out.with_suffix(".bed")).write_text(bed)
    cli(
        "export",
        server.url,
        "--regions",
        regions,
        "--out",
        out,
        *flags,
        env=environment_for(server),
    )


def load(path):
    if path.suffix == ".npy":
        return np.load(path), json.loads(path.with_suffix(".npy.json").read_text())
    array = zarr.open_array(path, mode="r")
    return array[:], array.attrs["hicserve"]


@pytest.mark.parametrize("name", ["export.npy", "export.zarr"])
def test_an_export_has_the_same_values_and_description(server, check_windows, tmp_path, name):
    export(server, cases.BED, tmp_path / name)
    (old, described), (new, fresh) = load(stored.FOLDER / name), load(tmp_path / name)
    check_windows(old, [Region(*row[:4]) for row in described["regions"]])
    np.testing.assert_array_equal(new, old, strict=True)
    assert fresh.items() >= (described | {"hicserve_version": fresh["hicserve_version"]}).items()


def test_a_stopped_zarr_export_resumes(server, check_windows, tmp_path):
    out, chunk = tmp_path / "stopped.zarr", "c/0/0/0/0"
    draft = shutil.copytree(stored.FOLDER / "stopped.zarr.partial", f"{out}.partial")
    assert np.isnan(zarr.open_array(draft, mode="r")[1]).all()
    written = (stored.FOLDER / "stopped.zarr.partial" / chunk).stat().st_mtime_ns
    export(server, cases.LARGE_BED, out, *cases.LARGE_EXPORT)
    assert (out / chunk).stat().st_mtime_ns == written
    windows = load(out)[0][..., :10, :10].astype(np.float32)
    check_windows(windows, [Region("chr2", 300, 400), Region("chr2", 100, 200)])
