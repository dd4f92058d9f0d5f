"""The standard workload beside figwig, which reads a format of its own after a conversion."""

import statistics
import tempfile
from collections import defaultdict
from concurrent.futures import ProcessPoolExecutor
from functools import cache, partial
from multiprocessing import get_context
from pathlib import Path

import cooler
import figwig
import numpy as np
import torch

import hicserve
from benchmarks import data, peers
from benchmarks.measuring import CORES, REPEATS, check, loader_rate, seconds, table
from benchmarks.workload import EPOCH

# The quickest to read of those tried, with no compression.
TILE, GROUP = 256, 256
BATCH, SIDE = 8, 500  # regions, and bins


def convert(source, path):
    """As figwig's manual has it, with a track for each row, but only the cis pixels in use."""
    file = cooler.Cooler(f"{source}::/resolutions/{data.RESOLUTION}")
    extents = {name: file.extent(name) for name in data.CHROMS}
    sizes = {name: int(hi - lo) for name, (lo, hi) in extents.items()}
    tracks = [f"{name}:{row}" for name, size in sizes.items() for row in range(size)]
    options = {"tile": TILE, "groups": GROUP, "level": 0, "n_jobs": CORES}
    first = 0
    with figwig.FigWigWriter(path, sizes, tracks, **options) as writer, file.open() as group:
        for name, (lo, hi) in extents.items():
            own = slice(*group["indexes/bin1_offset"][[lo, hi]])
            i, j, counts = (group["pixels"][key][own] for key in ("bin1_id", "bin2_id", "count"))
            cis, mirrored = j < hi, (j < hi) & (i != j)
            rows, columns = np.append(i[cis], j[mirrored]) - lo, np.append(j[cis], i[mirrored]) - lo
            counts, order = np.append(counts[cis], counts[mirrored]), columns.argsort(kind="stable")
            writer.write_sparse(name, columns[order], first + rows[order], counts[order])
            first += sizes[name]
        weights = [group["bins/weight"][lo:hi] for lo, hi in extents.values()]
    np.save(path.with_suffix(".npy"), np.concatenate(weights).astype(np.float32))


class Reader:
    """Whole batches, each written in place and summed by the process that read it.

    That is its best case. A DataLoader would spend longer on passing them on than it does reading.
    """

    def __init__(self, paths):
        self.files = [(figwig.FigWigReader(p), np.load(p.with_suffix(".npy"))) for p in paths]
        sizes = [-(-size // data.RESOLUTION) for size in data.CHROMS.values()]
        self.firsts = dict(zip(data.CHROMS, np.cumsum([0, *sizes]), strict=False))
        self.batch = np.empty((BATCH, len(paths), SIDE, SIDE), np.float32)

    def read(self, regions):
        for region, windows in zip(regions, self.batch, strict=True):
            start = region.start // data.RESOLUTION
            rows = self.firsts[region.chrom] + start + np.arange(SIDE)
            for (file, weights), window in zip(self.files, windows, strict=True):
                file.read([region.chrom], [start], SIDE, rows, window[None], "float32", n_jobs=1)
                window *= weights[rows]
                window *= weights[rows, None]
        return self.batch


_reader = cache(Reader)


def _read_batch(paths, regions):
    torch.from_numpy(_reader(paths).read(regions)).sum()


def _theirs(processes, paths, seed):
    regions = data.windows(2 * EPOCH, seed)
    batches = [regions[start : start + BATCH] for start in range(0, len(regions), BATCH)]
    spent = seconds(lambda: list(processes.map(partial(_read_batch, paths), batches)))
    return len(regions) * len(paths) / spent


def run():
    paths, rates = data.maps(), defaultdict(list)
    with tempfile.TemporaryDirectory() as folder:
        converted = {path: Path(folder, f"{name}.fw") for name, path in paths.items()}
        convert(*next(iter(converted.items())))  # it compiles its kernels
        converting = sum(seconds(partial(convert, *pair)) for pair in converted.items())
        megabytes = sum(path.stat().st_size for path in converted.values()) / 1e6
        files, regions = tuple(converted.values()), data.windows(BATCH, 0)
        readers = [peers.cooler_reader(source, data.RESOLUTION) for source in converted]
        expected = [[read(region) for read in readers] for region in regions]
        np.testing.assert_allclose(Reader(files).read(regions), expected, rtol=1e-6)
        with ProcessPoolExecutor(CORES, get_context("spawn")) as processes:
            for repeat in range(REPEATS):
                _theirs(processes, files, repeat)  # some windows make it compile another kernel
                rates["figwig, once converted"].append(_theirs(processes, files, repeat))
                _ours(paths, repeat, rates)
    rate = {name: statistics.median(values) for name, values in rates.items()}
    theirs = rate["figwig, once converted"]
    table(["Row", "Windows/s", "x figwig"], [[k, own, own / theirs] for k, own in rate.items()])
    table(["Measure", "Value"], [["Converting, s", converting], ["Its files, MB", megabytes]])


def _ours(paths, repeat, rates):
    def rate(client, count, seed):
        return loader_rate(client, list(paths), data.windows(count, seed + repeat))

    with hicserve.launch(paths.values(), workers=CORES, cache_size=0) as client:
        rate(client, EPOCH // 2, 10)
        rates["uncached"].append(rate(client, EPOCH // 2, 20))
    with hicserve.launch(paths.values(), workers=CORES) as client:
        rates[f"first epoch of {4 * EPOCH:,} regions"].append(rate(client, 4 * EPOCH, 30))
        rates["warm"].append(rate(client, 4 * EPOCH, 40))
        check(client, paths, data.windows(2, 50 + repeat))
