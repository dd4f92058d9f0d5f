"""Steps that select or rearrange pixels."""

import numpy as np

from hicserve import transforms
from hicserve._arrays import Floats
from hicserve.workers.jit import kernel
from hicserve.workers.steps.chain import Canvas, apply


@apply.register
def _crop(step: transforms.Crop, canvas: Canvas) -> None:
    kept = slice(step.margin, -step.margin or None)
    _select(canvas, kept, kept)


@apply.register
def _flip(step: transforms.Flip, canvas: Canvas) -> None:
    down = slice(None, None, 1 if step.axis == "columns" else -1)
    across = slice(None, None, 1 if step.axis == "rows" else -1)
    _select(canvas, down, across)


def _select(canvas: Canvas, down: slice, across: slice) -> None:
    if canvas.counts.shape == canvas.values.shape:
        canvas.counts = canvas.counts[down, across].copy()
    canvas.values = canvas.values[down, across].copy()
    canvas.rows, canvas.columns = canvas.rows[down].copy(), canvas.columns[across].copy()


@apply.register
def _upper_triangle(step: transforms.UpperTriangle, canvas: Canvas) -> None:
    canvas.values = _triangle(canvas.values, step.offset)


@apply.register
def _band(step: transforms.Band, canvas: Canvas) -> None:
    band = np.full((len(canvas.values), step.width), np.nan)
    for k in range(min(step.width, len(band) - step.offset)):
        diagonal = canvas.values.diagonal(step.offset + k)
        band[: len(diagonal), k] = diagonal
    canvas.values = band


@kernel("f8[::1](f8[:, ::1], i8)")
def _triangle(values: Floats, offset: int) -> Floats:
    rows = len(values) - offset
    out = np.empty(rows * (rows + 1) // 2)
    filled = 0
    for i in range(rows):
        source, target = values[i, i + offset :], out[filled:]
        for j in range(len(source)):
            target[j] = source[j]
        filled += len(source)
    return out
