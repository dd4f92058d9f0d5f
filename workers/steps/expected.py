"""Observed over expected: against the window itself, or against patches from the front end."""

import functools
import math
from dataclasses import replace

import numpy as np

from hicserve._arrays import Array, Floats, Ints
from hicserve._steps import LocalObservedOverExpected, ObservedOverExpected, ZScore
from hicserve.workers.jit import kernel
from hicserve.workers.steps.chain import WindowData, apply
from hicserve.workers.steps.seams import TRANS, Seams


@apply.register
def _local(step: LocalObservedOverExpected, data: WindowData) -> None:
    if data.seams is not None:
        _local_in_pieces(data.values, data.seams, step.ratio)
        return
    edges = _distance_bins(len(data.values), step.ratio)
    backwards = np.zeros((2, len(data.values)))
    _sum_lower_diagonals(data.values, backwards)
    sums, counts = (np.add.reduceat(x[::-1], edges[:-1]) for x in backwards)
    means = np.where((counts > 0) & (sums != 0), sums / counts, 1.0).repeat(np.diff(edges))
    _divide_by_distance(data.values, np.concatenate((means[:0:-1], means)))


def _local_in_pieces(values: Floats, seams: Seams, ratio: float) -> None:
    """Trans pixels lie beyond the last edge, and so share one mean."""
    farthest = max(int(d.max(where=d != TRANS, initial=0)) for _, d in seams.distances())
    edges = _distance_bins(farthest + 1, ratio)
    sums, counts = np.zeros((2, len(edges)))
    for some, distances in seams.distances():
        counted = ((distances <= 0) | (distances == TRANS)) & ~np.isnan(values[some])
        classes = edges[1:].searchsorted(abs(distances[counted]), "right")
        sums += np.bincount(classes, values[some][counted], len(edges))
        counts += np.bincount(classes, minlength=len(edges))
    means = np.where((counts > 0) & (sums != 0), sums / counts, 1.0)
    for some, distances in seams.distances():
        values[some] /= means[edges[1:].searchsorted(abs(distances), "right")]


@functools.lru_cache(maxsize=16)
def _distance_bins(side: int, ratio: float) -> Ints:
    """The main diagonal, then whole-numbered edges from 1 to `side` that grow by `ratio`."""
    steps = max(2, int(math.log(side) / math.log(ratio)))
    edges = np.rint(10 ** np.linspace(0, math.log10(side), steps))
    return np.unique(np.append(edges, 0)).astype(np.int64)


@kernel("void(f8[:, ::1], f8[:, ::1])")
def _sum_lower_diagonals(values: Floats, backwards: Floats) -> None:
    """By falling distance: add the sum, and the number, of the values that are not NaN."""
    side = len(values)
    for i in range(side):
        row, sums, counts = values[i], backwards[0, side - 1 - i :], backwards[1, side - 1 - i :]
        for j in range(i + 1):
            sums[j] += 0.0 if np.isnan(row[j]) else row[j]
            counts[j] += 0.0 if np.isnan(row[j]) else 1.0


@kernel("void(f8[:, ::1], f8[::1])")
def _divide_by_distance(values: Floats, mirrored: Floats) -> None:
    side = len(values)
    for i in range(side):
        row, means = values[i], mirrored[side - 1 - i :]
        for j in range(side):
            row[j] /= means[j]


@apply.register
def _whole_sample(step: ObservedOverExpected, data: WindowData) -> None:
    sums, counts = _add_patches(data, data.rows, data.columns)
    expected = np.divide(sums, counts, out=sums)
    pairs = data.rows.shape[1] * data.columns.shape[1]
    if pairs > 1 and counts.min() < pairs:
        del counts
        expected[_partly_known(data)] = np.nan
    if data.depth != 1:
        expected *= data.depth
    if step.pseudocount == "min":
        pseudocount = np.min(expected, where=expected > 0, initial=np.inf)
    else:
        pseudocount = step.pseudocount
    if step.pseudocount in (0, "min"):  # no contact is that far apart, so nothing was measured
        expected[expected == 0] = np.nan
    if pseudocount:
        data.values += pseudocount
        expected += pseudocount
    data.values /= expected


@apply.register
def _z_score(step: ZScore, data: WindowData) -> None:
    def mean_of(patches: object) -> Floats:
        sums, counts = _add_patches(replace(data, step_input=patches), data.rows, data.columns)
        return np.divide(sums, counts, out=sums)

    mean, spread = map(mean_of, data.step_input)
    data.values -= mean
    mean *= mean
    spread -= mean
    mean *= 1e-12  # equal values leave a variance that is all rounding
    spread[spread <= mean] = np.inf
    data.values /= np.sqrt(spread, out=spread)


def _add_patches(data: WindowData, rows: Ints, columns: Ints) -> tuple[Floats, Floats]:
    sums, counts = np.zeros(data.values.shape), np.zeros(data.values.shape)
    for a, b in [data.chroms] if data.seams is None else data.seams.chromosome_pairs():
        for (r0, r1, c0, c1), values in data.step_input[a, b]:
            _add_patch(rows, columns, r0, r1, c0, c1, values, a == b, sums, counts)
    return sums, counts


def _partly_known(data: WindowData) -> Array:
    """The pooled pixels whose observed holds a pair of bins that their expected leaves out."""
    rows, columns = data.weighted_bins()
    known = _add_patches(data, rows, columns)[1]
    return known < np.outer((rows >= 0).sum(axis=1), (columns >= 0).sum(axis=1))


@kernel("void(i8[:, ::1], i8[:, ::1], i8, i8, i8, i8, f8[::1], b1, f8[:, ::1], f8[:, ::1])")
def _add_patch(
    rows: Ints,
    columns: Ints,
    r0: int,
    r1: int,
    c0: int,
    c1: int,
    values: Floats,
    cis: bool,
    sums: Floats,
    counts: Floats,
) -> None:
    """For each pixel, add up the known expected of its pairs of bins that lie in the patch."""
    for i in range(len(rows)):
        for a in rows[i]:
            if not r0 <= a < r1:
                continue
            for j in range(len(columns)):
                total, count = 0.0, 0
                for k in range(columns.shape[1]):
                    b = columns[j, k]
                    distance = abs(a - b) if cis else 0
                    if c0 <= b < c1 and distance < len(values) and not np.isnan(values[distance]):
                        total += values[distance]
                        count += 1
                sums[i, j] += total
                counts[i, j] += count
