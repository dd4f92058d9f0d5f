"""HiGlass's routes."""

from tests.servers import request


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
