"""From counts to a window's values: weights, strand, padding and dtype."""

from collections.abc import Iterable

import numpy as np

from hicserve._arrays import Array, Floats
from hicserve._steps import Step
from hicserve._warnings import Notice
from hicserve.errors import DtypeOverflowError
from hicserve.workers.matrix import kernels
from hicserve.workers.matrix.interface import Matrix
from hicserve.workers.protocol.views import View, rounding_key
from hicserve.workers.protocol.windows import Rect, Window, share, stored_rows

# Weights up to this cannot take a count of a narrow dtype past float32's range.
_TAME_WEIGHT = 1e15
# From here on, floats skip whole numbers.
_EXACT_BELOW = {"float16": 2**11, "float32": 2**24}


def write_share(matrix: Matrix, window: Window, lo: int, hi: int, out: Array) -> None:
    """Write the cells of a window that stored rows `lo` to `hi` decide.

    The share that holds the window's first stored row also writes its padding. An `out` of
    narrow integers gets the counts alone, which go with `write_weights`.
    """
    view = matrix.view
    if window.padded and lo == stored_rows(window.inside, view.symmetric)[0]:
        pad(window, out)
    rects = share(window.inside, lo, hi, view.symmetric)
    if not rects:
        return
    reach = min(window.height, window.width)
    for rect, stored in zip(rects, matrix.counts(rects, reach), strict=True):
        counts, rows, columns = _oriented(matrix, window, rect, stored)
        top, left = _corner(window, rect)
        if out.itemsize <= 2 and out.dtype.kind != "f":
            _narrow(view, counts, out[top : top + len(rows), left : left + len(columns)])
        elif out.dtype == np.float64 or (
            out.dtype == np.float32 and _fits_float32(view, counts, rows, columns)
        ):
            kernels.balance(counts, rows, columns, out, top, left)
        else:
            values = np.empty(counts.shape)
            kernels.balance(counts, rows, columns, values, 0, 0)
            if view.weight is None:
                note_rounding(matrix, values, out.dtype.name)
            convert(view, values, out[top : top + len(rows), left : left + len(columns)])


def write_weights(matrix: Matrix, window: Window, out: Floats) -> None:
    """Write the weights of a window's rows, then of its columns, NaN in the padding."""
    out[:] = np.nan
    r0, r1, c0, c1 = window.inside
    if r0 < r1 and c0 < c1:
        down, across = _slices(window)
        out[: window.height][down] = matrix.weights(r0, r1)[:: -1 if window.flip_rows else 1]
        out[window.height :][across] = matrix.weights(c0, c1)[:: -1 if window.flip_columns else 1]
    if not kernels.within(out, _TAME_WEIGHT):
        raise DtypeOverflowError(
            f"Sample {matrix.view.sample!r} has weights above {_TAME_WEIGHT:g}, whose products "
            "may overflow. Leave 'counts' out."
        )


def read_layers(matrix: Matrix, window: Window) -> tuple[Array, Floats, Floats]:
    """A whole window's counts, and the weights of its rows and columns, NaN in the padding."""
    rect = window.inside
    layers = None
    if rect[0] < rect[1] and rect[2] < rect[3]:
        (stored,) = matrix.counts([rect], min(window.height, window.width))
        layers = _oriented(matrix, window, rect, stored)
        if not window.padded:
            return layers
    counts = np.zeros((window.height, window.width), layers[0].dtype if layers else np.uint8)
    rows, columns = np.full(window.height, np.nan), np.full(window.width, np.nan)
    if layers:
        down, across = _slices(window)
        counts[down, across], rows[down], columns[across] = layers
    return counts, rows, columns


def convert(view: View, values: Floats, out: Array) -> None:
    """Store float64 values in `out`, or raise if its dtype cannot hold them."""
    out[...] = values
    if out.dtype.kind == "f":
        infinite = np.isinf(out)
        if not infinite.any():
            return
        lost, advice = infinite & np.isfinite(values), "a wider float dtype"
    elif np.any(np.abs(values) >= 2**53):
        raise DtypeOverflowError(
            f"Sample {view.sample!r} has a count of 2^53 or more. Counts are read through float64, "
            "which may round such a one, so no integer dtype would be exact. Ask for float64."
        )
    else:
        lost, advice = out != values, "int64 or float64"
        if out.dtype == np.int64 or np.any(values != np.floor(values)):
            advice = "float64"
    if lost.any():
        raise DtypeOverflowError(
            f"Sample {view.sample!r} has the value {values[lost][0].item()!r}, which "
            f"{out.dtype} cannot hold. Ask for {advice}."
        )


def note_rounding(matrix: Matrix, counts: Floats, dtype: str, steps: Iterable[Step] = ()) -> None:
    """Warn if raw counts are too large for a float dtype to tell apart."""
    limit = _EXACT_BELOW.get(dtype)
    if limit is None:
        return
    large = counts[np.abs(counts) > limit]
    if np.any(large.astype(dtype) != large):
        text = Notice.ROUNDED(limit=limit, dtype=dtype)
        matrix.notes[rounding_key(matrix.view.key, dtype, steps)] = text


def _narrow(view: View, counts: Array, out: Array) -> None:
    out[...] = counts
    if counts.dtype.kind == "u":
        exact = counts.dtype == out.dtype or counts.max() <= np.iinfo(out.dtype).max
    else:
        exact = np.array_equal(out, counts)
    if not exact:
        raise DtypeOverflowError(
            f"Sample {view.sample!r} has the count {counts[out != counts][0].item()!r}, which "
            f"{out.dtype} cannot hold. Ask for wider 'counts', or leave that out."
        )


def _oriented(
    matrix: Matrix, window: Window, rect: Rect, counts: Array
) -> tuple[Array, Floats, Floats]:
    r0, r1, c0, c1 = rect
    rows = matrix.weights(r0, r1)
    columns = rows if (r0, r1) == (c0, c1) else matrix.weights(c0, c1)
    if not (window.flip_rows or window.flip_columns):
        return counts, rows, columns
    down, across = -1 if window.flip_rows else 1, -1 if window.flip_columns else 1
    return counts[::down, ::across].copy(), rows[::down].copy(), columns[::across].copy()


def _corner(window: Window, rect: Rect) -> tuple[int, int]:
    """Where a rectangle starts in the window's result."""
    r0, r1, c0, c1 = rect
    return (
        window.row + window.height - r1 if window.flip_rows else r0 - window.row,
        window.column + window.width - c1 if window.flip_columns else c0 - window.column,
    )


def _slices(window: Window) -> tuple[slice, slice]:
    """The part of the result that is no padding."""
    r0, r1, c0, c1 = window.inside
    if r0 == r1 or c0 == c1:
        return slice(0, 0), slice(0, 0)
    top, left = _corner(window, window.inside)
    return slice(top, top + r1 - r0), slice(left, left + c1 - c0)


def pad(window: Window, out: Array) -> None:
    down, across = _slices(window)
    blank = np.nan if out.dtype.kind == "f" else 0
    out[: down.start] = out[down.stop :] = blank
    out[down, : across.start] = out[down, across.stop :] = blank


def _fits_float32(view: View, counts: Array, rows: Floats, columns: Floats) -> bool:
    """Whether float32 surely takes these values without overflow or a rounded count."""
    if counts.itemsize > 2 and not kernels.within(counts.reshape(-1), _EXACT_BELOW["float32"]):
        return False
    return view.weight is None or (
        kernels.within(rows, _TAME_WEIGHT) and kernels.within(columns, _TAME_WEIGHT)
    )
