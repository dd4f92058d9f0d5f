"""HDF5's filters: loading those that h5py lacks, and undoing the shuffle ourselves."""

from functools import cache
from typing import Any

import h5py
import numpy as np

from hicserve._arrays import Array
from hicserve._extras import require
from hicserve.errors import UnreadableFileError
from hicserve.workers.jit import kernel


def lies_elsewhere(layout: Any) -> bool:
    """Whether a dataset's creation properties say that its values are in other files."""
    return bool(layout.get_layout() == h5py.h5d.VIRTUAL or layout.get_external_count())


def load_filters(layout: Any) -> list[Any]:
    """The filters in a dataset's creation properties, once HDF5 knows each, such as zstd."""
    filters = [layout.get_filter(index) for index in range(layout.get_nfilters())]
    for one in filters:
        _load_filter(one[0])
    return filters


@cache
def _load_filter(code: int) -> None:
    if h5py.h5z.filter_avail(code):
        return
    require("hdf5plugin", "filters")  # importing it registers them
    if not h5py.h5z.filter_avail(code):
        raise UnreadableFileError(
            f"it needs HDF5 filter {code}, which neither h5py nor hdf5plugin has"
        )


def unshuffle(planes: Array, start: int, out: Array) -> None:
    """Fill `out` with the elements from `start` on, each byte of which is in a plane of its own."""
    out.view(np.uint8).reshape(len(out), -1)[:] = planes[:, start : start + len(out)].T


@kernel("void(u1[:, ::1], i8, u4[::1])")
def _four(planes: Array, start: int, out: Array) -> None:
    a, b, c, d = planes[0, start:], planes[1, start:], planes[2, start:], planes[3, start:]
    for i in range(len(out)):
        out[i] = a[i] | b[i] << 8 | c[i] << 16 | d[i] << 24


@kernel("void(u1[:, ::1], i8, u8[::1])")
def _eight(planes: Array, start: int, out: Array) -> None:
    for i in range(len(out)):
        low = high = 0
        for k in range(4):
            low |= planes[k, np.uint64(start + i)] << 8 * k
            high |= planes[k + 4, np.uint64(start + i)] << 8 * k
        out[i] = np.uint64(np.uint32(low)) | np.uint64(np.uint32(high)) << np.uint64(32)


@kernel("void(u1[:, ::1], i8, u4[::1])")
def _eight_to_four(planes: Array, start: int, out: Array) -> None:
    """An element that does not fit comes out as 2^31 or more."""
    for i in range(len(out)):
        word = beyond = 0
        for k in range(4):
            word |= planes[k, np.uint64(start + i)] << 8 * k
            beyond |= planes[k + 4, np.uint64(start + i)]
        out[i] = np.uint32(word) | np.uint32(beyond) + np.uint32(2**31 - 1) & np.uint32(2**31)


# By the bytes of an element in the file and in the result. They build words from the lowest
# byte up, as a little-endian machine stores them.
UNSHUFFLE = {(4, 4): _four, (8, 8): _eight, (8, 4): _eight_to_four} if np.little_endian else {}
