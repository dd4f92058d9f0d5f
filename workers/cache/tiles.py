"""Decoded counts at rest: rectangles in the narrowest exact dtype, sparse when nearly empty."""

import numpy as np

from hicserve._arrays import Array
from hicserve.workers.matrix import kernels
from hicserve.workers.matrix.interface import DTYPES

# A block's tiles start at its first row's column, so one tile covers any window of up to
# 512 bins on the diagonal.
WIDTH = 640
_OVERHEAD = 400  # the Python objects around a tile, in bytes


class Tile:
    """WIDTH columns of a block's counts, from `left` on. It is never changed once made."""

    __slots__ = ("kind", "nbytes", "positions", "values")

    def __init__(self, counts: Array, left: int) -> None:
        area = counts[:, left : left + WIDTH]
        if counts.dtype == np.uint16:
            nonzero, self.kind = int(np.count_nonzero(area)), int(area.max() > 255)
        else:
            nonzero, self.kind = kernels.measure(counts, left, left + WIDTH)
        dtype = DTYPES[self.kind]
        self.positions: tuple[Array, Array] | None = None
        self.values: Array
        # Dense tiles are quicker to paste, so sparse ones must save a lot.
        if 4 * nonzero * (3 + dtype.itemsize) < area.size * dtype.itemsize:
            rows, columns = np.divmod(np.flatnonzero(area != 0), WIDTH)
            self.positions = rows.astype(np.uint8), columns.astype(np.uint16)
            self.values = area[rows, columns].astype(dtype)
            self.nbytes = _OVERHEAD + 3 * nonzero + self.values.nbytes
        else:
            self.values = area.astype(dtype, order="C")
            self.nbytes = _OVERHEAD + self.values.nbytes

    def paste(self, row: int, column: int, out: Array, top: int, left: int, mirror: bool) -> None:
        """Write this tile, which lies at (`row`, `column`), into zeros at (`top`, `left`)."""
        values = self.values if self.values.dtype is out.dtype else self.values.astype(out.dtype)
        if self.positions is None:
            kernels.paste(values, row, column, out, top, left, mirror)
        elif len(values):
            kernels.paste_sparse(*self.positions, values, row, column, out, top, left, mirror)
