"""Synthetic .mcool files whose read cost is that of a deep human Hi-C library.

The bin table is all of hg38, so indexes are as long as real ones. Only the rows of the chosen
chromosomes hold contacts, at the density of a 500-million-pair library (650 pairs for each 4 kb
bin): power-law decay, domains, per-bin bias, unmappable gaps and 25% trans.
"""

from pathlib import Path

import cooler
import h5py
import numpy as np
import pandas as pd

HG38 = {
    "chr1": 248956422, "chr2": 242193529, "chr3": 198295559, "chr4": 190214555,
    "chr5": 181538259, "chr6": 170805979, "chr7": 159345973, "chr8": 145138636,
    "chr9": 138394717, "chr10": 133797422, "chr11": 135086622, "chr12": 133275309,
    "chr13": 114364328, "chr14": 107043718, "chr15": 101991189, "chr16": 90338345,
    "chr17": 83257441, "chr18": 80373285, "chr19": 58617616, "chr20": 64444167,
    "chr21": 46709983, "chr22": 50818468, "chrX": 156040895, "chrY": 57227415,
}  # fmt: skip
NAMES = ["K562_MboI", "endoC", "AoTCPCs", "Liver"]
RESOLUTIONS = [4000, 16000, 128000]
TRANS_FRACTION = 0.25


def draw_bias(rng: np.random.Generator, n_bins: int) -> np.ndarray:
    """Per-bin visibility in [0, 1]; zero marks an unmappable bin."""
    bias = np.clip(rng.normal(0.85, 0.1, n_bins), 0.3, 1.0)
    bias[rng.random(n_bins) < 0.02] = 0
    for start in rng.integers(0, n_bins, n_bins // 4000):
        bias[start : start + rng.integers(5, 120)] = 0
    return bias


def draw_pairs(
    rng: np.random.Generator, lo: int, hi: int, bias: np.ndarray, depth: int
) -> tuple[np.ndarray, np.ndarray]:
    """Upper-triangle bin pairs whose row lies in [lo, hi)."""
    n = int((hi - lo) * depth * 1.9)
    rows = rng.integers(lo, hi, n)
    cols = rows + (0.25 * np.exp(rng.random(n) * np.log((hi - lo) / 0.25))).astype(np.int64)
    trans = rng.random(n) < TRANS_FRACTION
    cols[~trans & (cols >= hi)] = -1
    cols[trans] = rng.integers(hi, len(bias), trans.sum()) if hi < len(bias) else -1
    domain = np.cumsum(rng.random(len(bias)) < 1 / 150)
    keep = bias[rows] * bias[cols] * np.where(domain[rows] == domain[cols], 1.0, 0.65)
    keep = (cols >= 0) & (rng.random(n) < keep)
    return rows[keep], cols[keep]


def write_sample(
    path: Path, seed: int, chroms: list[str], depth: int, rounds: int = 1, resolutions=RESOLUTIONS
) -> None:
    """`rounds` multiplies the depth, drawing that many times to bound the memory."""
    rng = np.random.default_rng(seed)
    sizes = pd.Series(HG38)
    fine = cooler.binnify(sizes, resolutions[0])
    bias = draw_bias(rng, len(fine))
    spans = [np.flatnonzero(fine["chrom"] == c)[[0, -1]] + [0, 1] for c in HG38 if c in chroms]
    pairs = (
        np.hstack([draw_pairs(rng, lo, hi, bias, depth) for _ in range(rounds)]) for lo, hi in spans
    )
    if len(resolutions) > 1:  # with one, only a chromosome at a time need be in memory
        pairs = list(pairs)
    for resolution in resolutions:
        bins = cooler.binnify(sizes, resolution)
        coarse = np.cumsum(fine["start"].to_numpy() % resolution == 0) - 1
        visible = np.bincount(coarse, bias) / np.bincount(coarse)
        bins["weight"] = (
            1
            / np.where(visible > 0.25, visible, np.nan)
            / np.sqrt(2 * depth * rounds * resolution / resolutions[0])
        )

        def pixels(coarse=coarse):
            n = coarse[-1] + 1
            for rows, cols in pairs:
                keys, counts = np.unique(coarse[rows] * n + coarse[cols], return_counts=True)
                yield {"bin1_id": keys // n, "bin2_id": keys % n, "count": counts}

        cooler.create_cooler(
            f"{path}::/resolutions/{resolution}", bins, pixels(), assembly="hg38", ordered=True,
            mode="w" if resolution == resolutions[0] else "a",
            boundscheck=False, dupcheck=False, triucheck=False,
        )  # fmt: skip
    with h5py.File(path, "r+") as f:
        f.attrs.update({"format": "HDF5::MCOOL", "format-version": 2})
