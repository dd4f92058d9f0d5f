"""The inner loops from the bytes of a block to rows of pixels.

Each reader takes whole records from `data`, while there are any and `found` has room, and gives
the bytes that it used. It keeps the records inside `rect` as columns of `found`: x, y, and the
bits of a float32. `state` lets it go on with more bytes. No number in `data` is used as an index.
"""

import numpy as np

from hicserve._arrays import Array, Ints
from hicserve.workers.jit import kernel
from hicserve.workers.protocol.windows import Rect

# The places in `state`. LEFT counts what the block still has, and IN_ROW the records of row Y.
KEPT, LEFT, ROWS, IN_ROW, Y, X_OFFSET, Y_OFFSET, X_SIZE, Y_SIZE, VALUE_SIZE, WIDTH = range(11)
STATE = 11
MALFORMED = -1

_READER = "i8(u1[::1], i8[::1], UniTuple(i8, 4), i4[:, ::1])"
_EMPTY_SHORT = -32768


@kernel("i8(u1[::1], i8, i8)")
def _integer(data: Array, at: int, size: int) -> int:
    """The signed number in 2 or 4 bytes."""
    p, one = np.uint64(at), np.uint64(1)
    low = np.int64(data[p]) | np.int64(data[p + one]) << 8
    if size == 2:
        return int(np.int16(low))
    high = np.int64(data[p + one + one]) | np.int64(data[p + one + one + one]) << 8
    return int(np.int32(low | high << 16))


@kernel("i4(i8, i8)")
def _float_bits(stored: int, size: int) -> np.int32:
    return np.float32(stored).view(np.int32) if size == 2 else np.int32(stored)


@kernel(_READER)
def read_rows(data: Array, state: Ints, rect: Rect, found: Array) -> int:
    """For each y: that y, a count, and so many pairs of x and value."""
    x0, x1, y0, y1 = rect
    x_size, y_size, value_size = state[X_SIZE], state[Y_SIZE], state[VALUE_SIZE]
    record, x_offset = x_size + value_size, state[X_OFFSET]
    xs, ys, values = found[0], found[1], found[2]
    at, kept = 0, np.uint64(state[KEPT])
    while True:
        if state[IN_ROW] == 0:
            if state[ROWS] == 0 or at + y_size + x_size > len(data):
                break
            state[ROWS] -= 1
            state[Y] = state[Y_OFFSET] + _integer(data, at, y_size)
            state[IN_ROW] = _integer(data, at + y_size, x_size)
            at += y_size + x_size
            if not 0 <= state[IN_ROW] <= state[LEFT]:
                return MALFORMED
        y, count = state[Y], min(state[IN_ROW], (len(data) - at) // record)
        if y0 <= y < y1:
            count = min(count, len(xs) - np.int64(kept))
            for p in range(at, at + count * record, record):
                x = x_offset + _integer(data, p, x_size)
                xs[kept], ys[kept] = x, y
                values[kept] = _float_bits(_integer(data, p + x_size, value_size), value_size)
                kept += np.uint64((x >= x0) & (x < x1))
        at += count * record
        state[LEFT] -= count
        state[IN_ROW] -= count
        if state[IN_ROW] and not count:
            break
    if state[ROWS] == 0 and state[IN_ROW] == 0 and at == len(data):
        state[LEFT] = 0  # Juicer leaves negative scores out, but counts them
    state[KEPT] = kept
    return at


@kernel(_READER)
def read_dense(data: Array, state: Ints, rect: Rect, found: Array) -> int:
    """A value for each cell, in rows of `state[WIDTH]`. Here IN_ROW counts the cells read."""
    x0, x1, y0, y1 = rect
    size, width = state[VALUE_SIZE], state[WIDTH]
    xs, ys, values = found[0], found[1], found[2]
    at, kept = 0, np.uint64(state[KEPT])
    while True:
        room = len(xs) - np.int64(kept)
        count = min(state[LEFT], width - state[IN_ROW], (len(data) - at) // size, room)
        if count <= 0:
            break
        first, y = state[X_OFFSET] + state[IN_ROW], state[Y_OFFSET] + state[Y]
        for x in range(max(x0, first), min(x1, first + count) if y0 <= y < y1 else x0):
            stored = _integer(data, at + (x - first) * size, size)
            xs[kept], ys[kept], values[kept] = x, y, _float_bits(stored, size)
            is_nan = (stored & 0x7FFFFFFF) > 0x7F800000
            kept += np.uint64(stored != _EMPTY_SHORT if size == 2 else not is_nan)
        at += count * size
        state[LEFT] -= count
        state[IN_ROW] += count
        if state[IN_ROW] == width:
            state[IN_ROW] = 0
            state[Y] += 1
    state[KEPT] = kept
    return at


@kernel(_READER)
def read_triples(data: Array, state: Ints, rect: Rect, found: Array) -> int:
    """Version 6: x, y and a float."""
    x0, x1, y0, y1 = rect
    xs, ys, values = found[0], found[1], found[2]
    at, kept = 0, np.uint64(state[KEPT])
    end = 12 * min(state[LEFT], len(data) // 12)
    while at < end and np.int64(kept) < len(xs):
        x, y = _integer(data, at, 4), _integer(data, at + 4, 4)
        xs[kept], ys[kept], values[kept] = x, y, _integer(data, at + 8, 4)
        kept += np.uint64((x >= x0) & (x < x1) & (y >= y0) & (y < y1))
        at += 12
    state[KEPT] = kept
    state[LEFT] -= at // 12
    return at


@kernel("b1(f4[::1])")
def are_int32(values: Array) -> bool:
    others = 0
    for p in range(len(values)):
        others += (values[p] != np.floor(values[p])) | (abs(values[p]) >= np.float32(2**31))
    return others == 0


@kernel(
    *(f"void(i4[::1], i4[::1], f4[::1], i8, i8[::1], i4[::1], {out}[::1])" for out in ("i4", "f8"))
)
def sort_by_row(
    xs: Array, ys: Array, values: Array, first: int, starts: Ints, columns: Array, out: Array
) -> None:
    """Make `Rows` of pixels that all lie in them. `starts` is zeros, with one to spare."""
    for p in range(len(xs)):
        starts[np.uint64(xs[p] - first + 2)] += 1
    for k in range(2, len(starts)):
        starts[k] += starts[k - 1]
    for p in range(len(xs)):
        row = np.uint64(xs[p] - first + 1)
        place = np.uint64(starts[row])
        starts[row] += 1
        columns[place], out[place] = ys[p], values[p]
