"""A tile of whole counts in few bits, since most counts away from the diagonal are 0 or tiny.

It is cut into patches of 8 rows and 64 columns. A patch takes one plane for each bit of its largest
count: 64 bytes, each of which holds that bit of one column. The tile is a byte for each patch,
which counts its planes, and then all the planes. So a part can be unpacked without the rest.
"""

import numpy as np

from hicserve._arrays import Array
from hicserve.workers.jit import kernel
from hicserve.workers.matrix.intrinsics import LANES, transpose_bits
from hicserve.workers.protocol.windows import BLOCK

# A block's tiles start at its first row's column, so one tile covers any window of up to
# 512 bins on the diagonal.
WIDTH = 640

_ACROSS = WIDTH // LANES
_PATCHES = BLOCK // 8 * _ACROSS
_HEADER = -(-_PATCHES // LANES)  # in planes


@kernel("u1[::1](u2[:, ::1], i8, i8)")
def pack(counts: Array, left: int, bits: int) -> Array:
    """WIDTH columns from `left` on, whose counts have at most so many bits."""
    packed = np.empty((_HEADER + 16 * _PATCHES) * LANES, np.uint8)
    packed[: _HEADER * LANES] = 0
    planes, filled = packed.reshape(-1, LANES), _HEADER
    for top in range(0, len(counts), 8):
        height = min(8, len(counts) - top)
        for across in range(_ACROSS):
            corner = top, left + across * LANES
            count = transpose_bits(planes, (filled, 0), counts, corner, height, 0)
            if bits > 8:
                more = transpose_bits(planes, (filled + 8, 0), counts, corner, height, 8)
                count = 8 + more if more else count
            packed[top // 8 * _ACROSS + across] = count
            filled += count
    return packed[: filled * LANES]


@kernel(*(f"void(u1[::1], {kind}[:, ::1], i8, i8, i8, i8)" for kind in ("u1", "u2")))
def unpack(packed: Array, tile: Array, top: int, bottom: int, left: int, right: int) -> None:
    """Fill at least the part of a tile that lies in a rectangle.

    The bytes may be overwritten meanwhile. Whatever they are, nothing beyond them is read.
    """
    planes, at = packed.reshape(-1, LANES), _HEADER
    for i in range(0, min(bottom, BLOCK), 8):
        for across in range(_ACROSS):
            j, count = across * LANES, int(packed[i // 8 * _ACROSS + across])
            if top < i + 8 and left - LANES < j < right and at + count <= len(planes):
                transpose_bits(tile, (i, j), planes, (at, 0), min(count, 8), 0)
                if count > 8:
                    transpose_bits(tile, (i, j), planes, (at + 8, 0), min(count - 8, 8), 8)
            at += count
