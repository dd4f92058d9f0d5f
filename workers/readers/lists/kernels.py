"""The inner loops of parsing a list, and of writing and reading its index."""

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from hicserve._arrays import Array, Ints
from hicserve.workers.jit import kernel

# Why parsing stops.
FINISHED, NEW_NAME, WRONG_WIDTH, NO_POSITION, NO_QUALITY, OUTSIDE, REMARK = range(7)
# What a name stands for, if it is no chromosome's number. Each without a length has its own
# number, from NO_LENGTH down.
NO_PLACE, NO_LENGTH = -1, -2
# Places in the state of parsing. It starts with the first five of `FATES`.
KEPT, UNMAPPED, DUPLICATE, LOW_MAPQ, UNKNOWN, LINES, START, TAKEN, SLOT, CELL = range(10)
# A pair's key is its part, its lower position, and its number in its run. The parts are the pairs
# in order, those flipped in cis, and those flipped in trans.
RUN_BITS, POSITION_BITS, DIGIT_BITS, PARTS = 23, 38, 11, 3
# The columns of the table of blocks. LOWEST is the least of the higher positions.
FIRST, LAST, LOWEST, COUNT, OFFSET, LENGTH = range(6)

_TEXT = "Array(u1, 1, 'C', readonly=True)"
_LF, _CR, _HASH, _D, _MARK = b"\n\r#d\xef"  # the last begins a byte order mark


@kernel(f"i8({_TEXT}, i8, i8)")
def _number(text: Array, start: int, end: int) -> int:
    """Negative if it is no whole number."""
    value, bad = 0, not 0 < end - start < 19
    for at in range(start, end):
        digit = text[np.uint64(at)] - 48
        bad |= bool(np.uint64(digit) > 9)
        value = value * 10 + digit
    return -1 if bad else value


