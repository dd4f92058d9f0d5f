"""Steps that set each pixel from its own value or position."""

import math

import numpy as np

from hicserve import transforms
from hicserve.workers.arrays import Floats, Ints
from hicserve.workers.jit import kernel
from hicserve.workers.steps.chain import Canvas, apply


@apply.register
def _mask(step: transforms.Mask, canvas: Canvas) -> None:
    # The prior holds disjoint runs in order, so a bin is in one if an odd number of edges precede.
    edges: Ints = canvas.prior.reshape(-1)
    canvas.values[(edges.searchsorted(canvas.rows, "right") % 2).any(axis=1)] = np.nan
    canvas.values[:, (edges.searchsorted(canvas.columns, "right") % 2).any(axis=1)] = np.nan


@apply.register
def _fill_diagonals(step: transforms.FillDiagonals, canvas: Canvas) -> None:
    if canvas.chroms[0] == canvas.chroms[1]:
        value = np.nan if step.value is None else step.value
        _set_near(canvas.values, canvas.rows[:, 0], canvas.columns[:, 0], step.count, value, False)


@apply.register
def _clip_to_diagonal(step: transforms.ClipToDiagonal, canvas: Canvas) -> None:
    diagonal = canvas.values.diagonal(step.offset)
    known = diagonal[~np.isnan(diagonal)]
    if not known.size:
        canvas.values.fill(np.nan)
        return
    cap = float(np.median(known))
    places = np.arange(len(canvas.values))
    _set_near(canvas.values, places, places, step.offset, cap, True)
    _clip_values(canvas.values.reshape(-1), 0.0, cap)


@apply.register
def _clip(step: transforms.Clip, canvas: Canvas) -> None:
    low, high = -np.inf if step.min is None else step.min, np.inf if step.max is None else step.max
    _clip_values(canvas.values.reshape(-1), low, high)


@apply.register
def _scale(step: transforms.Scale, canvas: Canvas) -> None:
    canvas.values *= step.factor
    if step.offset:
        canvas.values += step.offset


@apply.register
def _log(step: transforms.Log, canvas: Canvas) -> None:
    values = canvas.values
    if step.pseudocount == 1:
        np.log1p(values, out=values)
    else:
        if step.pseudocount:
            values += step.pseudocount
        np.log(values, out=values)
    if step.base is not None:
        values /= math.log(step.base)


@apply.register
def _fill_non_finite(step: transforms.FillNonFinite, canvas: Canvas) -> None:
    np.putmask(canvas.values, ~np.isfinite(canvas.values), step.value)


@kernel("void(f8[::1], f8, f8)")
def _clip_values(values: Floats, low: float, high: float) -> None:
    for i in range(len(values)):
        raised = low if values[i] < low else values[i]
        values[i] = high if raised > high else raised


@kernel("void(f8[:, ::1], i8[:], i8[:], i8, f8, b1)")
def _set_near(
    values: Floats, rows: Ints, columns: Ints, count: int, value: float, keep_nan: bool
) -> None:
    """Set the pixels whose bins are less than `count` apart. Columns are consecutive bins."""
    direction = -1 if columns[-1] < columns[0] else 1
    for i in range(len(rows)):
        centre = (rows[i] - columns[0]) * direction
        for j in range(max(0, centre - count + 1), min(len(columns), centre + count)):
            if not (keep_nan and np.isnan(values[i, j])):
                values[i, j] = value
