"""How close Akita's 2,048 bp targets are when they are made from other bins, not from read pairs.

The pairs are simulated base by base: a power-law decay, domains, loops and uneven visibility.
"""

import os
import tempfile
from pathlib import Path
from unittest import mock

import cooler
import numpy as np
import pandas as pd

import hicserve
from benchmarks.measuring import CORES, table

SIZES = {"chr1": 12_000_000}
TARGET = 2048
# Read pairs for each kilobase, as in libraries of about 0.3 and 3 billion.
DEPTHS = (100, 1000)


def _pairs(depth):
    rng, length = np.random.default_rng(0), SIZES["chr1"]
    edges = np.sort(rng.integers(0, length, length // 300_000))
    seen = rng.uniform(0.5, 1, length // 400 + 1)  # by restriction fragment
    count = 3 * depth * length // 1000
    left = rng.integers(0, length, count)
    right = left + (1000 * (length / 1000) ** rng.random(count)).astype(int)
    loops = rng.integers(0, len(edges) - 1, count // 2000)
    left = np.append(left, rng.normal(edges[loops], 3000).astype(int))
    right = np.append(right, rng.normal(edges[loops + 1], 3000).astype(int))
    pairs = np.sort([left, right], axis=0)
    left, right = pairs[:, (pairs[0] >= 0) & (pairs[1] < length)]
    inside = np.where(edges.searchsorted(left) == edges.searchsorted(right), 1, 0.5)
    kept = rng.random(len(left)) < inside * seen[left // 400] * seen[right // 400]
    return np.stack([left[kept], right[kept]])


def _write(path, pairs, step):
    bins = cooler.binnify(pd.Series(SIZES), step)
    rows, columns = np.minimum(pairs // step, len(bins) - 1)
    keys, counts = np.unique(rows * len(bins) + columns, return_counts=True)
    pixels = {"bin1_id": keys // len(bins), "bin2_id": keys % len(bins), "count": counts}
    cooler.create_cooler(str(path), bins, pd.DataFrame(pixels))


def run():
    windows, rows = hicserve.TiledWindows(SIZES, 512 * TARGET, TARGET), []
    for depth in DEPTHS:
        with (
            tempfile.TemporaryDirectory() as folder,
            mock.patch.dict(os.environ, XDG_CACHE_HOME=f"{folder}/.store"),
        ):
            pairs = _pairs(depth)
            _write(Path(folder, "true.cool"), pairs, TARGET)
            names = []
            for step in (1000, 2000):
                names += [f"area{step}", f"midpoint{step}"]
                _write(Path(folder, f"area{step}.cool"), pairs, step)
                _write(
                    Path(folder, f"midpoint{step}.cool"), pairs // step * step + step // 2, TARGET
                )
            with hicserve.launch(folder, workers=CORES, log_level="error") as client:
                options = {"resolution": TARGET, "derive": "approximate", "transform": "akita"}
                true, *others = client.fetch_batch(["true", *names], windows, **options)
        scores = [hicserve.metrics.pearson(other, true, axes=-1).mean() for other in others]
        rows.append([pairs.shape[1] * 1000 // SIZES["chr1"], *scores])
    ways = [f"{step} kb, by {way}" for step in (1, 2) for way in ("area", "midpoint")]
    table(["Pairs a kb", *ways], rows)
