"""Sums over whole chromosomes, taken a few rows at a time and past the cache."""

import functools
from typing import Any

import numpy as np

from hicserve._arrays import Array, Floats, Ints
from hicserve.workers.jit import kernel
from hicserve.workers.matrix.interface import Matrix
from hicserve.workers.protocol import jobs


@functools.singledispatch
def add_up(job: jobs.ViewJob[Any], matrix: Matrix) -> Any:
    raise TypeError(f"{type(job).__name__} is no sum.")


@add_up.register
def _total(job: jobs.AddUp, matrix: Matrix) -> int | float:
    everything = (0, job.view.n_bins, 0, job.view.n_bins)
    total = sum(float(np.nansum(rows.values)) for rows in matrix.rows(everything))
    return int(total) if float(total).is_integer() else total


@add_up.register
def _find_masked(job: jobs.FindMasked, matrix: Matrix) -> Ints:
    masked = ~_usable(matrix.weights(0, job.view.n_bins))
    return np.flatnonzero(np.diff(masked, prepend=False, append=False)).reshape(-1, 2)


@add_up.register
def _count_valid(job: jobs.CountValid, matrix: Matrix) -> Floats:
    valid = _usable(matrix.weights(*job.bins))
    # The mask's autocorrelation counts the pairs of valid bins at each distance.
    size = 2 << len(valid).bit_length()
    pairs = np.fft.irfft(np.abs(np.fft.rfft(valid, size)) ** 2, size)
    return np.rint(pairs[: len(valid)])


@add_up.register
def _sum_diagonals(job: jobs.SumDiagonals, matrix: Matrix) -> tuple[Floats, dict[int, float]]:
    lo, hi = job.rows
    offsets = np.array(job.offsets, np.int64)
    cis = np.zeros((2, offsets[job.chrom + 1] - offsets[job.chrom]))
    trans = np.zeros(len(offsets) - 1)
    weights = np.empty(0)
    for rows in matrix.rows((lo, hi, lo, job.view.n_bins)):
        needed = max(hi, int(rows.columns.max()) + 1)
        if lo + len(weights) < needed:
            weights = matrix.weights(lo, needed)
        _accumulate(*rows, weights, lo, offsets, job.chrom, cis, trans)
    return cis, {int(chrom): float(trans[chrom]) for chrom in np.flatnonzero(trans)}


def _usable(weights: Floats) -> Array:
    """Some tools mask a bin with 0 instead of NaN."""
    return np.asarray(np.isfinite(weights) & (weights != 0))


@kernel(
    *(
        f"void(i8, i8[::1], i4[::1], {v}[::1], f8[::1], i8, i8[::1], i8, f8[:, ::1], f8[::1])"
        for v in ("i4", "f8")
    )
)
def _accumulate(
    first: int,
    starts: Ints,
    columns: Array,
    values: Array,
    weights: Floats,
    lo: int,
    offsets: Ints,
    chrom: int,
    cis: Floats,
    trans: Floats,
) -> None:
    other = chrom
    for i in range(first, first + len(starts) - 1):
        for p in range(starts[i - first], starts[i - first + 1]):
            j = columns[p]
            if j < i:
                continue
            value = values[p] * (weights[i - lo] * weights[j - lo])
            if not np.isfinite(value):
                continue
            if j < offsets[chrom + 1]:
                cis[0, j - i] += value
                cis[1, j - i] += values[p] if value else 0
            else:
                if not offsets[other] <= j < offsets[other + 1]:
                    other = int(np.searchsorted(offsets, j, side="right")) - 1
                trans[other] += value
