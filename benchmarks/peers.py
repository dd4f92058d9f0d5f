"""The other ways to get a window, each at its best: open handles, one persistent worker a core."""

import cooler
import h5py
import hictkpy
import numpy as np
import torch

from benchmarks.data import RESOLUTION
from benchmarks.measuring import CORES, seconds, sides


def open_cooler(path, resolution):
    return cooler.Cooler(h5py.File(path, "r")[f"resolutions/{resolution}"])


def cooler_reader(path, resolution):
    matrix = open_cooler(path, resolution).matrix()
    return lambda region: matrix.fetch(*sides(region))


def hictkpy_reader(path, resolution, normalization="weight"):
    file = hictkpy.File(path, resolution)
    options = {"normalization": normalization, "count_type": "float32"}
    return lambda region: file.fetch(*sides(region), **options).to_numpy()


class _Windows:
    def __init__(self, reader, paths, regions, resolution):
        self.reader, self.paths, self.regions, self.resolution = reader, paths, regions, resolution
        self.opened = None

    def __len__(self):
        return len(self.regions)

    def __getitem__(self, index):
        self.opened = self.opened or [self.reader(path, self.resolution) for path in self.paths]
        windows = [read(self.regions[index]) for read in self.opened]
        return torch.from_numpy(np.stack(windows, dtype=np.float32))


class Peer:
    """A DataLoader whose workers have started and opened their files."""

    def __init__(self, reader, paths, regions, batch_size=8, resolution=RESOLUTION):
        self.windows = len(paths) * len(regions)
        dataset = _Windows(reader, list(paths), regions, resolution)
        # hictkpy can deadlock a forked child, so the workers are spawned.
        self.loader = torch.utils.data.DataLoader(
            dataset,
            batch_size,
            num_workers=CORES,
            persistent_workers=True,
            multiprocessing_context="spawn",
            timeout=300,
        )
        self.rate()

    def rate(self, repeat=0):
        return self.windows / seconds(lambda: sum(1 for _ in self.loader))
