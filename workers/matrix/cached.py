"""Raw counts of rectangles, from the cache where it has them and from the file where not."""

from collections.abc import Iterator

import numpy as np

from hicserve._arrays import Array
from hicserve._memory.lru import Lru
from hicserve.workers.matrix import kernels
from hicserve.workers.matrix.cache import BlockCache
from hicserve.workers.matrix.tiles import DTYPES, WIDTH, Tile
from hicserve.workers.protocol.windows import BLOCK, Rect, View, stored_area
from hicserve.workers.readers.open_files import Library

_SCRATCH_CELLS = 1 << 21
_UINT16, _FLOAT64 = 1, 3  # in DTYPES


class CountReader:
    def __init__(self, library: Library, cache: BlockCache) -> None:
        self._library = library
        self._cache = cache
        # Counts are added up in uint16, which stays in the CPU's cache, until a matrix shows
        # that it needs more.
        self._wide: Lru[str, bool] = Lru(1 << 14)

    def read(self, view: View, rects: list[Rect], reach: int) -> list[Array]:
        """Each rectangle's counts, in a new array of some exact dtype.

        Every stored row is decoded at most once. `reach` is the side of the whole window: a
        block on the diagonal is kept that far out, so that the next such window finds it whole.
        """
        lo, hi, left, right = stored_area(rects[0], view.symmetric)
        for rect in rects[1:]:
            top, bottom, start, end = stored_area(rect, view.symmetric)
            lo, hi, left, right = min(lo, top), max(hi, bottom), min(left, start), max(right, end)

        def numbers(block: int) -> range:
            """The tiles of a block that hold the stored columns."""
            first = block * BLOCK
            nearest = first if view.symmetric and left < first else left
            return range((nearest - first) // WIDTH, (right - 1 - first) // WIDTH + 1)

        key = view.key
        found: list[tuple[int, int, Tile]] = []
        missed = []
        blocks = range(lo // BLOCK, (hi - 1) // BLOCK + 1)
        for block in blocks:
            tiles = self._cache.tiles(key, block)
            try:
                found += [(block, number, tiles[number]) for number in numbers(block)]
            except KeyError:
                missed.append(block)
        self._cache.hits += len(blocks) - len(missed)
        self._cache.misses += len(missed)
        if missed and self._cache.admits(key, missed, small=reach < BLOCK // 2):
            wanted = range(numbers(missed[-1]).start, numbers(missed[0]).stop)
            for block, tiles in self._decode(view, missed, wanted, reach):
                found += [(block, number, tiles[number]) for number in numbers(block)]
            missed = []

        kind = max([tile.kind for _, _, tile in found], default=0)
        if missed:
            runs = [(max(lo, a * BLOCK), min(hi, b * BLOCK), left, right) for a, b in _runs(missed)]
            outs = self._scatter(view, runs, rects, wide=kind > _UINT16)
        else:
            outs = _zeros(rects, kind)
        for (top, _, start, _), out in zip(rects, outs, strict=True):
            for block, number, tile in found:
                first = block * BLOCK
                tile.paste(first, first + number * WIDTH, out, top, start, view.symmetric)
        return outs

    def _decode(
        self, view: View, blocks: list[int], numbers: range, reach: int
    ) -> Iterator[tuple[int, dict[int, Tile]]]:
        """Decode whole blocks into the cache."""
        if 0 in numbers:
            nearest = 0 if view.symmetric else min(numbers.start, (1 - reach) // WIDTH)
            numbers = range(nearest, max(numbers.stop, (reach + BLOCK - 2) // WIDTH + 1))
        left, right = numbers.start * WIDTH, numbers.stop * WIDTH
        for start, end in _runs(blocks, max(1, _SCRATCH_CELLS // (BLOCK * (right - left)))):
            rects = [
                (first, min(first + BLOCK, view.n_bins), first + left, first + right)
                for first in range(start * BLOCK, end * BLOCK, BLOCK)
            ]
            area = (rects[0][0], rects[-1][1], rects[0][2], rects[-1][3])
            for block, strip in enumerate(self._scatter(view, [area], rects, wide=False), start):
                tiles = {number: Tile(strip, number * WIDTH - left) for number in numbers}
                yield block, self._cache.add(view.key, block, tiles)

    def _scatter(self, view: View, areas: list[Rect], rects: list[Rect], wide: bool) -> list[Array]:
        """The rectangles, with the pixels of some stored areas added in."""
        wide = wide or bool(self._wide.get(view.key))
        outs = _zeros(rects, _FLOAT64 if wide else _UINT16)
        for rows in (rows for area in areas for rows in self._library.rows(view, area)):
            for (top, _, left, _), out in zip(rects, outs, strict=True):
                if wide or rows.values.dtype == np.int32:
                    findings = kernels.scatter(*rows, out, top, left, view.symmetric)
                else:
                    findings = kernels.OVERFLOWED
                if findings & kernels.MISPLACED:
                    self._library.note_lower_pixels(view)
                if findings & kernels.OVERFLOWED:
                    self._wide.put(view.key, True)
                    return self._scatter(view, areas, rects, wide=True)
        return outs


def _zeros(rects: list[Rect], kind: int) -> list[Array]:
    return [np.zeros((r1 - r0, c1 - c0), DTYPES[kind]) for r0, r1, c0, c1 in rects]


def _runs(numbers: list[int], longest: int = 1 << 62) -> list[list[int]]:
    """Ascending numbers as half-open runs."""
    runs: list[list[int]] = []
    for number in numbers:
        if runs and runs[-1][1] == number and number - runs[-1][0] < longest:
            runs[-1][1] += 1
        else:
            runs.append([number, number + 1])
    return runs
