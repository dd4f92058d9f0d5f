"""Decoded counts at rest: rectangles in the narrowest exact dtype, sparse when nearly empty.

A tile is bytes, and a number for their form: twice the index of their dtype, plus one if they are
sparse. Dense, they are its rows, which are packed if they hold integers. Sparse, they are three
arrays, the widest first so that each is aligned: values, columns and rows.
"""

from typing import TypeAlias

import numpy as np

from hicserve._arrays import Array
from hicserve.workers.cache.packing import WIDTH, pack, unpack
from hicserve.workers.jit import kernel
from hicserve.workers.matrix import kernels
from hicserve.workers.matrix.interface import DTYPES, zeros
from hicserve.workers.protocol.windows import BLOCK, Rect

Tile: TypeAlias = tuple[int, Array]
# The numbers of some tiles, by the number of their block.
Blocks: TypeAlias = dict[int, range]

_FEW = 1536  # counts, below which packing a tile is not tried


def _stored(rects: list[Rect], symmetric: bool) -> set[Rect]:
    """Where the rectangles' pixels may lie. A mirrored (i, j) is stored as (j, i)."""
    stored = {*rects}
    for r0, r1, c0, c1 in rects if symmetric else ():
        stored.add((c0, c1, r0, r1))
    return stored


def tiles_behind(rects: list[Rect], symmetric: bool) -> Blocks:
    """The tiles that hold the rectangles' pixels."""
    blocks: Blocks = {}
    for lo, hi, left, right in _stored(rects, symmetric):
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
        nonzero, bits = int(np.count_nonzero(area)), int(area.max()).bit_length()
        if nonzero <= _FEW and bits <= 8 and np.little_endian:
            listed = np.empty(4 * nonzero, np.uint8)
            _list_few(counts.view(np.uint64), left // 4, listed)
            return 1, listed
        packed, kind = pack(counts, left, bits), int(bits > 8)
        if nonzero * (3 + DTYPES[kind].itemsize) >= len(packed):
            return 2 * kind, packed
    else:
        nonzero, kind = kernels.measure(counts, left, left + WIDTH)
        if DTYPES[kind].kind == "u":
            return cut_tile(area.astype(np.uint16, order="C"), 0)
        # Floats are quicker to paste dense, so sparse ones must save a lot.
        if 4 * nonzero * (3 + DTYPES[kind].itemsize) >= area.size * DTYPES[kind].itemsize:
            return 2 * kind, area.astype(DTYPES[kind], order="C").reshape(-1).view(np.uint8)
    dtype = DTYPES[kind]
    rows, columns = np.divmod(np.flatnonzero(area != 0), WIDTH)
    parts = area[rows, columns].astype(dtype), columns.astype(np.uint16), rows.astype(np.uint8)
    widest_first = parts if kind else (parts[1], parts[0], parts[2])
    return 2 * kind + 1, np.concatenate([part.view(np.uint8) for part in widest_first])


@kernel("void(u8[:, ::1], i8, u1[::1])")
def _list_few(words: Array, left: int, out: Array) -> None:
    """Fill `out` with the sparse form of a tile like a single cell's. A word holds four counts."""
    count, p = len(out) // 4, 0
    for i in range(len(words)):
        for word in range(WIDTH // 4):
            four, j = np.int64(words[i, np.uint64(left + word)]), 4 * word
            while four != 0:
                if four & 255 != 0:
                    out[2 * p], out[2 * p + 1] = j, j >> 8
                    out[2 * count + p], out[3 * count + p] = four, i
                    p += 1
                four, j = four >> 16, j + 1


class TileAssembly:
    """Rectangles of counts, put together from tiles, in the dtype of the widest so far."""

    __slots__ = ("_mirror", "_rects", "_stored", "kind", "outs")

    def __init__(self, rects: list[Rect], mirror: bool) -> None:
        self._rects = rects
        self._mirror = mirror
        self._stored = _stored(rects, mirror)
        if len(rects) > 1:  # the parts of an L and their mirror images overlap
            tops, bottoms, lefts, rights = zip(*self._stored, strict=True)
            self._stored = {(min(tops), max(bottoms), min(lefts), max(rights))}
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
        elif dtype.kind == "u":
            values = np.empty((BLOCK, WIDTH), DTYPES[min(self.kind, 1)])
            for top, bottom, left, right in self._stored:
                unpack(content, values, top - row, bottom - row, left - column, right - column)
        else:
            values = np.ndarray((len(content) // (WIDTH * dtype.itemsize), WIDTH), dtype, content)
        if kind < self.kind:
            values = values.astype(DTYPES[self.kind], copy=False)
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
