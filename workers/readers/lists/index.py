"""The index of a list: its pairs' positions along the genome, in small blocks that are each sorted.

Pairs are sorted a run at a time, and runs are never merged. So writing takes one pass, bounded
memory and no temporary file, and a read takes whichever blocks overlap its rows. After the blocks
come their table, each chromosome's origin, some facts as JSON, and the lengths of those three.
A binned list is kept in the same way, with bin numbers for positions, and a value for each pair.
"""

import itertools
import json
import struct
from collections.abc import Iterator

import numpy as np

from hicserve._arrays import Array, Floats, Ints
from hicserve.errors import LimitError, UnreadableFileError, WeightError
from hicserve.workers import progress
from hicserve.workers.protocol.lists import RowCounts
from hicserve.workers.protocol.windows import Rect
from hicserve.workers.readers.byte_source import ByteSource, read_ranges
from hicserve.workers.readers.interface import Rows
from hicserve.workers.readers.lists import kernels
from hicserve.workers.readers.lists.kernels import COUNT, FIRST, LAST, LENGTH, LOWEST, OFFSET
from hicserve.workers.readers.lists.parsing import Parsed
from hicserve.workers.readers.summing import Loose, narrowed, summed_rows

_RUN = 1 << kernels.RUN_BITS
_BLOCK = 4096
_BLOCKS_AT_ONCE, _BLOCKS_A_PIECE = 128, 512
_MOST_BYTES_A_PAIR = 22
_END = struct.Struct("<3Q")
_SAMPLED = 1024
# By chance, at most half of a list's contacts have equal numbers in the two orders.
_TELLING_CONTACTS, _MOSTLY = 8, 0.9
_NO_VALUES = np.empty(0, np.uint64)


