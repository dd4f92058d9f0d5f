"""Running a window through its steps."""

import functools
from dataclasses import dataclass
from typing import Any

import numpy as np

from hicserve._arrays import Array, Floats, Ints
from hicserve.errors import TransformError
from hicserve.transforms import Step
from hicserve.workers.matrix import kernels
from hicserve.workers.matrix.values import read_layers
from hicserve.workers.protocol.jobs import Recipe
from hicserve.workers.protocol.windows import Window
from hicserve.workers.workbench import Workbench


@dataclass
class Canvas:
    """A window on its way through the steps. Its arrays are its own, never the cache's.

    A step may change `values` in place or replace it, but leaves it C-contiguous. A step's
    model says which of the other fields still describe `values` after it.
    """

    values: Floats
    counts: Array
    weights: tuple[Floats, Floats]  # read-only
    rows: Ints  # (pixels, bins in each): the global bins behind each row
    columns: Ints
    chroms: tuple[int, int]
    prior: Any = None  # the current step's

    def rebalance(self) -> None:
        kernels.balance(self.counts, *self.weights, self.values, 0, 0)


@functools.singledispatch
def apply(step: Step, canvas: Canvas) -> None:
    """Run one step. Each kind of step registers its own function here."""
    raise TypeError(f"No kernel for step {step.step}.")


def run_chain(bench: Workbench, recipe: Recipe, window: Window) -> Floats:
    counts, rows, columns = read_layers(bench, recipe.view, window)
    canvas = Canvas(
        np.empty(counts.shape),
        counts,
        (rows, columns),
        _bins(window.row, window.height, window.flip_rows),
        _bins(window.column, window.width, window.flip_columns),
        window.chroms,
    )
    canvas.rebalance()
    for step, canvas.prior in recipe.steps:
        try:
            apply(step, canvas)
        except TransformError as error:
            raise TransformError(f"Sample {recipe.view.sample!r}: {error}") from None
    return canvas.values


def _bins(first: int, count: int, flipped: bool) -> Ints:
    order = (first + count - 1, first - 1, -1) if flipped else (first, first + count, 1)
    return np.arange(*order, dtype=np.int64).reshape(count, 1)
