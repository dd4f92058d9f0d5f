"""The inner loops from a file's bytes to bases.

In FASTA text, a *symbol* is any byte above the space. Unsigned indices spare numba its test for
negative ones.
"""

import numpy as np

from hicserve._arrays import Array
from hicserve.workers.jit import kernel

SPACE = 32


@kernel("i8(u1[::1])")
def count_symbols(text: Array) -> int:
    """`text` is shorter than 2 GB."""
    count = np.int32(0)
    for i in range(len(text)):
        count = np.int32(count + np.int32(text[i] > SPACE))
    return int(count)


@kernel("b1(u1[::1])")
def is_sequence(text: Array) -> bool:
    """Whether there are only letters, white space and the signs ``*``, ``-`` and ``.``."""
    strange = np.uint8(0)
    for i in range(len(text)):
        byte = text[i]
        letter = np.uint8((byte | 32) - 97) < 26
        space = (np.uint8(byte - 9) < 2) | (byte == 13) | (byte == SPACE)
        sign = (np.uint8(byte - 45) < 2) | (byte == 42)
        strange = np.uint8(strange | np.uint8(not (letter | space | sign)))
    return bool(strange == 0)


@kernel("void(u1[::1], i8, u1[::1], u1[::1], b1)")
def translate(text: Array, skip: int, table: Array, out: Array, reverse: bool) -> None:
    """Fill `out` from the symbols that follow the first `skip`, as far as there are any."""
    at = 0
    while skip and at < len(text):
        stretch = text[at : at + skip]
        skip -= count_symbols(stretch)
        at += len(stretch)
    # White space is written too, and then overwritten, which saves a branch. A stretch has no more
    # bytes than there are places left, so no write is outside `out`.
    done = 0
    while done < len(out) and at < len(text):
        stretch = text[at : at + len(out) - done]
        at += len(stretch)
        if reverse:
            place = len(out) - 1 - done
            for i in range(len(stretch)):
                byte = stretch[i]
                out[np.uint64(place)] = table[byte]
                place -= byte > SPACE
            done = len(out) - 1 - place
        else:
            for i in range(len(stretch)):
                byte = stretch[i]
                out[np.uint64(done)] = table[byte]
                done += byte > SPACE


@kernel("void(u1[::1], i8, u1[::1], u1[::1], b1)")
def unpack(packed: Array, skip: int, codes: Array, out: Array, reverse: bool) -> None:
    """Fill `out` with the `codes` of the two-bit numbers that follow the first `skip` (0 to 3)."""
    size = len(out)
    head = min(-skip % 4, size)
    tail = head + (size - head) // 4 * 4
    for lo, hi in ((0, head), (tail, size)):
        for i in range(lo, hi):
            number = packed[(skip + i) // 4] >> (6 - (skip + i) % 4 * 2) & 3
            out[size - 1 - i if reverse else i] = codes[number]
    fours = np.empty(1024, np.uint8)
    for byte in range(256):
        for i in range(4):
            fours[4 * byte + (3 - i if reverse else i)] = codes[byte >> (6 - 2 * i) & 3]
    table = fours.view(np.uint32)
    whole = packed[(skip + head) // 4 : (skip + tail) // 4]
    if reverse:
        words = out[size - tail : size - head].view(np.uint32)
        for i in range(len(whole)):
            words[i] = table[whole[np.uint64(len(whole) - 1 - i)]]
    else:
        words = out[head:tail].view(np.uint32)
        for i in range(len(whole)):
            words[i] = table[whole[i]]


@kernel("void(u4[::1], u4[::1], i8, u1, u1, u1[::1], b1)")
def mark(
    starts: Array, sizes: Array, start: int, keep: int, add: int, out: Array, reverse: bool
) -> None:
    """Where a read from `start` is in a block, keep only the bits `keep`, and set `add`."""
    for k in range(len(starts)):
        lo = max(int(starts[k]) - start, 0)
        hi = min(int(starts[k]) - start + int(sizes[k]), len(out))
        if lo < hi:
            inside = out[len(out) - hi : len(out) - lo] if reverse else out[lo:hi]
            for i in range(len(inside)):
                inside[i] = inside[i] & keep | add