class IndexWriter:
    def __init__(self, origins: list[int], binned: bool) -> None:
        if origins[-1] >> kernels.POSITION_BITS:
            raise LimitError(f"its genome is over {1 << kernels.POSITION_BITS:,} bp, the limit.")
        self.size = 0  # of the blocks so far
        self.waiting = 0  # pairs that are in none yet
        self._origins, self._binned = origins, binned
        self._keys, self._spare, self._distances = (np.empty(_RUN, np.int64) for _ in range(3))
        self._values = np.empty(_RUN * binned, np.uint64)
        self._sides = np.zeros((2, 3, 2), np.uint64)
        self._sample = np.zeros((2, _SAMPLED, 3), np.uint64)
        self._sample[..., 0] = np.iinfo(np.uint64).max
        # Each part has blocks of its own, which can so be left out in the end.
        self._tables = [[np.empty((0, LENGTH + 1), np.int64)] for _ in range(kernels.PARTS)]

    def add(self, parsed: Parsed) -> Iterator[bytes]:
        # Reversed, the bytes of a round number are a small one.
        values = _NO_VALUES if parsed.values is None else parsed.values.view(np.uint64).byteswap()
        ends, in_trans = parsed.ends, parsed.in_trans
        while count := min(ends.shape[1], _RUN - self.waiting):
            run = self.waiting, self._keys, self._distances, self._sides, self._sample
            kernels.add_to_run(ends[0, :count], ends[1, :count], in_trans, values[:count], *run)
            self._values[self.waiting : self.waiting + count] = values[:count]
            self.waiting += count
            ends, in_trans, values = ends[:, count:], in_trans[count:], values[count:]
            if self.waiting == _RUN:
                yield from self.flush()

    def flush(self) -> Iterator[bytes]:
        keys, self.waiting = self._keys[: self.waiting], 0
        spare = self._spare[: len(keys)]
        shifts = range(0, self._origins[-1].bit_length(), kernels.DIGIT_BITS)
        for shift in shifts:
            kernels.sort_by_digit(keys, kernels.RUN_BITS + shift, shift == shifts[-1], spare)
            keys, spare = spare, keys
        firsts = np.arange(1, kernels.PARTS) << kernels.POSITION_BITS + kernels.RUN_BITS
        parts = np.split(keys, keys.searchsorted(firsts))
        step = _BLOCK * _BLOCKS_AT_ONCE
        out = np.empty(_MOST_BYTES_A_PAIR * min(step, len(keys)), np.uint8)
        for part, tables in zip(parts, self._tables, strict=True):
            for some in (part[start : start + step] for start in range(0, len(part), step)):
                order = some & (1 << kernels.RUN_BITS) - 1
                values = self._values.take(order) if self._binned else _NO_VALUES
                table = np.empty((-(-len(some) // _BLOCK), LENGTH + 1), np.int64)
                distances = self._distances.take(order)
                length = kernels.encode_blocks(some, distances, values, _BLOCK, table, out)
                table[:, OFFSET] += self.size
                tables.append(table)
                self.size += length
                yield out[:length].tobytes()

    def ending(self, rows: RowCounts) -> bytes:
        """After the last `flush`."""
        repeats = [self._is_mirrored(trans) for trans in (0, 1)]
        mirrored = int(self._sides[repeats, 1, 0].sum())
        rows.fates.update(kept=rows.fates["kept"] - mirrored, mirrored=mirrored)
        in_order, cis, trans = self._tables
        table = np.concatenate(in_order + cis * (not repeats[0]) + trans * (not repeats[1]))
        parts = (
            table[np.argsort(table[:, FIRST])].tobytes(),
            np.array(self._origins, np.int64).tobytes(),
            json.dumps([self._binned, *rows]).encode(),
        )
        return b"".join(parts) + _END.pack(*map(len, parts))

    def _is_mirrored(self, trans: int) -> bool:
        """Whether the flipped pairs of cis, or trans, surely repeat others. Raises if they may."""
        ordered, flipped, diagonal = self._sides[trans].tolist()
        counts = self._sample[..., 1:]
        one, other = counts[trans, counts[trans].any(axis=1)].T
        if not np.any(one * other):
            return False
        if self._binned:
            if ordered != flipped:
                raise UnreadableFileError("it holds both triangles, and they differ. Keep one")
            return True
        if len(one) < _TELLING_CONTACTS:  # then the whole list speaks for them
            one, other = counts[counts.any(axis=2)].T
        if len(one) < _TELLING_CONTACTS or np.mean(one == other) < _MOSTLY:
            return False
        # Where every row is repeated anyway, as in pairix's sample, trans alone shows nothing.
        if trans and (counts.max(axis=2) != 1).all() and not self._is_mirrored(0):
            return False
        # A contact whose ends are equal may be there once or twice.
        if ordered != flipped or diagonal[0]:
            raise UnreadableFileError(
                f"it holds nearly every {'trans' if trans else 'cis'} contact in both orders, but "
                "not so exactly that each could be counted once. Keep one row of each"
            )
        return True


class Index:
    """An open index, which owns its bytes."""

    def __init__(self, source: ByteSource) -> None:
        self._source, self.close = source, source.close
        lengths = _END.unpack(source.read(source.size - _END.size, _END.size))
        ends = itertools.accumulate(lengths, initial=source.size - _END.size - sum(lengths))
        table, origins, facts = read_ranges(source, zip(ends, lengths, strict=False))
        self._table = np.frombuffer(table, np.int64).reshape(-1, LENGTH + 1)
        self._firsts = self._table[:, FIRST].copy()
        self._reached = np.maximum.accumulate(self._table[:, LAST])
        self.origins = np.frombuffer(origins, np.int64).copy()
        self.binned, *rows = json.loads(bytes(facts))
        self.rows = RowCounts(*rows)

    def blocks(self, box: Rect) -> Ints:
        """The rows of the table whose blocks may hold pairs in a box of positions."""
        top, bottom, _, right = box
        near = self._table[self._reached.searchsorted(top) : self._firsts.searchsorted(bottom)]
        return np.asarray(near[(near[:, LAST] >= top) & (near[:, LOWEST] < right)])

    def read(self, blocks: Ints) -> Array:
        ranges = blocks[:, [OFFSET, LENGTH]].tolist()
        return np.frombuffer(b"".join(read_ranges(self._source, ranges)), np.uint8)


class ListPixels:
    """An index at one resolution."""

    def __init__(self, index: Index, resolution: int) -> None:
        self._index, self._size = index, 1 if index.binned else resolution
        self._offsets = np.append(0, np.cumsum(-(-np.diff(index.origins) // self._size)))

    def weights(self, name: str, lo: int, hi: int) -> Floats:
        raise WeightError("a contact list has no stored weights.")

    def rows(self, field: str, rect: Rect) -> Iterator[Rows]:
        lo, hi, left, right = (min(max(edge, 0), int(self._offsets[-1])) for edge in rect)
        if lo >= hi or left >= right:
            return
        blocks = self._index.blocks(self._box((lo, hi, left, right)))
        places = blocks[_BLOCKS_A_PIECE::_BLOCKS_A_PIECE, FIRST]
        chroms = self._index.origins.searchsorted(places, side="right") - 1
        cuts = self._offsets[chroms] + (places - self._index.origins[chroms]) // self._size
        for first, end in itertools.pairwise(sorted({lo, hi, *cuts[cuts > lo].tolist()})):
            for rows in summed_rows(self._pairs, (first, end, left, right)):
                yield rows._replace(values=narrowed(rows.values))

    def _pairs(self, area: Rect) -> Iterator[Loose]:
        index, box = self._index, self._box(area)
        blocks = index.blocks(box)
        blocks = blocks[np.argsort(blocks[:, OFFSET])]
        for start in range(0, len(blocks), _BLOCKS_AT_ONCE):
            some = blocks[start : start + _BLOCKS_AT_ONCE]
            room = some[:, COUNT].sum()
            rows, columns = np.empty((2, room), np.int32)
            values = np.empty(room * index.binned, np.uint64)
            grid = index.origins, self._offsets, self._size
            count = kernels.decode_blocks(index.read(some), some, box, *grid, rows, columns, values)
            counts = values[:count].byteswap().view(np.float64) if index.binned else np.ones(count)
            yield rows[:count].copy(), columns[:count].copy(), counts
            progress.report()

    def _box(self, area: Rect) -> Rect:
        """The positions at an area's edges."""
        chroms = self._offsets.searchsorted(area, side="right") - 1
        edges = self._index.origins[chroms] + (area - self._offsets[chroms]) * self._size
        top, bottom, left, right = edges.tolist()
        return top, bottom, left, right