@kernel(
    f"i8({_TEXT}, u8[::1], b1[::1], b1, UniTuple(i8, 7), i8, i8, i8, u8[::1], i4[::1], i8[::1],"
    " i8[::1], i8[::1], i8[:, ::1], b1[::1], i8[::1])",
    nogil=True,
)
def parse_rows(
    text: Array,
    gaps: Array,
    separates: Array,
    keep_empty: bool,
    columns: tuple[int, ...],
    fewest: int,
    most: int,
    min_mapq: int,
    hashes: Array,
    meanings: Array,
    origins: Ints,
    reach: Ints,
    cuts: Ints,
    out: Ints,
    in_trans: Array,
    state: Ints,
) -> int:
    """Add the rows' positions along the genome to `out`, from the byte `state[START]` on.

    `gaps` has a bit for each byte, which is set at least for all that `separates` has.
    `columns` are those of two names, two positions, two qualities and the type, or -1. A row has
    `fewest` to `most` cells, whose starts and ends go in `cuts`. `hashes` is a table of the names
    met so far. The caller gives each new one its meaning, and calls again. `reach` keeps each
    chromosome's greatest position and, from its end, those of the names without a length.
    """
    start = line = state[START]
    word, behind = np.uint64(start // 64), np.uint64(start % 64)
    bits = gaps[word] >> behind << behind
    cells, mask = 0, np.uint64(len(hashes) - 1)
    while True:
        while not bits:
            word += np.uint64(1)
            if word == len(gaps):
                return FINISHED
            bits = gaps[word]
        at = 64 * np.int64(word) + np.int64(trailing_zeros(bits))
        bits &= bits - np.uint64(1)
        byte = text[np.uint64(at)]
        if not separates[byte]:
            continue
        place = np.uint64(2 * min(cells, most))
        cuts[place], cuts[place + np.uint64(1)] = start, at
        cells += keep_empty | (at > start)
        start = at + 1
        if byte != _LF and byte != _CR:
            continue
        state[START] = line
        if text[line] == _HASH or (
            text[line] == _MARK and text[line + 1] == 0xBB and text[line + 2] == 0xBF
        ):
            return REMARK
        if cells and at - line >= cells:
            if not fewest <= cells <= most:
                return WRONG_WIDTH
            chrom1 = chrom2 = 0
            for side in range(2):
                code = np.uint64(0xCBF29CE484222325)
                for p in range(cuts[2 * columns[side]], cuts[2 * columns[side] + 1]):
                    code = (code ^ np.uint64(text[np.uint64(p)])) * np.uint64(0x100000001B3)
                slot = (code ^ (code >> np.uint64(29))) & mask
                while hashes[slot] != code:
                    if not hashes[slot]:
                        hashes[slot], state[SLOT], state[CELL] = code, slot, columns[side]
                        return NEW_NAME
                    slot = (slot + np.uint64(1)) & mask
                chrom1, chrom2 = chrom2, meanings[slot]
            fate, kind = KEPT, 2 * columns[6]
            one = _number(text, cuts[2 * columns[2]], cuts[2 * columns[2] + 1])
            two = _number(text, cuts[2 * columns[3]], cuts[2 * columns[3] + 1])
            if chrom1 == NO_PLACE or chrom2 == NO_PLACE:
                fate = UNMAPPED
            elif one < 0 or two < 0:
                return NO_POSITION
            elif chrom1 <= NO_LENGTH or chrom2 <= NO_LENGTH:
                fate = UNKNOWN
                if chrom1 <= NO_LENGTH:
                    reach[chrom1] = max(reach[chrom1], one)
                if chrom2 <= NO_LENGTH:
                    reach[chrom2] = max(reach[chrom2], two)
            elif not 0 < one <= origins[chrom1 + 1] - origins[chrom1]:
                state[CELL], state[SLOT] = columns[2], chrom1
                return OUTSIDE
            elif not 0 < two <= origins[chrom2 + 1] - origins[chrom2]:
                state[CELL], state[SLOT] = columns[3], chrom2
                return OUTSIDE
            elif (
                kind >= 0
                and cuts[kind + 1] - cuts[kind] == 2
                and text[cuts[kind]] | 32 == _D
                and text[cuts[kind] + 1] | 32 == _D
            ):
                fate = DUPLICATE
            elif min_mapq:
                quality = min(
                    _number(text, cuts[2 * columns[4]], cuts[2 * columns[4] + 1]),
                    _number(text, cuts[2 * columns[5]], cuts[2 * columns[5] + 1]),
                )
                if quality < 0:
                    return NO_QUALITY
                fate = LOW_MAPQ if quality < min_mapq else KEPT
            state[fate] += 1
            if fate == KEPT:
                reach[chrom1], reach[chrom2] = max(reach[chrom1], one), max(reach[chrom2], two)
                out[0, state[TAKEN]] = origins[chrom1] + one - 1
                out[1, state[TAKEN]] = origins[chrom2] + two - 1
                in_trans[state[TAKEN]] = chrom1 != chrom2
                state[TAKEN] += 1
        state[LINES] += byte == _LF
        line, cells = start, 0


@kernel("u8(u8)")
def _mix(value: np.uint64) -> np.uint64:
    """The finaliser of SplitMix64."""
    mixed = (value ^ (value >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    mixed = (mixed ^ (mixed >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return mixed ^ (mixed >> np.uint64(31))


@kernel(
    "void(i8[::1], i8[::1], b1[::1], u8[::1], i8, i8[::1], i8[::1], u8[:, :, ::1], u8[:, :, ::1])",
    nogil=True,
)
def add_to_run(
    ones: Ints,
    twos: Ints,
    in_trans: Array,
    values: Array,
    at: int,
    keys: Ints,
    distances: Ints,
    sides: Array,
    sample: Array,
) -> None:
    """Put pairs in a run from `at` on, and keep track of the orders that their ends came in.

    `sides` has a count and a sum of hashes, for pairs in order, flipped, and on the diagonal. Each
    row of `sample` holds the pair of the least hash that fell to it, and its count in each order.
    Both come twice: for cis, and for trans.
    """
    for k in range(len(ones)):
        low, high, flipped = min(ones[k], twos[k]), max(ones[k], twos[k]), int(ones[k] > twos[k])
        trans = np.int64(in_trans[k])
        keys[at + k] = (flipped << trans << POSITION_BITS | low) << RUN_BITS | at + k
        distances[at + k] = high - low
        code = _mix(np.uint64(low) * np.uint64(0x9E3779B97F4A7C15) + np.uint64(high))
        side = flipped if low < high else 2
        sides[trans, side, 0] += np.uint64(1)
        sides[trans, side, 1] += _mix(code ^ values[k]) if len(values) else code
        slot = code & np.uint64(sample.shape[1] - 1)
        if code <= sample[trans, slot, 0] and low < high:
            if code < sample[trans, slot, 0]:
                sample[trans, slot, 0], sample[trans, slot, 1], sample[trans, slot, 2] = code, 0, 0
            sample[trans, slot, 1 + flipped] += np.uint64(1)


@kernel("void(i8[::1], i8, i8, i8[::1])", nogil=True)
def sort_by_digit(keys: Ints, shift: int, last: int, out: Ints) -> None:
    """A pass of a radix sort, by the bits from `shift` on. With `last` 1, by part before those.

    Three take a third of the time of NumPy's sort.
    """
    mask, flag = (1 << DIGIT_BITS) - 1, POSITION_BITS + RUN_BITS - DIGIT_BITS
    behind = 3 * last << DIGIT_BITS
    counts = np.zeros(PARTS << DIGIT_BITS, np.int64)
    for key in keys:
        counts[np.uint64(key >> shift & mask | key >> flag & behind)] += 1
    places = counts.cumsum() - counts
    for key in keys:
        digit = np.uint64(key >> shift & mask | key >> flag & behind)
        out[np.uint64(places[digit])] = key
        places[digit] += 1


@kernel("i8(u1[::1], i8, u8)")
def _put(out: Array, at: int, value: int) -> int:
    """Seven bits a byte, lowest first. The eighth says that more follow."""
    rest = np.uint64(value)
    while rest > 127:
        out[np.uint64(at)] = rest | np.uint64(128)
        rest >>= np.uint64(7)
        at += 1
    out[np.uint64(at)] = rest
    return at + 1


@kernel("i8(i8[::1], i8[::1], u8[::1], i8, i8[:, ::1], u1[::1])", nogil=True)
def encode_blocks(
    keys: Ints, distances: Ints, values: Array, size: int, table: Ints, out: Array
) -> int:
    """Write sorted pairs: each one's gap to the last, its distance, and its value if there are any.

    It fills a row of `table` for each block of `size` pairs, and gives the number of bytes.
    """
    at = 0
    for block in range(len(table)):
        own, begun = keys[block * size : (block + 1) * size], at
        first = last = own[0] >> RUN_BITS & (1 << POSITION_BITS) - 1
        lowest = 1 << POSITION_BITS
        for k in range(len(own)):
            low = own[k] >> RUN_BITS & (1 << POSITION_BITS) - 1
            distance = distances[block * size + k]
            at = _put(out, _put(out, at, low - last), distance)
            if len(values):
                at = _put(out, at, values[block * size + k])
            last, lowest = low, min(lowest, low + distance)
        row = table[block]
        row[FIRST], row[LAST], row[LOWEST] = first, last, lowest
        row[COUNT], row[OFFSET], row[LENGTH] = len(own), begun, at - begun
    return at


@kernel(f"Tuple((u8, i8))({_TEXT}, i8)")
def _take(data: Array, at: int) -> tuple[int, int]:
    value, shift = np.uint64(0), np.uint64(0)
    while True:
        byte = np.uint64(data[np.uint64(at)])
        value |= (byte & np.uint64(127)) << shift
        shift += np.uint64(7)
        at += 1
        if byte < 128:
            return value, at  # type: ignore[return-value]


@kernel(
    f"i8({_TEXT}, i8[:, ::1], UniTuple(i8, 4), i8[::1], i8[::1], i8, i4[::1], i4[::1], u8[::1])"
)
def decode_blocks(
    data: Array,
    table: Ints,
    box: tuple[int, int, int, int],
    origins: Ints,
    offsets: Ints,
    size: int,
    rows: Array,
    columns: Array,
    values: Array,
) -> int:
    """The bins of the pairs that lie in a box of positions, and their number.

    `data` is the table's blocks, end to end, and has been held to its checksums.
    """
    top, bottom, left, right = box
    count = end = 0
    for block in range(len(table)):
        at, low = end, table[block, FIRST]
        end += table[block, LENGTH]
        chrom = int(np.searchsorted(origins, low, side="right")) - 1
        while at < end:
            gap, at = _take(data, at)
            distance, at = _take(data, at)
            if len(values):
                values[count], at = _take(data, at)
            low += np.int64(gap)
            high = low + np.int64(distance)
            if low >= bottom:
                break
            if low < top or not left <= high < right:
                continue
            while origins[chrom + 1] <= low:
                chrom += 1
            other = chrom
            if origins[chrom + 1] <= high:
                other = int(np.searchsorted(origins, high, side="right")) - 1
            rows[count] = offsets[chrom] + (low - origins[chrom]) // size
            columns[count] = offsets[other] + (high - origins[other]) // size
            count += 1
    return count
