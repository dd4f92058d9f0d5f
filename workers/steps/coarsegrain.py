"""Adaptive coarse-graining, on a pyramid that leaves the padding to a power of two implicit."""

import numpy as np

from hicserve._arrays import Array, Floats
from hicserve._steps import Coarsegrain
from hicserve.workers.jit import for_counts, kernel
from hicserve.workers.steps.chain import WindowData, apply

# A level of the pyramid holds, for each square: the sum of values, of counts, of valid pixels,
# and the least count among its quarters. As in cooltools, masked pixels and padding count as 0.
_VALUE, _COUNT, _VALID, _LEAST = range(4)


@apply.register
def _coarsegrain(step: Coarsegrain, data: WindowData) -> None:
    if data.seams is None:
        _coarsen(step, data.values, data.counts)
        return
    # A square across a seam would average pixels that lie far apart in the genome.
    for block in data.seams.blocks():
        values = data.values[block].copy()
        _coarsen(step, values, data.counts[block].copy())
        data.values[block] = values


def _coarsen(step: Coarsegrain, values: Floats, counts: Array) -> None:
    side, depth = 1 << (max(values.shape) - 1).bit_length(), 0
    while depth < step.max_levels and side > step.min_shape:
        side, depth = side // 2, depth + 1
    if depth == 0:
        values[~np.isfinite(values)] = np.nan
        return
    pyramid = [_halved(values)]
    _gather_pixels(values, counts, pyramid[0])
    while len(pyramid) < depth:
        pyramid.append(_halved(pyramid[-1]))
        _gather(pyramid[-2], pyramid[-1])
    while len(pyramid) > 1:
        coarse = pyramid.pop()
        _spread(coarse, pyramid[-1], step.cutoff)
    _spread_to_pixels(pyramid[0], values, step.cutoff)


def _halved(level: Floats) -> Floats:
    return np.empty((4, (level.shape[-2] + 1) // 2, (level.shape[-1] + 1) // 2))


@kernel("f8(f8, f8, f8, f8)")
def _least(a: float, b: float, c: float, d: float) -> float:
    left, right = b if b < a else a, d if d < c else c
    return left if left < right else right


@kernel("UniTuple(f8, 3)(f8, f8)")
def _pixel(value: float, count: float) -> tuple[float, float, float]:
    good = abs(value) < np.inf
    return value if good else 0.0, count if good else 0.0, 1.0 if good else 0.0


@kernel(*for_counts("void(f8[:, ::1], COUNT[:, ::1], f8[:, :, ::1])"))
def _gather_pixels(values: Floats, counts: Array, coarse: Floats) -> None:
    (height, width), padding = values.shape, np.empty(values.shape[1])
    padding[:] = np.nan
    for i in range(coarse.shape[1]):
        xs, ys = values[2 * i], values[2 * i + 1] if 2 * i + 1 < height else padding
        cs, ds = counts[2 * i], counts[min(2 * i + 1, height - 1)]
        total, count = coarse[_VALUE, i], coarse[_COUNT, i]
        valid, least = coarse[_VALID, i], coarse[_LEAST, i]
        for j in range(width // 2):
            left, right = np.uint64(2 * j), np.uint64(2 * j + 1)
            a, b = _pixel(xs[left], cs[left] * 1.0), _pixel(ys[left], ds[left] * 1.0)
            c, d = _pixel(xs[right], cs[right] * 1.0), _pixel(ys[right], ds[right] * 1.0)
            total[j] = (a[0] + b[0]) + (c[0] + d[0])
            count[j] = (a[1] + b[1]) + (c[1] + d[1])
            valid[j] = (a[2] + b[2]) + (c[2] + d[2])
            least[j] = _least(a[1], b[1], c[1], d[1])
        if width % 2:
            a, b = _pixel(xs[-1], cs[-1] * 1.0), _pixel(ys[-1], ds[-1] * 1.0)
            total[-1], count[-1], valid[-1] = a[0] + b[0], a[1] + b[1], a[2] + b[2]
            least[-1] = _least(a[1], b[1], 0.0, 0.0)


@kernel("void(f8[:, :, ::1], f8[:, :, ::1])")
def _gather(fine: Floats, coarse: Floats) -> None:
    (_, height, width), padding = fine.shape, np.empty(fine.shape[2])
    padding[:] = 0
    for i in range(coarse.shape[1]):
        for layer in range(4):
            source, target = fine[_COUNT if layer == _LEAST else layer], coarse[layer, i]
            xs, ys = source[2 * i], source[2 * i + 1] if 2 * i + 1 < height else padding
            for j in range(width // 2):
                left, right = np.uint64(2 * j), np.uint64(2 * j + 1)
                a, b, c, d = xs[left], ys[left], xs[right], ys[right]
                target[j] = _least(a, b, c, d) if layer == _LEAST else (a + b) + (c + d)
            if width % 2:
                target[-1] = (
                    _least(xs[-1], ys[-1], 0.0, 0.0) if layer == _LEAST else xs[-1] + ys[-1]
                )


@kernel("void(f8[:, :, ::1], i8, f8, f8[::1])")
def _replacements(coarse: Floats, i: int, cutoff: float, means: Floats) -> None:
    """For each column below row `i`: the mean that replaces its pixels, or NaN to keep them."""
    for j in range(coarse.shape[2]):
        mean = coarse[_VALUE, i, j] / coarse[_VALID, i, j]
        mean = mean if coarse[_LEAST, i, j] < cutoff else np.nan
        means[np.uint64(2 * j)] = means[np.uint64(2 * j + 1)] = mean


@kernel("void(f8[:, :, ::1], f8[:, :, ::1], f8)")
def _spread(coarse: Floats, fine: Floats, cutoff: float) -> None:
    means = np.empty(2 * coarse.shape[2])
    for row in range(fine.shape[1]):
        if row % 2 == 0:
            _replacements(coarse, row // 2, cutoff, means)
        xs, ns = fine[_VALUE, row], fine[_VALID, row]
        for j in range(len(xs)):
            kept, replaced = xs[j], means[j] * ns[j]
            xs[j] = kept if np.isnan(means[j]) else replaced


@kernel("void(f8[:, :, ::1], f8[:, ::1], f8)")
def _spread_to_pixels(coarse: Floats, values: Floats, cutoff: float) -> None:
    means = np.empty(2 * coarse.shape[2])
    for row in range(len(values)):
        if row % 2 == 0:
            _replacements(coarse, row // 2, cutoff, means)
        xs = values[row]
        for j in range(len(xs)):
            chosen = xs[j] if np.isnan(means[j]) else means[j]
            xs[j] = chosen if abs(xs[j]) < np.inf else np.nan
