"""Regions in forms that are easily mistaken."""

import numpy as np
import pytest

import hicserve
from hicserve import Region, RegionPair, errors
from tests import coolers

PAIR = RegionPair(Region("chr1", 1000, 1200), Region("chr1", 3000, 3200))


def test_one_pair_is_one_rectangle(client, reference):
    whole = reference("a").matrix().fetch("chr1")
    expected = whole[None, None, 100:120, 300:320].astype(np.float32)
    (batch,) = hicserve.Loader(client, "a", PAIR, 2, as_tensor=False)
    lazy = client.to_dask("a", PAIR).compute(scheduler="synchronous")
    for result in (client.fetch_batch("a", PAIR), batch.matrices, lazy):
        np.testing.assert_array_equal(result, expected, strict=True)
    assert len(hicserve.ContactDataset(client, "a", PAIR)) == 1
    np.testing.assert_allclose(client.pileup("a", PAIR, 20), whole[108:113, 308:313], rtol=1e-6)
    tiles = hicserve.TiledWindows({"chr1": 5000}, 1000, 10, blacklist=PAIR)
    assert [tile.start for tile in tiles] == [0, 2000, 4000]


@pytest.mark.parametrize("chrom", [2, np.int64(2)])
def test_a_chromosome_may_be_an_integer(client, reference, chrom):
    region, named = Region(chrom, 1000, 1200), Region("chr2", 1000, 1200)
    expected = reference("a").matrix(balance=False).fetch("chr2:1000-1200")
    np.testing.assert_array_equal(client.fetch("a", region, balance=False), expected)
    sparse = client.fetch("a", region, sparse=True, balance=False)
    np.testing.assert_array_equal(sparse.toarray(), expected)

    def jittered(place):
        return next(
            iter(hicserve.Loader(client, "a", [place], jitter=50, as_tensor=False))
        ).matrices

    def tiles(place):
        return list(hicserve.TiledWindows(coolers.CHROMSIZES, 1000, 10, blacklist=[place]))

    np.testing.assert_array_equal(jittered(region), jittered(named))
    assert tiles(region) == tiles(named)


@pytest.mark.parametrize("sparse", [False, True])
def test_a_chromosome_of_another_type_is_refused(client, sparse):
    with pytest.raises(errors.RegionError, match="not a chromosome name"):
        client.fetch("a", Region(2.0, 0, 100), sparse=sparse)
