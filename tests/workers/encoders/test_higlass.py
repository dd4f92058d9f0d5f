"""HiGlass tiles, against clodius."""

import base64
import json

import clodius.tiles.cooler as clodius
import numpy as np
import pytest

from tests.servers import request


def values_of(tile):
    return np.frombuffer(base64.b64decode(tile["dense"]), tile["dtype"])


def agree_with_clodius(client, name, path, extra):
    ours, theirs = (
        request(client, "/api/v1/tileset_info/", d=name).json[name],
        clodius.tileset_info(str(path)),
    )
    for key, value in json.loads(json.dumps(theirs)).items():
        assert sorted(ours[key], key=str) == sorted(value, key=str), key
    borders = np.cumsum([size for _, size in theirs["chromsizes"]])
    for zoom, resolution in enumerate(sorted(theirs["resolutions"], reverse=True)):
        a, b, last = (int(border // (256 * resolution)) for border in borders[[0, 1, -1]])
        for x, y in {(0, 0), (a, a), (a, b), (a + 1, a), (a, last), (last, last), (last, last + 1)}:
            for transform in ["", ".default", ".None", *extra.get(resolution, [])]:
                ((_, expected),) = clodius.tiles(str(path), [f"x.{zoom}.{x}.{y}{transform}"])
                (tile,) = request(
                    client, "/api/v1/tiles/", d=f"{name}.{zoom}.{x}.{y}{transform}"
                ).json.values()
                np.testing.assert_allclose(
                    values_of(tile),
                    values_of(expected),
                    rtol=1e-6,
                    err_msg=f"{zoom}.{x}.{y}{transform}",
                )
                assert (tile["dtype"], tile["size"]) == (expected["dtype"], expected["size"])
                for key in ("min_value", "max_value"):
                    np.testing.assert_allclose(float(tile[key]), float(expected[key]), rtol=1e-6)


@pytest.mark.filterwarnings("ignore")
def test_tiles_of_a_synthetic_file(client, demo):
    agree_with_clodius(client, "wildtype", demo / "wildtype.mcool", {})


@pytest.mark.filterwarnings("ignore")
def test_tiles_of_a_real_file(shared, serve, tmp_path):
    path = shared / "real" / "cooler_test_file.mcool"
    (tmp_path / path.name).symlink_to(path)
    agree_with_clodius(serve(tmp_path), path.name, path, {100_000: [".KR"]})
