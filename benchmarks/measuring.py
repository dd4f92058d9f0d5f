"""Clocks, memory, metrics and tables."""

import os
import statistics
import time
from pathlib import Path

import cooler
import numpy as np
import torch

import hicserve
from benchmarks.data import RESOLUTION
from tests.servers import front_end, workers

CORES = len(os.sched_getaffinity(0))
REPEATS = 3

torch.set_num_threads(1)  # a consumer's threads would spin on the cores that are being measured


def seconds(call):
    started = time.perf_counter()
    call()
    return time.perf_counter() - started


def median_of(call):
    return statistics.median(call(repeat) for repeat in range(REPEATS))


def consume(batches):
    """Seconds to take batches of tensors, and read every value once."""
    return seconds(lambda: [tensor.sum() for batch in batches for tensor in batch])


def loader_rate(client, samples, regions, batch_size=8, **options):
    """Windows a second over one epoch."""
    options = {"resolution": RESOLUTION, **options}
    loader = hicserve.Loader(client, samples, regions, batch_size, **options)
    return len(samples) * len(regions) / consume(loader)


def check(client, paths, regions, resolution=RESOLUTION):
    """Fail unless a loader's values are cooler's."""
    options = {"resolution": resolution, "shuffle": False}
    (batch,) = hicserve.Loader(client, list(paths), regions, len(regions), **options)
    for column, path in enumerate(paths.values()):
        matrix = cooler.Cooler(f"{path}::/resolutions/{resolution}").matrix()
        for row, region in enumerate(regions):
            expected = matrix.fetch(*sides(region))
            np.testing.assert_allclose(batch.matrices[row, column], expected, rtol=1e-6)


def sides(region):
    return tuple(map(str, region)) if isinstance(region, tuple) else (str(region),)


def peak_mb(process):
    """A process's highest resident memory, shared pages included."""
    status = Path(f"/proc/{process.pid}/status").read_text()
    return int(status.split("VmHWM:")[1].split()[0]) * 1024 / 1e6


def server_peak_mb(client):
    return sum(map(peak_mb, [front_end(client), *workers(client)]))


def table(header, rows):
    """Print a Markdown table."""

    def cell(value):
        if isinstance(value, str):
            return value
        return f"{value:,.0f}" if value >= 100 or isinstance(value, int) else f"{value:.3g}"

    print()
    for row in (header, ["---"] * len(header), *rows):
        print("| " + " | ".join(map(cell, row)) + " |", flush=True)
