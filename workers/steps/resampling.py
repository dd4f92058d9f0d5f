"""Smoothing, pooling and resizing."""

import math

import numpy as np

from hicserve import transforms
from hicserve._arrays import Floats, Ints
from hicserve.workers.jit import kernel
from hicserve.workers.steps.chain import WindowData, apply


@apply.register
def _smooth(step: transforms.Smooth, data: WindowData) -> None:
    radius = math.ceil(8 * step.sigma) // 2
    taps = _gaussian(step.sigma, radius)

    def blur(values: Floats, outside: float) -> Floats:
        values = np.pad(values, radius, constant_values=outside)
        for _ in range(2):
            sources = np.arange(len(values) - 2 * radius)[:, None] + np.arange(len(taps))
            values = _mix_rows(values, sources, np.tile(taps, (len(sources), 1))).T.copy()
        return values

    # Beyond the edges lie zeros, which count as known values.
    known = ~np.isnan(data.values)
    blurred = blur(np.where(known, data.values, 0.0), 0.0)
    data.values = blurred if known.all() else blurred / blur(known.astype(np.float64), 1.0)


@apply.register
def _resize(step: transforms.Resize, data: WindowData) -> None:
    values = data.values
    if values.shape == (step.height, step.width):
        return
    for size in (step.height, step.width):
        old = len(values)
        sigma = (old / size - 1) / 2
        if sigma > 0:
            radius = int(4 * sigma + 0.5)
            sources = _reflect(np.arange(old)[:, None] + np.arange(-radius, radius + 1), old)
            values = _mix_rows(values, sources, np.tile(_gaussian(sigma, radius), (old, 1)))
        centres = np.abs((np.arange(size) + 0.5) * (old / size) - 0.5)
        below = np.floor(centres).astype(np.int64)
        sources = _reflect(np.column_stack((below, below + 1)), old)
        shares = np.column_stack((1 - centres % 1, centres % 1)).astype(np.float64)
        values = _mix_rows(values, sources, shares).T.copy()
    data.values = values


@apply.register
def _pool(step: transforms.Pool, data: WindowData) -> None:
    height, width = (step.size or side // (step.factor or 1) for side in data.values.shape)
    data.values = _nanmean_blocks(data.values, height, width)
    if data.rows.size % height == 0 and data.columns.size % width == 0:  # unless resized
        data.rows = data.rows.reshape(height, -1)
        data.columns = data.columns.reshape(width, -1)


def _gaussian(sigma: float, radius: int) -> Floats:
    taps = np.exp(-0.5 * (np.arange(-radius, radius + 1) / sigma) ** 2)
    return np.asarray(taps / taps.sum())


def _reflect(places: Ints, size: int) -> Ints:
    """Fold positions into ``range(size)``, about the centres of the outermost pixels."""
    period = max(2 * size - 2, 1)
    return np.minimum(places % period, -places % period)


@kernel("f8[:, ::1](f8[:, ::1], i8[:, ::1], f8[:, ::1])")
def _mix_rows(values: Floats, sources: Ints, shares: Floats) -> Floats:
    """Row i of the result is the sum of ``shares[i, k] * values[sources[i, k]]``."""
    out = np.zeros((len(sources), values.shape[1]))
    for i in range(len(sources)):
        target = out[i]
        for k in range(sources.shape[1]):
            source, share = values[sources[i, k]], shares[i, k]
            for j in range(len(target)):
                target[j] += share * source[j]
    return out


@kernel("f8[:, ::1](f8[:, ::1], i8, i8)")
def _nanmean_blocks(values: Floats, height: int, width: int) -> Floats:
    tall, wide = values.shape[0] // height, values.shape[1] // width
    sums, counts = np.zeros((height, width)), np.zeros((height, width))
    for i in range(len(values)):
        for j in range(width):
            total, count = 0.0, 0
            for value in values[i, j * wide : (j + 1) * wide]:
                if not np.isnan(value):
                    total += value
                    count += 1
            if count and not np.isnan(total):
                sums[i // tall, j] += total / count
                counts[i // tall, j] += 1
    return sums / counts
