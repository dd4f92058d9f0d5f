"""Small loaders, and what their batches hold."""

import numpy as np

from hicserve import Loader, RandomWindows, Region
from tests import coolers

TILES = [Region("chr1", start, start + 300) for start in range(0, 6900, 300)]


def random_loader(client, seed=0, **options):
    windows = RandomWindows(coolers.CHROMSIZES, 300, 10, count=22, seed=5)
    return Loader(client, ["a", "b"], windows, 4, seed=seed, jitter=50, flip=True, **options)


def contents(batches):
    return [
        (batch.indices, batch.regions, np.asarray(batch.matrices).tobytes()) for batch in batches
    ]


def epochs_until(loader, last):
    return [batch for _ in range(loader.epoch, last) for batch in loader]
