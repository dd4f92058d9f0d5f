"""The inner loops from pixels to matrices.

Loops run from 0 over slices, which lets the compiler drop index checks and vectorise.
"""

import numpy as np

from hicserve._arrays import Array, Floats, Ints
from hicserve.workers.jit import for_counts, kernel
from hicserve.workers.matrix.intrinsics import SIDE, copy_bytes, transpose_square

# What `scatter` may have to report, as bits.
MISPLACED, OVERFLOWED = 1, 2


@kernel(
    *(
        f"i8(i8, i8[::1], i4[::1], {values}[::1], {out}[:, ::1], i8, i8, b1)"
        for values, out in (("i4", "u2"), ("i4", "f8"), ("f8", "f8"))
    )
)
def scatter(
    first: int,
    starts: Ints,
    columns: Array,
    values: Array,
    out: Array,
    top: int,
    left: int,
    symmetric: bool,
) -> int:
    """Add stored rows into the rectangle at (`top`, `left`).

    Rows may be unsorted and may repeat a pixel, so each is searched whole, and values add up.
    """
    height, width = out.shape
    lo = min(top, left) if symmetric else top
    hi = min(top + height, left + width) if symmetric else top + height
    misplaced = overflowed = False
    for i in range(max(lo, first), min(hi, first + len(starts) - 1)):
        js = columns[starts[i - first] : starts[i - first + 1]]
        vs = values[starts[i - first] : starts[i - first + 1]]
        # The columns that land in row i of the rectangle, and those that land in its column i.
        a0 = max(left, i) if symmetric else left
        a1 = left + width if top <= i < top + height else a0
        b0 = max(top, i + 1)
        b1 = top + height if symmetric and left <= i < left + width else b0

        # One vectorised pass finds the stretch of the row that holds any of them.
        near, far = np.int32(min(a0, b0)), np.int32(max(a1, b1))
        begin, end, least = np.int32(len(js)), np.int32(0), np.int32(i)
        for p in range(len(js)):
            wanted = (js[p] >= near) & (js[p] < far)
            begin = min(begin, np.int32(p) if wanted else np.int32(len(js)))
            end = max(end, np.int32(p + 1) if wanted else np.int32(0))
            least = min(least, js[p])
        misplaced |= symmetric and bool(least < i)

        js, vs = js[begin:end], vs[begin:end]
        for p in range(len(js)):
            j, value = js[p], vs[p]
            if a0 <= j < a1:
                cell = np.uint64(i - top), np.uint64(j - left)
                total = out[cell] + value
                out[cell] = total
                overflowed |= out[cell] != total
            if b0 <= j < b1:
                cell = np.uint64(j - top), np.uint64(i - left)
                total = out[cell] + value
                out[cell] = total
                overflowed |= out[cell] != total
    return MISPLACED * misplaced + OVERFLOWED * (overflowed and out.itemsize < 8)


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


@kernel(*for_counts("void(COUNT[:, ::1], i8, i8, COUNT[:, ::1], i8, i8, b1)"))
def paste(
    tile: Array, row: int, column: int, out: Array, top: int, left: int, symmetric: bool
) -> None:
    """Copy what a tile at (`row`, `column`) knows of the rectangle at (`top`, `left`).

    A tile on the diagonal holds its block's own square in full, so only the rest is mirrored.
    """
    bottom, right = top + out.shape[0], left + out.shape[1]
    last_row, last_column = row + tile.shape[0], column + tile.shape[1]
    size, (tile_step, _), (out_step, _) = out.itemsize, tile.strides, out.strides
    # The addresses that cell (0, 0) of the whole matrix would have.
    source = np.intp(tile.ctypes.data) - row * tile_step - column * size
    target = np.intp(out.ctypes.data) - top * out_step - left * size

    j0, j1 = max(left, column), min(right, last_column)
    for i in range(max(top, row), min(bottom, last_row) if j0 < j1 else 0):
        shift = j0 * size
        copy_bytes(target + i * out_step + shift, source + i * tile_step + shift, (j1 - j0) * size)
    if not symmetric:
        return

    i0, i1 = max(left, row), min(right, last_row)
    j0, j1 = max(top, column, last_row), min(bottom, last_column)
    if i1 - i0 < SIDE or j1 - j0 < SIDE:
        for j in range(j0, j1):
            for i in range(i0, i1):
                out[j - top, i - left] = tile[i - row, j - column]
        return
    # The last square of each direction overlaps the one before it, rather than overrun.
    for down in range(j0, j1, SIDE):
        j = min(down, j1 - SIDE)
        for across in range(i0, i1, SIDE):
            i = min(across, i1 - SIDE)
            to, of = target + j * out_step + i * size, source + i * tile_step + j * size
            transpose_square(out, to, out_step, of, tile_step)


@kernel(*for_counts("void(u1[::1], u2[::1], COUNT[::1], i8, i8, COUNT[:, ::1], i8, i8, b1)"))
def paste_sparse(
    rows: Array,
    columns: Array,
    values: Array,
    row: int,
    column: int,
    out: Array,
    top: int,
    left: int,
    symmetric: bool,
) -> None:
    """As `paste`, for a tile's non-zero cells, into zeros."""
    height, width = out.shape
    for p in range(len(values)):
        i, j = row + rows[p], column + columns[p]
        if 0 <= i - top < height and 0 <= j - left < width:
            out[i - top, j - left] = values[p]
        if symmetric and 0 <= j - top < height and 0 <= i - left < width:
            out[j - top, i - left] = values[p]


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
