"""Undoing HDF5's shuffle filter, which stores each byte of the elements in a plane of its own."""

import numpy as np

from hicserve._arrays import Array
from hicserve.workers.jit import kernel


def unshuffle(planes: Array, start: int, out: Array) -> None:
    """Fill `out` with the elements from `start` on."""
    out.view(np.uint8).reshape(len(out), -1)[:] = planes[:, start : start + len(out)].T


@kernel("void(u1[:, ::1], i8, u4[::1])")
def _four(planes: Array, start: int, out: Array) -> None:
    a, b, c, d = planes[0, start:], planes[1, start:], planes[2, start:], planes[3, start:]
    for i in range(len(out)):
        out[i] = a[i] | b[i] << 8 | c[i] << 16 | d[i] << 24


@kernel("void(u1[:, ::1], i8, u8[::1])")
def _eight(planes: Array, start: int, out: Array) -> None:
    a, b, c, d = planes[0, start:], planes[1, start:], planes[2, start:], planes[3, start:]
    e, f, g, h = planes[4, start:], planes[5, start:], planes[6, start:], planes[7, start:]
    for i in range(len(out)):
        low = np.uint32(a[i] | b[i] << 8 | c[i] << 16 | d[i] << 24)
        high = np.uint32(e[i] | f[i] << 8 | g[i] << 16 | h[i] << 24)
        out[i] = np.uint64(low) | np.uint64(high) << np.uint64(32)


@kernel("void(u1[:, ::1], i8, u4[::1])")
def _eight_to_four(planes: Array, start: int, out: Array) -> None:
    """An element that does not fit comes out as 2^31 or more."""
    a, b, c, d = planes[0, start:], planes[1, start:], planes[2, start:], planes[3, start:]
    e, f, g, h = planes[4, start:], planes[5, start:], planes[6, start:], planes[7, start:]
    for i in range(len(out)):
        beyond = np.uint32(e[i] | f[i] | g[i] | h[i]) + np.uint32(2**31 - 1) & np.uint32(2**31)
        out[i] = np.uint32(a[i] | b[i] << 8 | c[i] << 16 | d[i] << 24) | beyond


# By the bytes of an element in the file and in the result. They build words from the lowest
# byte up, as a little-endian machine stores them.
UNSHUFFLE = {(4, 4): _four, (8, 8): _eight, (8, 4): _eight_to_four} if np.little_endian else {}
