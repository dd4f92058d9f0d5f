"""Lazy arrays on Dask."""

import distributed
import numpy as np
import pytest

import hicserve
from hicserve import errors

OPTIONS = {"resolution": 4000}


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
