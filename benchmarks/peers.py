"""The other ways to get a window, each at its best: open handles, one persistent worker a core."""

import cooler
import h5py
import hictkpy
import numpy as np
import torch

from benchmarks.data import RESOLUTION
from benchmarks.measuring import CORES, consume, sides


def open_cooler(path, resolution):
    return cooler.Cooler(h5py.File(path, "r")[f"resolutions/{resolution}"])


def cooler_reader(path, resolution):
    matrix = open_cooler(path, resolution).matrix()
    return lambda region: matrix.fetch(*sides(region))


def hictkpy_reader(path, resolution, normalization="weight"):
    file = hictkpy.File(path, resolution)
    return lambda region: file.fetch(*sides(region), normalization=normalization).to_numpy()


def reopening_hictkpy_reader(path, resolution):
    """Without the chunks that an open file keeps, which hold a whole coarse chromosome."""
    return lambda region: hictkpy_reader(path, resolution)(region)


class _Windows:
    """Its keys are the regions themselves, so that each pass can bring new ones."""

    def __init__(self, reader, paths, resolution):
        self.reader, self.paths, self.resolution = reader, paths, resolution
        self.opened = None

    def __getitem__(self, region):
        self.opened = self.opened or [self.reader(path, self.resolution) for path in self.paths]
        return torch.from_numpy(np.stack([read(region) for read in self.opened], dtype=np.float32))


class Peer:
    """A DataLoader whose workers have started and read once. `draw(seed)` gives regions."""

    def __init__(self, reader, paths, draw, batch_size=8, resolution=RESOLUTION):
        self.draw, self.regions = draw, []
        # Spawned, since hictkpy does not support fork.
        self.loader = torch.utils.data.DataLoader(
            _Windows(reader, list(paths), resolution),
            batch_size,
            sampler=self.regions,
            num_workers=CORES,
            persistent_workers=True,
            multiprocessing_context="spawn",
            timeout=300,
        )
        self.rate(99, 2 * CORES * batch_size)

    def rate(self, seed, most=None):
        self.regions[:] = self.draw(seed)[:most]
        windows = len(self.regions) * len(self.loader.dataset.paths)
        return windows / consume([batch] for batch in self.loader)
