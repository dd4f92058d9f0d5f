"""Running a window through its steps."""

import functools
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from hicserve._arrays import Array, Floats, Ints
from hicserve.errors import TransformError
from hicserve.transforms import Step
from hicserve.workers.matrix import kernels
from hicserve.workers.matrix.interface import Matrix
from hicserve.workers.matrix.values import read_layers
from hicserve.workers.protocol.views import View
from hicserve.workers.protocol.windows import Window


@dataclass
class WindowData:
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
    sample: str = ""
    key: int = 0  # the random number of the window's training example
    depth: float = 1.0  # the fraction of the sample's reads that thinning kept
    step_input: Any = None  # the current step's
    corner: tuple[int, int] = field(init=False)  # the bins of the first pixel, as it was read

    def __post_init__(self) -> None:
        self.corner = int(self.rows[0, 0]), int(self.columns[0, 0])

    def weighted_bins(self) -> tuple[Ints, Ints]:
        """`rows` and `columns`, with -1 for padding and for the bins that have no weight."""
        sides = zip((self.rows, self.columns), self.weights, self.corner, strict=True)
        rows, columns = (np.where(np.isnan(w)[abs(bins - at)], -1, bins) for bins, w, at in sides)
        return rows, columns

    def rebalance(self) -> None:
        kernels.balance(self.counts, *self.weights, self.values, 0, 0)


@functools.singledispatch
def apply(step: Step, data: WindowData) -> None:
    """Run one step. Each kind of step registers its own function here."""
    raise TypeError(f"No kernel for step {step.step}.")


def run_steps(matrix: Matrix, view: View, window: Window) -> Floats:
    counts, rows, columns = read_layers(matrix, window)
    data = WindowData(
        np.empty(counts.shape),
        counts,
        (rows, columns),
        _bins(window.row, window.height, window.flip_rows),
        _bins(window.column, window.width, window.flip_columns),
        (window.row_chrom, window.column_chrom),
        view.sample,
        window.key,
    )
    data.rebalance()
    for step, data.step_input in view.steps:
        try:
            apply(step, data)
        except TransformError as error:
            raise TransformError(f"Sample {view.sample!r}: {error}") from None
    return data.values


def _bins(first: int, count: int, flipped: int) -> Ints:
    order = (first + count - 1, first - 1, -1) if flipped else (first, first + count, 1)
    return np.arange(*order, dtype=np.int64).reshape(count, 1)
