"""The demo's genome and tracks, which mark the structure of its maps, so a model can learn it."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from hicserve._arrays import Array, Floats
from hicserve.workers.demo.writers import write_bigwig, write_fasta

_MOTIF = b"CCGCGAGGTGGCAG"
_ISLAND = 3000  # bases around a border
_INTERVAL = 50


def write_inputs(
    folder: Path,
    chromsizes: Mapping[str, int],
    step: int,
    borders: Floats,
    active: Array,
    gaps: Array,
) -> None:
    """For each bin of `step` bases: a border's strength at its start, if it is active, if a gap."""
    rng = np.random.default_rng(11)
    letters, ctcf, atac = {}, {}, {}
    first = 0
    for name, length in chromsizes.items():
        own = slice(first, first - -length // step)
        first = own.stop
        letters[name] = _letters(rng, length, step, borders[own], active[own], gaps[own])
        starts = np.arange(0, length - _INTERVAL, _INTERVAL)
        starts = starts[~gaps[own][starts // step]]
        nearest = np.minimum((starts + step // 2) // step, len(borders[own]) - 1)
        peaks = borders[own][nearest] * np.exp(-(((starts - nearest * step) / 600) ** 2))
        enrichment = 4 * peaks + rng.normal(0, 0.3, len(starts))
        reads = rng.poisson(0.3 + 1.2 * active[own][starts // step] + 12 * peaks)
        ctcf[name] = starts, starts + _INTERVAL, enrichment.round(2)
        atac[name] = starts[reads > 0], starts[reads > 0] + _INTERVAL, reads[reads > 0]
    write_fasta(folder / "genome.fa", letters)
    write_bigwig(folder / "ctcf.bw", chromsizes, ctcf)
    write_bigwig(folder / "atac.bw", chromsizes, atac)


def _letters(
    rng: np.random.Generator, length: int, step: int, borders: Floats, active: Array, gaps: Array
) -> bytes:
    """Active bins are rich in G and C, and a border is an island of CTCF-like motifs."""
    draws = rng.integers(0, 256, (len(active), step), np.uint8)
    strong = draws < np.where(active, 120, 96).astype(np.uint8)[:, None]
    bases = np.frombuffer(b"ATGC", np.uint8)[2 * strong.astype(np.uint8) + draws % 2]
    bases[gaps] = ord("N")
    bases = bases.reshape(-1)[:length]
    for number in np.flatnonzero(borders).tolist():
        start = max(0, number * step - _ISLAND // 2)
        island = bases[start : start + int(_ISLAND * borders[number])]
        island[:] = np.resize(np.frombuffer(_MOTIF, np.uint8), len(island))
    return bytes(bases)
