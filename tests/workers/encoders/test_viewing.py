"""PNG images and HiGlass tiles."""

import base64
import io
import json

import clodius.tiles.cooler as clodius
import numpy as np
import pytest
from PIL import Image

import hicserve
from tests.servers import request

WINDOW = {"sample": "wildtype", "region": "chr1:0-2048000", "resolution": 4000}


def picture(client, **query):
    image = Image.open(
        io.BytesIO(request(client, "/v1/matrix", format="png", **WINDOW | query).body)
    )
    return np.asarray(image.convert("RGB")), image.text


def test_contacts_run_from_white_to_black_with_masked_bins_in_grey(client):
    values = client.fetch(**WINDOW)
    colours, facts = picture(client, vmin=1e-4, vmax=0.05)
    assert facts == {"scale": "log", "vmin": "0.0001", "vmax": "0.05"}
    for where, colour in ((np.isnan(values), 190), (values == 0, 255), (values > 0.05, 0)):
        assert where.any()
        assert (colours[where] == colour).all()
    assert request(client, "/v1/matrix", format="png", vmin=0, **WINDOW).status == 422


def test_log_ratios_diverge(client):
    colours, facts = picture(client, transform="akita")
    assert facts["scale"] == "diverging"
    assert float(facts["vmin"]) == -float(facts["vmax"])
    values, (red, _, blue) = (
        client.fetch(**WINDOW, transform="akita"),
        colours[np.triu_indices(448, 2)].T,
    )
    assert (red > blue)[values > 0.1].all()
    assert (red < blue)[values < -0.1].all()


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
def test_tiles_of_a_real_file(shared):
    path = shared / "real" / "cooler_test_file.mcool"
    with hicserve.launch(path, workers=1) as client:
        agree_with_clodius(client, path.name, path, {100_000: [".KR"]})


def test_tilesets_and_errors(client):
    page = request(client, "/api/v1/tilesets/", ac="depleted", dt="matrix", limit=1).json
    assert (page["count"], page["results"][0]["uuid"], page["previous"]) == (
        2,
        "cohesin_depleted",
        None,
    )
    assert "offset=1" in page["next"]
    assert (
        request(client, "/api/v1/chrom-sizes/", id="a~2Ecool").body
        == b"chr1\t15030\nchr2\t7000\nchrM\t415\n"
    )
    infos = request(client, "/api/v1/tileset_info/", d=["nope", "square"]).json
    assert "No sample" in infos["nope"]["error"]
    assert infos["square"]["mirror_tiles"] == "false"
    tiles = request(client, "/api/v1/tiles/", d=["a.0.0.0", "a.1.0.0", "junk"]).json
    assert ["error" in tile for tile in tiles.values()] == [False, True, True]
    assert request(client, "/api/v1/tiles/", d=["a.0.0.0"] * 1001).status == 413
