"""The demo data: four small synthetic samples with compartments, domains, loops and gaps,
and a genome and two tracks that go with them.

Run as ``python -m hicserve.workers.demo.maps FOLDER``.
"""

import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from hicserve._arrays import Floats, Ints
from hicserve.workers.demo.inputs import write_inputs
from hicserve.workers.demo.writers import bin_table, write_cooler

CHROMSIZES = {"chr1": 16_000_000, "chr2": 11_520_000, "chr3": 6_401_234}
RESOLUTIONS = (4000, 16_000, 64_000)
# The strength of domains, and of loops.
SAMPLES = {
    "wildtype": (1.0, 1.0),
    "replicate": (1.0, 1.0),
    "ctcf_depleted": (0.45, 0.15),
    "cohesin_depleted": (0.1, 0.0),
}
_STEP = RESOLUTIONS[0]
_PAIRS_A_BIN = 900
_PAIRS_A_LOOP = 220
_PIECES = 200


class SimulatedGenome:
    """The structure that all samples share, in the finest bins."""

    def __init__(self) -> None:
        rng = np.random.default_rng(7)
        self.chrom, self.start, self.end = bin_table(CHROMSIZES, _STEP)
        self.size = len(self.chrom)
        borders = np.cumsum(rng.integers(35, 130, self.size // 35))
        borders = borders[borders < self.size - 30]
        self.domain = np.searchsorted(borders, np.arange(self.size), side="right")
        self.neighbourhood = np.cumsum(rng.random(len(borders) + 1) < 0.4)[self.domain]
        self.visibility: Floats = rng.uniform(0.7, 1.0, self.size)
        self.visibility[rng.random(self.size) < 0.008] = 0
        for start in rng.integers(0, self.size, 7):
            self.visibility[start : start + rng.integers(6, 30)] = 0
        corners = np.column_stack((borders[:-1], borders[1:]))
        apart = self.chrom[corners[:, 0] - 30] != self.chrom[corners[:, 1] + 29]
        self.loops: Ints = corners[~apart & (self.visibility[corners] > 0).all(axis=1)]

    def draw(self, rng: np.random.Generator, domains: float, loops: float) -> Ints:
        """``bin1 * size + bin2`` of each read pair, in pieces that stay in the CPU's cache."""
        count = self.size * _PAIRS_A_BIN
        firsts = np.array_split(rng.integers(0, self.size, count, np.int32), _PIECES)
        seconds = [
            i + (0.4 * (self.size / 0.4) ** rng.random(len(i))).astype(np.int32) for i in firsts
        ]
        strays = [rng.random(len(i)) < 0.03 for i in firsts]
        for j, stray in zip(seconds, strays, strict=True):
            j[stray] = rng.integers(0, self.size, np.count_nonzero(stray))
        anchors = self.loops.repeat(int(_PAIRS_A_LOOP * loops), axis=0)
        anchors = anchors + np.rint(rng.normal(0, 1.5, anchors.shape)).astype(np.int64)

        def thin(i: Ints, j: Ints, chance: Floats | float) -> Ints:
            kept = rng.random(len(i)) < chance * self.visibility[i] * self.visibility[j]
            keys: Ints = (np.minimum(i, j) * self.size + np.maximum(i, j)).astype(np.int32)
            return keys.compress(kept)

        chances, pairs = self._chances(domains), []
        for i, j, stray in zip(firsts, seconds, strays, strict=True):
            inside = j < self.size
            i, j = i[inside].astype(np.intp), j[inside].astype(np.intp)
            chance = chances.take(self.domain[i] * len(chances) + self.domain[j])
            pairs.append(thin(i, j, chance * (stray[inside] | (self.chrom[i] == self.chrom[j]))))
        return np.concatenate([*pairs, thin(anchors[:, 0], anchors[:, 1], 1.0)])

    def _chances(self, domains: float) -> Floats:
        """That a read pair is kept, for each pair of domains."""
        here = self.neighbourhood[np.unique(self.domain, return_index=True)[1]]
        chance = np.where(np.eye(len(here)), 1, 1 - 0.45 * domains)
        chance *= np.where(here[:, None] == here, 1, 1 - 0.3 * domains)
        chance *= np.where((here[:, None] ^ here) & 1, 0.55, 1)
        return chance


def write_demo(folder: Path) -> None:
    """In threads, since a new user waits for it."""
    folder.mkdir(parents=True, exist_ok=True)
    genome = SimulatedGenome()
    with ThreadPoolExecutor(2) as threads:  # more would spend their time on fresh memory
        jobs = [threads.submit(_write_sample, folder, genome, *one) for one in enumerate(SAMPLES)]
        _write_others(folder, genome)
        for job in jobs:
            job.result()


def _write_sample(folder: Path, genome: SimulatedGenome, seed: int, name: str) -> None:
    pairs = genome.draw(np.random.default_rng(seed), *SAMPLES[name])
    keys, counts = np.unique(pairs, return_counts=True)
    for resolution in RESOLUTIONS:
        merged = np.cumsum(genome.start % resolution == 0) - 1
        visible = np.bincount(merged, genome.visibility) / np.bincount(merged)
        row_sum = 2 * len(pairs) / (visible.sum() * visible.mean())
        weights = 1 / (np.where(visible > 0.3, visible, np.nan) * np.sqrt(row_sum))
        rows, columns, sums = keys // genome.size, keys % genome.size, counts
        if resolution != _STEP:
            sums = np.bincount(merged[rows] * len(weights) + merged[columns], counts)
            filled = np.flatnonzero(sums > 0)
            rows, columns, sums = filled // len(weights), filled % len(weights), sums[filled]
        pixels = rows, columns, sums
        write_cooler(folder / f"{name}.mcool", CHROMSIZES, resolution, pixels, weights)


def _write_others(folder: Path, genome: SimulatedGenome) -> None:
    names = np.array(list(CHROMSIZES))[genome.chrom]
    bins = np.column_stack((names, genome.start, genome.end))
    np.savetxt(folder / "loops.bedpe", bins[genome.loops].reshape(-1, 6), "%s", "\t")
    # A border between compartments is stronger than one within.
    steps = (np.diff(labels, prepend=0) > 0 for labels in (genome.domain, genome.neighbourhood))
    borders = 0.6 * next(steps) + 0.4 * next(steps)
    active = genome.neighbourhood % 2 == 0
    write_inputs(folder, CHROMSIZES, _STEP, borders, active, genome.visibility == 0)


if __name__ == "__main__":
    write_demo(Path(sys.argv[1]))
