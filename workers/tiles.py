"""Decoded counts at rest: rectangles in the narrowest exact dtype, sparse when nearly empty."""

import numpy as np

from hicserve.workers import kernels
from hicserve.workers.arrays import Array, Floats
from hicserve.workers.jit import COUNT_TYPES

# A block's tiles start at its first row's column, so one tile covers any window of up to
# 512 bins on the diagonal.
WIDTH = 640
DTYPES = [np.dtype(name) for name in COUNT_TYPES]
_OVERHEAD = 400  # the Python objects around a tile, in bytes


class Tile:
    """Columns `left` to `right` of a block's counts. It is never changed once made."""

    __slots__ = ("kind", "nbytes", "positions", "values")

    def __init__(self, counts: Floats, left: int, right: int) -> None:
        nonzero, self.kind = kernels.measure(counts, left, right)
        area, dtype = counts[:, left:right], DTYPES[self.kind]
        self.positions: tuple[Array, Array] | None = None
        self.values: Array
        # Dense tiles are quicker to paste, so sparse ones must save a lot.
        if 4 * nonzero * (3 + dtype.itemsize) < area.size * dtype.itemsize:
            rows, columns = np.divmod(np.flatnonzero(area != 0), right - left)
            self.positions = rows.astype(np.uint8), columns.astype(np.uint16)
            self.values = area[rows, columns].astype(dtype)
            self.nbytes = _OVERHEAD + 3 * nonzero + self.values.nbytes
        else:
            self.values = area.astype(dtype, order="C")
            self.nbytes = _OVERHEAD + self.values.nbytes

    def paste(
        self, i0: int, i1: int, j0: int, j1: int, out: Array, top: int, left: int, mirrored: bool
    ) -> None:
        """Write ``[i0:i1, j0:j1]``, or its transpose, over zeros at (`top`, `left`)."""
        if self.positions is None and self.values.dtype == out.dtype:
            copy = kernels.paste_mirrored if mirrored else kernels.paste
            copy(self.values, i0, i1, j0, j1, out, top, left)
            return
        if mirrored:
            target = out[top : top + j1 - j0, left : left + i1 - i0].T
        else:
            target = out[top : top + i1 - i0, left : left + j1 - j0]
        if self.positions is None:
            target[...] = self.values[i0:i1, j0:j1]
        elif len(self.values):
            values = self.values.astype(out.dtype, copy=False)
            kernels.paste_sparse(*self.positions, values, i0, i1, j0, j1, target)
