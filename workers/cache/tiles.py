"""Decoded counts at rest: rectangles in the narrowest exact dtype, sparse when nearly empty.

A tile is bytes, and a number for their form: twice the index of their dtype, plus one if they are
sparse. Dense, they are its rows. Sparse, they are three arrays, the widest first so that each is
aligned: values, columns and rows.
"""

from typing import TypeAlias

import numpy as np

from hicserve._arrays import Array
from hicserve.workers.matrix import kernels
from hicserve.workers.matrix.interface import DTYPES, zeros
from hicserve.workers.protocol.windows import BLOCK, Rect

# A block's tiles start at its first row's column, so one tile covers any window of up to
# 512 bins on the diagonal.
WIDTH = 640

Tile: TypeAlias = tuple[int, Array]
# The numbers of some tiles, by the number of their block.
Blocks: TypeAlias = dict[int, range]


def tiles_behind(rects: list[Rect], symmetric: bool) -> Blocks:
    """The tiles that hold the rectangles' pixels. A mirrored (i, j) is stored as (j, i)."""
    blocks: Blocks = {}
    stored = {*rects, *((c0, c1, r0, r1) for r0, r1, c0, c1 in rects)} if symmetric else rects
    for lo, hi, left, right in stored:
        if symmetric:
            hi = min(hi, right)
        for block in range(lo // BLOCK, (hi - 1) // BLOCK + 1 if lo < hi else 0):
            row = block * BLOCK
            start = 0 if symmetric and left < row else (left - row) // WIDTH
            stop = (right - 1 - row) // WIDTH + 1
            if known := blocks.get(block):
                start, stop = min(start, known.start), max(stop, known.stop)
            blocks[block] = range(start, stop)
    return blocks


def cut_tile(counts: Array, left: int) -> Tile:
    """WIDTH columns of a block's counts, from `left` on."""
    area = counts[:, left : left + WIDTH]
    if counts.dtype == np.uint16:
        nonzero = int(np.count_nonzero(area))
        kind = int(nonzero and area.max() > 255)
    else:
        nonzero, kind = kernels.measure(counts, left, left + WIDTH)
    dtype = DTYPES[kind]
    # Dense tiles are quicker to paste, so sparse ones must save a lot.
    if 4 * nonzero * (3 + dtype.itemsize) >= area.size * dtype.itemsize:
        return 2 * kind, area.astype(dtype, order="C").reshape(-1).view(np.uint8)
    rows, columns = np.divmod(np.flatnonzero(area != 0 if nonzero else False), WIDTH)
    parts = area[rows, columns].astype(dtype), columns.astype(np.uint16), rows.astype(np.uint8)
    widest_first = parts if kind else (parts[1], parts[0], parts[2])
    return 2 * kind + 1, np.concatenate([part.view(np.uint8) for part in widest_first])


class Assembly:
    """Rectangles of counts, put together from tiles, in the dtype of the widest so far."""

    __slots__ = ("_mirror", "_rects", "kind", "outs")

    def __init__(self, rects: list[Rect], mirror: bool) -> None:
        self._rects = rects
        self._mirror = mirror
        self.kind = 0
        self.outs: list[Array] = []  # none until the first tile

    def paste(self, form: int, content: Array, row: int, column: int) -> None:
        """Copy from a tile at (`row`, `column`). Whatever its bytes, none lands out of bounds."""
        kind, sparse = divmod(form, 2)
        dtype = DTYPES[kind]
        if not self.outs:
            self.kind, self.outs = kind, zeros(self._rects, kind)
        elif kind > self.kind:
            self.kind, self.outs = kind, [out.astype(dtype) for out in self.outs]
        if not len(content):
            return
        if sparse:
            count = len(content) // (3 + dtype.itemsize)
            values: Array = np.ndarray(count, dtype, content, 0 if kind else 2 * count)
            columns: Array = np.ndarray(count, np.uint16, content, values.nbytes if kind else 0)
            places = content[-count:], columns
        else:
            values = np.ndarray((len(content) // (WIDTH * dtype.itemsize), WIDTH), dtype, content)
        if kind < self.kind:
            values = values.astype(DTYPES[self.kind])
        for (top, _, left, _), out in zip(self._rects, self.outs, strict=True):
            if sparse:
                kernels.paste_sparse(*places, values, row, column, out, top, left, self._mirror)
            else:
                kernels.paste(values, row, column, out, top, left, self._mirror)

    def join(self, others: list[Array]) -> list[Array]:
        """With more counts, in at least this dtype. A cell that both have is the same in both."""
        for out, other in zip(self.outs, others, strict=False):
            bits = f"u{other.itemsize}"
            joined = other.view(bits)
            joined |= out.astype(other.dtype, copy=False).view(bits)
        return others
