"""The inner loops from pixels to matrices.

Loops run from 0 over slices, which lets the compiler drop index checks and vectorise.
"""

import numpy as np

from hicserve.workers.arrays import Array, Floats, Ints
from hicserve.workers.jit import for_counts, kernel


@kernel(*(f"b1(i8, i8[::1], i8[::1], {v}[::1], f8[:, ::1], i8, i8, b1)" for v in ("i4", "f8")))
def scatter(
    first: int,
    starts: Ints,
    columns: Ints,
    values: Array,
    out: Floats,
    top: int,
    left: int,
    symmetric: bool,
) -> bool:
    """Add stored rows into the rectangle at (`top`, `left`); say if any pixel was misplaced.

    Rows may be unsorted and may repeat a pixel, so every pixel is visited and accumulated.
    """
    height, width = out.shape
    lo = min(top, left) if symmetric else top
    hi = min(top + height, left + width) if symmetric else top + height
    misplaced = False
    for i in range(max(lo, first), min(hi, first + len(starts) - 1)):
        js = columns[starts[i - first] : starts[i - first + 1]]
        vs = values[starts[i - first] : starts[i - first + 1]]
        if symmetric:
            for p in range(len(js)):
                misplaced |= js[p] < i
        if top <= i < top + height:
            row = out[i - top]
            least = max(left, i) if symmetric else left
            for p in range(len(js)):
                if least <= js[p] < left + width:
                    row[js[p] - left] += vs[p]
        if symmetric and left <= i < left + width:
            least = max(top, i + 1)
            for p in range(len(js)):
                if least <= js[p] < top + height:
                    out[js[p] - top, i - left] += vs[p]
    return misplaced


@kernel("UniTuple(i8, 2)(f8[:, ::1], i8, i8)")
def measure(counts: Floats, left: int, right: int) -> tuple[int, int]:
    """For some columns: the non-zero cells, and the index of the narrowest exact count type."""
    nonzero = not_u1 = not_u2 = not_f4 = 0
    for i in range(counts.shape[0]):
        row = counts[i, left:right]
        for j in range(len(row)):
            value = row[j]
            nonzero += value != 0
            fractional = (value != np.floor(value)) | (value < 0)
            not_u1 += fractional | (value > 255)
            not_u2 += fractional | (value > 65535)
            not_f4 += np.float32(value) != value
    return nonzero, (not_u1 > 0) + (not_u2 > 0) + (not_f4 > 0)


@kernel(*for_counts("void(COUNT[:, ::1], i8, i8, i8, i8, COUNT[:, ::1], i8, i8)"))
def paste(tile: Array, i0: int, i1: int, j0: int, j1: int, out: Array, top: int, left: int) -> None:
    """Copy ``tile[i0:i1, j0:j1]`` to (`top`, `left`)."""
    for i in range(i1 - i0):
        source = tile[i0 + i, j0:j1]
        target = out[top + i, left : left + j1 - j0]
        for j in range(len(source)):
            target[j] = source[j]


@kernel(*for_counts("void(COUNT[:, ::1], i8, i8, i8, i8, COUNT[:, ::1], i8, i8)"))
def paste_mirrored(
    tile: Array, i0: int, i1: int, j0: int, j1: int, out: Array, top: int, left: int
) -> None:
    """Copy ``tile[i0:i1, j0:j1].T`` to (`top`, `left`)."""
    for j in range(j1 - j0):
        source = tile[i0:i1, j0 + j]
        target = out[top + j, left : left + i1 - i0]
        for i in range(len(target)):
            target[i] = source[i]


@kernel(*for_counts("void(u1[::1], u2[::1], COUNT[::1], i8, i8, i8, i8, COUNT[:, :])"))
def paste_sparse(
    rows: Array, columns: Array, values: Array, i0: int, i1: int, j0: int, j1: int, out: Array
) -> None:
    """Write the entries within ``[i0:i1, j0:j1]`` into `out`, which is zero and of that shape."""
    for p in range(np.searchsorted(rows, i0), len(rows)):
        if rows[p] >= i1:
            break
        if j0 <= columns[p] < j1:
            out[rows[p] - i0, columns[p] - j0] = values[p]


@kernel(
    *for_counts("void(COUNT[:, ::1], f8[::1], f8[::1], f4[:, ::1], i8, i8)"),
    *for_counts("void(COUNT[:, ::1], f8[::1], f8[::1], f8[:, ::1], i8, i8)"),
)
def balance(counts: Array, rows: Floats, columns: Floats, out: Array, top: int, left: int) -> None:
    """Write ``count * (w_i * w_j)`` at (`top`, `left`), in float64 and in cooler's order."""
    for i in range(counts.shape[0]):
        source = counts[i]
        target = out[top + i, left : left + len(source)]
        weight = rows[i]
        for j in range(len(source)):
            target[j] = source[j] * (weight * columns[j])


@kernel("b1(f4[::1], f8)", "b1(f8[::1], f8)")
def within(values: Array, limit: float) -> bool:
    """Whether no finite value is further than `limit` from zero."""
    beyond = 0
    for i in range(len(values)):
        beyond += (abs(values[i]) > limit) & (abs(values[i]) < np.inf)
    return beyond == 0
