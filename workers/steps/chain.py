"""Running a window through its steps."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from hicserve._arrays import Array, Floats, Ints
from hicserve.errors import TransformError
from hicserve.transforms import Step
from hicserve.transforms._chain import STRIP_ROWS, Diagonals, kept_diagonals
from hicserve.workers import progress
from hicserve.workers.jit import kernel
from hicserve.workers.matrix import kernels
from hicserve.workers.matrix.interface import Matrix
from hicserve.workers.matrix.values import read_layers
from hicserve.workers.protocol.views import StepInput, View
from hicserve.workers.protocol.windows import BLANK, Window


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
    banded: bool = False  # `values` hold only the diagonals that the next step keeps, as columns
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
    kept = kept_diagonals([step for step, _ in view.steps], window.height)
    if kept is None:
        data, rest = _read(matrix, view, window), view.steps
    else:
        data, rest = _read_band(matrix, view, window, kept), view.steps[kept.step :]
    values = _run(rest, data)
    if window.key == BLANK:
        values.fill(np.nan)
    return values


def _run(steps: Sequence[tuple[Step, StepInput]], data: WindowData) -> Floats:
    for step, data.step_input in steps:
        try:
            apply(step, data)
        except TransformError as error:
            raise TransformError(f"Sample {data.sample!r}: {error}") from None
    return data.values


def _read(matrix: Matrix, view: View, window: Window) -> WindowData:
    counts, *weights = read_layers(matrix, window)
    data = _located(view, window, np.empty(counts.shape), counts, *weights)
    data.rebalance()
    return data


def _read_band(matrix: Matrix, view: View, window: Window, kept: Diagonals) -> WindowData:
    """Some diagonals of a square, after the steps that come before the one that keeps them."""
    side = window.height
    band = np.full((side, kept.width), np.nan)
    for top in range(0, side - kept.first, STRIP_ROWS):
        left = top + kept.first
        height = min(STRIP_ROWS, side - left)
        strip = window.strip(top, height).transposed()
        strip = strip.strip(left, min(height + kept.width - 1, side - left)).transposed()
        _shear(_run(view.steps[: kept.step], _read(matrix, view, strip)), band[top:])
        progress.report()
    nothing = np.empty((0, 0))
    return replace(_located(view, window, band, nothing, nothing, nothing), banded=True)


def _located(
    view: View, window: Window, values: Floats, counts: Array, rows: Floats, columns: Floats
) -> WindowData:
    return WindowData(
        values,
        counts,
        (rows, columns),
        _bins(window.row, window.height, window.flip_rows),
        _bins(window.column, window.width, window.flip_columns),
        (window.row_chrom, window.column_chrom),
        view.sample,
        window.key,
    )


@kernel("void(f8[:, ::1], f8[:, ::1])")
def _shear(strip: Floats, band: Floats) -> None:
    for i in range(len(strip)):
        source, target = strip[i, i : i + band.shape[1]], band[i]
        for k in range(len(source)):
            target[k] = source[k]


def _bins(first: int, count: int, flipped: int) -> Ints:
    order = (first + count - 1, first - 1, -1) if flipped else (first, first + count, 1)
    return np.arange(*order, dtype=np.int64).reshape(count, 1)
